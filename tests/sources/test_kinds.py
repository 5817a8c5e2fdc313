"""What each kind of source answers, and that no other package asks for the kind itself."""

import re
from pathlib import Path

import pytest

from annotate_dask.sources.folder import FolderSource
from annotate_dask.sources.listing import read_source
from annotate_dask.sources.registry import has_image, image_stamp, read_image, stored_source
from annotate_dask.sources.single_image import SingleImageSource
from annotate_dask.sources.tables.source import TableSource

REPOSITORY = Path(__file__).parents[2]
KINDS = {"": FolderSource, "a.jpg": SingleImageSource, "list.csv": TableSource}
#: The ways to ask for a source's kind. import-linter keeps the classes themselves out of reach.
ASKS_FOR_THE_KIND = re.compile(
    r"is_(a_)?(table|folder)\b|\.is_directory\b|\.recognises\(|\b(type|isinstance)\([\w.]*source\b"
    r"|sources\.registry import.*KINDS|(starts|ends)with\(.*(source|facts).*\.location"
)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"pixels")
    (tmp_path / "list.csv").write_text("image\na.jpg\n")
    return tmp_path


@pytest.mark.parametrize(("name", "kind"), KINDS.items())
def test_each_kind_lists_stamps_and_fetches_its_image(folder, name, kind):
    listing = read_source(str(folder / name))
    (entry,) = listing.entries
    assert type(listing.source) is kind
    assert Path(listing.source.root) == folder
    assert read_image(entry.url) == b"pixels"
    # Stores hold stamps of this form, and would read every image again if it changed.
    assert image_stamp(entry.url) == f"6:{(folder / 'a.jpg').stat().st_mtime}"


@pytest.mark.parametrize("name", KINDS)
def test_a_stored_source_keeps_its_kind_when_it_is_out_of_reach(folder, name):
    listing = read_source(str(folder / name))
    (entry,) = listing.entries
    folder.rename(folder.with_name(f"{folder.name} moved"))
    assert not has_image(entry.url)
    assert stored_source(listing.location, entry.url) == listing.source


def test_a_folder_with_a_tables_name_is_a_folder():
    assert stored_source("/trips.csv", "/trips.csv/a.jpg") == FolderSource("/trips.csv")


def test_no_other_package_asks_what_kind_a_source_is():
    modules = [
        path
        for top in ("annotate_dask", "app", "flows")
        for path in (REPOSITORY / top).rglob("*.py")
        if REPOSITORY / "annotate_dask/sources" not in path.parents
    ]
    assert modules
    asking = [path for path in modules if ASKS_FOR_THE_KIND.search(path.read_text("utf-8"))]
    assert asking == []
