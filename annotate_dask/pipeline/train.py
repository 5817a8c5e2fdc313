"""Training a request's models on every labelled picture of the store."""

from __future__ import annotations

import math
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_dask.annotators import registry
from annotate_dask.annotators.drawn_shapes import DrawnShapes
from annotate_dask.annotators.taught_words import ReviewCorrections, fit_review_corrections
from annotate_dask.annotators.trained import TrainedModel
from annotate_dask.annotators.training import Training
from annotate_dask.annotators.warm_start import WarmStart
from annotate_dask.errors import InputError
from annotate_dask.features.batch import Batch
from annotate_dask.features.similarity import SimilaritySpace
from annotate_dask.labels.training_set import TrainingSet
from annotate_dask.labels.vocabulary import LONG_LIST
from annotate_dask.models.auto.single_word import BACKGROUND_ROWS
from annotate_dask.models.calibration.probabilities import Calibration, fit_calibration
from annotate_dask.models.partial_labels import PartialLabels
from annotate_dask.numerics.arrays import Float64s
from annotate_dask.pipeline.executor import Effort
from annotate_dask.pipeline.quality_check import find_objection
from annotate_dask.pipeline.request import Request
from annotate_dask.pipeline.word_advice import note_label_problems
from annotate_dask.pipeline.work import Work
from annotate_dask.settings import Settings
from annotate_dask.snapshot.model_version import ModelVersion
from annotate_dask.snapshot.series import series_of, stated_series
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import persistence
from annotate_storage.keys import is_among, picture_keys, sample_of
from annotate_storage.model_versions import model_record
from annotate_storage.records import content_name
from annotate_storage.schema import ModelCard, WordQuality
from annotate_storage.scores import write_scores
from annotate_storage.store import new_id
from annotate_storage.tables import among

#: Once this share of the pictures or words has changed, a model is trained without a warm start.
MOST_DRIFT = 0.25
#: A model that has used pictures without keywords is trained again once their number has doubled,
#: and grown by this many more.
NEW_UNLABELLED = 100
#: A new version has to score every picture again. So in a store of LARGE_STORE pictures, training
#: waits until the examples have grown by the share WORTH_TRAINING, or one word's by
#: WORTH_TRAINING_A_WORD, unless something else has changed.
LARGE_STORE, WORTH_TRAINING, WORTH_TRAINING_A_WORD = 20_000, 0.01, 0.1
#: The size of the sample of the collection from which region finding learns what is usual.
N_USUAL = 256
NO_KEYWORDS_LEFT = "No photo has keywords any more. What was learned before stays in use."
NO_KEYWORDS = (
    "No photo has keywords yet. To get suggestions, teach a word under Review on the web page, or "
    "give a few photos keywords in your photo program. A list of words for `--words`, or a CSV "
    "file with the columns image and keywords, will do too."
)


def start_learning(work: Work, request: Request, snapshot: Snapshot) -> Learner | None:
    """Return the `Learner` for the request's models, and for any that were taken out of service.

    If there is nothing to learn from, this adds a note on what to do and returns None, or raises
    `InputError` for the command `train`.
    """
    examples, with_names = _training_sets(snapshot, request.settings)
    if with_names is None:
        if request.policy.forces_training:
            raise InputError(
                f"{request.listing.location}: no image with a keyword to learn can be read"
            )
        work.note(NO_KEYWORDS_LEFT if snapshot.manifest.models else NO_KEYWORDS)
        return None
    if examples:
        note_label_problems(work, examples)
    # New features or damage may have taken some models out of service.
    lost = (name for name in request.base.manifest.models if name not in snapshot.manifest.models)
    names = list(dict.fromkeys([*request.models, *lost]))
    if needy := [name for name in names if not examples and not _reads_names(snapshot, name)]:
        raise InputError(f"{needy[0]} needs images with keywords: only auto can do without")
    return Learner(
        work,
        snapshot,
        request.settings,
        names,
        examples,
        with_names,
        request.policy.forces_training,
    )


def train_again(work: Work, snapshot: Snapshot, names: list[str]) -> Snapshot:
    """Retrain the named models and put them in service, except those with nothing to learn from."""
    examples, with_names = _training_sets(snapshot, snapshot.settings)
    names = [name for name in names if examples or _reads_names(snapshot, name)]
    if with_names is None or not names:
        return snapshot
    return Learner(work, snapshot, snapshot.settings, names, examples, with_names, True).train_due()


def _training_sets(
    snapshot: Snapshot, settings: Settings
) -> tuple[TrainingSet | None, TrainingSet | None]:
    """Return two training sets, without and with the words that are known by name alone.

    The setting `words` lists those. Either set is None if it has nothing to learn.
    """
    labels, only, named = snapshot.labels(), settings.vocabulary, settings.words
    examples = TrainingSet.of(snapshot.catalogue, labels, only)
    return examples, TrainingSet.of(snapshot.catalogue, labels, only, named) if named else examples


