"""The parts of a parsed query: known words, free text, example pictures and filters."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from annotate_dask.search.filters import Filter


class KnownWord(NamedTuple):
    """A part of a query that names a word of the vocabulary."""

    id: str
    name: str

    def __str__(self) -> str:
        return self.name


class FreeText(NamedTuple):
    """A part of a query that is not a known word, and is scored by the text encoder.

    `parts` is the `typed` text, cut into the known words within it and what lies between them.
    """

    parts: tuple[KnownWord | str, ...]
    typed: str

    @property
    def words(self) -> list[KnownWord]:
        """The known words within the text."""
        return [part for part in self.parts if isinstance(part, KnownWord)]

    def __str__(self) -> str:
        return f"text “{self.typed}”" + "".join(f" using your keyword {w}" for w in self.words)


class Like(NamedTuple):
    """A ``like:`` term, which asks for pictures similar to a stored one (by name, path or id)."""

    image: str

    def __str__(self) -> str:
        return f"like {self.image}"


Subject = KnownWord | FreeText | Filter | Like


class Term(NamedTuple):
    """One condition of a query. It `is_excluded` if the pictures must not match it."""

    subject: Subject
    is_excluded: bool = False

    def __str__(self) -> str:
        return "not " * self.is_excluded + str(self.subject)


@dataclass
class Query:
    """A parsed query, which is an AND of `clauses`, each of which is an OR of terms.

    `hints` are remarks to show with the results, such as a possible misspelling.
    """

    clauses: list[list[Term]] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)

    @property
    def subjects(self) -> list[Subject]:
        """The word, text, filter or example picture of each term, even of an excluded one."""
        return [term.subject for clause in self.clauses for term in clause]

    @property
    def excluded(self) -> list[str]:
        """The excluded terms, each as it appears in the query's description."""
        return [str(term) for clause in self.clauses for term in clause if term.is_excluded]

    @property
    def only_filters(self) -> bool:
        """Whether the query has nothing but filters, and so gives no scores to rank by."""
        return all(isinstance(subject, Filter) for subject in self.subjects)

    def __str__(self) -> str:
        texts = [" or ".join(map(str, clause)) for clause in self.clauses]
        pairs = zip(texts, self.clauses, strict=True)
        return " and ".join(f"({t})" if len(own) > 1 < len(texts) else t for t, own in pairs)
