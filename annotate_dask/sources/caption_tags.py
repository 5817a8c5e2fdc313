"""The keywords in the lines of a photo's text file: plain lists, prompts, and named boxes."""

import re
from collections.abc import Iterator
from itertools import accumulate

from annotate_dask.errors import InputError
from annotate_dask.keywords import LEVEL_MARK, distinct
from annotate_dask.sources.tables.keyword_columns import split_keywords

_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
_NEXT_NUMBER = rf"(?:(?:\s+|,){_NUMBER})"
#: A name and the numbers of its box, as in Open Images and KITTI, or the other way round, as in
#: DOTA, which then adds a difficulty.
_NAME_FIRST = re.compile(rf"(?P<name>[^,;]*?[^\s,;])(?P<numbers>{_NEXT_NUMBER}{{4,}})")
_NAME_LAST = re.compile(
    rf"{_NUMBER}{_NEXT_NUMBER}{{3,}}(?:\s+|,)(?P<name>[^\s,;][^,;]*?)(\s+[012])?"
)
#: A longer line is no box, and a longer text is no tag of a prompt.
_LONGEST_PARSED = 400
#: The tags of image boards that are drawn faces, such as ";d" and "|_|".
_FACE = re.compile(r"[>]?;[dopq3()<>]|[^\w\s]{1,3}_+[^\w\s]{1,3}|[:;]\|")
#: A closing bracket, with any weight before it, as in ``(smile:1.2)``.
_CLOSING = r"(?::\s*-?(?:\d?\.\d+|[012])\s*)?[)\]}]"
_END, _ENDS = re.compile(f"{_CLOSING}$"), re.compile(f"(?:{_CLOSING})+$")
_ESCAPE = re.compile(r"\\([()\[\]{}])")
#: What an image generator is to load, as in ``<lora:style:0.8>``.
_NETWORK = re.compile(r"<(lora|lyco|hypernet):[^<>]*>")


def listed_keywords(text: str, separator: str | None = None) -> list[str]:
    """Return the keywords in a text, which commas, semicolons or line ends separate.

    Boxes' numbers are left out, and so are a prompt's weights and escapes. With a `separator`, the
    keywords are split at it and taken as they are written.
    """
    keywords: list[str] = []
    for number, line in enumerate(text.splitlines(), start=1):
        if name := _name_of_box(line.strip(), number):
            keywords += [name] * (name != "DontCare")  # KITTI's mark for an unlabelled area
        else:
            keywords += split_keywords([line], separator) if separator else _tags(line)
    return list(distinct(keywords))


def _name_of_box(line: str, number: int) -> str | None:
    """Return the name on a line that describes a box, or None if the line does not."""
    if len(line) > _LONGEST_PARSED or not re.search(r"[^\W\d_e]", line):
        return None
    if found := _NAME_FIRST.fullmatch(line):
        first, *others = re.findall(_NUMBER, found["numbers"])
        if len(others) != 4:
            return found["name"]
        if first.isdigit() and int(first) > 1:  # as in "Boeing 747"
            return f"{found['name']} {first}"
        raise InputError(f"line {number} is a box with a score, which is a model's and no label")
    return found["name"] if (found := _NAME_LAST.fullmatch(line)) else None


def _tags(line: str) -> Iterator[str]:
    """Yield a line's keywords, without the brackets by which a prompt stresses some of them."""
    depth = 0
    for item in map(str.strip, _NETWORK.sub("", line).split(",")):
        if _FACE.fullmatch(item):
            yield item.replace(LEVEL_MARK, "\N{BROKEN BAR}")
            continue
        for tag in map(str.strip, item.split(";")):
            if len(tag) <= _LONGEST_PARSED:
                tag, depth = _unstressed(tag, depth)
            yield _ESCAPE.sub(r"\1", tag)


def _unstressed(tag: str, depth: int) -> tuple[str, int]:
    """Take the brackets and weights from around a tag, but not those of ``bow (weapon)``.

    Brackets may span several tags. `depth` is how many are open before this one, and the number
    that are open after it is returned too.
    """
    # Escaped brackets are part of the name, so they are hidden from the search for pairs.
    hidden = _ESCAPE.sub("__", tag)
    levels = list(accumulate((sign in "([{") - (sign in ")]}") for sign in hidden))
    start, stop, tail = 0, len(tag), len(_ENDS.sub("", hidden))
    while start < tail and hidden[start] in "([{" and min(levels[start:tail]) > start:
        start += 1
    depth += start
    while depth and (end := _END.search(hidden, start, stop)) and levels[stop - 1] < start:
        stop, depth = end.start(), depth - 1
    return tag[start:stop].strip(), depth