def _reads_names(snapshot: Snapshot, model: str) -> bool:
    return "language" in registry.recipe_for(model, snapshot.manifest.features).needs


class Learner:
    """Trains the models in `names`, which share one training set and its neighbour tables.

    `examples` has the words with examples, and `with_names` also those that are known by name
    alone. With `forces_training`, all models are trained from scratch, and served however good they
    are.
    """

    def __init__(
        self,
        work: Work,
        snapshot: Snapshot,
        settings: Settings,
        names: list[str],
        examples: TrainingSet | None,
        with_names: TrainingSet,
        forces_training: bool,
    ) -> None:
        self._work, self._snapshot, self._settings = work, snapshot, settings
        self._examples, self._with_names = examples, with_names
        self.names, self._forces_training = names, forces_training
        # A training is taken out of here while in use. A retry then starts afresh, since the failed
        # attempt's data on the workers has failed with it.
        self._trainings: dict[tuple[TrainingSet, bool], Training] = {}
        self._postponing = cache(TrainingSet.postponing_few_answers)
        self._with_background = cache(lambda own: own.with_background(self._unlabelled))

    @cached_property
    def due(self) -> list[str]:
        """The names of the models that are to be trained."""
        return [name for name in self.names if self._forces_training or not self._is_current(name)]

    def effort_of(self, name: str) -> Effort:
        """Return the effort of training a model, for the executor.

        A model on a network's patches is solved in a few passes, and the others take hundreds.
        Encoding the texts of a long list of words takes minutes.
        """
        is_quick = "patches" in self._recipe(name).needs and len(self._settings.words) <= LONG_LIST
        return Effort.LIGHT if is_quick else Effort.HEAVY

    def train_due(self) -> Snapshot:
        """Train the models that are out of date, and return the snapshot with their versions."""
        cards = [self._work.stage(f"train {name}", self.train, name) for name in self.due]
        return self._serve(cards)

    def train(self, name: str) -> ModelCard:
        """Train and store a new version of a model, with its out-of-fold scores.

        Returns its card, whose `objection` says why it should not be served, if it should not.
        """
        examples, cluster = self._examples_of(name), self._work.cluster
        of_papers = self._recipe(name).of_papers
        key = examples, of_papers
        training = self._trainings.pop(key, None) or self._start(*key)
        with training.stage(f"train {name}"):
            fitted = registry.fit_model(training, name)
            model = TrainedModel(fitted.annotator, Calibration.at_face_value(len(examples.words)))
            if len(examples.labels) and of_papers:
                calibration = fit_calibration(
                    fitted.held_out, training.examples, n_series=training.n_series
                )
                model = replace(model, calibration=calibration)
            elif len(examples.labels):
                model = replace(model, calibration=training.calibrate(fitted.held_out))
                model = replace(model, lessons=self._review_corrections(examples, model))
            cluster.release_memory()
            card = self._card(name, model, training)
            if len(examples.labels):
                by_row = (training.spread(own) for own in (examples.stated, examples.is_labelled))
                scoring = card.version, model.calibration, model.lessons, of_papers
                training.batches.collect(
                    "write-scores", _write_held_out, fitted.held_out, *by_row, *scoring
                )
            if (served := self._comparable(name)) and not self._snapshot.manifest.expects_loss:
                cluster.release_memory()
                card.objection = find_objection(cluster, self._snapshot, served, card)
            training.warm.save(card.version)
            persistence.save(
                model_record(training.store, card.version), model, card=card.model_dump()
            )
        self._trainings[key] = training
        return card

    def _serve(self, cards: list[ModelCard]) -> Snapshot:
        """Return the snapshot with the new versions, serving each that has no objection."""
        manifest, run = self._snapshot.manifest, self._work.run
        run.trained = [card.version for card in cards]
        run.held_back = [card.version for card in cards if card.objection]
        snapshot = self._snapshot.replace(
            newest=manifest.newest | {card.name: card.version for card in cards},
            models=manifest.models | {c.name: c.version for c in cards if not c.objection},
            last_trained=self.names,
            expects_loss=False,
        )
        default = str(snapshot.manifest.default_model)
        if default not in self.names and not self._is_current(default):
            self._work.note(
                f"The default model, {default}, is out of date. `run` without --model trains it."
            )
        return snapshot

    def _is_current(self, name: str) -> bool:
        """Tell whether a model needs no retraining: its served or newest version is up to date."""
        manifest = self._snapshot.manifest
        versions = filter(None, (manifest.models.get(name), manifest.newest.get(name)))
        models = [
            model
            for model in map(self._snapshot.version, dict.fromkeys(versions))
            if (seen := model.card.unlabelled) is None
            or len(self._unlabelled) <= 2 * seen + NEW_UNLABELLED
        ]
        examples = self._examples_of(name)
        return any(self._was_trained_on(model.card, examples) for model in models) or any(
            map(self._can_wait, models)
        )

    def _was_trained_on(self, card: ModelCard, examples: TrainingSet) -> bool:
        # The fingerprint covers all settings on the card, also any that the model does not read.
        fingerprint = self._fingerprint(card.name, examples, card.settings)
        return self._has_todays_settings(card) and card.fingerprint == fingerprint

    def _has_todays_settings(self, card: ModelCard) -> bool:
        """Tell whether a version was trained with today's values of the settings that it reads.

        A setting that is newer than the version counts as having had its default.
        """
        defaults, today = Settings.parse({}).model_dump(mode="json"), self._read_by(card.name)
        return all(card.settings.get(name, defaults[name]) == today[name] for name in today)

    def _read_by(self, model: str) -> dict[str, Any]:
        names = registry.READ_BY_EVERY_MODEL | self._recipe(model).settings
        return self._settings.model_dump(mode="json", include=set(names))

    def _can_wait(self, model: ModelVersion) -> bool:
        """Tell whether retraining can wait, as the store is large and has few new examples."""
        card, examples = model.card, self._examples_of(model.card.name)
        n_new = examples.is_labelled.sum() - card.images
        is_large = len(self._snapshot.catalogue.pictures) >= LARGE_STORE
        if not (is_large and 0 < n_new < WORTH_TRAINING * card.images):
            return False
        is_known = model.scores.held_out.has(examples.pictures.picture)
        before = replace(examples, pictures=examples.pictures[is_known])
        had, has = (own.labels.counts()[0] for own in (before, examples))
        if np.any(has > (1 + WORTH_TRAINING_A_WORD) * had):
            return False
        if can_wait := self._was_trained_on(card, before):
            self._work.note(
                f"{card.name} has yet to learn from {n_new:,} images with keywords. In a store of "
                "this size it waits for more; `annotate train` does not."
            )
        return can_wait

    def _recipe(self, name: str) -> registry.Recipe:
        return registry.recipe_for(name, self._snapshot.manifest.features)

    def _examples_of(self, name: str) -> TrainingSet:
        own = (
            self._with_names
            if _reads_names(self._snapshot, name) or not self._examples
            else self._examples
        )
        own = own if self._recipe(name).of_papers else self._postponing(own)
        # Pictures without keywords serve as background, except in the models on segments, where
        # they would crowd out the neighbours that have keywords to vote with.
        needs_it = own.is_partial or bool((own.taught & own.well_answered).any())
        takes_background = needs_it and "segment" not in self._recipe(name).needs
        return self._with_background(own) if takes_background else own

    @cached_property
    def _unlabelled(self) -> pd.Series:
        files, sources = self._snapshot.catalogue.readable, self._snapshot.sources
        keys = picture_keys(files.picture)
        is_learned = among(files.source, [s for s in sources if sources[s].learned])
        is_labelled = is_among(keys, picture_keys(self._postponing(self._with_names).labelled))
        rows = np.flatnonzero(is_learned & ~is_labelled)
        return files.picture.iloc[rows[~pd.Index(keys[rows]).duplicated()]]

    def _start(self, examples: TrainingSet, of_papers: bool) -> Training:
        pictures, cluster = examples.pictures, self._work.cluster
        warm = WarmStart(self._work.store, [model.card for model, _ in self._ancestors])
        # A paper's model also trains on what it leaves out, so inferred series would change it.
        series = (
            stated_series(self._snapshot, pictures.picture)
            if of_papers
            else series_of(self._snapshot, pictures.picture, cluster)
        )
        data = self._snapshot.batch(pictures.picture), examples.labels, series
        stated = examples.stated if examples.is_partial else None
        usual = self._snapshot.batch(self._sample(N_USUAL)), len(self._snapshot.catalogue.pictures)
        shapes = DrawnShapes(examples.table, examples.words, self._snapshot.batch)
        given = examples.texts, stated, examples.taught
        return Training(cluster, self._settings, *data, warm, *given, *usual, shapes)

    def _sample(self, size: int) -> pd.Series:
        return sample_of(self._snapshot.catalogue.readable.picture, size)

    def _review_corrections(
        self, examples: TrainingSet, model: TrainedModel
    ) -> ReviewCorrections | None:
        if examples.answers.empty:
            return None
        snapshot = self._snapshot
        batch = snapshot.batch([*examples.answers.picture, *self._sample(BACKGROUND_ROWS)])
        projection = SimilaritySpace(snapshot.store, snapshot.manifest.likeness).projection
        return fit_review_corrections(
            self._work.cluster, examples, batch, projection, model.annotator, model.calibration
        )

    def _comparable(self, name: str) -> ModelVersion | None:
        """Return a model's version in service, to warm-start from and to compare a new one with.

        Returns None if there is none, the settings have changed, or training from scratch is
        forced.
        """
        if self._forces_training or name not in self._snapshot.manifest.models:
            return None
        model = self._snapshot.model(name)
        return model if self._has_todays_settings(model.card) else None

    @cached_property
    def _ancestors(self) -> list[tuple[ModelVersion, float]]:
        """The model versions to warm-start from, each with the changed share of its data."""
        models = filter(None, map(self._comparable, self.names))
        return [(model, drift) for model in models if (drift := self._drift(model)) <= MOST_DRIFT]

    def _drift(self, model: ModelVersion) -> float:
        """Return the share of pictures or words that has changed since training from scratch."""
        card, known = model.card, model.scores.held_out.keys
        examples = self._examples_of(card.name)
        labelled = examples.pictures.picture[examples.is_labelled]
        pictures = len(np.setxor1d(known, picture_keys(labelled))) / max(card.images, 1)
        words = len(set(card.vocabulary) ^ set(examples.words.names)) / len(card.words)
        return card.drift + max(pictures, words)

    def _fingerprint(self, name: str, examples: TrainingSet, settings: dict[str, Any]) -> str:
        words = (
            [examples.words.names, examples.texts]
            if _reads_names(self._snapshot, name)
            else examples.words.names
        )
        digest = examples.digest(as_stated=not self._recipe(name).of_papers)
        # The method counts too: a version that was trained by another is out of date.
        method = ["mixture"] * ("patches" in self._recipe(name).needs)
        return content_name(digest, words, settings, *method)

    def _card(self, name: str, model: TrainedModel, training: Training) -> ModelCard:
        examples = self._examples_of(name)
        has_background = model.lessons or model.calibration.listing_rates is not None
        return ModelCard(
            name=name,
            version=f"{name}-{new_id()}",
            created=datetime.now(UTC).isoformat(timespec="milliseconds"),
            last_answer=examples.table.last_answer,
            fingerprint=self._fingerprint(name, examples, self._read_by(name)),
            settings=self._read_by(name),
            features=self._snapshot.manifest.features,
            images=examples.is_labelled.sum(),
            series=len(np.unique(training.groups[examples.is_labelled])),
            unlabelled=len(self._unlabelled) if has_background else None,
            words=_qualities(examples, model),
            chosen=model.annotator.chosen(),
            references=training.warm.references,
            drift=max((drift for _, drift in self._ancestors), default=0),
        )


