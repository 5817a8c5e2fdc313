"""The papers' models as scikit-learn estimators, for features that are already in arrays.

They run the same map-reduce code as the pipeline, on a single part in memory. Some choose their
hyperparameters by N+, the number of words that are predicted correctly at least once.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.utils import ClassifierTags, Tags, check_array, check_consistent_length, check_scalar
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from annotate_dask.models.keyword_metrics import KeywordFigures, top_words
from annotate_dask.models.labels import Examples, Labels
from annotate_dask.models.papers.metric_learning import fit_voting
from annotate_dask.models.papers.relevance import fit_relevance
from annotate_dask.models.papers.translation import Corpus
from annotate_dask.models.papers.translation_training import choose_schedule, fit_translation
from annotate_dask.models.papers.voting import Neighbourhood, Voting
from annotate_dask.neighbours.descriptors import Descriptor, Descriptors
from annotate_dask.neighbours.duplicates import link_groups, near_duplicates, shuffle_groups
from annotate_dask.neighbours.index import NeighbourIndex, fit_cells
from annotate_dask.neighbours.projection import fit_projection
from annotate_dask.neighbours.table import Neighbours, find_neighbours
from annotate_dask.numerics.arrays import Float64s
from annotate_dask.numerics.sharded import Sharded, uniform

#: The squared distance within which two rows are near-duplicates, where a random pair is at 1.
DUPLICATE_DISTANCE = 0.08


class _KeywordEstimator(MultiOutputMixin, BaseEstimator, ABC):
    """The scikit-learn interface of a multi-label model. Subclasses add `_fit` and `_scores`."""

    random_state: int

    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """Learn from images and their keywords.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_images, n_features)
        y : array or sparse matrix of shape (n_images, n_words)
            1 for present, 0 for absent and -1 for unknown. A row of zeros is an image without
            keywords, and so unknown throughout.
        groups : array of shape (n_images,), optional
            Images of one group stay on one side of every split.
        """
        X = self._validate(X, reset=True)
        y = check_array(y, accept_sparse="csr", dtype=np.float32, input_name="y")
        check_consistent_length(X, y, groups)
        if not np.isin(y.data if sparse.issparse(y) else y, (-1, 0, 1)).all():
            raise ValueError("y must hold only 1 (present), 0 (absent) and -1 (unknown).")
        labels = Labels.from_indicators(y)
        if not labels.present.nnz:
            raise ValueError("y has no keyword to learn from.")
        check_scalar(self.random_state, "random_state", Integral, min_val=0)

        rows = np.flatnonzero(labels.present.sum(axis=1) + labels.rejected.sum(axis=1))
        keys = np.arange(len(rows), dtype=np.uint64)
        names = keys if groups is None else np.asarray(groups)[rows]
        examples = Examples(labels[rows], keys, shuffle_groups(names, self._order(keys)))
        self._fit(X[rows], examples, grouped=groups is not None)
        self.n_words_, self.classes_ = labels.n_words, np.arange(labels.n_words)
        return self

    def predict_proba(self, X: Any) -> Float64s:
        """Score each image's words between 0 and 1, in an array of shape (n_images, n_words)."""
        check_is_fitted(self)
        return self._scores(self._validate(X, reset=False))

    def predict(self, X: Any) -> NDArray[np.int8]:
        """Mark each image's five best words with 1, in an array of shape (n_images, n_words)."""
        return top_words(self.predict_proba(X)).astype(np.int8)

    def score(self, X: Any, y: Any) -> float:
        """Return the mean average precision over the words in `y`, on its fully known rows."""
        labels = Labels.from_indicators(y)
        truth = labels[labels.complete].dense()[0]
        return KeywordFigures.of(self.predict_proba(X)[labels.complete], truth).summary()["map"]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        tags.target_tags.single_output = False
        # Only a classifier's probabilities reach scikit-learn's scorers.
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags(multi_class=False, multi_label=True)
        return tags

    def _order(self, keys: NDArray[np.uint64]) -> Float64s:
        return uniform(keys, self.random_state)

    def _validate(self, X: Any, *, reset: bool) -> sparse.csr_array:
        """Check that X holds counts of blobs, and return it as a sparse array."""
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=reset)
        check_non_negative(X, type(self).__name__)
        counts = sparse.csr_array(X, copy=True)
        counts.eliminate_zeros()
        return counts

    @abstractmethod
    def _fit(self, X: Any, examples: Examples, *, grouped: bool) -> None: ...

    @abstractmethod
    def _scores(self, X: Any) -> Float64s: ...


