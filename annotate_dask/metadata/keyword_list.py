"""Keyword lists, the text files in which Lightroom and Bridge exchange a controlled vocabulary.

A list has a keyword on each line, indented under its parent. A name in braces is a synonym of the
keyword above it. A name in square brackets is a *container*, which only groups other keywords::

    [WHAT]
        Animals
            Dog
                {puppy}

The setting `words` holds a list as *entries*. An entry stands alone, and so keeps its meaning when
lists are merged: ``[WHAT]|Animals|Dog {puppy}``.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from annotate_dask.errors import InputError
from annotate_dask.io.files import naming, read_bytes
from annotate_dask.io.text import decode_text
from annotate_dask.keywords import LEVEL_MARK, LOOKALIKES, MAX_LEVELS, distinct, levels, normalise

#: How Lightroom's other form of the list starts, which has columns of options before each line.
_CSV_HEADER = "include on export,"
_SYNONYM = re.compile(r"\{([^{}]*)\}")
_BRACES_AS_ROUND_BRACKETS = str.maketrans("{}", "()")


@dataclass(frozen=True)
class KeywordList:
    """What some entries say. Every keyword has its parents and no marks, as in ``WHAT|Animals``.

    Attributes
    ----------
    keywords : the keywords that are words, which are all but the containers.
    containers : the keywords that only group others.
    synonyms : for each keyword and container, in the order of the entries, its other names.
    """

    keywords: Sequence[str] = ()
    containers: Sequence[str] = ()
    synonyms: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def renamed(self, rename: Callable[[str], str]) -> KeywordList:
        """Return this list with the function `rename` applied to each keyword and container."""
        synonyms = {rename(keyword): own for keyword, own in self.synonyms.items()}
        return KeywordList([*map(rename, self.keywords)], [*map(rename, self.containers)], synonyms)


@lru_cache(4)
def parse_entries(entries: tuple[str, ...]) -> KeywordList:
    """Work out the keywords, containers and synonyms in entries, such as those of `words`."""
    containers: dict[str, None] = {}
    synonyms: dict[str, tuple[str, ...]] = {}
    for entry in entries:
        names: list[str] = []
        for name in levels(_SYNONYM.sub("", entry)):
            is_container = _is_bracketed(name)
            names += levels(name[1:-1]) if is_container else [name]
            if is_container and names:
                containers[LEVEL_MARK.join(names)] = None
        if keyword := LEVEL_MARK.join(names):
            synonyms[keyword] = distinct([*synonyms.get(keyword, ()), *_SYNONYM.findall(entry)])
    return KeywordList([k for k in synonyms if k not in containers], list(containers), synonyms)


def make_entry(keyword: str, synonyms: Iterable[str] = (), *, is_container: bool = False) -> str:
    """Return the entry for a keyword that has its parents, as in ``Animals|Dog``."""
    *parents, name = levels(keyword)
    path = LEVEL_MARK.join([*parents, f"[{name}]" if is_container else name])
    return " ".join([path, *map(_braced, distinct(synonyms))])


def entries_on(entries: Iterable[str], keywords: Iterable[str]) -> list[str]:
    """Keep the entries that are about one of the `keywords`, or about a parent of one."""
    paths = map(levels, keywords)
    in_use = {LEVEL_MARK.join(path[: depth + 1]) for path in paths for depth in range(len(path))}
    return [entry for entry in entries if in_use.issuperset(parse_entries((entry,)).synonyms)]


def read_keyword_list(path: str) -> list[str]:
    """Return the entries of a keyword list, or of a file that just has a word on each line.

    Raises `InputError`, with the file's name, if it is malformed or has no words.
    """
    with naming(path):
        entries = entries_in(decode_text(read_bytes(path), has_setting=False))
    if not parse_entries(tuple(entries)).keywords:
        raise InputError(f"{path} lists no words")
    return entries


def entries_in(text: str) -> list[str]:
    """Turn the text of a keyword list into entries, one for each keyword and container."""
    entries: list[str] = []
    # The indentation, path and entry's number of each keyword that the next line may lie under.
    above: list[tuple[int, str, int]] = []
    for number, line in _lines(text):
        name, indent = line.strip(), _indentation(line)
        is_synonym = not _SYNONYM.sub("", name).strip()
        # A synonym that is not indented at all can only be meant for the last top-level keyword.
        while len(above) > is_synonym and above[-1][0] >= indent:
            above.pop()
        if is_synonym and not above:
            raise InputError(f"line {number}: the synonym {name} has no keyword above it")
        if is_synonym:
            entries[above[-1][2]] += f" {name}"
            continue
        if len(above) >= MAX_LEVELS:
            raise InputError(f"line {number}: has more than {MAX_LEVELS} levels")
        entry = f"{above[-1][1]}{LEVEL_MARK}{name}" if above else name
        above.append((indent, _SYNONYM.sub("", entry).strip(), len(entries)))
        entries.append(entry)
    return entries


def write_keyword_list(words: KeywordList) -> str:
    """Return the text of a keyword list, which Lightroom can import.

    A parent that is none of the `keywords` is written as a container.
    """
    children: dict[str, dict[str, str]] = {"": {}}
    for keyword in words.synonyms:
        parent, path = "", levels(keyword)
        for depth in range(len(path)):
            key = normalise(LEVEL_MARK.join(path[: depth + 1]))
            children.setdefault(parent, {}).setdefault(key, path[depth])
            parent = key
    are_words = set(map(normalise, words.keywords))
    synonyms = {normalise(keyword): own for keyword, own in words.synonyms.items()}

    def lines(parent: str, indent: str) -> Iterator[str]:
        for key, name in children.get(parent, {}).items():
            name = name.translate(_BRACES_AS_ROUND_BRACKETS)
            name = f"({name[1:-1]})" if _is_bracketed(name) and key in are_words else name
            yield indent + (name if key in are_words else f"[{name}]")
            yield from (f"{indent}\t{_braced(synonym)}" for synonym in synonyms.get(key, ()))
            yield from lines(key, indent + "\t")

    # Lightroom allows neither commas nor semicolons in a keyword.
    return "".join(f"{line}\n" for line in lines("", "")).translate(str.maketrans(LOOKALIKES))


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield the number and the text of each line that is not blank, with its indentation."""
    lines = text.splitlines()
    is_csv = text.lower().startswith(_CSV_HEADER)
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            raise InputError("is not a text file with a keyword on each line")
        if is_csv:
            line = _without_options(next(csv.reader([line]), [])) if number > 1 else ""
        if normalise(line):
            yield number, line


def _without_options(cells: list[str]) -> str:
    """Turn a row of Lightroom's CSV form, whose fifth cell is the line, into the plain form."""
    line = ",".join(cells[4:]).rstrip(",")
    name = line.strip()
    is_unmarked = name and name[0] not in "[{" and cells[0].strip().upper() == "N"
    return line.replace(name, f"[{name}]") if is_unmarked else line


def _indentation(line: str) -> int:
    """Return how far a line is indented. A single space is a slip, and does not count."""
    return len(line[: len(line) - len(line.lstrip())].expandtabs()) // 2


def _is_bracketed(name: str) -> bool:
    return name.startswith("[") and name.endswith("]")


def _braced(synonym: str) -> str:
    return "{" + " ".join(synonym.translate(_BRACES_AS_ROUND_BRACKETS).split()) + "}"
