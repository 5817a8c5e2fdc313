"""Settle which of people's shapes stand in each picture.

A shape that a person has saved or deleted in this store replaces the source's shape of the same id.
A "no" for a word in a picture hides the word's shapes there, until it is withdrawn.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from annotate_dask.labels.vocabulary import Vocabulary
from annotate_dask.labels.word_list import WordList
from annotate_storage.catalogue import Catalogue
from annotate_storage.decisions import COMPLETENESS
from annotate_storage.tables import among, joined

if TYPE_CHECKING:
    from annotate_dask.labels.shapes import Shape

_COLUMNS = ["picture", "id", "word", "keyword", "kind", "geometry", "present", "origin", "complete"]
_FLAGS = {"present": bool, "complete": bool}


class ShapeTable:
    """The boxes, outlines, masks and spots that people have given a store's pictures.

    Parameters
    ----------
    catalogue : has the sources' shapes, which are read when they are first needed.
    drawn : the latest rows of the journal `DRAWN_SHAPES`, for the pictures that a file shows.
    denied : the `picture` and `word` of each "no" that stands.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        drawn: pd.DataFrame,
        denied: pd.DataFrame,
        vocabulary: Vocabulary,
    ) -> None:
        self._catalogue, self._drawn, self._denied = catalogue, drawn, denied
        self._vocabulary = vocabulary

    @cached_property
    def rows(self) -> pd.DataFrame:
        """One row for each shape that stands, which is cheap to count and to filter.

        `word` is the id of the shape's word today, and `keyword` the text that it was stored with.
        `picture`, `id`, `kind`, `present`, `origin` and `complete` are as in `Shape`.
        """
        return self._settle(self._catalogue.shapes, self._drawn)

    def rows_of(self, pictures: Iterable[str]) -> pd.DataFrame:
        """Return the `rows` of some pictures, without settling those of all others."""
        wanted, tables = list(pictures), (self._catalogue.shapes, self._drawn)
        return self._settle(*(rows[among(rows.picture, wanted)] for rows in tables))

    def of(self, picture: str, words: WordList | None = None) -> list[Shape]:
        """Return one picture's shapes, as `by_picture` does."""
        return self.by_picture([picture], words).get(picture, [])

    def by_picture(
        self, pictures: Iterable[str] | None = None, words: WordList | None = None
    ) -> dict[str, list[Shape]]:
        """Return the shapes of some pictures, or of all. A picture without any is left out.

        Spots and refusals are included: see `Shape.is_object`. With `words`, each shape's `word` is
        its number in that list, and the shapes of other words are left out.
        """
        # OpenCV is slow to import, and most commands that read labels need no shape.
        from annotate_dask.labels.shapes import Shape

        rows = self.rows if pictures is None else self.rows_of(pictures)
        rows = rows if words is None else rows[among(rows.word, words.ids)]
        name_of = self._vocabulary.name_of if words is None else words.name_of
        shapes = defaultdict(list)
        for row in rows.itertuples():
            shape = replace(
                Shape.from_geometry(name_of(row.word), row.kind, row.geometry),
                word=-1 if words is None else words.numbers[row.word],
                present=row.present,
                origin=row.origin,
                picture=row.picture,
                word_id=row.word,
                id=row.id,
                is_complete=row.complete,
            )
            shapes[row.picture].append(shape)
        return dict(shapes)

    def counts(self) -> pd.DataFrame:
        """Return by word id how many `shapes` say where the word is, and in how many `pictures`."""
        by_word = self.rows[self.rows.present].groupby("word").picture
        return by_word.agg(shapes="size", pictures="nunique")

    def digest(self, words: Sequence[str]) -> str:
        """Hash the shapes of the words with these ids. The result is empty if they have none."""
        rows = self.rows[among(self.rows.word, words)]
        said = rows[["picture", "word", "kind", "geometry", "present", "complete"]]
        hashes = pd.util.hash_pandas_object(said, index=False).sort_values().to_numpy("<u8")
        return hashlib.blake2b(hashes.tobytes(), digest_size=16).hexdigest() if len(rows) else ""

    def _settle(self, given: pd.DataFrame, drawn: pd.DataFrame) -> pd.DataFrame:
        if given.empty and drawn.empty:
            return pd.DataFrame(columns=_COLUMNS, dtype=str).astype(_FLAGS)
        vocabulary = self._vocabulary
        ids = {keyword: vocabulary.id_of(keyword) for keyword in given.keyword.unique()}
        given = given.assign(word=given.keyword.map(ids), present=True, origin="source")
        ids = {
            key: next(reversed(vocabulary.lineage_today(key, keyword)), None)
            for key, keyword in drawn[["key", "keyword"]].drop_duplicates("key").to_numpy()
        }
        drawn = drawn.assign(word=drawn.key.map(ids), origin="drawn")
        given, drawn = (rows.astype({"word": str}) for rows in (given, drawn))
        # Copies of a picture, or two formats of one dataset, must not give each object twice.
        given = given.assign(file=given.source + given.image)
        given = given[given.file == given.groupby(["picture", "word"]).file.transform("last")]

        is_mark = drawn.kind == COMPLETENESS
        marks = drawn[is_mark].dropna(subset="present")
        said = joined(given, marks.assign(complete=marks.present))
        complete = said.groupby(["picture", "word"], as_index=False).complete.last()
        rows = joined(given.drop(columns="complete"), drawn[~is_mark])
        rows = rows.drop_duplicates(["picture", "id"], keep="last")
        rows = rows.dropna(subset=["present", "word"]).merge(complete, how="left")
        rows = rows.fillna({"complete": False}).astype(_FLAGS)
        denied = self._denied.picture.astype(str) + self._denied.word.astype(str)
        is_hidden = among(rows.picture + rows.word, denied) & rows.present
        return rows.loc[~is_hidden, _COLUMNS].reset_index(drop=True)


def implied_answers(
    catalogue: Catalogue, drawn: pd.DataFrame, vocabulary: Vocabulary
) -> pd.DataFrame:
    """Return what drawing has said of pictures' words, as rows like those of decisions.

    A shape is a "yes". Taking away all of a source's shapes of a word is a "no", which has no time
    so that any other answer overrules it. Of two rows on one word, the later one counts.
    """
    says_yes = drawn.present.fillna(False).to_numpy(bool) & (drawn.kind != COMPLETENESS)
    yes = drawn[says_yes].drop_duplicates(["picture", "key"], keep="last")
    if drawn.empty:
        return yes
    if (given := catalogue.shapes[among(catalogue.shapes.picture, drawn.picture)]).empty:
        return yes
    given = given.assign(
        key=given.keyword.map(vocabulary.id_of),
        is_changed=among(given.picture + given.id, drawn.picture + drawn.id),
    )
    words = given.groupby(["picture", "key"], as_index=False).agg(
        {"is_changed": "all", "keyword": "first"}
    )
    return joined(yes[:0], words[words.is_changed].assign(present=False, time=0, loaded=0), yes)
