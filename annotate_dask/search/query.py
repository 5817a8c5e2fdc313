"""Parse a search query into known words, free text, example pictures and filters."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, pairwise

from annotate_dask.errors import InputError
from annotate_dask.labels.word_list import WordList
from annotate_dask.search.exclusions import NEGATIONS, Excluded, mark_exclusions
from annotate_dask.search.spelling import Language, Speller
from annotate_dask.search.terms import FreeText, KnownWord, Query, Subject, Term
from annotate_dask.search.tokens import Token, bare, is_a_sentence, tokenise

LONGEST_QUERY = 1000
#: The most pieces of free text in a query. Each takes about a tenth of a second to encode.
MOST_TEXTS = 8
#: Words that add nothing to a search for one thing, as in ``show me all photos of dogs``.
_FILLERS = frozenset(
    {"a", "an", "the", "all", "any", "my", "show", "find", "me", "of", "with", "and", "but"}
    | {"photo", "photos", "picture", "pictures", "image", "images", "pics", "taken", "&", "+"}
)
_LIKE_A_FILTER = re.compile(r"[^\W\d]\w*(:|[<>]=?|=)[^\s/].*|\d{4}[-/.]\S+|\S+[-/.]\d{4}")
_FILTER_ADVICE = (
    "Filters look like date:2019-06-30, date:2018..2019, before:2019, rating:4.., camera:canon, "
    "folder:holidays and text:wedding."
)


def parse_query(text: str, words: WordList, language: Language | None = None) -> Query:
    """Parse a query, or raise an `InputError` that says what is wrong with it.

    ``-term``, ``NOT`` and ``without`` exclude, ``OR`` and ``|`` join their neighbours, and quotes
    keep a phrase together. Neighbouring words that together are a keyword are read as that keyword,
    since a shell takes the quotes off ``annotate search "polar bear"``.

    An unknown word becomes free text, together with its neighbours, unless it is another form or a
    misspelling of a known one. `language` is None for a store without a text encoder, where unknown
    words are errors.
    """
    if len(text) > LONGEST_QUERY:
        raise InputError(f"the query is longer than {LONGEST_QUERY} characters")
    query, joins, speller = Query(), False, Speller(words, language)
    tokens = tokenise(text, speller)
    if _brackets_would_matter(tokens):
        query.hints.append("Brackets group only alternatives: OR joins the two terms next to it.")
    for term in _Reader(speller, query.hints).terms(mark_exclusions(tokens)):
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
    query.hints = list(dict.fromkeys(query.hints))
    return query


@dataclass
class _Reader:
    """Turns the tokens of a query into terms, and adds to `hints` on the way."""

    speller: Speller
    hints: list[str]

    def terms(self, items: Sequence[Token | Excluded]) -> Iterator[Term | None]:
        """Yield the query's terms in order, with None for each ``OR``."""
        groups = [list(group) for _, group in groupby(items, _is_in_running_text)]
        is_or = [[isinstance(t, Token) and t.operator == "OR" for t in own] for own in groups]
        for before, group, after in zip([[], *is_or], groups, [*is_or[1:], []], strict=False):
            if _is_in_running_text(group[0]):
                run = [item for item in group if isinstance(item, Token)]
                is_needed = len(groups) == 1 or any([*before[-1:], *after[:1]])
                yield from self._terms_in(run, is_needed=is_needed)
                continue
            for item in group:
                if isinstance(item, Excluded):
                    yield Term(self._subject(item.tokens), is_excluded=True)
                elif item.subject:
                    yield Term(item.subject)
                elif item.operator == "OR":
                    yield None

    def _terms_in(self, run: Sequence[Token], *, is_needed: bool) -> Iterator[Term | None]:
        """Turn neighbouring words into terms: known words singly, and the rest as free text.

        A comma sets known words apart from free text, but does not cut the text in two. Words
        that say nothing, such as ``photos of``, give no term unless one `is_needed`.
        """
        lists: list[list[Token]] = [[]]
        for token in run:
            lists[-1].append(token)
            lists += [[]] if token.has_comma else []
        read = [(own, self._as_list(own)) for own in filter(None, lists)]
        if is_a_sentence(run) and any(listed is None for _, listed in read):
            # Its commas would cut it to pieces, as in ``a table with pears, apples and a cup``.
            read = [(own, own if all(t.subject for t in own) else None) for own, _ in read]
        if is_needed and not any(listed is None or _things(listed) for _, listed in read):
            read = [(list(run), None)]
        for is_text, pairs in groupby(read, lambda pair: pair[1] is None):
            if is_text:
                yield Term(self._subject([token for own, _ in pairs for token in own]))
                continue
            for token in chain.from_iterable(listed or () for _, listed in pairs):
                yield None if token.plain == "or" else Term(self._subject([token]))

    def _as_list(self, tokens: list[Token]) -> list[Token] | None:
        """Return the tokens that are each a term or an ``or``, or None if they are a description.

        ``cats and dogs``, ``cat or tiger`` and ``photos of dogs`` are lists. ``a cat on a dog`` and
        ``black and white`` are descriptions.
        """
        tokens = [token for token in tokens if not token.operator]  # A dash is punctuation here.
        telling = [token for token in tokens if token.plain not in _FILLERS]
        things = _things(telling)
        is_or = [token.plain == "or" for token in tokens]
        if any(is_or) and all(one != other for one, other in pairwise(is_or)):
            return tokens
        has_only_joins = all(t in telling or t.plain in ("and", "&", "+") for t in tokens)
        if not (has_only_joins or len(things) <= 1):
            return None
        unknown = [token for token in things if not token.word]
        # Only a word or two can be slips, as each costs a pass through the text encoder.
        if len(unknown) > 2 or not all(self._meant(t, quickly=len(things) > 1) for t in unknown):
            return None
        return telling

    def _subject(self, tokens: Sequence[Token]) -> Subject:
        """Read some neighbouring tokens as one known word, or else as free text."""
        first, language = tokens[0], self.speller.language
        if len(tokens) == 1 and (subject := first.subject or first.guess or self._meant(first)):
            if not (first.subject or first.guess):
                self.hints.append(
                    f'Took “{bare(first.text)}” for {subject}. Put it in "quotes" to keep it.'
                )
            return subject
        unknown = [token for token in tokens if not token.subject]
        for token in unknown:
            self._advise_on(token, is_alone=len(tokens) == 1)
        if language is None:
            culprit = next((t for t in unknown if not (t.guess or t.plain in _FILLERS)), first)
            if _LIKE_A_FILTER.fullmatch(culprit.text):
                raise InputError(f"{culprit.text} is no filter. {_FILTER_ADVICE}")
            raise self.speller.words.unknown(bare(culprit.text))
        tokens = list(map(self._respelled, tokens))
        typed = "".join(token.text + token.gap for token in tokens[:-1]) + tokens[-1].text
        parts = (t.subject if isinstance(t.subject, KnownWord) else t.text for t in tokens)
        return FreeText(tuple(parts), typed)

    def _meant(self, token: Token, *, quickly: bool = False) -> KnownWord | None:
        """Return the known word of which a plain word is a misspelling."""
        number = self.speller.corrected(token.plain, only_if_sure=quickly)
        words = self.speller.words
        return None if number is None else KnownWord(words.ids[number], words.names[number])

    def _respelled(self, token: Token) -> Token:
        """Correct a word of a description, if it is surely a slip for a known word."""
        if token.word or not (word := self._meant(token, quickly=True)):
            return token
        self.hints.append(f"Took “{bare(token.text)}” for {word}.")
        return replace(token, text=word.name, subject=word)

    def _advise_on(self, token: Token, *, is_alone: bool) -> None:
        """Add a hint if a word of free text may have been meant as something else."""
        if _LIKE_A_FILTER.fullmatch(token.text):
            self.hints.append(
                f"{token.text} is no filter, so it was searched for as text. {_FILTER_ADVICE}"
            )
        elif token.plain in NEGATIONS and not is_alone:
            self.hints.append(
                f"The “{token.plain}” here excludes nothing. To exclude a word, write -word."
            )
        elif is_alone and (near := self.speller.near(token.plain)):
            names = " or ".join(self.speller.words.names[number] for number in near)
            self.hints.append(f"For {bare(token.text)}, did you mean {names}?")


def _things(tokens: Sequence[Token]) -> list[Token]:
    return [token for token in tokens if token.plain != "or"]


def _is_in_running_text(item: Token | Excluded) -> bool:
    return isinstance(item, Token) and not item.stands_alone and item.operator in (None, "DASH")


def _brackets_would_matter(tokens: Sequence[Token]) -> bool:
    """Return whether an ``OR`` stands next to brackets that hold several conditions."""
    signs = {"(": "(", ")": ")", "OR": "|", None: "x"}
    shape = "".join(signs.get(t.operator, "") if t.subject or t.operator else "" for t in tokens)
    return bool(re.search(r"\|\([x|]*xx|xx[x|]*\)\|", shape))
