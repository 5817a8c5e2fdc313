"""Models in which neighbours vote: TagProp, SegProp, Global SegProp and their combination.

All are the one class `Propagation`, and differ in the kinds of neighbour that vote.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from annotate_dask.annotators.base import (
    Annotator,
    Fitted,
    Inputs,
    SegmentAnnotator,
    maximum_by_image,
)
from annotate_dask.annotators.papers.neighbour_tables import read_radii
from annotate_dask.annotators.papers.segment_labelling import labelled_segments
from annotate_dask.annotators.papers.voters import GlobalVoters, Voters, VotersOfLargestSegments
from annotate_dask.annotators.training import Training
from annotate_dask.features.base import Level
from annotate_dask.features.batch import Batch
from annotate_dask.models.labels import Examples, Labels
from annotate_dask.models.papers.metric_learning import fit_voting
from annotate_dask.models.papers.voting import Neighbourhood, Voting
from annotate_dask.numerics.arrays import Float64s
from annotate_dask.numerics.sharded import Sharded


@dataclass(frozen=True)
class Propagation(Annotator, kind="propagation"):
    """Scores words by the weighted votes of the nearest training images or segments.

    `voters` has an entry for each kind of neighbour, such as images and segments. The distance
    weights in `picked_with` select the neighbours, and those in `voting` weigh their votes.
    """

    voters: tuple[Voters, ...]
    picked_with: Voting
    voting: Voting

    def log_scores(self, inputs: Inputs) -> Float64s:
        return self.voting.log_probabilities(_neighbourhood(inputs, self.voters, self.picked_with))

    def descriptor_weights(self) -> dict[str, dict[str, float]]:
        return {
            f"{kind.references.level}s": dict(
                zip(kind.references.descriptor_names, kind.by_descriptor(w).tolist(), strict=True)
            )
            for kind, w in zip(self.voters, self.voting.weights, strict=True)
        }


@dataclass(frozen=True)
class SegProp(SegmentAnnotator, kind="segprop"):
    """Scores each segment by the votes of its nearest training segments."""

    among_segments: Propagation

    def segment_log_scores(self, inputs: Inputs) -> Float64s:
        return self.among_segments.log_scores(inputs)

    def descriptor_weights(self) -> dict[str, dict[str, float]]:
        return self.among_segments.descriptor_weights()


@dataclass(frozen=True)
class _Metrics:
    """The learned distance weights of a `Propagation`, from which the next training starts.

    `picked_with` selects the neighbours, and `voting` weighs their votes.
    """

    picked_with: Voting
    voting: Voting


def fit_tagprop(training: Training) -> Fitted[Propagation]:
    """Train TagProp, in which an image's nearest training images vote for its words."""
    voters = _voters(training, "image", training.labels, training.settings.image_neighbours)
    return _fit_for_images(training, "tagprop", (voters,), sigmoids=True)


def fit_segprop(training: Training) -> Fitted[SegProp]:
    """Train SegProp, in which a segment's nearest training segments vote for its words."""
    segments = labelled_segments(training, default="copy")
    voters = training.once(_segment_voters)
    model, neighbourhoods = _fit(training, "segprop", (voters,), segments, sigmoids=False)
    held_out = neighbourhoods.map("segprop-held-out", _maximum, training.batches, model.voting)
    return Fitted(SegProp(model), held_out)


def fit_global_segprop(training: Training) -> Fitted[Propagation]:
    """Train Global SegProp, which scores the words of a whole image from its largest segments.

    The training segments that are nearest to those segments vote.
    """
    voters = _of_largest_segments(training, GlobalVoters)
    return _fit_for_images(training, "global-segprop", (voters,), sigmoids=False)


def fit_joint_neighbourhood(training: Training) -> Fitted[Propagation]:
    """Train the model in which both the nearest training images and training segments vote.

    This is equation 17 of Kuettel, Guillaumin and Ferrari. Each kind of neighbour is picked by, and
    starts from, the metric of its own model: TagProp for images, and SegProp for segments.
    """
    images = training.once(fit_tagprop).annotator
    segments = training.once(fit_segprop).annotator.among_segments
    start = Voting(images.picked_with.weights + segments.voting.weights, np.zeros(2))
    voters = (*images.voters, _of_largest_segments(training, VotersOfLargestSegments))
    return _fit_for_images(training, "tagprop-global-segprop", voters, sigmoids=True, start=start)


def _of_largest_segments(training: Training, kind: type[VotersOfLargestSegments]) -> Voters:
    segments, settings = training.once(_segment_voters), training.settings
    sizes = settings.largest_segments, settings.neighbours_per_segment
    return kind(segments.references, segments.labels, segments.discounts, segments.k, *sizes)


def _segment_voters(training: Training) -> Voters:
    labels = labelled_segments(training, default="copy").collect("segment-labels", _labels)
    k = training.settings.segment_neighbours
    return _voters(training, "segment", Labels.concatenate(labels), k)


def _voters(training: Training, level: Level, labels: Labels, k: int) -> Voters:
    references = training.neighbours(level, k)
    radii = np.concatenate(training.batches.collect("read-radii", read_radii, references, k))
    return Voters(references, labels, training.settings.local_scaling * radii, k)


def _fit(
    training: Training,
    name: str,
    voters: tuple[Voters, ...],
    targets: Sharded[Examples],
    *,
    sigmoids: bool,
    start: Voting | None = None,
) -> tuple[Propagation, Sharded[Neighbourhood]]:
    earlier = training.warm.earlier(name, _Metrics)
    with training.stage(f"train {name}"):
        voting, picked_with, neighbourhoods = fit_voting(
            lambda voting: training.batches.map(f"{name}-pick", _pick_held_out, voters, voting),
            targets,
            name=name,
            sigmoids=sigmoids,
            seed=training.settings.seed,
            start=earlier.picked_with if earlier else start,
            resume=earlier.voting if earlier else None,
        )
    training.warm.keep(name, _Metrics(picked_with, voting))
    return Propagation(voters, picked_with, voting), neighbourhoods


def _fit_for_images(
    training: Training,
    name: str,
    voters: tuple[Voters, ...],
    *,
    sigmoids: bool,
    start: Voting | None = None,
) -> Fitted[Propagation]:
    targets = training.examples
    model, neighbourhoods = _fit(training, name, voters, targets, sigmoids=sigmoids, start=start)
    return Fitted(model, neighbourhoods.map(f"{name}-held-out", model.voting.log_probabilities))


def _neighbourhood(
    inputs: Inputs, voters: tuple[Voters, ...], voting: Voting | None
) -> Neighbourhood:
    tables = [
        kind.pick(inputs, voting.weights[i] if voting else None) for i, kind in enumerate(voters)
    ]
    return Neighbourhood.of(tables, [kind.labels for kind in voters])


def _pick_held_out(
    batch: Batch, voters: tuple[Voters, ...], voting: Voting | None
) -> Neighbourhood:
    return _neighbourhood(Inputs(batch, held_out=True), voters, voting)


def _maximum(neighbourhood: Neighbourhood, batch: Batch, voting: Voting) -> Float64s:
    return np.log(maximum_by_image(voting.shares(neighbourhood), batch))


def _labels(examples: Examples) -> Labels:
    return examples.labels
