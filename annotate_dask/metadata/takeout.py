"""The JSON files in which Google Takeout keeps each photo's date and description."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from posixpath import split, splitext

from annotate_dask.metadata.details import Details
from annotate_dask.metadata.read import Metadata

JSON_SUFFIX = ".json"
#: Takeout cuts a file's name to this length, before it adds any number and ``.json``.
_LONGEST_STEM = 46
_ADDITION = ".supplemental-metadata"
#: An edited photo, in some languages, and the number of a photo whose name was taken.
_MARKS = re.compile(r"(?:-(?:edited|bearbeitet|modifié|editado|modificato|bewerkt))?(\(\d+\))?$")
_LARGEST_FILE_BYTES = 1 << 20


def takeout_finder(names: Iterable[str]) -> Callable[[str], str | None]:
    """Return a function that finds an image's Takeout file among the `names` of its folder."""
    files = {name for name in names if name.endswith(JSON_SUFFIX)}

    def find(image: str) -> str | None:
        return (
            next((name for name in _possible_names(image) if name in files), None)
            if files
            else None
        )

    return find


def takeout_metadata(data: bytes) -> Metadata:
    """Return the day, in UTC, and the description in a Takeout file. Other JSON gives nothing."""
    with suppress(ValueError, LookupError, TypeError, OverflowError, OSError, RecursionError):
        facts = json.loads(data[:_LARGEST_FILE_BYTES])
        moment = datetime.fromtimestamp(int(facts["photoTakenTime"]["timestamp"]), UTC)
        details = Details.parse(taken=[str(moment)], caption=[str(facts.get("description") or "")])
        return Metadata(rough_date=details.taken, details=details._replace(taken=None))
    return Metadata()


def _possible_names(image: str) -> Iterable[str]:
    """Yield the names that Takeout has used: ``a(1).jpg`` may have ``a.jpg(1).json``."""
    name = split(image)[1]
    base, suffix = splitext(name)
    marks = _MARKS.search(base)
    assert marks
    for original, number in ((name, ""), (base[: marks.start()] + suffix, marks[1] or "")):
        for whole in (original + _ADDITION, original):
            yield image.removesuffix(name) + whole[:_LONGEST_STEM] + number + JSON_SUFFIX
    yield image + _ADDITION + JSON_SUFFIX
    yield image + JSON_SUFFIX
