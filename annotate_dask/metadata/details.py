"""A photo's details, by which search can filter: date taken, camera, rating, title and caption."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from typing import Any, NamedTuple

LONGEST_TEXT = 2000
#: Dates that start with the year, as in ISO 8601 and EXIF.
_YEAR_FIRST = re.compile(
    r"(\d{4})(?:[-:/.](\d\d?)(?:[-:/.](\d\d?))?|(\d\d)(\d\d))?(?:$|[T\s]|\.0$)"
)
#: Dates that end with the year. With points the day comes first, but 3/4/2019 is ambiguous.
_YEAR_LAST = re.compile(r"(\d\d?)([./-])(\d\d?)\2(\d{4})(?:$|[\s,])")
_MONTH_NAMED = re.compile(
    r"(?:(?P<before>\d\d?)\W+)?(?P<month>[A-Za-z]{3})[a-z]*\W+(?:(?P<after>\d\d?)\W+)?"
    r"(?P<year>\d{4})\b"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FIRST_PHOTOGRAPH = 1826
#: The days that Unix, QuickTime and spreadsheets count from, and that an unset clock shows.
_DAYS_ZERO = ("1970-01-01", "1904-01-01", "1899-12-30")
_CLOCK = re.compile(r"[T ](\d\d?:\d\d)(?::(\d\d))?")
#: What cameras and programs write as a caption by themselves. The short ones are Huawei's modes.
_BOILERPLATE = re.compile(
    r"(?:[A-Z]+ ){0,2}(?i:digital (?:still )?camera)|[A-Z]+ (?:DSC|CSC|CAMERA PICTURES)"
    r"|<(?i:samsung|kenox|digimax|vluu)[^>]*>|Exif_JPEG_\w+|DCIM[\\/]\S+|LEAD Technologies Inc.*"
    r"|Created with (?:The )?GIMP|Processed with VSCO.*|default"
    r"|dav|sdr|cof|mde|rbt|ptr|nor|hdr|rhdr|fbt|btr|bty|edf|oznor\w*"
)


class Details(NamedTuple):
    """A photo's date taken, camera, rating, title and caption, each None if it is unknown.

    `taken` is a year, a month or a day, as in ``2019-06``. `rating` is 0 to 5 stars, or -1 for a
    rejected photo.
    """

    taken: str | None = None
    camera: str | None = None
    rating: int | None = None
    title: str | None = None
    caption: str | None = None

    @classmethod
    def parse(
        cls,
        taken: Iterable[str] = (),
        camera: Iterable[str] = (),
        rating: Iterable[str] = (),
        title: Iterable[str] = (),
        caption: Iterable[str] = (),
    ) -> Details:
        """Build the details from candidate texts, taking for each field the first that is valid."""
        name = _first(map(_tidy, camera))
        title_, caption_ = (
            _first(text for text in map(_tidy, texts) if text and not _is_branding(text, name))
            for texts in (title, caption)
        )
        day, stars = _first(map(recorded_date, taken)), _first(map(_parse_rating, rating))
        return cls(day, name, stars, title_, caption_)

    @classmethod
    def merge(cls, *details: Details) -> Details:
        """Combine several `details`, taking each field from the first that has it."""
        return cls(*map(_first, zip(*details, strict=True)))

    def joined(self, other: Details) -> Details:
        """Combine the details of two table rows for one image, keeping both their captions."""
        captions = dict.fromkeys(filter(None, (self.caption, other.caption)))
        return Details.merge(self, other)._replace(caption=_tidy(" / ".join(captions)))


def parse_date(text: str) -> str | None:
    """Return a date as ``2019``, ``2019-06`` or ``2019-06-02``, as far as `text` makes it clear.

    Returns None if the text is no date, or one at which no photo can have been taken.
    """
    numbers = _year_month_day(text.strip())
    # IPTC has zeros for an unknown month or day.
    while numbers and not numbers[-1]:
        numbers.pop()
    with suppress(ValueError):
        if numbers and _FIRST_PHOTOGRAPH <= numbers[0] <= date.today().year + 1:
            return date(*[*numbers, 1, 1][:3]).isoformat()[: 1 + 3 * len(numbers)]
    return None


def recorded_date(text: str) -> str | None:
    """Return a date as `parse_date` does, unless it is what a clock shows that was never set."""
    day, clock = parse_date(text), _CLOCK.search(text)
    time, seconds = (clock[1], int(clock[2] or 0)) if clock else ("", 0)
    if seconds:  # Nobody knows to the second when a print was taken in January 1970.
        is_unset = (day or "").startswith(("1970-01", "1969-12-31", *_DAYS_ZERO))
    else:  # People date a scan to noon. A time zone turns day zero into the evening before.
        is_evening = day == "1969-12-31" and time > "12:00" and time.endswith((":00", ":30"))
        is_unset = is_evening or (day in _DAYS_ZERO and time != "12:00")
    return None if is_unset else day


def _is_branding(text: str, camera: str | None) -> bool:
    """Return whether a caption is a camera's own, such as ``OLYMPUS DIGITAL CAMERA``."""
    is_its_name = set(text.lower().split()) <= set((camera or "").lower().split())
    return is_its_name or bool(_BOILERPLATE.fullmatch(text))


def _year_month_day(text: str) -> list[int]:
    """Return the year, month and day in a text, or as many of them as are unambiguous."""
    if match := _YEAR_FIRST.match(text):
        return [int(part) for part in match.groups() if part]
    if match := _YEAR_LAST.match(text):
        day, month, year = map(int, match.group(1, 3, 4))
        if match[2] == ".":
            return [year, month, day]
        return [year, *sorted([month, day])] if day == month or max(day, month) > 12 else [year]
    if (match := _MONTH_NAMED.match(text)) and (name := match["month"].lower()) in _MONTHS:
        return [
            int(match["year"]),
            _MONTHS.index(name) + 1,
            int(match["before"] or match["after"] or 0),
        ]
    return []


def _parse_rating(text: str) -> int | None:
    with suppress(ValueError):
        stars = text.count("★") or float(text.replace(",", "."))
        return int(stars) if -1 <= stars <= 5 else None
    return None


def _tidy(text: str) -> str | None:
    return (
        " ".join(text.replace("\0", " ").split())[:LONGEST_TEXT].encode(errors="replace").decode()
        or None
    )


def _first(values: Iterable[Any]) -> Any:
    return next((value for value in values if value is not None), None)
