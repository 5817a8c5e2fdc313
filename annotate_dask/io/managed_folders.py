"""Recognising the folders that photo programs manage, such as libraries and caches of previews.

Only the originals in such a folder are read, and nothing is ever written there.
"""

import os
import re
from collections.abc import Collection

from annotate_dask.io.files import filesystem, is_remote

#: The names of the preview folders of Lightroom, Synology, QNAP and Nextcloud.
_PREVIEWS = re.compile(r".*\.(lrdata|lrcat-data)|@eadir|@__thumb|appdata_oc\w{10}")
#: The names of the library folders of Photos, iPhoto, Aperture, Capture One and Lightroom.
_LIBRARY = re.compile(
    r".*\.(photoslibrary|(migrated)?(photo|ap)library|apvault|cocatalog|lrlibrary)|iphoto library"
)
_ORIGINALS = frozenset({"originals", "masters"})
_LIGHTROOM_LIBRARY, _CAPTURE_ONE_DATABASE = ".lrlibrary", ".cocatalogdb"
_CAPTURE_ONE_OWN = re.compile(r"Cache|Adjustments|Settings\d*")


def managing_library(path: str) -> str | None:
    """Return the folder at or above `path` whose files another program arranges, if any."""
    for spelling in dict.fromkeys([path, real_path(path)]):
        parts = spelling.replace(os.sep, "/").split("/")
        for depth, name in enumerate(map(str.lower, parts)):
            if _LIBRARY.fullmatch(name) or is_preview_folder(name):
                return "/".join(parts[: depth + 1])
            if name in _ORIGINALS and _is_capture_one_catalogue(above := "/".join(parts[:depth])):
                return above
    return None


def is_preview_folder(name: str) -> bool:
    """Return whether a folder of this lower-case name holds some program's previews."""
    return bool(_PREVIEWS.fullmatch(name))


def without_program_data(folder: str, kept: list[str], all_names: Collection[str]) -> list[str]:
    """Return the names in `kept` that are not a photo program's own data.

    `all_names` is the whole content of `folder`, by which a program's folder is recognised.
    """
    if _is_library_root(folder):
        return [name for name in kept if name.lower() in _ORIGINALS]
    if _has_capture_one_database(all_names) or os.path.basename(folder) == "CaptureOne":
        return [name for name in kept if not _CAPTURE_ONE_OWN.fullmatch(name)]
    return kept


def real_path(path: str) -> str:
    """Return `path` with any local links resolved, and without a closing slash."""
    return path.rstrip("/") if is_remote(path) else os.path.realpath(path)


def _is_library_root(folder: str) -> bool:
    above, name = os.path.split(folder.lower())
    if above.endswith(_LIGHTROOM_LIBRARY):  # It has a folder for each account.
        return name not in _ORIGINALS
    return bool(_LIBRARY.fullmatch(name)) and not name.endswith(_LIGHTROOM_LIBRARY)


def _is_capture_one_catalogue(folder: str) -> bool:
    """Recognise a Capture One catalogue by its database, as on Windows it has no extension."""
    try:
        return _has_capture_one_database(filesystem(folder).ls(f"{folder}/", detail=False))
    except (FileNotFoundError, PermissionError):
        return False


def _has_capture_one_database(names: Collection[str]) -> bool:
    return any(name.lower().endswith(_CAPTURE_ONE_DATABASE) for name in names)
