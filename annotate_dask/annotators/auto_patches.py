"""How the `auto` model learns keywords from a store's patches, and scores pictures by them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from toolz import partition_all

from annotate_dask.annotators.training import Training
from annotate_dask.features.batch import Batch
from annotate_dask.models.auto.mixture import HeldOut, Mixture
from annotate_dask.models.auto.patch_evidence import (
    N_FOLDS,
    Bag,
    InstanceScorer,
    bag_of,
    fit_instance_scorer,
)
from annotate_dask.models.auto.sample import Sample
from annotate_dask.models.keyword_metrics import average_precision
from annotate_dask.numerics.arrays import Float32s, Ints
from annotate_dask.numerics.sharded import Sharded, uniform
from annotate_storage.keys import KeyIndex, Keys

#: Scores of (n_pictures, n_words) for each kind of instance, under its name in `Evidence`.
PatchScores = dict[str, Float32s]

WORDS_PER_TASK, PICTURES_AT_ONCE = 64, 128
#: The weight of a picture that probably lacks a word, where one that is known to lack it has 1.
UNLISTED_WEIGHT = 0.25
#: A word's model is fitted again once its labels have changed by more than this share, and by more
#: than this number.
MOST_CHANGE, MOST_CHANGES = 0.1, 2
N_BUCKETS = 512
#: A word needs patches if they raise its average precision by this much, and the log-likelihood of
#: its labels by enough to rule out luck.
LEAST_GAIN, LEAST_LOG_LIKELIHOOD = 0.03, 6.0


@dataclass(frozen=True)
class PatchModels:
    """The multiple-instance models of some words.

    Attributes
    ----------
    words, n_words : the numbers of those words, and the size of the whole vocabulary.
    patches, regions : the models for each kind of instance. Only a text encoder gives regions.
    """

    words: NDArray[np.intp]
    n_words: int
    patches: InstanceScorer
    regions: InstanceScorer | None = None

    @property
    def scorers(self) -> list[InstanceScorer]:
        """The models of the kinds of instance that there are."""
        return [self.patches, *filter(None, [self.regions])]

    def scores(self, batch: Batch, folds: Ints | None = None) -> PatchScores:
        """Score a batch's pictures, out of their `folds` if given. Other words score 0."""
        scores: PatchScores = {}
        for rows in partition_all(PICTURES_AT_ONCE, range(len(batch))):
            own_folds = None if folds is None else folds[list(rows)]
            by_kind = zip(_read_bags(batch[rows]).items(), self.scorers, strict=True)
            for (kind, bags), scorer in by_kind:
                own = scores.setdefault(kind, np.zeros((len(batch), self.n_words), np.float32))
                own[np.ix_(rows, self.words)] = scorer.scores(bags, own_folds)
        return scores


@dataclass(frozen=True)
class _Learned:
    """Patch models with what they saw, so that the next training refits only the words that change.

    Attributes
    ----------
    texts : names each of the models' words.
    digests : a sketch of each word's labels when its model was fitted, as `_digests` makes them.
    keys, folds : the pictures that any of the models saw, and their folds.
    """

    models: PatchModels
    texts: tuple[str, ...]
    digests: Float32s
    keys: Keys
    folds: Ints


def fit_patch_models(training: Training, sample: Sample) -> tuple[PatchModels, Ints]:
    """Return the models of the sample's words, and the fold of each training picture.

    A word keeps the last training's model if its labels and the series have hardly changed.
    """
    keys, earlier = training.all_examples.keys, training.warm.earlier("patches", _Learned)
    texts = tuple(repr(training.texts[word]) for word in sample.words)
    digests, folds = _digests(training, sample.words), training.groups % N_FOLDS
    is_new, is_seen, sources = np.ones(len(texts), bool), sample.mask.copy(), []
    columns = np.zeros(len(texts), int)
    if earlier:
        numbers = {text: number for number, text in enumerate(earlier.texts)}
        columns = np.array([numbers.get(text, -1) for text in texts])
        is_new = (columns < 0) | _has_changed(earlier.digests[columns], digests)
        rows = KeyIndex(keys).rows_of(earlier.keys)
        seen, their_folds = rows[rows >= 0], earlier.folds[rows >= 0]
        inherited = _inherited(training.groups, seen, their_folds)
        # If today's series lie across the earlier folds, no earlier model can be tested fairly.
        is_new |= np.count_nonzero(inherited[seen] != their_folds) > MOST_CHANGE * len(seen)
    if earlier and not is_new.all():
        folds, is_seen[seen] = inherited, True
        folds[seen] = their_folds
        digests[~is_new] = earlier.digests[columns[~is_new]]
        sources.append(earlier.models)
    if is_new.any():
        with training.stage("learn from patches"):
            fitted = _fit(training, sample.mask, sample.words[is_new], folds)
        columns[is_new] = sum(len(own.words) for own in sources) + np.arange(is_new.sum())
        sources += fitted
    scorers = (
        InstanceScorer(np.concatenate([scorer.planes for scorer in own], axis=1)[:, columns])
        for own in zip(*(source.scorers for source in sources), strict=True)
    )
    models = PatchModels(sample.words, training.labels.n_words, *scorers)
    training.warm.keep("patches", _Learned(models, texts, digests, keys[is_seen], folds[is_seen]))
    return models, folds


