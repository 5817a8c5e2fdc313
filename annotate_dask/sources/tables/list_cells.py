"""Reading a list of keywords from one cell: a real list, or one that a program printed as text."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from annotate_dask.errors import InputError
from annotate_dask.keywords import LEVEL_MARK
from annotate_dask.sources.tables.table import BLANKS, CONFIRMED, HUMAN, SUGGESTED, Cell, as_text

#: Where Label Studio's objects hold keywords. Each shape has its own, such as `rectanglelabels`.
LABEL_KEY = re.compile(r"choices|taxonomy|[a-z]*labels")
_NAME_KEYS = ("keyword", "name", "label", "tag", "category", "class")
_SHAPE_KEYS = ("x", "points", "rle")

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
#: What Python, NumPy and R print around a list or an item.
_WRAPPER = r"(?:np\.\w+|array|list|(?:frozen)?set|c)"
_LITERAL_START = re.compile(rf"""(?:[\[({{]\s*|{_WRAPPER}\()+[ub]?['"]""")
_EMPTY = ("()", "set()", "frozenset()", "list()", "c()", "character(0)")


def list_items(cell: Cell, separator: str | None = None) -> list[str] | None:
    """Return the keywords in a cell that holds a list or an object, or None for plain text.

    The keywords need no more splitting. `separator` divides a list whose items have no quotes.
    """
    value = parsed(cell, separator)
    return None if value is None else list(_keywords(value))


def parsed(cell: Cell, separator: str | None = None) -> Any:
    """Return the list or the object that a cell holds, perhaps as text, or None for plain text."""
    return _parse(cell, separator) if isinstance(cell, str) else cell


def labelled_objects(
    cell: Cell, separator: str | None = None
) -> Iterator[tuple[Mapping[str, Any], list[str]]]:
    """Yield each object in a cell that is a person's label, with the keywords that it gives."""
    if not isinstance(cell, str) or "{" in cell:
        yield from _labelled(parsed(cell, separator))


def _labelled(value: Any) -> Iterator[tuple[Mapping[str, Any], list[str]]]:
    if isinstance(value, list):
        for item in value:
            yield from _labelled(item)
    elif isinstance(value, Mapping) and (keywords := list(_keywords(value))):
        yield value, keywords


def _keywords(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _keywords(item)
    elif isinstance(value, Mapping):
        yield from _keywords(_names(value))
    elif value == value and value is not None:  # NaN is not equal to itself.
        yield as_text(value)


def _names(item: Mapping[Any, Any]) -> Any:
    """Return the keywords in an object from our exports or from a labelling program.

    Returns None for a model's guess, for a word confirmed in review, and for an unlabelled shape.
    """
    origin = item.get("origin") or (SUGGESTED if "score" in item else HUMAN)
    if origin in (SUGGESTED, CONFIRMED):
        return None
    if keys := label_keys(item):
        return [_paths(item[key]) if key == "taxonomy" else item[key] for key in keys]
    if keys := [key for key in (*_NAME_KEYS, "value") if key in item]:
        return next((item[key] for key in keys if item[key] is not None), None)
    if not item or any(key in item for key in _SHAPE_KEYS):  # A shape need not have a label.
        return None
    if "text" in item:
        return item["text"]
    raise InputError(f"an object with the key {next(iter(item))!r} has no 'keyword' or 'name'")


def label_keys(item: Mapping[Any, Any]) -> list[str]:
    """Return the keys under which an object from Label Studio holds its labels."""
    return [key for key in item if isinstance(key, str) and LABEL_KEY.fullmatch(key)]


def _paths(taxonomy: Any) -> list[str]:
    paths = taxonomy if isinstance(taxonomy, list) else [taxonomy]
    return [LEVEL_MARK.join(_keywords(path)) for path in paths]


def _parse(text: str, separator: str | None) -> Any:
    if text in _EMPTY:
        return []
    if text.startswith(("[", "{")):
        with suppress(ValueError):  # As text, 1.50 keeps its last digit.
            return json.loads(text, parse_float=str, parse_constant=lambda _: None)
    is_literal = _LITERAL_START.match(text)
    if is_literal:
        if re.search(r"[\s,]\.\.\.[\s,]", re.sub(_QUOTED, "''", text)):
            raise InputError("'...' stands for some of the list's items: save it whole, as JSON")
        with suppress(ValueError, SyntaxError, TypeError, MemoryError):
            return _literal(text)
    inner = re.sub(r"[\[\]]", "", text) if text[:2] + text[-2:] == "[[]]" else text[1:-1]
    brackets = text[:1] + text[-1:]
    # Round brackets are common in ordinary words, as in "(untitled)".
    is_list = brackets in ("[]", "{}") or (brackets == "()" and "," in inner)
    if is_list and not re.match(rf"\s*(?:{_QUOTED})\s*:", inner):
        unquoted = re.sub(_QUOTED, "", inner)
        if not any(bracket in unquoted for bracket in brackets + "{}"):
            return _bare_items(inner, separator or (";" if ";" in unquoted else ","))
    if is_literal and (is_list or sum(map(text.count, "[{")) > sum(map(text.count, "]}"))):
        raise InputError(f"the list {text[:40]!r} is cut short or damaged: close its brackets")
    return None


def _literal(text: str) -> Any:
    """Parse a list as Python, NumPy or R print it, without running any code."""
    text = re.sub(rf"({_QUOTED})|\s", lambda found: found[1] or " ", text)
    # NumPy puts no commas between items, and Python would join them into one.
    text = re.sub(
        rf"""({_QUOTED}|[\]}}])(\s+(?=['"\[{{]))?""",
        lambda item: item[1] + ("," if item[2] else ""),
        text,
    )
    with warnings.catch_warnings(action="ignore"):  # of a backslash that escapes nothing
        return _evaluate(ast.parse(text, mode="eval").body)


def _evaluate(node: ast.expr | None) -> Any:
    match node:
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return list(map(_evaluate, items))
        case ast.Call(name, items) if re.fullmatch(_WRAPPER, ast.unparse(name)):
            return list(map(_evaluate, items))
        case ast.Dict(keys, values):
            return dict(zip(map(_evaluate, keys), map(_evaluate, values), strict=True))
        case ast.Name(name) if name in BLANKS:
            return None
    return ast.literal_eval(node or "None")


def _bare_items(text: str, separator: str) -> list[str]:
    """Split the inside of a list in which only some items have quotes, as databases write it."""
    if re.fullmatch(r"[\d\s]+", text):
        return text.split()
    marks = re.escape(separator.strip() or separator) + r"\r\n"
    item = rf"\s*(?:({_QUOTED}|“[^”]*”|‘[^’]*’)\s*(?=[{marks}]|$)|([^{marks}]+))"
    return [
        re.sub(r"\\(.)", r"\1", quoted[1:-1]) if quoted else bare
        for quoted, bare in re.findall(item, text)
        if bare.strip() not in BLANKS
    ]
