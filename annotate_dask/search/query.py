"""Parse a search query into known words, free text, example pictures and filters."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import NamedTuple

from annotate_dask.errors import InputError
from annotate_dask.labels.word_list import WordList
from annotate_dask.search.filters import FILTERS, Filter

LONGEST_QUERY = 1000
#: The most pieces of free text in a query. Each takes about a tenth of a second to encode.
MOST_TEXTS = 8
_TOKEN = re.compile(
    rf"(?P<minus>-?)(?:(?P<key>(?i:{'|'.join(FILTERS)}|like)):)?"
    r'(?:["“„](?P<phrase>[^"”“]*)["”“]?|(?P<bare>(?(key)\S*|(?:[^\s,;]+[,;]*|[,;]+))))'
)
_OR = "OR"
_YEAR = re.compile(r"(19|20)\d\d[,;]?")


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
        return f"text “{self.typed}”" + "".join(f" with {word}" for word in self.words)


class Like(NamedTuple):
    """A ``like:`` term, which asks for pictures similar to a stored one (by name, path or id)."""

    image: str

    def __str__(self) -> str:
        return f"like {self.image}"


Subject = KnownWord | FreeText | Filter | Like


class Term(NamedTuple):
    """One condition of a query. It `is_excluded` if it was typed with a minus sign."""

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
    def only_filters(self) -> bool:
        """Whether the query has nothing but filters, and so gives no scores to rank by."""
        return all(isinstance(subject, Filter) for subject in self.subjects)

    def __str__(self) -> str:
        texts = [" or ".join(map(str, clause)) for clause in self.clauses]
        pairs = zip(texts, self.clauses, strict=True)
        return " and ".join(f"({t})" if len(own) > 1 < len(texts) else t for t, own in pairs)


def parse_query(
    text: str, words: WordList, is_a_word: Callable[[str], bool] | None = None
) -> Query:
    """Parse a query, or raise an `InputError` that says what is wrong with it.

    ``-term`` excludes, ``OR`` joins its neighbours, and quotes keep a phrase together. Neighbouring
    words that together are a keyword are read as that keyword, since a shell takes the quotes off
    ``annotate search "polar bear"``.

    An unknown word becomes free text, together with its neighbours. `is_a_word` tells real words
    from typos there. It is None for a store without a text encoder, where unknown words are errors.
    """
    if len(text) > LONGEST_QUERY:
        raise InputError(f"the query is longer than {LONGEST_QUERY} characters")
    query, joins = Query(), False
    for term in _Reader(text, words, is_a_word, query.hints).terms():
        if term is None and (joins or not query.clauses):
            raise InputError("OR needs something on both sides")
        if term and joins:
            query.clauses[-1].append(term)
        elif term:
            query.clauses.append([term])
        joins = term is None
    if joins:
        raise InputError("OR needs something on both sides")
    if sum(isinstance(subject, FreeText) for subject in query.subjects) > MOST_TEXTS:
        raise InputError(f"a query takes up to {MOST_TEXTS} pieces of free text")
    query.clauses = list(map(list, dict.fromkeys(map(tuple, query.clauses))))
    return query


class _Piece(NamedTuple):
    """A span of the query that is either a known `word` or a single unknown one."""

    start: int
    end: int
    word: KnownWord | None
    has_comma: bool


@dataclass
class _Reader:
    """Splits the text of a query into terms, and adds to `hints` on the way."""

    text: str
    words: WordList
    is_a_word: Callable[[str], bool] | None
    hints: list[str]

    def terms(self) -> Iterator[Term | None]:
        """Yield the query's terms in order, with None for each ``OR``."""
        tokens = list(_TOKEN.finditer(self.text))
        run: list[_Piece] = []
        while tokens:
            token, (piece, length) = tokens[0], self._piece(tokens, tokens[0].start())
            # A keyword wins over whatever else it looks like.
            is_marked = (
                token["key"] or token["phrase"] is not None or _YEAR.fullmatch(token["bare"])
            )
            if piece.word or not (is_marked or token["minus"] or token[0] == _OR):
                run.append(piece)
            else:
                yield from self._terms_in(run)
                run = []
                if token[0] == _OR:
                    yield None
                else:
                    piece, length = self._piece(tokens, token.end("minus"))
                    is_plain = piece.word or not is_marked
                    subject = self._subject([piece]) if is_plain else self._marked(token)
                    yield Term(subject, bool(token["minus"]))
            del tokens[:length]
        yield from self._terms_in(run)

    def _piece(self, tokens: Sequence[re.Match[str]], start: int) -> tuple[_Piece, int]:
        """Return the longest known keyword at `start`, or else one token, and its token count."""
        for length in range(min(len(tokens), self.words.most_parts), 0, -1):
            whole = self.text[start : tokens[length - 1].end()]
            for typed in dict.fromkeys([whole, whole.rstrip(",;")]):
                if word := self._known(typed):
                    return _Piece(start, start + len(typed), word, typed != whole), length
        typed = whole.rstrip(",;")
        return _Piece(start, start + len(typed), None, typed != whole), 1

    def _terms_in(self, run: Sequence[_Piece]) -> Iterator[Term]:
        """Turn neighbouring pieces into terms: known words singly, and the rest as free text.

        A comma sets known words apart from free text, but does not cut the text in two.
        """
        lists: list[list[_Piece]] = [[]]
        for piece in run:
            lists[-1] += [piece] * (piece.end > piece.start)
            lists += [[]] if piece.has_comma else []
        for is_known, own in groupby(filter(None, lists), lambda one: all(p.word for p in one)):
            pieces = list(chain.from_iterable(own))
            for part in [[piece] for piece in pieces] if is_known else [pieces]:
                yield Term(self._subject(part))

    def _subject(self, pieces: Sequence[_Piece]) -> Subject:
        parts = tuple(piece.word or self.text[piece.start : piece.end] for piece in pieces)
        unknown = [part for part in parts if isinstance(part, str)]
        if not unknown:
            return parts[0]  # type: ignore[return-value]
        if self.is_a_word is None:
            raise self.words.unknown(unknown[0])
        if len(unknown) == 1 and (near := self.words.near_miss(typed := unknown[0])):
            if not self.is_a_word(typed):
                raise InputError(
                    f'{self.words.unknown(typed)}. Put "quotes" around it to search for it'
                )
            self.hints.append(f"For {typed}, did you mean {near}?")
        return FreeText(parts, self.text[pieces[0].start : pieces[-1].end])

    def _marked(self, token: re.Match[str]) -> Subject:
        """Read a token that its syntax marks: a filter, a year, a ``like:`` or a quoted phrase."""
        key, value = (
            (token["key"] or "").lower(),
            token["phrase"] or (token["bare"] or "").rstrip(",;"),
        )
        if key or token["phrase"] is None:
            return Like(value) if key == "like" else Filter(key or "date", value)
        if word := self._known(value):
            return word
        if self.is_a_word is None or not value.strip():
            raise self.words.unknown(value)
        return FreeText((value,), value)

    def _known(self, typed: str) -> KnownWord | None:
        number = self.words.number(typed)
        return (
            None if number is None else KnownWord(self.words.ids[number], self.words.names[number])
        )
