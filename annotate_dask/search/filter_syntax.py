"""Read a filter as people write it: ``year:2019``, ``before June 2019``, ``5 stars``."""

from __future__ import annotations

import re
from datetime import date, timedelta

from annotate_dask.errors import InputError
from annotate_dask.images.formats import has_image_suffix
from annotate_dask.metadata.details import parse_date
from annotate_dask.search.filters import FILTERS, Filter

#: The words that compare with a date, each with the sign that it stands for.
_COMPARISONS = {"before": "<", "after": ">", "since": ">=", "until": "<=", "till": "<="}
_OTHER_NAMES = {
    "date": ("year", "month", "day", "taken", *_COMPARISONS),
    "rating": ("stars", "star", "rated"),
    "camera": ("make", "model"),
    "folder": ("path", "dir", "directory", "album"),
    "text": ("title", "caption", "description", "name", "file", "filename"),
}
#: Each name that may stand before a colon, with the filter that it means.
FILTER_NAMES = {key: name for name in FILTERS for key in (name, *_OTHER_NAMES[name])}

_YEAR = r"(?:19|20)\d\d"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DATE = (
    rf"(?:(?:\d\d?\.? )?{_MONTH}(?: \d\d?,?)? {_YEAR}|(?:\d\d?[./-]){{1,2}}{_YEAR}"
    rf"|{_YEAR}(?:[-/.:]\d\d?(?!\d)){{0,2}}|today|yesterday|(?:this|last) (?:year|month))"
)
_END = r"(?=[.!?]*(?:$|[\s,;|)]))"
_TO = r"(?: ?(?:\.\.|[-–—]) ?| to | until )"
_PERIOD = re.compile(
    rf"(?:taken )?(?:between (?P<first>{_DATE}) and (?P<last>{_DATE})"
    rf"|(?:(?:from|in) )?(?P<low>{_DATE})(?: - |\.\.|[-–—]| – | to | until )(?P<high>{_DATE})"
    rf"|(?P<open>{_DATE}\.\.|\.\.{_DATE})"
    rf"|(?:(?P<word>{'|'.join(_COMPARISONS)}) |(?P<sign>[<>]=?)|(?:in|from|on|during) )?"
    rf"(?P<one>{_DATE})){_END}",
    re.IGNORECASE,
)
_DECADE = re.compile(rf"((?:19|20)\d0'?s){_END}")
_STARS = re.compile(
    rf"(?:(?P<n>[0-5]\+?)[ -]?stars|(?P<one>1) star|(?P<signs>★{{1,5}})){_END}", re.I
)
_CAMERA_FILE = re.compile(r"_?(?:IMG|DSC[FN]?|PXL|DJI|GOPR|MVI)[_-]?\d{3,}[\w-]*", re.IGNORECASE)
_COMPARED = re.compile(r"(?P<sign>[<>]=?|=)(?P<value>.+)|(?P<least>.+)\+")


def named_filter(key: str, value: str) -> Filter:
    """Make the filter of ``key:value``, where the key is one of `FILTER_NAMES`."""
    name = FILTER_NAMES[key]
    if name not in ("date", "rating") or not value.strip():
        return Filter(name, value)
    try:
        return Filter(name, _as_range(name, _COMPARISONS.get(key, "") + value.strip()))
    except InputError:
        raise Filter.unreadable(name, f"{key}:{value}") from None


def unnamed_filter(text: str, start: int) -> tuple[Filter, int] | None:
    """Read a date, stars or a file's name at `start` of a text, and return where it ends too."""
    if found := _STARS.match(text, start):
        return named_filter("rating", found["n"] or found["one"] or found["signs"]), found.end()
    # Within a sentence, "today" and "the 1950s" are no dates to filter by.
    is_short = len(text.split()) <= 4
    if (found := _PERIOD.match(text, start)) and (
        is_short or re.search(r"\d|(this|last) ", found[0])
    ):
        low, high = found["first"] or found["low"], found["last"] or found["high"]
        sign = found["sign"] or _COMPARISONS.get((found["word"] or "").lower(), "")
        value = f"{low}..{high}" if low else found["open"] or sign + found["one"]
        try:
            return named_filter("date", value), found.end()
        except InputError:  # A number such as 2019-45 is left to the hint on filters.
            return None
    if (decade := _DECADE.match(text, start)) and is_short:
        return named_filter("date", decade[1]), decade.end()
    name = re.split(r"[\s,;|]", text[start:], maxsplit=1)[0]
    if has_image_suffix(name) or _CAMERA_FILE.fullmatch(name):
        return Filter("text", re.split(r"[/\\*]", name)[-1]), start + len(name)
    return None


def _as_range(name: str, value: str) -> str:
    """Rewrite a date or a rating as `Filter` takes it: one value, or ``low..high``."""
    read, step = (_date, _next_period) if name == "date" else (_stars, _next_rating)
    if compared := _COMPARED.fullmatch(value):
        sign, bound = compared["sign"] or ">=", read(compared["value"] or compared["least"])
        if sign in ("<", ">"):
            bound = step(bound, 1 if sign == ">" else -1)
        return {"<": f"..{bound}", ">": f"{bound}..", "=": bound}[sign[0]]
    if name == "date" and (decade := re.fullmatch(r"(\d{3})0'?s", value)):
        return f"{decade[1]}0..{decade[1]}9"
    one = _DATE if name == "date" else r"\d"
    pair = re.fullmatch(rf"({one}){_TO}({one})", value, re.IGNORECASE)
    ends = pair.groups() if pair else value.split("..")
    return "..".join(end and read(end) for end in ends)


def _date(text: str) -> str:
    today = date.today().isoformat()
    periods = {"today": today, "this month": today[:7], "this year": today[:4]}
    if (key := text.lower().replace("last", "this").replace("yesterday", "today")) in periods:
        return periods[key] if key == text.lower() else _next_period(periods[key], -1)
    if month := re.fullmatch(r"(\d\d?)[./-](\d{4})", text):
        text = f"{month[2]}-{month[1]}"
    if (parsed := parse_date(text)) is None:
        raise InputError(text)
    if len(parsed) == 4 and re.match(r"\d\d?\D", text):
        raise InputError(text)  # 03/06/2019 is in March or in June.
    return parsed


def _next_period(period: str, step: int) -> str:
    """Return the year, month or day that is `step` of its kind after `period`."""
    match list(map(int, period.split("-"))):
        case [year]:
            return str(year + step)
        case [year, month]:
            years, month = divmod(month - 1 + step, 12)
            return f"{year + years}-{month + 1:02}"
        case _:
            return (date.fromisoformat(period) + timedelta(step)).isoformat()


def _stars(text: str) -> str:
    named = {"none": "0", "unrated": "0", "rejected": "-1"}
    stars = str(len(text)) if set(text) <= {"★", "*"} else named.get(text.lower(), text)
    if not re.fullmatch("-1|[0-5]", stars):
        raise InputError(text)
    return stars


def _next_rating(stars: str, step: int) -> str:
    return str(int(stars) + step)
