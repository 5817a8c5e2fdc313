"""Turn a model's probabilities into the words, regions, boxes and heat maps of pictures.

`tag`, `evaluate`, `explain`, the exports, the web page and `Library` all go through `Predictor`,
so the same probabilities and labels give the same result everywhere.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit

from annotate_dask.labels.shapes import Shape
from annotate_dask.labels.table import LabelTable
from annotate_dask.labels.word_list import WordList
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.models.partial_labels import ABSENT, DENIED, PRESENT, UNKNOWN, PartialLabels
from annotate_dask.models.regions.masks_and_boxes import Located
from annotate_dask.numerics.arrays import Float32s, Float64s
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.model_version import ModelVersion
from annotate_dask.snapshot.placement import unplaced_reasons
from annotate_dask.snapshot.redrawn import drawn_words
from annotate_dask.snapshot.thresholds import thresholds
from annotate_dask.snapshot.word_groups import WordGroups

if TYPE_CHECKING:
    from annotate_dask.annotators.auto_regions import LocatingAnnotator
    from annotate_dask.annotators.base import Inputs, RegionAnnotator, Size
    from annotate_dask.annotators.trained import Prediction
    from annotate_dask.models.regions.drawn_words import DrawnWord

#: What people have said of each word in each picture, as `PartialLabels.states` returns it.
LabelStates = NDArray[np.int8]


@dataclass(frozen=True)
class Predictor:
    """A model with the thresholds at which its words are suggested.

    A predictor holds no pictures and no labels, so it is small enough to send to every Dask task.

    The methods take `probabilities` of shape (n_pictures, n_words). They come from `predict`, or
    from `Collection.log_odds` for callers that go by the stored scores, as search does.

    The methods that find regions require the argument `labels`. Give the states of
    `people_labels` to let people's keywords and answers overrule the model, or None to go by the
    model alone.

    Attributes
    ----------
    names : today's names of the words that the model was trained on.
    thresholds : the probability from which each word is suggested, or infinity for never. After
        the model's own words come those that people have started since the training.
    retired : the words that have been merged, ignored or made search-only since the training.
    groups : the words that exclude each other.
    new_names : the names of the words that people have started since the training. Such a word has
        regions once people have drawn it, if the probabilities that are given include it.
    drawn : what people's shapes teach today, or None to go by what the stored model has learned.
    unplaced : the words that get no boxes, because the model cannot tell where they are.
    """

    model: ModelVersion
    names: list[str]
    choice: Choice
    thresholds: Float64s
    retired: list[int]
    groups: WordGroups = field(default_factory=WordGroups)
    new_names: Sequence[str] = ()
    drawn: tuple[DrawnWord, ...] | None = None
    unplaced: Sequence[int] = ()

    @classmethod
    def of(
        cls, collection: Collection, model: ModelVersion, choice: Choice | None = None
    ) -> Predictor:
        """Make a model's predictor. If `choice` sets no limit, the store's precision applies."""
        snapshot, words = collection.snapshot, collection.words_of(model)
        choice = (choice or Choice()).or_precision(snapshot.settings.precision)
        retired = sorted({*words.retired, *words.ignored})
        least = thresholds(collection, model, choice.precision)
        least[retired] = np.inf
        names, groups = snapshot.words(model).names, collection.groups_of(model)
        regions = drawn_words(collection, model), list(unplaced_reasons(snapshot, model))
        return cls(
            model, names, choice, least, retired, groups, words.names[len(names) :], *regions
        )

    @property
    def has_background(self) -> bool:
        """Whether the model's regions may leave pixels without a word."""
        return self._annotator.has_background

    @property
    def locates_text(self) -> bool:
        """Whether the model can make the heat map of a text that is none of its words."""
        if not (self.model.has_regions and self.has_background):
            return False
        return self._annotator.names_as_vectors() is not None

    @property
    def common_drawn_words(self) -> list[int]:
        """The drawn words that a picture may get for its objects, even if not suggested."""
        common = (own.number for own in self._drawn if own.is_common)
        return [n for n in common if n not in self.retired and n not in self.unplaced]

    def has_region(self, word: int) -> bool:
        """Tell whether a word can have a region: it was trained, or people have drawn it since."""
        return self.model.has_regions and (word < len(self.names) or word in self._drawn_numbers)

    def predict(self, inputs: Inputs) -> Prediction:
        """Run the model on pictures' descriptors."""
        return self.within_groups(self.model.predict(inputs))

    def within_groups(self, prediction: Prediction) -> Prediction:
        """Adjust the model's own prediction, so that exclusive words share their probability."""
        if not self.groups:
            return prediction
        trained, log_odds = self.model.trained, self.groups.log_odds(prediction.log_odds)
        probabilities = expit(log_odds)
        # A model that does not order words by probability returns the first argument.
        order = trained.annotator.word_order(prediction.order, probabilities, trained.calibration)
        return prediction._replace(log_odds=log_odds, probabilities=probabilities, order=order)

    def choose_words(
        self, probabilities: Float64s, order: Float64s | None = None
    ) -> list[NDArray[np.int64]]:
        """Return the words to suggest for each picture, best first, by the model alone.

        `order` is that of a `Prediction`. Without it, words are ranked by their probability. Of
        words that exclude each other only the best is returned, unless all words are asked for.
        """
        order = probabilities if order is None else order
        if self.choice != Choice(top="all"):
            probabilities = self.groups.best_only(probabilities, self.thresholds)
        return self.choice.words(order, probabilities, self.thresholds)

    def choose_for_video(self, words: Sequence[int]) -> list[int]:
        """Return the places in `words` of those to suggest for a whole video.

        `words` are those chosen for any of its frames, best first. Each is kept once, and the
        limits of `choose_words` on their number and on exclusive words hold for the video too.
        """
        groups = [] if self.choice == Choice(top="all") else [own.words for own in self.groups]
        kept, taken = [], set[int]()
        for place, word in enumerate(words):
            if word not in taken:
                kept.append(place)
                taken.update([word], *(group for group in groups if word in group))
        return kept[: None if self.choice.top == "all" else self.choice.top]

    def locate(
        self,
        inputs: Inputs,
        probabilities: Float64s,
        order: Float64s | None = None,
        *,
        labels: LabelStates | None,
        sizes: Sequence[Size] = (),
    ) -> Iterator[PictureRegions]:
        """Find where the words are in each picture.

        The regions have the size of the upright picture, unless `sizes` gives each picture another
        width and height. Raises `InputError` if the model has no regions.
        """
        probabilities, states = self._of_located_words(probabilities, labels)
        sizes = sizes or [(place.width, place.height) for place in inputs.batch.places]
        names = [*self.names, *self.new_names][: states.shape[1]]
        evidence = self._evidence(probabilities, states, self.thresholds[: len(names)])
        found = self._annotator.locate(inputs, evidence, sizes)
        chosen, drawn = self.choose_words(probabilities, order), self.common_drawn_words
        for located, suggested, said in zip(found, chosen, states, strict=True):
            words = {*suggested[said[suggested] != DENIED], *np.flatnonzero(said == PRESENT)}
            # A word's threshold says little if it was learned from a few boxed pictures alone.
            words.update(n for n in drawn if n < len(names) and located.probabilities[n] >= 0.5)
            yield PictureRegions(located, names, sorted(map(int, words)), self.unplaced)

    def heat_map(
        self, inputs: Inputs, probabilities: Float64s, word: int, *, labels: LabelStates | None
    ) -> NDArray[np.floating]:
        """Return how likely each pixel of the first picture's preview is to show a word.

        The map assumes that the picture has the word. The picture's other words compete for its
        pixels, whether or not they reach their thresholds.
        """
        probabilities, states = self._of_located_words(probabilities, labels)
        evidence = self._evidence(probabilities, states, np.zeros(states.shape[1]))
        return self._annotator.heat_map(inputs, evidence, word)

    def text_heat_map(self, inputs: Inputs, text: Float32s) -> Float32s:
        """Return the heat map of any text, given as its vector. This needs `locates_text`."""
        return cast("LocatingAnnotator", self._annotator).text_map(inputs, text)

    @property
    def _annotator(self) -> RegionAnnotator:
        self.model.require_regions()
        annotator: Any = self.model.trained.annotator
        if self.drawn is None or not annotator.has_background:
            return annotator
        return replace(annotator, locator=replace(annotator.locator, drawn=self.drawn))

    @property
    def _drawn(self) -> tuple[DrawnWord, ...]:
        if not (self.model.has_regions and self.has_background):
            return ()
        return cast("LocatingAnnotator", self._annotator).locator.drawn

    @cached_property
    def _drawn_numbers(self) -> list[int]:
        return [own.number for own in self._drawn]

    def _of_located_words(
        self, probabilities: Float64s, labels: LabelStates | None
    ) -> tuple[Float64s, LabelStates]:
        """Drop or rule out the words that people added after the training, and have not drawn."""
        width = min(max([len(self.names) - 1, *self._drawn_numbers]) + 1, probabilities.shape[1])
        states = np.full((len(probabilities), width), UNKNOWN, np.int8)
        if labels is not None:
            states[:, : labels.shape[1]] = labels[:, :width]
        states[:, [n for n in range(len(self.names), width) if not self.has_region(n)]] = DENIED
        return probabilities[:, :width], states

    def _evidence(self, probabilities: Float64s, states: LabelStates, least: Float64s) -> Float64s:
        """Return the probabilities that the region model works from.

        A word that people gave is certain, and one that they denied is ruled out.
        """
        if self.groups:
            undenied = np.where(states == DENIED, -1, probabilities)
            probabilities = self.groups.best_only(undenied, least).clip(0)
        is_given, is_retired = states == PRESENT, np.isin(np.arange(len(least)), self.retired)
        evidence = np.select([is_given, (states == DENIED) | is_retired], [1, 0], probabilities)
        if not self.has_background:
            return evidence
        # With a background to fall back on, also rule out what a complete keyword list omits and
        # what is never suggested, and draw nothing in a picture that gets no word at all.
        # A common word that people have drawn is spared the last two.
        is_drawn = np.isin(np.arange(len(least)), self.common_drawn_words)
        evidence[(states == ABSENT) | (np.isinf(least) & ~is_given & ~is_drawn)] = 0
        return evidence * ((is_given | (evidence >= least)).any(axis=1, keepdims=True) | is_drawn)


