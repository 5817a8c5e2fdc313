"""One command's checked input, and the state that its stages hand on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from annotate_dask import registry
from annotate_dask.cluster.base import Cluster
from annotate_dask.errors import InputError
from annotate_dask.images.keywords import normalise
from annotate_dask.images.masks import read_classes
from annotate_dask.images.sources import read_source, source_location
from annotate_dask.pipeline.service import serving
from annotate_dask.settings import FIXED_BY_DESCRIPTORS, PER_SOURCE, Settings
from annotate_storage import Store
from annotate_storage.catalogue import Catalogue, frame
from annotate_storage.schema import FILES, Run
from annotate_storage.store import new_id
from annotate_storage.versions import read_card

LEARNING = ("run", "train")


class Job:
    """Making one checks all that can be checked without a cluster, and writes nothing.

    Attributes
    ----------
    manifest, catalogue
        The store as the stages have left it so far. Readers see it once it is published.
    files : DataFrame
        The source's rows of the catalogue, in the source's order, once it has been scanned.
    models : list of str
        The names to train, or to use.
    """

    def __init__(
        self,
        command: str,
        source: str,
        store: str,
        *,
        models: Sequence[str] = (),
        features: str | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        for name in models:
            registry.check_name("model", name, registry.MODELS)
        self.learns = command in LEARNING
        self.store = Store.at(store) if self.learns else Store.open(store)
        self.manifest = self.store.manifest()
        self.settings = self._settings(source, settings or {})
        self.feature_set = self._feature_set(features)
        self.source = read_source(
            source,
            keyword_separator=self.settings.keyword_separator,
            encoding=self.settings.encoding,
        )
        self.models = list(dict.fromkeys(self._models(command, models)))
        if command == "train" or (self.learns and self._keywords()):
            self._check_keywords()
        if self.manifest.features is None and self.feature_set == "dinov2":
            from annotate_dask.features.dinov2.weights import locate_weights

            locate_weights(self.settings.dinov2_model)

        self.catalogue = Catalogue.read(self.store, self.manifest)
        self.files = frame(FILES)
        self.cluster = Cluster()
        self.run = Run(
            id=new_id(),
            command=command,
            source=self.source.location,
            started=datetime.now(UTC).isoformat(timespec="seconds"),
        )

    def check_answers(self) -> list[str]:
        """The masks' classes, if any. To be evaluated, a source needs masks or known keywords."""
        if self.source.classes and any(entry.mask for entry in self.source.entries):
            return read_classes(self.source.classes)
        if not self._keywords():
            raise InputError(f"{self.source.location} has no keywords or masks to compare with")
        for name in self.models:
            vocabulary = read_card(self.store, self.manifest.models[name]).vocabulary
            if not self._keywords() & set(map(normalise, vocabulary)):
                raise InputError(f"{self.source.location} has none of the words that {name} knows")
        return []

    def amend(self, **changes: Any) -> None:
        self.manifest = self.manifest.model_copy(update=changes)

    def note(self, line: str) -> None:
        """Keep something for the closing summary."""
        if line not in self.run.notes:
            self.run.notes.append(line)

    def publish(self) -> None:
        """Write the catalogue and the run's record beside the old ones, then move the pointer."""
        self.run.seconds = {k: round(v, 2) for k, v in self.cluster.progress.seconds.items()}
        self.catalogue.write(self.store, self.run.id)
        self.store.write_run(self.run)
        self.amend(catalogue=self.run.id, last_run=self.run.id)
        if self.learns:
            own = self.settings.model_dump(include=set(PER_SOURCE), exclude_none=True)
            by_source = self.manifest.source_settings | {self.source.location: own}
            self.amend(settings=self.settings.to_remember(), source_settings=by_source)
        self.store.publish(self.manifest)

    def _settings(self, source: str, given: Mapping[str, Any]) -> Settings:
        for_source = self.manifest.source_settings.get(source_location(source), {})
        values = {**self.manifest.settings, **for_source, **given}
        # None returns a remembered setting to its default.
        unset = {name for name in Settings.model_fields if values.get(name) is None}
        settings = Settings.parse({k: v for k, v in values.items() if k not in unset})
        for name in FIXED_BY_DESCRIPTORS:
            stored = self.manifest.settings.get(name)
            if self.manifest.features and stored not in (None, getattr(settings, name)):
                raise InputError(
                    f"the descriptors in {self.store.location} were made with {name}={stored}: "
                    "use a new store for another value"
                )
        return settings

    def _feature_set(self, asked: str | None) -> str:
        stored = self.manifest.feature_set
        name = asked or stored or registry.DEFAULT_FEATURES
        registry.check_name("feature set", name, registry.FEATURES)
        if stored not in (None, name):
            raise InputError(
                f"{self.store.location} holds {stored} descriptors: use a new store for {name}"
            )
        return name

    def _models(self, command: str, asked: Sequence[str]) -> Sequence[str]:
        if not self.learns:
            return [serving(self.store, self.manifest, name)[0] for name in asked or [""]]
        if asked or command == "train" or self.manifest.default_model is None:
            return asked or ["auto"]
        return [*self.manifest.last_trained, self.manifest.default_model]

    def _keywords(self) -> set[str]:
        return set(map(normalise, {w for entry in self.source.entries for w in entry.keywords}))

    def _check_keywords(self) -> None:
        given = self._keywords()
        if not given:
            raise InputError(
                f"{self.source.location} has no keywords to learn from: give a table with an "
                "`image` and a `keywords` column"
            )
        if self.settings.vocabulary and not given & set(map(normalise, self.settings.vocabulary)):
            raise InputError(f"{self.source.location} has none of the vocabulary's words")
