"""Select the pictures, words and labels that a model is trained on."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_dask.keywords import normalise
from annotate_dask.labels import rivals
from annotate_dask.labels.table import LabelTable
from annotate_dask.labels.vocabulary import Vocabulary
from annotate_dask.labels.word_list import WordList
from annotate_dask.metadata.keyword_list import parse_entries
from annotate_dask.models.labels import Labels
from annotate_dask.models.partial_labels import PartialLabels
from annotate_storage.catalogue import Catalogue
from annotate_storage.keys import picture_keys, sample_of
from annotate_storage.tables import among, joined, where

#: The most unlabelled pictures that are added to a training set.
BACKGROUND_SIZE = 2048
#: A word with at most this many answers is only corrected by them, and not trained on them.
FEW_ANSWERS = 10


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The pictures, words and labels for one training. Spot checks' answers are left out.

    `pictures` has the catalogue's rows of the labelled pictures, and of any unlabelled ones that
    `with_background` has added. The label matrices have their rows in that order. They leave out
    the label rows in `postponed`, which `postponing_few_answers` chooses.
    """

    catalogue: Catalogue
    table: LabelTable
    pictures: pd.DataFrame
    words: WordList
    postponed: pd.DataFrame = field(default_factory=pd.DataFrame)

    @classmethod
    def of(
        cls,
        catalogue: Catalogue,
        table: LabelTable,
        only: Sequence[str] = (),
        named: Sequence[str] = (),
    ) -> TrainingSet | None:
        """Make the training set of all words with an example, or return None if it has no word.

        `only` restricts it to some of those words. The `named` words are added even without
        examples.
        """
        table = table.without_checks
        vocabulary, ids = table.vocabulary, set(table.rows.word[table.rows.present].unique())
        ids = ids.intersection(_ids_in(only, vocabulary)) if only else ids
        ids.update(_ids_in(named, vocabulary))
        if not (ids := ids - vocabulary.edits.search_only):
            return None
        ordered = sorted(ids, key=lambda word: (normalise(vocabulary.name_of(word)), word))
        words = WordList([], [], vocabulary).extended(ordered)
        return cls(catalogue, table, catalogue.locate(table.labelled), words)

    def postponing_few_answers(self) -> TrainingSet:
        """Leave out a word's first few answers, unless they correct a source.

        People choose which pictures they answer, and a few such labels would tilt the model and its
        calibration. They stay among the `answers`, and are applied after training as the same
        cautious correction that people saw in review. A `taught` word has nothing else to learn
        from, so its answers are not postponed.
        """
        rows, few = self.table.rows, np.compress(~self.well_answered & ~self.taught, self.words.ids)
        own = rows[(rows.time > 0) & (rows.source == "") & among(rows.word, few.tolist())]
        own = own[~among(own.picture, self.table.with_complete_lists)]
        if own.empty:
            return self
        fewer = replace(self, postponed=own)
        return replace(fewer, pictures=self.catalogue.locate(fewer.labelled))

    @cached_property
    def labelled(self) -> pd.Series:
        """The ids of the pictures that have a label to train on."""
        if self.postponed.empty:
            return self.table.labelled
        others = self.table.learned_rows.drop(index=self.postponed.index)
        return pd.concat([others.picture, self.table.with_lists]).drop_duplicates()

    def with_background(self, unlabelled: pd.Series) -> TrainingSet:
        """Add a sample of unlabelled pictures, from which a model learns what is common."""
        sample = sample_of(unlabelled, BACKGROUND_SIZE)
        return replace(
            self, pictures=self.catalogue.locate(pd.concat([self.pictures.picture, sample]))
        )

    @cached_property
    def is_labelled(self) -> NDArray[np.bool_]:
        """(n_pictures,), false for the pictures that `with_background` has added."""
        return among(self.pictures.picture, self.labelled)

    @cached_property
    def stated(self) -> PartialLabels:
        """The labels as people gave them, where words missing from a partial list stay unknown.

        A keyword list is partial if it may leave out words that the picture shows.
        """
        rows = None if self.postponed.empty else self.table.rows.drop(index=self.postponed.index)
        return self.table.matrix(self.pictures.picture, self.words.ids, rows)

    @cached_property
    def labels(self) -> Labels:
        """The labels with every keyword list taken as complete, so that other words are absent."""
        return self.stated.as_complete()

    @cached_property
    def n_examples(self) -> NDArray[np.float64]:
        """(n_words,), the number of pictures that are known to show each word."""
        late = self.postponed[self.postponed.present] if len(self.postponed) else self.answers[:0]
        return self.labels.counts()[0] + self._count_by_word(late)

    @cached_property
    def n_answers(self) -> NDArray[np.int64]:
        """(n_words,), the number of each word's rows in `answers`."""
        return self._count_by_word(self.answers)

    @property
    def well_answered(self) -> NDArray[np.bool_]:
        """(n_words,), whether each word has more than `FEW_ANSWERS`."""
        return self.n_answers > FEW_ANSWERS

    @cached_property
    def answers(self) -> pd.DataFrame:
        """The label rows from answers in review, and all rows of words learned mainly from those.

        `taught` says which words these are. A word that has any such row also gets the "no" that
        follows from a word that excludes it.
        """
        rows = self.table.rows[among(self.table.rows.word, self.words.ids)]
        own = rows[(rows.time > 0) | among(rows.word, self._taught)]
        if not (groups := self.words.vocabulary.groups):
            return own
        noes = rivals.implied_noes(rows, own.word.unique(), groups)
        return joined(own, noes[(noes.time > 0) | among(noes.word, self._taught)])

    @cached_property
    def taught(self) -> NDArray[np.bool_]:
        """(n_words,), whether each word is learned from yes-or-no answers, not from keyword lists.

        A word is taught if the keyword lists of its examples miss it at least as often as they have
        it. That includes a word which only answers give.
        """
        return among(self.words.ids, self._taught)

    @cached_property
    def is_partial(self) -> bool:
        """Whether a partial keyword list may have left out a word that is learned from lists."""
        has_examples = self.stated.present.sum(axis=0) > 0
        return bool((self.stated.partly_listed & has_examples & ~self.taught).any())

    @property
    def texts(self) -> list[tuple[str, ...]]:
        """For each word, the texts that the text encoder is given for it."""
        return list(map(self.words.vocabulary.texts, self.words.names))

    def digest(self, *, as_stated: bool = False) -> str:
        """Hash the labelled pictures and their `labels`, to tell whether a model is out of date.

        With `as_stated`, it also covers the `answers`, people's shapes, the capture times and which
        lists are partial.
        """
        # Merging shards changes the order of the pictures, but nothing that is learned.
        order = np.argsort(picture_keys(self.pictures.picture))
        order = order[self.is_labelled[order]]
        labels = self.labels[order]
        digest = hashlib.blake2b("".join(self.pictures.picture.iloc[order]).encode())
        digest.update(labels.complete.tobytes())
        for matrix in (labels.present, labels.rejected):
            cells = matrix.sorted_indices().nonzero()
            digest.update(b"".join(axis.astype("<i8").tobytes() for axis in cells))
        digest.update(self._what_makes_series(self.pictures.picture.iloc[order], as_stated))
        if as_stated and not (self.stated.is_plain and self.answers.empty):
            answers = self.answers[["picture", "word", "present"]].to_numpy().tolist()
            meanings = [row.tobytes() for row in self.stated.silences]
            ranks = np.unique(meanings, return_inverse=True)[1][self.stated.kinds[order]]
            digest.update(repr((sorted(answers), sorted(set(meanings)), ranks.tolist())).encode())
        if as_stated and not self.stated.is_plain and (groups := self.words.vocabulary.groups):
            digest.update(repr(groups).encode())
        if as_stated:
            digest.update(self.table.shapes.digest(self.words.ids).encode())
        return digest.hexdigest()

    def _count_by_word(self, rows: pd.DataFrame) -> NDArray[np.int64]:
        return rows.word.value_counts().reindex(self.words.ids, fill_value=0).to_numpy(np.int64)

    def _what_makes_series(self, pictures: pd.Series, with_times: bool) -> bytes:
        """Hash the groups that sources give the `pictures`, and perhaps their capture times."""
        files = self.catalogue.readable[["picture", "series", "captured"][: 2 + with_times]]
        files = where(files, files.iloc[:, 1:].notna().any(axis=1) & among(files.picture, pictures))
        return np.unique(pd.util.hash_pandas_object(files, index=False)).tobytes()

    @cached_property
    def _taught(self) -> list[str]:
        rows = self.table.rows
        missed = rows.present & ~rows.listed & among(rows.picture, self.table.with_lists)
        lead = ((rows.present & rows.listed).astype(int) - missed).groupby(rows.word).sum()
        return list(lead.index[lead <= 0])


def _ids_in(entries: Sequence[str], vocabulary: Vocabulary) -> set[str]:
    """Return the ids of the words in a setting that holds the entries of a keyword list."""
    return set(filter(None, map(vocabulary.id_of, parse_entries(tuple(entries)).keywords)))
