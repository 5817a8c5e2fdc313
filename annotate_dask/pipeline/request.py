"""Turning a command's arguments into a checked `Request`. This writes nothing to the store."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from annotate_dask.annotators.registry import MODELS
from annotate_dask.errors import InputError, WeightsOutOfReach, check_name
from annotate_dask.features import registry
from annotate_dask.features.choice import Choice, read_choice
from annotate_dask.features.registry import KINDS, NO_LANGUAGE, WITHOUT_LANGUAGE, has_language
from annotate_dask.features.settings import FIXED_BY_SHARDS, NAMING_WEIGHTS
from annotate_dask.keywords import normalise
from annotate_dask.labels.word_edits import Edits
from annotate_dask.metadata.keyword_list import read_keyword_list
from annotate_dask.migrations.awaited_language import awaits_language
from annotate_dask.migrations.backbones import remembered_settings
from annotate_dask.pipeline import source_checks
from annotate_dask.settings import Settings
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.base import Listing, Spread
from annotate_dask.sources.listing import source_location
from annotate_storage import Store
from annotate_storage.decisions import WORD_EDITS
from annotate_storage.feature_list import FeatureList
from annotate_storage.passwords import in_json, take_password
from annotate_storage.tables import among


class Policy(NamedTuple):
    """What a kind of command does with its source.

    Attributes
    ----------
    learns : it takes the source's keywords and settings into the store, and trains.
    forces_training : it needs keywords, trains from scratch, and serves the result however good.
    indexes : the source becomes searchable.
    measures : it needs keywords or masks to compare with.
    """

    learns: bool = False
    forces_training: bool = False
    indexes: bool = False
    measures: bool = False

    @property
    def publishes(self) -> bool:
        """Whether the command changes the store, and so needs its lock."""
        return self.learns or self.indexes


POLICIES = {
    "run": Policy(learns=True, indexes=True),
    "train": Policy(learns=True, forces_training=True),
    "tag": Policy(indexes=True),
    "evaluate": Policy(measures=True),
}


@dataclass(frozen=True)
class CommandArguments:
    """The arguments of `run`, `train`, `tag` or `evaluate`, not yet checked.

    Passwords are taken out of any URLs. If `index` is False, `tag` publishes nothing. Among the
    `settings`, `words_file` may name a file from which the setting `words` is read. `split` limits
    `evaluate` to one part of a dataset. An `eager` run makes its pictures searchable every few
    seconds, for a person who is watching. The check of a `dry_run` fetches no weights.
    """

    command: str
    source: str
    store: str
    models: list[str] | None = None
    features: str | None = None
    settings: Mapping[str, Any] | None = None
    rebuild_codebooks: bool = False
    verify: bool = False
    index: bool = True
    split: str | None = None
    eager: bool = False
    dry_run: bool = False

    def __post_init__(self) -> None:
        # The store remembers the settings, of which `image_folder` may be a URL too.
        object.__setattr__(self, "source", take_password(os.fspath(self.source)))
        if self.settings:
            settings = in_json(dict(self.settings), take_password)
            if words_file := settings.pop("words_file", None):
                settings["words"] = read_keyword_list(os.fspath(words_file))
            object.__setattr__(self, "settings", settings)

    @property
    def policy(self) -> Policy:
        return POLICIES[self.command] if self.index else Policy()

    def open_store(self) -> Snapshot:
        """Open the store's current snapshot. Only a command that learns may name a new store."""
        snapshot = Snapshot(Store.at(self.store) if self.policy.learns else Store.open(self.store))
        if self.policy.publishes or self.policy.measures:  # An exported model can only tag.
            snapshot.require_store()
        return snapshot


