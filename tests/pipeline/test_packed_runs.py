"""Runs on packed datasets: the same results as from files, with few requests."""

import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from annotate_app.cli import app
from annotate_dask.export.originals import copy_images
from annotate_dask.pipeline import relocate
from annotate_dask.pipeline.describe import describe_new
from annotate_dask.snapshot.pictures import picture_batch
from annotate_dask.sources.packed.tar import TarPack
from annotate_storage.catalogue import Catalogue
from annotate_storage.shards import Shard
from tests.support import harness
from tests.support.packs import as_a_bucket, write_parquet, write_tar


@pytest.fixture(scope="module")
def packed(scenes, tmp_path_factory):
    """The demo's collection, in two shards of each kind. The Parquet rows have no names."""
    folder, rows = tmp_path_factory.mktemp("packed"), harness.read_rows(scenes / "photos.csv")
    for number in range(2):
        own = [(row["image"], row["keywords"]) for row in rows[number::2]]
        files = {name: (scenes / name).read_bytes() for name, _ in own}
        labels = {f"{name.partition('.')[0]}.json": {"keywords": words} for name, words in own}
        write_tar(folder / f"tar/{number}.tar", files | labels)
        cells = [{"image": files[name], "keywords": words} for name, words in own]
        write_parquet(folder / f"parquet/{number}.parquet", cells, row_group_size=10)
    return folder


def tag_alone(source, store):
    """Take in a source beside the store's own, which has the same pictures."""
    return harness.tag(source, store, "tagprop")


@pytest.mark.parametrize("kind", ["tar", "parquet"])
def test_s3_gets_no_request_for_each_image(packed, store, monkeypatch, kind):
    with as_a_bucket(packed, monkeypatch) as requests:
        done = harness.taken_in("evaluate", f"s3://bucket/{kind}", store)
        n_images, n_scanning = len(done.files), len(requests)
        assert set(done.files.picture) == set(done.catalogue.files.picture)

        # The store has these pictures already, so a few are described again by hand.
        some, features = done.files[:12], done.manifest.features
        assert describe_new(done.work, features, some, prefix="again-") == {}
        n_describing = len(requests) - n_scanning
    assert n_scanning < n_images / 3
    assert n_describing <= 3
    (name,) = (one for one in done.store.children("shards") if one.startswith("again-"))
    again = harness.Batch.of_shard(Shard(done.store, name), features)
    before = done.snapshot.batch(again.pictures)
    previews = dict(zip(before.pictures, before.previews(), strict=True))
    for picture, preview in zip(again.pictures, again.previews(), strict=True):
        np.testing.assert_array_equal(preview, previews[picture])


def test_a_store_follows_its_shards(packed, store, tmp_path, monkeypatch):
    folder = shutil.copytree(packed / "tar", tmp_path / "shards")
    n_images = len(tag_alone(folder, store))

    with monkeypatch.context() as patched:
        patched.delattr(TarPack, "_contents")  # An unchanged archive is not gone through again.
        patched.setattr(TarPack, "read", lambda *_: pytest.fail("an image was read again"))
        assert len(tag_alone(folder, store)) == n_images

    (folder / "1.tar").write_bytes((folder / "1.tar").read_bytes()[:30_000])
    done = harness.taken_in("tag", folder, store)
    assert len(done.files) == n_images
    assert any("1.tar: not a tar archive, or a damaged one" in note for note in done.run.notes)

    moved = harness.amend(store, relocate.move, str(folder), str(folder.rename(tmp_path / "new")))
    assert moved.catalogue.of_source(str(folder)).url.str.startswith(str(tmp_path / "new")).all()
    forgotten = harness.amend(store, relocate.forget, str(tmp_path / "new"))
    assert Catalogue.of(forgotten.store, forgotten.manifest).archives.empty


def test_what_needs_an_images_file_works_or_says_why_not(packed, scenes, store, tmp_path):
    source = packed / "parquet/0.parquet"
    first = harness.read_rows(scenes / "photos.csv")[0]["image"]
    tag_alone(source, store)
    snapshot, url = harness.collection(store).snapshot, f"{source}/0#row=0"

    with picture_batch(snapshot, url) as packed_one, picture_batch(snapshot, first) as loose_one:
        assert list(packed_one.pictures) == list(loose_one.pictures)
    (copy,) = copy_images([url], str(tmp_path / "copies")).paths
    assert (tmp_path / "copies/0-0.jpg").read_bytes() == (scenes / first).read_bytes()
    assert copy == str(tmp_path / "copies/0-0.jpg")
    for name, message in ("label-studio", "cannot show the images"), ("xmp", "takes no keywords"):
        arguments = ["export", "--store", store, "--format", name, "--source", source]
        result = CliRunner().invoke(app, list(map(str, arguments)))
        assert message in f"{result.output} {result.exception}"
