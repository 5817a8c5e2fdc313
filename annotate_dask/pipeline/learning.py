"""Training the job's models on every labelled picture of the store."""

from __future__ import annotations

import hashlib
import math
from datetime import UTC, datetime
from functools import cached_property

from annotate_dask import persistence, registry
from annotate_dask.annotators.base import Floats
from annotate_dask.annotators.training import Training
from annotate_dask.cluster.batch import Batch
from annotate_dask.errors import InputError
from annotate_dask.images.keywords import normalise
from annotate_dask.models.calibration import Calibration, fit_calibration
from annotate_dask.neighbours.projection import Projection
from annotate_dask.pipeline.job import Job
from annotate_dask.pipeline.labelling import TrainingLabels, training_labels
from annotate_dask.trained import TrainedModel, unit_embeddings
from annotate_storage.records import content_name
from annotate_storage.schema import ModelCard, WordQuality
from annotate_storage.store import new_id
from annotate_storage.versions import model_record, read_card, write_scores

NO_KEYWORDS_LEFT = "No image has keywords any more. The last models stay in service."
NO_KEYWORDS = (
    "No image has keywords yet, so nothing was learned. List some images in a CSV file with the "
    "columns image and keywords (separated by ;), and give that file to `annotate run`."
)


def start_learning(job: Job) -> Learner | None:
    """None, with a note on what to do, if there is nothing to learn from."""
    labels = training_labels(job.catalogue, job.settings.vocabulary)
    if labels is None:
        if job.run.command == "train":
            raise InputError(f"{job.source.location}: no image with a keyword to learn can be read")
        job.note(NO_KEYWORDS_LEFT if job.manifest.models else NO_KEYWORDS)
        return None
    given = set(map(normalise, job.catalogue.labels.keyword.unique()))
    if job.settings.vocabulary and (left_out := len(given) - len(labels.vocabulary)):
        job.note(
            f"{left_out} keywords are not in the store's vocabulary setting and were not learned; "
            "`--set vocabulary=` lifts that."
        )
    never_absent = [
        w for w, n in zip(labels.vocabulary, labels.labels.counts()[1], strict=True) if not n
    ]
    if never_absent:
        job.note(
            f"Every image with keywords has {', '.join(never_absent[:5])}, so all others will too. "
            "Give keywords to some images that show something else."
        )
    job.amend(last_trained=job.models)
    learner, default = Learner(job, labels), str(job.manifest.default_model)
    if default not in job.models and not learner.is_current(default):
        job.note(f"The default model, {default}, is out of date. `run` without --model trains it.")
    return learner


class Learner:
    """Trains models that share one training set and its neighbour tables."""

    def __init__(self, job: Job, labels: TrainingLabels) -> None:
        self._job, self._labels = job, labels

    def is_current(self, name: str) -> bool:
        """Whether the version in service was trained on just this, with these settings."""
        version = self._job.manifest.models.get(name)
        return bool(
            version and read_card(self._job.store, version).fingerprint == self._fingerprint
        )

    def train(self, name: str) -> ModelCard:
        """Write a new version, with its out-of-fold scores, and name it in the job's manifest."""
        job, training = self._job, self._training
        with training.stage(f"train {name}"):
            fitted = registry.fit_model(training, name)
            calibration = fit_calibration(fitted.held_out, training.examples)
            projection = training.references("image").projection
            card = self._card(name, calibration, fitted.annotator.chosen())
            training.batches.collect(
                "write-scores",
                _write_held_out,
                fitted.held_out,
                card.version,
                calibration,
                projection,
            )
            model = TrainedModel(fitted.annotator, calibration, projection)
            persistence.save(model_record(job.store, card.version), model, card=card.model_dump())
        job.amend(models=job.manifest.models | {name: card.version})
        job.run.trained.append(card.version)
        return card

    @cached_property
    def _training(self) -> Training:
        job = self._job
        return Training(job.store, job.cluster, job.settings, *self._labels[:2])

    @cached_property
    def _fingerprint(self) -> str:
        pictures, labels, vocabulary = self._labels
        digest = hashlib.blake2b("".join(pictures.picture).encode() + labels.complete.tobytes())
        for matrix in (labels.present, labels.rejected):
            digest.update(b"".join(axis.astype("<i8").tobytes() for axis in matrix.nonzero()))
        return content_name(digest.hexdigest(), vocabulary, self._job.settings.for_training())

    def _card(self, name: str, calibration: Calibration, chosen: dict[str, float]) -> ModelCard:
        pictures, labels, vocabulary = self._labels
        words = zip(vocabulary, labels.counts()[0], calibration.average_precisions, strict=True)
        return ModelCard(
            name=name,
            version=f"{name}-{new_id()}",
            created=datetime.now(UTC).isoformat(timespec="milliseconds"),
            fingerprint=self._fingerprint,
            settings=self._job.settings.for_training(),
            features=str(self._job.manifest.features),
            images=len(pictures),
            words=[
                WordQuality(
                    keyword=word, examples=n, average_precision=None if math.isnan(ap) else ap
                )
                for word, n, ap in words
            ],
            chosen=chosen,
        )


def _write_held_out(
    batch: Batch, log_scores: Floats, version: str, calibration: Calibration, projection: Projection
) -> None:
    embeddings = unit_embeddings(projection.embed(batch.descriptors("image")))
    log_odds = calibration.log_odds(log_scores)
    write_scores(batch.store, version, batch.pictures, log_odds, embeddings, held_out=True)
