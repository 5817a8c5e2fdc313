"""The time at which a photo was taken, as XMP writes it: ``1985-06-02T12:00:00+02:00``."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

from annotate_dask.metadata.details import parse_date, recorded_date
from annotate_dask.metadata.xmp import Field

TAKEN = Field("exif", "http://ns.adobe.com/exif/1.0/", "DateTimeOriginal", "text")
DIGITISED = Field("xmp", "http://ns.adobe.com/xap/1.0/", "CreateDate", "text")

_TIME = re.compile(r"[T ]((?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?)(Z|[-+]\d\d:\d\d)?")
_CLOCK = re.compile(r"[T ]([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?(?:\.\d+)?\s*([AaPp])?")
#: A day in a file's name, as in ``IMG-20210314-WA0007`` or ``Screenshot 2021-03-14 at 10.15.00``.
#: A time may follow without a gap, but other digits would make it a serial number.
_IN_A_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_.]?)(0[1-9]|1[0-2])\2(0[1-9]|[12]\d|3[01])"
    r"(?:(?:[01]\d|2[0-3])[0-5]\d[0-5]\d(?:\d{3})?)?(?!\d)"
)
#: Facebook, WeChat and some cameras name a file by the milliseconds since 1970.
_MILLISECONDS = re.compile(r"(?:FB_IMG_|mmexport|wx_camera_|IMG_)(1\d{9})\d{3}(?!\d)")
_HASH = re.compile(r"[0-9a-f]{16,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_DAY_LENGTH = len("1985-06-02")
_DIGITS_TO_THE_SECOND = len("19850602120000")


def time_taken(texts: Iterable[str]) -> str | None:
    """Return the first sensible date among `texts`, in XMP's format, or None if there is none.

    A later text is preferred if it states the same date more precisely.
    """
    times = list(filter(None, map(_as_xmp, texts)))
    return max((time for time in times if time.startswith(times[0])), key=len, default=None)


def capture_time(texts: Iterable[str], taken: str | None = None) -> datetime | None:
    """Return the first of `texts` that has a day and a time of day, to the second and without zone.

    If the photo's year, month or day is known as `taken`, times outside it are passed over. So is
    midnight exactly, which programs write when they know only the day.
    """
    for text in texts:
        day, clock = recorded_date(text) or "", _CLOCK.search(text)
        if clock and len(day) == _DAY_LENGTH and day.startswith(taken or ""):
            hour, minute, second = (int(part or 0) for part in clock.group(1, 2, 3))
            if half := clock[4]:
                hour = hour % 12 + 12 * (half in "Pp")
            if hour or minute or second:
                return datetime.fromisoformat(day).replace(hour=hour, minute=minute, second=second)
    return None


def date_in_name(path: str) -> str | None:
    """Return the day that a phone, a messenger or a screenshot tool has put in a file's name."""
    name = re.split(r"[/\\]", path)[-1]
    if moment := _MILLISECONDS.match(name):
        return parse_date(str(datetime.fromtimestamp(int(moment[1]), UTC)))
    # The digits of a hash can look like a date by chance.
    name = _HASH.sub(lambda found: found[0] * found[0].isdigit(), name)
    days = (recorded_date("-".join(found.group(1, 3, 4))) for found in _IN_A_NAME.finditer(name))
    return next(filter(None, days), None)


def is_same_time(one: str, other: str) -> bool:
    """Return whether two dates agree to the second, however programs have respelled them."""
    first, second = (re.sub(r"\D", "", text)[:_DIGITS_TO_THE_SECOND] for text in (one, other))
    return bool(first) and first == second


def _as_xmp(text: str) -> str | None:
    day = recorded_date(text)
    if day and len(day) == _DAY_LENGTH and (time := _TIME.search(text)):
        return f"{day}T{time[1]}{time[2] or ''}"
    return day
