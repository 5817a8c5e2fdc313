"""Cut the text of a query into tokens: known words, filters, phrases, operators and other words."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

from annotate_dask.search.filter_syntax import FILTER_NAMES, named_filter, unnamed_filter
from annotate_dask.search.spelling import Speller
from annotate_dask.search.terms import FreeText, KnownWord, Like, Subject

Operator = Literal["OR", "AND", "NOT", "DASH", "(", ")"]

_OPERATORS: dict[str, Operator] = {
    **dict.fromkeys(("OR", "|", "||"), "OR"),
    **dict.fromkeys(("AND", "&&"), "AND"),
    **dict.fromkeys(("NOT", "!"), "NOT"),
    **dict.fromkeys("-–—−", "DASH"),
    "(": "(",
    ")": ")",
}
#: The names that other programs put before a keyword, as in ``tag:dog``.
_KEYWORD_NAMES = ("keyword", "keywords", "tag", "tags", "word", "label")
#: A sentence has at least this many words that are neither known words nor operators.
_FEWEST_IN_PROSE = 4
_QUOTED = r'["“„«](?P<phrase>[^"”“»]*)["”“»]?'
_NAMED = re.compile(
    rf"(?P<key>{'|'.join((*FILTER_NAMES, *_KEYWORD_NAMES, 'like'))})(?::\s?|(?=[<>=]))"
    rf"(?:{_QUOTED}|(?P<bare>[^\s|]*(?:\|[^\s|:]+(?![^\s|]))*))",
    re.IGNORECASE,
)
_PHRASE = re.compile(_QUOTED)
_BARE = re.compile(r"\|\|?|[()]|[^\s,;|()]+")
_MINUS = re.compile(r"(?:--?|[–—−!])(?=[^\s,;|)–—−!-])")
_NOBODY = re.compile(r"(?:nobody|no[ -]one)\b", re.IGNORECASE)
_GAP = re.compile(r"[\s,;]*")
_FULL_STOP = re.compile(r"[.!?]+(?!\S)")
_PUNCTUATION = ".!?:…*#+'‘’`´¿¡。！？"
#: The rest of a camera's name, as in ``camera:canon 5d``, from which a shell has taken the quotes.
_CAMERA_MODEL = re.compile(r" (?=[\w-]*\d)\w[\w-]*(?![^\s,;])")


@dataclass(frozen=True)
class Token:
    """A piece of a query. A plain word has neither a `subject` nor an `operator`.

    Attributes
    ----------
    text : the piece as it was typed.
    gap : the white space and commas that follow it.
    guess : the known word of which plain text is another form, such as its plural.
    stands_alone : whether its syntax keeps it out of any free text, as quotes do.
    """

    text: str
    gap: str = " "
    subject: Subject | None = None
    operator: Operator | None = None
    guess: KnownWord | None = None
    stands_alone: bool = False

    @property
    def has_comma(self) -> bool:
        return bool(self.gap.strip())

    @property
    def word(self) -> KnownWord | None:
        """The known word that the token names, in whichever form."""
        return self.subject if isinstance(self.subject, KnownWord) else self.guess

    @property
    def plain(self) -> str:
        """The text in lower case and without punctuation, or "" unless this is a plain word."""
        is_plain = self.subject is self.operator is None
        return bare(self.text).lower() if is_plain else ""


def bare(text: str) -> str:
    """Take the punctuation off both ends of a word, unless it has nothing else."""
    return text.strip(_PUNCTUATION) or text


def tokenise(text: str, speller: Speller) -> list[Token]:
    """Cut a query into tokens. A keyword wins over whatever else it looks like."""
    tokens = list(_Scanner(" ".join(text.split()), speller).tokens())
    if text.isupper() and is_a_sentence(tokens):  # Its AND and NOT are ordinary words.
        return [replace(t, operator=None) if t.text in ("AND", "NOT") else t for t in tokens]
    return tokens


def is_a_sentence(tokens: Sequence[Token]) -> bool:
    """Return whether tokens describe a picture in prose, and are no list of things to look for."""
    return sum(bool(token.plain) and not token.guess for token in tokens) >= _FEWEST_IN_PROSE


@dataclass
class _Scanner:
    text: str
    speller: Speller

    def tokens(self) -> Iterator[Token]:
        start = self._gap(0).end()
        while start < len(self.text):
            (*others, last), end = self._read(start)
            yield from others
            if last.stands_alone and (stop := _FULL_STOP.match(self.text, end)):
                end = stop.end()
            gap = self._gap(end)
            yield replace(last, gap=gap[0])
            start = gap.end()

    def _gap(self, start: int) -> re.Match[str]:
        gap = _GAP.match(self.text, start)
        assert gap
        return gap

    def _read(self, start: int) -> tuple[list[Token], int]:
        """Return the tokens of the piece that begins at `start`, and where that piece ends."""
        text = self.text
        if (word := self._word(start)) and word[0].subject:
            return [word[0]], word[1]
        if minus := _MINUS.match(text, start):
            return [Token("-", operator="NOT")], minus.end()
        if nobody := _NOBODY.match(text, start):
            return [Token("without"), self._lookup("people") or Token("people")], nobody.end()
        if named := _NAMED.match(text, start):
            return self._named(named)
        if quoted := _PHRASE.match(text, start):
            return [self._alone(self._phrase(quoted["phrase"]), quoted[0])], quoted.end()
        if unnamed := unnamed_filter(text, start):
            return [self._alone(unnamed[0], text[start : unnamed[1]])], unnamed[1]
        if word:
            return [word[0]], word[1]
        found = _BARE.match(text, start)
        assert found
        sides = [self._lookup(side) for side in found[0].split("/")] if "/" in found[0] else []
        if sides and all(sides):
            return _alternatives([side for side in sides if side]), found.end()
        return [Token(found[0], operator=_OPERATORS.get(found[0]))], found.end()

    def _word(self, start: int) -> tuple[Token, int] | None:
        """Return the longest known word at `start`, in any form, and where it ends."""
        # A word may also be typed with one more space, as ``hot dog`` for ``hotdog``.
        parts = islice(_BARE.finditer(self.text, start), self.speller.words.most_parts + 2)
        for end in reversed([part.end() for part in parts]):
            if token := self._lookup(self.text[start:end]):
                return token, end
        return None

    def _lookup(self, typed: str) -> Token | None:
        # The vocabulary overlooks an empty level, but here the bar of ``cat|`` is an operator.
        if not all(level.strip() for level in typed.split("|")):
            return None
        has_operator = typed[0] == "!" or not _OPERATORS.keys().isdisjoint(typed.split())
        for form in (typed,) if has_operator else (typed, bare(typed)):
            if word := self._known(self.speller.exact(form)):
                return Token(typed, subject=word)
        is_only_words = re.fullmatch(r"\w[\w'’]*(?:[ .-]\w[\w'’]*)*", bare(typed))
        if is_only_words and not has_operator:
            word = self._known(self.speller.other_form(bare(typed)))
            return Token(typed, guess=word) if word else None
        return None

    def _named(self, found: re.Match[str]) -> tuple[list[Token], int]:
        """Read ``key:value``, where bars in an unquoted value separate alternatives."""
        key, end, values = found["key"].lower(), found.end(), [found["phrase"]]
        if found["phrase"] is None:
            value = found["bare"].rstrip(",;")
            value = value.rstrip(")") if "(" not in value else value
            end = found.start("bare") + len(value)
            if key in _KEYWORD_NAMES:
                return [Token("", operator="AND")], found.start("bare")
            while FILTER_NAMES.get(key) == "camera" and (model := self._camera_model(end)):
                end = model.end()
            values = self.text[found.start("bare") : end].split("|")
        subjects: list[Subject] = [
            self._phrase(value)
            if key in _KEYWORD_NAMES
            else Like(value)
            if key == "like"
            else named_filter(key, value)
            for value in values
        ]
        return _alternatives([self._alone(subject, found[0]) for subject in subjects]), end

    def _camera_model(self, at: int) -> re.Match[str] | None:
        is_taken = self._word(at + 1) or unnamed_filter(self.text, at + 1)
        return None if is_taken else _CAMERA_MODEL.match(self.text, at)

    def _phrase(self, value: str) -> Subject:
        if word := self._known(self.speller.exact(value)):
            return word
        if self.speller.language is None or not value.strip():
            raise self.speller.words.unknown(value)
        return FreeText((value,), value)

    def _alone(self, subject: Subject, text: str) -> Token:
        return Token(text, subject=subject, stands_alone=True)

    def _known(self, number: int | None) -> KnownWord | None:
        words = self.speller.words
        return None if number is None else KnownWord(words.ids[number], words.names[number])


def _alternatives(tokens: list[Token]) -> list[Token]:
    """Put a bar between each two tokens."""
    return [one for token in tokens for one in (Token("|", "", operator="OR"), token)][1:]
