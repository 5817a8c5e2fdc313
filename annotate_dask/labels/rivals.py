"""What the labels of words that exclude each other say about one another.

The functions take and return data frames with the columns of `LabelTable.rows`. A `group` has the
ids of words of which a picture has at most one, and the other words of a group are a word's rivals.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import pandas as pd

from annotate_storage.tables import among, joined

Groups = Sequence[Sequence[str]]


def with_overruled(given: pd.DataFrame, answers: pd.DataFrame, groups: Groups) -> pd.DataFrame:
    """Add to `answers` a no for each keyword or yes that a later yes to a rival has overruled.

    In both frames, the last row on a picture and word is the one that holds.
    """
    if not groups or answers.empty:
        return answers
    standing = answers.drop_duplicates(["picture", "word"], keep="last")
    yeses = _in_groups(standing[standing.present], groups).sort_values("time", kind="stable")
    winners = yeses.drop_duplicates(["picture", "group"], keep="last")
    said = joined(given[among(given.picture, winners.picture)], standing)
    said = said.drop_duplicates(["picture", "word"], keep="last")
    pairs = _in_groups(said[said.present], groups).merge(
        winners[["picture", "group", "word", "time"]],
        on=["picture", "group"],
        suffixes=("_own", ""),
    )
    losers = pairs[pairs.word_own != pairs.word]
    return joined(answers, _as_noes(losers.assign(word=losers.word_own))[answers.columns])


def implied_noes(rows: pd.DataFrame, words: Iterable[str], groups: Groups) -> pd.DataFrame:
    """Return a no for each of the `words` in each picture where `rows` have a rival present.

    A picture for which `rows` have a label of the word itself is left out.
    """
    asked = _in_groups(pd.DataFrame({"word": list(words)}, dtype=str), groups)
    noes = _in_groups(rows[rows.present], groups).drop(columns="word").merge(asked, on="group")
    both = joined(rows, _as_noes(noes)[rows.columns])
    return both.iloc[len(rows) :][~both.duplicated(["picture", "word"]).to_numpy()[len(rows) :]]


def conflicts(rows: pd.DataFrame, groups: Groups) -> pd.DataFrame:
    """Return the `rows` of the words that are present together with a rival."""
    present = _in_groups(rows[rows.present], groups)
    found = present[present.duplicated(["picture", "group"], keep=False)]
    return found.drop_duplicates(["picture", "word"])[rows.columns]


def _in_groups(rows: pd.DataFrame, groups: Groups) -> pd.DataFrame:
    """Repeat each row for every group that its word is in, with that number in `group`."""
    pairs = [(word, number) for number, group in enumerate(groups) for word in group]
    return rows.merge(pd.DataFrame(pairs, columns=["word", "group"]).astype({"word": str}))


def _as_noes(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(present=False, listed=False, decided=False, source="")