@dataclass(frozen=True, eq=False)
class Request:
    """A command's checked arguments, completed with what the store remembers.

    Attributes
    ----------
    asked : the arguments as they were given.
    base : the snapshot from which the command starts.
    listing : the source's files.
    models : the names of the models to train, or to use.
    notes : lines for the closing summary.
    awaits_language : whether the default language backbone could not be had, so that this run goes
        without it and a later one tries again.
    """

    asked: CommandArguments
    base: Snapshot
    listing: Listing
    settings: Settings
    feature_set: FeatureList
    models: tuple[str, ...]
    notes: tuple[str, ...] = ()
    awaits_language: bool = False

    @classmethod
    def check(
        cls, asked: CommandArguments, base: Snapshot | None = None, most_photos: float = math.inf
    ) -> Request:
        """Check the arguments, list the source, and fetch any weights that are needed.

        Raises `InputError` for bad input. `base` is by default the store's current snapshot. The
        listing may be cut short after `most_photos`, and `listed` must then complete it.
        """
        for name in asked.models or ():
            check_name("model", name, MODELS)
        base = base or asked.open_store()
        chosen = asked.features or _chosen_features(asked, base)
        choice = read_choice(chosen or registry.DEFAULT_FEATURES)
        feature_set = choice.feature_set
        if asked.rebuild_codebooks and not registry.has_codebooks(feature_set):
            raise InputError(f"--rebuild-codebooks: {feature_set} features have no codebooks")
        settings = _settings(asked, base, choice)
        listing = _listing(asked, settings, base, most_photos=most_photos)
        request = cls(asked, base, listing, settings, feature_set, _models(asked, base))
        if not listing.is_cut_short:
            request.check_keywords(listing)
        if settings.words and asked.policy.learns and not has_language(feature_set):
            raise InputError(
                f"words without examples need language, which {feature_set} features lack: add "
                f"--features {registry.DEFAULT_FEATURES}, or drop them with --set words="
            )
        if asked.dry_run:
            return request
        return request._with_weights_checked(may_lack_language=not chosen)

    def listed(self, spread: Spread) -> Request:
        """Return this request with its whole source listed, through `spread` where possible."""
        listing = _listing(self.asked, self.settings, self.base, spread=spread)
        self.check_keywords(listing)
        return replace(self, listing=listing)

    def _with_weights_checked(self, may_lack_language: bool) -> Request:
        """Fetch the network weights that the store lacks, and return the request to go on with.

        If only an optional text-image network cannot be had, that request goes without it.
        """
        fallback = FeatureList.parse(WITHOUT_LANGUAGE)
        had = self.base.manifest.features.by_kind
        for kind in (kind for kind in self.feature_set.by_kind if kind not in self.kept_backbones):
            is_named = any((self.asked.settings or {}).get(name) for name in KINDS[kind].settings)
            is_needed = self.settings.words or is_named or kind in fallback.by_kind
            is_optional = may_lack_language and not is_needed
            try:
                registry.check_settings(kind, self.settings, hurried=is_optional and bool(had))
            except (WeightsOutOfReach, OSError) as error:
                if not is_optional:
                    raise
                reason = error.strerror if isinstance(error, OSError) else error.__cause__ or error
                notes = (NO_LANGUAGE.format(reason=reason),)
                return replace(self, feature_set=fallback, notes=notes, awaits_language=True)
        return self

    @property
    def policy(self) -> Policy:
        return self.asked.policy

    @property
    def kept_backbones(self) -> dict[str, str]:
        """The names of the store's backbones by kind, without any whose network is replaced."""
        changed = _replaced(self.base, self.settings.model_dump(include=set(NAMING_WEIGHTS)))
        had = self.base.manifest.features.by_kind
        return {kind: had[kind] for kind in had if changed.isdisjoint(KINDS[kind].settings)}

    @property
    def source_id(self) -> str:
        """The id that the source has in the store, or will get."""
        return self.base.sources.id_at(self.listing.location)

    @property
    def remembered(self) -> dict[str, Any]:
        """The settings in the form in which the store's manifest keeps them."""
        own = (name for kind in KINDS.values() for name in kind.settings)
        remembered = self.settings.to_remember([*FIXED_BY_SHARDS, *own])
        # Exclusions that were loaded with saved answers hold for every source, until someone clears
        # them.
        if self.settings.exclude and (loaded := self.base.manifest.settings.get("exclude")):
            return remembered | {"exclude": loaded}
        return remembered

    def count_new_files(self) -> int:
        """Return how many of the source's files the store has never seen."""
        known = self.base.catalogue.of_source(self.source_id).url
        if known.empty:
            return len(self.listing.entries)
        return int((~among((entry.url for entry in self.listing.entries), known)).sum())

    def check_keywords(self, listing: Listing) -> list[str]:
        """Raise `InputError` if the listing lacks the keywords that this command needs.

        Returns the class names of the masks, if the command is to evaluate against any.
        """
        if self.policy.learns:
            source_checks.check_examples(
                listing,
                self.settings,
                required=self.policy.forces_training and not self.settings.words,
            )
        if not self.policy.measures:
            return []
        words = {name: self.base.model(name).card.vocabulary for name in self.models}
        return source_checks.check_answers(listing, self.settings, words)