def score_out_of_fold(
    training: Training, models: PatchModels, folds: Ints, mask: NDArray[np.bool_]
) -> Sharded[PatchScores | None]:
    """Score the training pictures in `mask`, each by the models that have not seen its fold."""
    given = training.spread(mask), training.spread(folds), models
    return training.batches.map("score-patches", _held_out, *given)


def are_needed(held_out: HeldOut, with_patches: Mixture, without: Mixture) -> bool:
    """Tell whether some word is clearly better with the patches than without them."""
    for n in np.flatnonzero(without.losses - with_patches.losses > LEAST_LOG_LIKELIHOOD):
        rows = held_out.weights[n] > 0
        after, before = (
            average_precision(
                held_out.evidence[n, rows] @ mixture.weights[held_out.words[n]],
                held_out.present[n, rows],
            )
            for mixture in (with_patches, without)
        )
        if after - before > LEAST_GAIN:
            return True
    return False


def _digests(training: Training, words: NDArray[np.intp]) -> Float32s:
    """Sketch each word's labels, and the set of pictures with lists, as (n_words, 2, n_buckets).

    A label counts in a random bucket, which its picture's key decides. The differences between two
    sketches then add up to about the number of labels that have changed.
    """
    labels, keys = training.labels, training.all_examples.keys
    rows, half = np.arange(len(keys)), N_BUCKETS // 2
    buckets = sparse.csr_array((np.ones(len(keys)), (rows, keys % half)), (len(keys), half))
    own = sparse.hstack([side[:, words].T @ buckets for side in (labels.present, labels.rejected)])
    listed = np.bincount((keys[labels.complete] % N_BUCKETS).astype(int), minlength=N_BUCKETS)
    return np.stack(np.broadcast_arrays(own.toarray(), listed), axis=1, dtype=np.float32)


def _has_changed(before: Float32s, after: Float32s) -> NDArray[np.bool_]:
    counts = before.sum(axis=2)
    allowed = np.maximum(MOST_CHANGE * counts, np.clip(counts - 1, 0, MOST_CHANGES))
    return np.any(np.abs(after - before).sum(axis=2) > allowed, axis=1)


def _inherited(groups: Ints, rows: NDArray[np.intp], their_folds: Ints) -> Ints:
    """Give each series the earlier fold of one of its pictures in `rows`, if it has any."""
    by_series = np.arange(len(groups)) % N_FOLDS
    by_series[groups[rows]] = their_folds
    return by_series[groups]


def _fit(
    training: Training, mask: NDArray[np.bool_], words: NDArray[np.intp], folds: Ints
) -> list[PatchModels]:
    """Read the bags of the pictures in `mask` shard by shard, and fit each block of `words`."""
    order = np.argsort(uniform(training.all_examples.keys[mask], training.settings.seed + 1))
    present, known = (own[order] for own in training.labels[mask].dense())
    weights = np.where(known, np.float32(1), UNLISTED_WEIGHT * (training.stated is not None))
    if (taught := training.taught) is not None:  # No keyword list says that these are absent.
        is_answered = present | known & ~training.labels.complete[mask][order, None]
        weights[:, taught] = np.where(is_answered, 1, UNLISTED_WEIGHT)[:, taught]
    kinds = ["patches", "regions"][: 1 + training.batch.backbones.has_language]
    blocks = np.array_split(words, -(-len(words) // WORDS_PER_TASK))
    # The workers take these in turn, and one kind costs more. So its tasks must come in a row.
    tasks = [
        _Task(kind, order, present[:, block], weights[:, block], folds[mask][order])
        for kind in kinds
        for block in blocks
    ]
    bags = training.batches.map("read-bags", _bags_of_sample, training.spread(mask))
    fitted = partition_all(len(blocks), bags.with_all("fit-patches", _fit_block, tasks))
    n_words = training.labels.n_words
    return [PatchModels(block, n_words, *own) for block, *own in zip(blocks, *fitted, strict=True)]


class _Task(NamedTuple):
    """One `kind` of instance to fit, with the labels of the sample's pictures in that `order`."""

    kind: str
    order: NDArray[np.intp]
    present: NDArray[np.bool_]
    weights: Float32s
    folds: Ints


def _fit_block(parts: list[dict[str, list[Bag]]], task: _Task) -> InstanceScorer:
    bags = [bag for part in parts for bag in part.get(task.kind, ())]
    shuffled = [bags[row] for row in task.order]
    return fit_instance_scorer(shuffled, task.present, task.weights, task.folds)


def _read_bags(batch: Batch) -> dict[str, list[Bag]]:
    bags = {"patches": list(map(bag_of, batch.column("patches"), batch.column("patch_grid")))}
    if batch.backbones.has_language:
        bags["regions"] = list(map(bag_of, batch.column("language_regions")))
    return bags


def _bags_of_sample(batch: Batch, is_chosen: NDArray[np.bool_]) -> dict[str, list[Bag]]:
    return _read_bags(batch[np.flatnonzero(is_chosen).tolist()]) if is_chosen.any() else {}


def _held_out(
    batch: Batch, is_chosen: NDArray[np.bool_], folds: Ints, models: PatchModels
) -> PatchScores:
    return models.scores(batch[np.flatnonzero(is_chosen).tolist()], folds[is_chosen])
