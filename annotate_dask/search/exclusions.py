"""Find what a query excludes: ``-person``, ``NOT person``, ``without a person``, ``no people``.

A text encoder does not understand negation. For ``dog without person`` it finds dogs with
people. So what is negated is taken out of the text, and becomes a condition of its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from annotate_dask.errors import InputError
from annotate_dask.search.tokens import Token

#: The words that exclude what follows them: in English, and "without" in some other languages.
NEGATIONS = frozenset(
    {"no", "not", "without", "w/o", "except", "excluding", "minus", "neither"}
    | {"ohne", "kein", "keine", "keinen", "sans", "sin", "senza", "sem", "zonder", "utan", "без"}
)
#: These are ordinary words too, as in the Portuguese ``cachorro no parque``.
_AMBIGUOUS = frozenset({"no", "sin", "sem", "sans", "minus"})
#: The words that lead up to a negation, as in ``with no`` and ``that is not``.
_LEADING = frozenset({"but", "and", "with", "that", "which", "who", "is", "are", "has", "have"})
#: The words that may stand between a negation and its thing, as in ``except for the``.
_ARTICLES = frozenset({"a", "an", "the", "any", "its", "his", "her", "their", "for"})
#: The words at which the name of an excluded thing ends, and the description goes on.
_GOING_ON = frozenset(
    {"in", "on", "at", "by", "near", "next", "under", "over", "behind", "beside", "around", "to"}
    | {"from", "during", "inside", "outside", "while", "and", "or", "nor", "of", *_LEADING}
)
_MOST_WORDS = 3
#: Among this many words of free text, a negation tends to describe the one picture that is wanted,
#: as in ``a hut whose roof has not been put on``. It then excludes only known words at the end.
_LONG_DESCRIPTION = 8


class Excluded(NamedTuple):
    """The tokens that name one thing which the pictures must not show."""

    tokens: list[Token]


def mark_exclusions(tokens: Sequence[Token]) -> list[Token | Excluded]:
    """Replace each negation, and the tokens that it applies to, by an `Excluded` for each thing.

    An exclusion in the middle of a description moves behind it, so that the description stays
    whole: ``a man with no hat on a horse`` becomes ``a man on a horse`` and ``-hat``.
    """
    items: list[Token | Excluded] = []
    postponed: list[Token | Excluded] = []
    at = 0
    while at < len(tokens):
        token = tokens[at]
        things, end = _excluded_by(tokens, at)
        if not things:
            if token.operator or token.stands_alone:
                items, postponed = [*items, *postponed], []
            items.append(token)
            at += 1
            continue
        while items and isinstance(items[-1], Token) and items[-1].plain in _LEADING:
            items.pop()
        goes_on = end < len(tokens) and _goes_on(tokens[end]) and not tokens[end - 1].has_comma
        (postponed if goes_on and items else items).extend(things)
        at = end
    return items + postponed


def _excluded_by(tokens: Sequence[Token], at: int) -> tuple[list[Excluded], int]:
    """Return what the token at `at` excludes, if anything, and where the query goes on."""
    sign = tokens[at]
    if sign.operator == "NOT":
        things, end = _after_operator(tokens, at)
        if not things:
            raise InputError(f"{sign.text} needs something after it to exclude")
        return things, end
    if sign.has_comma or not (sign.operator == "DASH" or sign.plain in NEGATIONS):
        return [], at
    thing, end = _thing(tokens, at + 1)
    if not thing or not (thing[-1].word or thing[-1].subject or _negates_text(tokens, at, end)):
        return [], at
    begins_a_list = sign.operator == "DASH" and tokens[at + 1].plain in _ARTICLES  # toys - a bear
    is_in_a_name = at > 0 and tokens[at - 1].plain == "a"  # a no dogs sign
    if begins_a_list or is_in_a_name:
        return [], at
    things = [Excluded(thing)]
    while end < len(tokens) and (start := _next_in_list(tokens, end)):
        if not (following := _thing(tokens, start))[0]:
            break
        things.append(Excluded(following[0]))
        end = following[1]
    is_afterthought = thing[-1].word and not any(token.plain for token in tokens[end:])
    n_plain = sum(token.plain not in ("", *NEGATIONS) and not token.guess for token in tokens)
    return ([], at) if n_plain >= _LONG_DESCRIPTION and not is_afterthought else (things, end)


def _after_operator(tokens: Sequence[Token], at: int) -> tuple[list[Excluded], int]:
    """Read what follows ``NOT`` or a minus sign: a thing, or alternatives as in ``-(a OR b)``."""
    is_bracketed = at + 1 < len(tokens) and tokens[at + 1].operator == "("
    most = 1 if tokens[at].text == "-" and not is_bracketed else _MOST_WORDS
    things, end = [], at + 1 + is_bracketed
    while (found := _thing(tokens, end, most))[0]:
        things.append(Excluded(found[0]))
        end = found[1]
        is_bar = end < len(tokens) and tokens[end].text == "|" and not tokens[end].gap
        if end < len(tokens) and (is_bar or (is_bracketed and _is_or(tokens[end]))):
            end += 1
        elif not is_bracketed:
            break
    return things, end


def _thing(tokens: Sequence[Token], start: int, most: int = _MOST_WORDS) -> tuple[list[Token], int]:
    """Return the few tokens at `start` that name one thing, and where they end."""
    while most > 1 and start + 1 < len(tokens) and tokens[start].plain in _ARTICLES:
        start += 1
    thing: list[Token] = []
    for token in tokens[start : start + most]:
        is_other = token.stands_alone or token.plain in NEGATIONS or _goes_on(token)
        if token.operator or (thing and is_other) or (most > 1 and token.plain in _GOING_ON):
            break
        thing.append(token)
        if token.subject or token.word or token.has_comma:
            break
    return thing, start + len(thing)


def _negates_text(tokens: Sequence[Token], at: int, end: int) -> bool:
    """Return whether the negation at `at` applies to the free text that runs up to `end`."""
    sign, before = tokens[at], tokens[at - 1] if at else None
    if sign.operator == "DASH":
        # In a sentence, a dash is punctuation.
        return 0 < at <= _MOST_WORDS and (end == len(tokens) or not tokens[end].plain)
    if any(token.plain in ("sign", "signs") for token in tokens[at:]):  # a no parking sign
        return False
    starts_afresh = before is None or not before.plain or before.word or before.has_comma
    is_led_up_to = before is not None and before.plain in _LEADING
    return sign.plain not in _AMBIGUOUS or (
        sign.plain == "no" and bool(starts_afresh or is_led_up_to)
    )


def _next_in_list(tokens: Sequence[Token], at: int) -> int | None:
    """Return where the next thing starts in a list such as ``without cats, cars or people``."""
    token, following = tokens[at], tokens[at + 1] if at + 1 < len(tokens) else None
    if following is None or following.plain in NEGATIONS or following.operator:
        return None
    # In ``no hat and a red shirt`` the shirt is wanted.
    if _is_or(token) or (token.plain == "and" and following.plain not in _ARTICLES):
        return at + 1
    is_last_but_one = _is_or(following) or following.plain == "and"
    return at if tokens[at - 1].has_comma and (token.has_comma or is_last_but_one) else None


def _is_or(token: Token) -> bool:
    return token.operator == "OR" or token.plain in ("or", "nor")


def _goes_on(token: Token) -> bool:
    return token.plain in _GOING_ON or (token.plain.endswith("ing") and not token.word)
