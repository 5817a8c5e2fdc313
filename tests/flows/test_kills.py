"""Processes die during a run. ANNOTATE_KILLS=N sets the number of random deaths."""

import os
import random
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import harness
import nights
from annotate_storage import Store
from annotate_storage.records import complete_records
from annotate_storage.shards import Shard
from nights import Fault

OLD, NEW = 24, 24
STAGES = [
    "scan",
    "describe",
    "merge shards",
    "compare pictures",
    "learn from patches",
    "train auto",
    "train auto's regions",
    "index images",
    "image neighbours",
    "train tagprop",
    "cluster blobs",
    "train rstm",
    "tag",
    "index",
]


@pytest.fixture(scope="module")
def night(deployment, scenes, tiny, tmp_path_factory):
    """Yesterday's store, tonight's source, and what an undisturbed run makes of them."""
    folder = tmp_path_factory.mktemp("night")
    rows = harness.read_rows(scenes / "photos.csv")
    rows = [row | {"image": scenes / row["image"]} for row in rows[: OLD + NEW]]
    source = harness.write_rows(folder / "photos.csv", rows[:OLD])
    first, _ = nights.run(deployment, source, folder / "yesterday", tiny)
    harness.write_rows(source, rows)
    undisturbed = shutil.copytree(folder / "yesterday", folder / "undisturbed")
    _, steps = nights.run(deployment, source, undisturbed, tiny)
    assert (first.described, set(steps)) == (OLD, {*STAGES, "publish"})
    return SimpleNamespace(
        deployment=deployment,
        source=source,
        networks=tiny,
        yesterday=folder / "yesterday",
        steps=steps,
        before=harness.indexed_scores(folder / "yesterday"),
        after=harness.indexed_scores(undisturbed),
        rstm=rstm_scores(source, undisturbed),
    )


def rstm_scores(source, store):
    """The index has those of the other model."""
    return harness.probabilities(harness.taken_in("tag", source, store), "rstm")


def finished_pictures(store):
    shards = (
        Shard(store, record.path.partition("/")[2]) for record in complete_records(store, "shards")
    )
    return {picture for shard in shards for picture, *_ in shard.pictures}


def survive(night, location, faults):
    """Each of `faults` meets a run, on what the last has left."""
    store, done = Store.open(location), None
    for fault in faults:
        done = nights.run(night.deployment, night.source, location, night.networks, fault)
        assert (done is None) == (fault.victim == "driver")
        assert done is None or all(done[1][stage] >= fault.step for stage in fault.stages)
        is_published = len(harness.collection(store).files) == OLD + NEW
        expected = night.after if is_published else night.before
        harness.assert_same_scores(harness.indexed_scores(location), expected)
    if done is None:
        missing = OLD + NEW - len(finished_pictures(store))
        # Tasks of the dead driver may still finish a shard.
        assert (
            nights.run(night.deployment, night.source, location, night.networks)[0].described
            <= missing
        )
    harness.assert_same_scores(harness.indexed_scores(location), night.after)
    np.testing.assert_allclose(rstm_scores(night.source, location), night.rstm, atol=1e-3)


@pytest.fixture
def copy(night, tmp_path):
    return shutil.copytree(night.yesterday, tmp_path / "store")


def test_the_driver_dies_in_each_stage_and_at_each_step_of_publishing(night, copy):
    # A stage's first step is there to die at, however much the runs before have finished.
    # Parts of the catalogue are written once. After them come their list, the run and the pointer.
    publishing = 1, night.steps["publish"] - 2, 3
    faults = [Fault("driver", [stage], 1) for stage in harness.some(STAGES, 4)]
    survive(night, copy, faults + [Fault("driver", ["publish"], step) for step in publishing])


def test_a_worker_dies_in_each_stage(night, copy):
    survive(night, copy, [Fault("worker", harness.some(STAGES, 3), 1)])


@pytest.mark.parametrize("seed", range(int(os.environ.get("ANNOTATE_KILLS", 1))))
@harness.thorough
def test_a_random_death(night, copy, seed):
    rng = random.Random(seed)
    victim = rng.choice(["driver", "worker"])
    stage = rng.choice(STAGES + ["publish"] * 2 * (victim == "driver"))
    # The number of an optimiser's steps varies with rounding.
    most = night.steps[stage] // 2 if stage.startswith("train") else night.steps[stage]
    survive(night, copy, [Fault(victim, [stage], rng.randint(1, most), rng.uniform(0, 0.05))])


@harness.thorough
def test_the_s3_server_dies_while_shards_are_written(night, s3):
    s3.put(str(night.yesterday), "annotate/restarted", recursive=True)
    survive(night, "s3://annotate/restarted", [Fault("s3", ["describe"], 4, delay=0.2)])