@dataclass(frozen=True)
class PictureRegions:
    """Where the words are in one picture.

    Attributes
    ----------
    names : the model's vocabulary.
    words : the picture's words: those that people gave it, and the suggestions that nobody denied.
        Only these get shapes by default. The label map may also show a word that fell a little
        short of its threshold.
    unplaced : the words that get no objects.
    """

    located: Located
    names: Sequence[str]
    words: Sequence[int]
    unplaced: Sequence[int] = ()

    @property
    def label_map(self) -> NDArray[np.uint16]:
        """(height, width), with n for the word `names[n - 1]` and 0 for the background."""
        return self.located.labels

    def shapes(
        self, words: Iterable[int] | None = None, *, by_object: bool = False
    ) -> Iterator[Shape]:
        """Yield a shape for each word that has a region, or for each separate object of it."""
        located = self.located
        for word in located.among(self.words if words is None else words):
            if not by_object:
                mask = located.mask(word)
                yield Shape.from_mask(word, self.names[word], located.confidence(word, mask), mask)
            elif word not in self.unplaced:
                for score, corner, inside in located.objects(word):
                    shape = Shape.from_window(
                        self.names[word], corner, inside, located.labels.shape
                    )
                    yield replace(shape, word=word, score=score)

    def objects(self) -> list[Shape]:
        """Return the separate objects of the picture's words, the most confident first."""
        return sorted(self.shapes(by_object=True), key=lambda s: (-s.score, s.word, s.box))


