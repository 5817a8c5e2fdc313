"""A model is trained again for the settings that it reads, and for no others."""

import sys
from unittest.mock import patch

import pytest

import harness
from annotate_dask.annotators import registry
from annotate_dask.settings import Settings
from annotate_storage.model_versions import read_card


@pytest.fixture(scope="module")
def run(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("declared")
    rows = [r | {"image": scenes / r["image"]} for r in harness.read_rows(scenes / "few.csv")[:8]]
    table = harness.write_rows(folder / "list.csv", rows)
    return lambda model, **settings: harness.run(table, folder / "store", [model], **settings)


def test_a_setting_that_a_model_does_not_read_leaves_it_in_service(run):
    run("tagprop")
    assert run("tagprop", blobs=7).run.trained == []
    (version,) = (done := run("tagprop", image_neighbours=3)).run.trained
    assert "blobs" not in read_card(done.store, version).settings


@pytest.mark.parametrize("name", harness.some(registry.MODELS, 3))
def test_a_model_declares_every_setting_that_it_reads(run, name):
    read = set()

    def spy(settings, attribute):
        if "annotators" in sys._getframe(1).f_code.co_filename:
            read.add(attribute)
        return object.__getattribute__(settings, attribute)

    # The other seed makes it train, and this way of labelling segments reads the most settings.
    with patch.object(Settings, "__getattribute__", spy):
        done = run(name, seed=1, segment_labels="token", tokens=20, blobs=9, **harness.FIXED_RSTM)
    assert "seed" in read
    assert read <= set(read_card(done.store, done.manifest.newest[name]).settings)