def _listing(asked: CommandArguments, settings: Settings, base: Snapshot, **how: Any) -> Listing:
    listing = source_checks.list_source(asked.source, settings, base.catalogue, **how)
    if asked.split is None or listing.is_cut_short:
        return listing
    return source_checks.only_split(listing, asked.split)


def _chosen_features(asked: CommandArguments, base: Snapshot) -> str | None:
    """Return the store's feature set, or None if this command should try the default one."""
    if asked.policy.learns and awaits_language(base.store, base.manifest):
        return None
    return base.manifest.feature_set


def _settings(asked: CommandArguments, base: Snapshot, choice: Choice) -> Settings:
    manifest, location = base.manifest, source_location(asked.source)
    source, given = base.sources.at(location), asked.settings or {}
    remembered = remembered_settings(manifest)
    values = {**remembered, **(source.settings if source else {}), **given}
    for name, network in choice.settings.items():
        if given.get(name) not in (None, network):
            raise InputError(f"--features names {network}, but {name} is {given[name]}")
        values[name] = network
    # A nightly command with a list of its own must not bring a forgotten folder back. Only an
    # empty list does that.
    forgotten = [*(manifest.settings.get("exclude") or ()), *base.sources.forgotten_in(location)]
    if forgotten and given.get("exclude", True):
        own = Settings.parse({"exclude": values.get("exclude")}).exclude or ()
        values["exclude"] = list(dict.fromkeys([*own, *forgotten]))
    # None returns a remembered setting to its default.
    unset = {name for name in Settings.model_fields if values.get(name) is None}
    settings = Settings.parse({k: v for k, v in values.items() if k not in unset})
    if given.get("one_of"):
        settings = settings.model_copy(update={"one_of": _by_first_names(settings.one_of, base)})
    # Only --features replaces a network, since all pictures are then described again.
    replaced = _replaced(base, choice.settings)
    staying = choice.feature_set.by_kind.keys() & manifest.features.by_kind.keys()
    staying = {kind for kind in staying if replaced.isdisjoint(KINDS[kind].settings)}
    for name in (*FIXED_BY_SHARDS, *(name for kind in staying for name in KINDS[kind].settings)):
        stored = remembered.get(name)
        if manifest.features and stored not in (None, getattr(settings, name)):
            raise InputError(
                f"the descriptors in {base.store.location} were made with {name}={stored}: "
                "use a new store for another value"
            )
    return settings


def _replaced(base: Snapshot, networks: Mapping[str, str]) -> set[str]:
    """Return those of the settings `networks` that name another network than the store has."""
    stored = Settings.parse({}).model_dump(include=set(networks)) | base.manifest.settings
    return {name for name, network in networks.items() if stored[name] != network}


def _by_first_names(groups: Sequence[Sequence[str]], base: Snapshot) -> tuple[tuple[str, ...], ...]:
    """Spell renamed words as their sources do, so that the groups outlast another rename."""
    edits = Edits.of(WORD_EDITS.latest(base.store))
    first = {normalise(name): edits.keywords[word] for word, name in edits.names.items()}
    return tuple(tuple(first.get(normalise(name), name) for name in group) for group in groups)


def _models(asked: CommandArguments, base: Snapshot) -> tuple[str, ...]:
    names, default = asked.models, base.manifest.default_model
    if not asked.policy.learns:
        names = [base.model(name).card.name for name in names or [""]]
    elif not names:
        names = (
            [*base.manifest.last_trained, default]
            if default and not asked.policy.forces_training
            else ["auto"]
        )
    return tuple(dict.fromkeys(names))
