import shutil

import pytest

import harness


@pytest.fixture(scope="session")
def small_archive(scenes, tiny, tmp_path_factory):
    """A folder with `photos.csv` and its `store`. The last 8 of 32 photos have no keywords."""
    folder = tmp_path_factory.mktemp("small_archive")
    rows = [row for row in harness.read_rows(scenes / "photos.csv") if row["keywords"]][:32]
    for number, row in enumerate(rows):
        shutil.copy(scenes / row["image"], folder / f"{number}.jpg")
        row.update(image=f"{number}.jpg", keywords=row["keywords"] if number < 24 else "")
    table = harness.write_rows(folder / "photos.csv", rows)
    harness.run(table, folder / "store", (), features="dinov2", **tiny)
    return folder


@pytest.fixture
def small_store(small_archive, tmp_path):
    return shutil.copytree(small_archive / "store", tmp_path / "store")