def people_labels(table: LabelTable, pictures: Sequence[str], words: WordList) -> PartialLabels:
    """Return what people have said of the `words` in distinct `pictures`, for a `Predictor`.

    Denying a word denies all words under it. Of several words that have been merged, only the one
    that remains counts as given, so that they do not divide a region between them.
    """
    n_words = len(words)
    lineages = [
        {word, *words.vocabulary.lineage(name)}
        for word, name in zip(words.ids, words.names, strict=True)
    ]
    ids = [*words.ids, *sorted(set(chain.from_iterable(lineages)).difference(words.ids))]
    column_of = {word: column for column, word in enumerate(ids)}
    ancestors = [column_of[word] for lineage in lineages for word in lineage]
    descendants = np.repeat(np.arange(n_words), list(map(len, lineages)))
    inherits = sparse.csr_array(
        (np.ones(len(ancestors), np.float32), (ancestors, descendants)), (len(ids), n_words)
    )
    remaining = list(words.numbers.values())
    remains = sparse.csr_array(
        (np.ones(len(remaining), np.float32), (remaining, remaining)), (len(ids), n_words)
    )
    said = table.matrix(pictures, ids)
    denied, groups = said.denied, None
    if said.groups is not None:
        # Only exclusions of parents are spelled out, since a large group excludes many words.
        parents = sparse.csr_array(said.groups * (inherits.sum(axis=1) > 1))
        denied, groups = replace(said, groups=parents).ruled_out(), said.groups[:, :n_words]
    stated = said.present @ remains, (denied @ inherits).sign()
    return PartialLabels(*stated, said.kinds, said.silences[:, :n_words], said.settled, groups)
