"""Where `annotate open` keeps a store for each folder of photos: with the user's own data."""

from __future__ import annotations

import hashlib
import os
import re
from contextlib import suppress
from itertools import count
from pathlib import Path

from platformdirs import user_data_path

from annotate_dask.errors import UnreadableImage
from annotate_dask.images.formats import has_image_suffix
from annotate_dask.io.files import to_path, to_url
from annotate_dask.sources.listing import is_within_reach
from annotate_dask.sources.registry import read_image
from annotate_storage import Store, StoreError
from annotate_storage.catalogue import Catalogue
from annotate_storage.schema import MANIFEST, Manifest

#: A folder is recognised after a move by this many of its photos.
PHOTOS_TO_COMPARE = 7


def own_folder(name: str) -> Path:
    """Return a folder within the user's data of annotate-dask, which no other user can enter."""
    home = _home()
    for folder in (home, home / name):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    (home / name).chmod(0o700)
    return home / name


def short_hash(text: str) -> str:
    """Return eight hex digits that stand for a path in a file's name."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:8]


def known_store(folder: str) -> Path | None:
    """Return the store that `annotate open` has made for the photos at the url `folder`, if any."""
    for path, manifest in _manifests().items():
        if any(source.location == folder for source in manifest.sources.values()):
            return path
    return None


def store_for(folder: str) -> Path:
    """Return the place of the store for the photos at the url `folder`. It may not exist yet.

    A folder that was moved or renamed keeps its store, and with it people's answers.
    """
    if known := known_store(folder):
        return known
    stores, manifests = own_folder("stores"), _manifests()
    for path, manifest in manifests.items():
        with suppress(StoreError):
            if _has_moved_to(Store.open(path), manifest, folder):
                return path
    label = re.sub(r"\W+", "-", Path(to_path(folder)).name)[:40].strip("-") or "photos"
    # The store of this name may have followed the photos that used to be here.
    names = (f"{label}-{short_hash(folder)}{f'-{n}' * (n > 1)}" for n in count(1))
    return next(stores / n for n in names if not manifests.get(stores / n, Manifest()).sources)


def _home() -> Path:
    return user_data_path("annotate-dask", appauthor=False)


def _manifests() -> dict[Path, Manifest]:
    manifests = {}
    for file in sorted(_home().glob(f"stores/*/{MANIFEST}")):
        with suppress(StoreError):  # The fault is reported when that store's own folder is opened.
            manifests[file.parent] = Store.open(file.parent).manifest()
    return manifests


def _has_moved_to(store: Store, manifest: Manifest, folder: str) -> bool:
    """Tell whether a store's photos are gone from their place, and most of them are in `folder`."""
    if not manifest.sources or any(is_within_reach(s.location) for s in manifest.sources.values()):
        return False
    files = Catalogue.of(store, manifest).readable
    files = files.sample(min(len(files), 10 * PHOTOS_TO_COMPARE), random_state=0)
    photos = [row for row in files.itertuples() if has_image_suffix(row.image)][:PHOTOS_TO_COMPARE]
    n_here = sum(_shows(os.path.join(to_path(folder), one.image), one.picture) for one in photos)
    return 2 * n_here > len(photos)


def _shows(path: str, picture: str) -> bool:
    # Names would not do, as every memory card has an IMG_0001.JPG.
    from annotate_dask.images.identity import shows
    from annotate_dask.io.isolation import isolated

    with suppress(OSError, UnreadableImage):
        return os.path.isfile(path) and isolated(shows, read_image(to_url(path)), picture)
    return False