class TranslationModel(_KeywordEstimator):
    """Annotate images by translating between blobs and words, with probabilities learned by EM.

    A blob is a cluster of image segments. X is (n_images, n_blobs), and counts each image's
    segments in each blob.

    Parameters
    ----------
    direction : {"forward", "backward"}
        Whether to translate from blobs to words, or from words to blobs.
    n_iter : int, optional
        The number of EM iterations. By default it is chosen on a 70 / 30 split, to maximise the
        number of words that are predicted correctly at least once (N+).
    random_state : int

    Attributes
    ----------
    joint_ : array of shape (n_blobs, n_words)
        The joint probabilities of blobs and words.
    n_iter_ : int
    """

    def __init__(
        self,
        direction: Literal["forward", "backward"] = "forward",
        *,
        n_iter: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.direction = direction
        self.n_iter = n_iter
        self.random_state = random_state

    def _fit(self, X: Any, examples: Examples, *, grouped: bool) -> None:
        if self.direction not in ("forward", "backward"):
            raise ValueError(f"direction must be 'forward' or 'backward', not {self.direction!r}.")
        _check_optional(self.n_iter, "n_iter", Integral, min_val=1)
        corpus = Sharded([Corpus(X, examples)])
        schedule = choose_schedule(corpus, self.direction, iterations=self.n_iter)
        self._model = fit_translation(corpus, schedule)
        self.joint_, self.n_iter_ = self._model.joint, self._model.iterations

    def _scores(self, X: Any) -> Float64s:
        return self._model.scores(X)


class RSTM(_KeywordEstimator):
    """The regularised symmetric translation model, which annotates images from counts of blobs.

    It trains the forward and the backward `TranslationModel` together, with a penalty on their
    symmetric KL divergence. X is as for that class.

    Kang and Jin, "Symmetric statistical translation models for automatic image annotation".

    Parameters
    ----------
    regularization : float, optional
        The weight of the penalty. This is the paper's λ, which is 50,000 there for 4,500 images.
    n_iter : int, optional
        The number of EM iterations. If it or `regularization` is None, that value is chosen on a
        70 / 30 split, as in `TranslationModel`.
    random_state : int

    Attributes
    ----------
    joint_ : array of shape (n_blobs, n_words)
        The joint probabilities of blobs and words.
    regularization_ : float
    n_iter_ : int
    """

    def __init__(
        self,
        regularization: float | None = None,
        *,
        n_iter: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.regularization = regularization
        self.n_iter = n_iter
        self.random_state = random_state

    def _fit(self, X: Any, examples: Examples, *, grouped: bool) -> None:
        _check_optional(self.regularization, "regularization", Real, min_val=0)
        _check_optional(self.n_iter, "n_iter", Integral, min_val=1)
        corpus, lam = Sharded([Corpus(X, examples)]), self.regularization
        schedule = choose_schedule(corpus, "symmetric", lam=lam, iterations=self.n_iter)
        self._model = fit_translation(corpus, schedule)
        self.joint_, self.n_iter_ = self._model.joint, self._model.iterations
        self.regularization_ = self._model.lambda_per_image * len(examples)

    def _scores(self, X: Any) -> Float64s:
        return self._model.scores(X)


class RelevanceModel(_KeywordEstimator):
    """The cross-media relevance model of Jeon, Lavrenko and Manmatha.

    It averages the training images' words, weighted by how likely each of those images makes the
    new image's blobs. X holds counts of blobs, as for `TranslationModel`.

    Parameters
    ----------
    word_smoothing, blob_smoothing : float in (0, 1), optional
        The weight of the whole collection's frequencies in each image's distribution of words, and
        of blobs. By default they are chosen on a 70 / 30 split, as in `TranslationModel`.
    random_state : int

    Attributes
    ----------
    word_smoothing_, blob_smoothing_ : float
    """

    def __init__(
        self,
        *,
        word_smoothing: float | None = None,
        blob_smoothing: float | None = None,
        random_state: int = 0,
    ) -> None:
        self.word_smoothing = word_smoothing
        self.blob_smoothing = blob_smoothing
        self.random_state = random_state

    def _fit(self, X: Any, examples: Examples, *, grouped: bool) -> None:
        given = {"word_smoothing": self.word_smoothing, "blob_smoothing": self.blob_smoothing}
        for name, value in given.items():
            _check_optional(value, name, Real, min_val=0, max_val=1, include_boundaries="neither")
        self._model = fit_relevance(
            Sharded([Corpus(X, examples)]), seed=self.random_state, **given
        )[0]
        self.word_smoothing_ = self._model.word_smoothing
        self.blob_smoothing_ = self._model.blob_smoothing

    def _scores(self, X: Any) -> Float64s:
        return self._model.scores(X)


class TagProp(_KeywordEstimator):
    """Annotate images by the weighted votes of their nearest neighbours, under a learned metric.

    Training predicts each image from the others. Unless `fit` is given `groups`, it finds an
    image's near-duplicates and leaves them out too.

    Parameters
    ----------
    n_neighbors : int
    descriptors : sequence of (n_columns, metric), optional
        Cuts the columns of X into descriptors, each with the base distance "l2", "l1" or "chi2".
        The last two scale each row to sum to 1. By default X is one descriptor, measured by χ²
        if it has no negative values and otherwise by L2.
    sigmoids : bool
        Whether to pass each word's votes through a learned sigmoid, which helps rare words.
    local_scaling : float
        A correction for hubs, which are images that lie close to many others. Every distance to a
        training image is reduced by this share of that image's mean distance to its own nearest
        neighbours. At 0, as in the paper, such bland images vote for everything.
    random_state : int

    Attributes
    ----------
    weights_ : array of shape (n_descriptors,)
        The learned weight of each base distance, once that is divided by its training mean.
    """

    def __init__(
        self,
        n_neighbors: int = 200,
        *,
        descriptors: Sequence[tuple[int, Literal["l2", "l1", "chi2"]]] | None = None,
        sigmoids: bool = True,
        local_scaling: float = 0.5,
        random_state: int = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.descriptors = descriptors
        self.sigmoids = sigmoids
        self.local_scaling = local_scaling
        self.random_state = random_state

    def _validate(self, X: Any, *, reset: bool) -> Any:
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float32, reset=reset)
        return sparse.csr_array(X) if sparse.issparse(X) else X

    def _fit(self, X: Any, examples: Examples, *, grouped: bool) -> None:
        check_scalar(self.n_neighbors, "n_neighbors", Integral, min_val=1)
        check_scalar(self.local_scaling, "local_scaling", Real, min_val=0, max_val=1)
        self._blocks = list(self.descriptors or [(X.shape[1], "l2" if X.min() < 0 else "chi2")])
        sizes, metrics = zip(*self._blocks, strict=True)
        if sum(sizes) != X.shape[1] or min(sizes) < 1 or set(metrics) - {"l2", "l1", "chi2"}:
            raise ValueError(
                f"descriptors must cut the {X.shape[1]} columns of X into blocks, each with the "
                f"metric 'l2', 'l1' or 'chi2'; got {self.descriptors}."
            )
        seed, keys = self.random_state, Sharded([examples.keys])
        self._training, self._labels = self._descriptors(X), examples.labels
        self._projection = fit_projection(Sharded([self._training]), keys, seed)
        embeddings = self._projection.embed(self._training)
        self._index = NeighbourIndex(fit_cells(Sharded([embeddings]), keys, seed), [embeddings])
        groups = examples.groups
        if not grouped:
            groups = link_groups(
                near_duplicates(embeddings, self._index, DUPLICATE_DISTANCE),
                self._order(examples.keys),
            )

        table = self._table(self._training, (groups, groups))
        self._discounts = self.local_scaling * table.radii()
        self._voting, self._picked_with, _ = fit_voting(
            lambda voting: Sharded([self._neighbourhood(table, voting)]),
            Sharded([examples]),
            name="tagprop",
            sigmoids=self.sigmoids,
            seed=seed,
        )
        stored_order = [int(descriptor.name) for descriptor in self._training.layout]
        self.weights_ = self._voting.weights[0][np.argsort(stored_order)]

    def _scores(self, X: Any) -> Float64s:
        neighbourhood = self._neighbourhood(self._table(self._descriptors(X)), self._picked_with)
        return np.exp(self._voting.log_probabilities(neighbourhood))

    def _descriptors(self, X: Any) -> Descriptors:
        layout = [Descriptor(str(i), *block) for i, block in enumerate(self._blocks)]
        is_dense = np.repeat([d.metric == "l2" for d in layout], [d.size for d in layout])
        vectors, counts = X[:, is_dense], sparse.csr_array(X[:, ~is_dense])
        if (counts.data < 0).any():
            raise ValueError("Negative values in X cannot be measured by 'l1' or 'chi2'.")
        return Descriptors.from_counts(
            tuple(sorted(layout, key=lambda descriptor: descriptor.metric != "l2")),
            vectors.toarray() if sparse.issparse(vectors) else vectors,
            counts,
        )

    def _table(self, queries: Descriptors, groups: tuple[Any, Any] | None = None) -> Neighbours:
        return find_neighbours(
            queries, self._projection, self._index, [self._training], self.n_neighbors, groups
        )

    def _neighbourhood(self, table: Neighbours, voting: Voting | None) -> Neighbourhood:
        weights = voting.weights[0] if voting else None
        nearest = table.nearest(self.n_neighbors, weights, self._discounts)
        return Neighbourhood.of([nearest], [self._labels])


def _check_optional(value: Any, name: str, kind: type, **limits: Any) -> None:
    if value is not None:
        check_scalar(value, name, kind, **limits)