def _qualities(examples: TrainingSet, model: TrainedModel) -> list[WordQuality]:
    calibration, counts = model.calibration, examples.n_examples
    trusts, rates, failed = model.annotator.trusts(), calibration.listing_rates, calibration.failed
    chances, guessed = calibration.chances, calibration.guessed
    unplaced = dict(enumerate(model.annotator.unplaced()))
    words = [
        WordQuality(
            id=examples.words.ids[n],
            keyword=examples.words.names[n],
            examples=counts[n],
            answers=examples.n_answers[n],
            average_precision=None if math.isnan(quality) else quality,
            trust=None if trusts is None else round(trusts[n], 3),
            listing_rate=None if rates is None else rates[n],
            unplaced=unplaced.get(n) or None,
            failed=failed is not None and failed[n],
            chance=None if chances is None or not counts[n] else chances[n],
            guessed=guessed is not None and guessed[n],
        )
        for n, quality in enumerate(calibration.average_precisions)
    ]
    if corrections := model.lessons:
        for n, share in zip(
            *(a[corrections.taught] for a in (corrections.words, corrections.shares)), strict=True
        ):
            trust = None if trusts is None else round(share, 3)
            words[n] = words[n].model_copy(
                update={"taught": True, "trust": trust, "listing_rate": None, "chance": None}
            )
    return words


def _write_held_out(
    batch: Batch,
    log_scores: Float64s,
    stated: PartialLabels,
    is_labelled: NDArray[np.bool_],
    version: str,
    calibration: Calibration,
    corrections: ReviewCorrections | None,
    of_papers: bool,
) -> None:
    """Store the out-of-fold scores of a batch's labelled pictures.

    Pictures that only served as background are scored later, like any other without keywords.
    """
    if not is_labelled.any():
        return
    rows = np.flatnonzero(is_labelled)
    batch, stated, blind = (
        batch[rows.tolist()],
        stated[rows],
        calibration.log_odds(log_scores[rows]),
    )
    log_odds = corrections.applied(batch, blind) if corrections else blind
    log_odds = log_odds if of_papers else calibration.adjust_for_unlisted(log_odds, stated)
    present, known = stated.as_complete().dense()
    write_scores(
        batch.store, version, batch.pictures, log_odds, np.where(known, present, -1), blind
    )
