"""Writes `data/3`. `scripts/freeze-stores` runs this with the release's code."""

import shutil
import tempfile
import typing
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

import harness
import tiny_networks
from annotate_app.notebook import Library
from annotate_dask.annotators import auto_regions, drawn_shapes
from annotate_dask.annotators.registry import MODELS
from annotate_dask.features import vector_index
from annotate_dask.models.regions import distinct_pixels
from annotate_dask.pipeline import commands, scan
from annotate_dask.pipeline.executor import Executor
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import Store, decisions
from annotate_storage.catalogue import TABLES
from annotate_storage.persistence import Kinded
from other_networks import write_network
from released import freezing_2, mixed_sources, questions_3
from released.archive import MIXED_SOURCES, REFUSED_SIDECAR, SIZES, STORES_OF_3, unpack
from released.freezing import ROOT, date, describe_surface, draw_strangers, pack, record, run

MIXED = ROOT / "mixed"
#: The kinds that only the adapters of older stores read.
RETIRED = freezing_2.ONLY_IN_FORMAT_1 | {"voted-ridge", "weighted-cues"}
SETTINGS = {
    "describing": "fast",
    "one_of": [["morning", "evening"]],
    "words": ["[Toys]|kite {Drachen}"],
    "ignore": ["to print"],
}


def main():
    draw_strangers()
    small = tiny_networks.Sizes(width=16, hidden=16)
    tiny_networks.write(ROOT / "weights", small, small)
    words = freezing_2.write_language()
    freezing_2.write_many_words(words)
    freezing_2.write_no_networks(words)
    with as_in_a_large_store():
        write_mixed()
    write_other_networks()
    shutil.rmtree(ROOT / "weights")  # A store needs none.
    check_nothing_is_missing()
    pack(3)
    record(3, "answers", answers())
    features = dict.fromkeys(features for _, features in STORES_OF_3.values() if features)
    record(3, "surface", describe_surface(MIXED, MODELS, features))


@contextmanager
def as_in_a_large_store():
    """Lower the thresholds for what is stored only with many pictures, or with real networks."""
    fit_distinct = auto_regions._fit_distinct
    with (
        patch.multiple(vector_index, FEWEST_FOR_SKETCH=1),
        patch.multiple(scan, FEWEST_TO_RESUME=1, FEWEST_TO_KEEP=1),
        patch.multiple(drawn_shapes, FEWEST_OUTLINED=1, FEWEST_OUTLINED_WORDS=1),
        patch.multiple(distinct_pixels, SMALL=1, LEAST_DISTINCT=0),
        patch.multiple(
            auto_regions,
            SMALL=1,
            N_FOR_PIXELS=3,
            MOST_SMALL_WORDS=4,
            _fit_distinct=lambda training, model, gaps: fit_distinct(training, model, gaps + 99),
        ),
    ):
        yield


def write_mixed():
    """Every kind of source, and all that two people can do to it."""
    mixed_sources.write_all()
    trip, *datasets, catalogue, late = (ROOT / name for name in MIXED_SOURCES)
    run(trip, MIXED, ["auto"], None, exclude=["private"], **freezing_2.NETWORKS, **SETTINGS)
    commands.forget_source(Executor(), str(MIXED), str(trip / "old"))
    for source in datasets:
        run(source, MIXED, (), None)
    run(catalogue, MIXED, (), None, moved_folders=[["D:/Photos", f"{ROOT}/lightroom/photos"]])
    ann, bob = Library(MIXED, by="Ann"), Library(MIXED, by="Bob Ødegård")
    change_words(ann, bob)
    answer(ann, bob)
    draw_shapes(ann, bob)
    run(trip, MIXED, (), None)
    ann.export("model", ROOT / "exported-mixed")
    ann.export("xmp", source=str(trip))
    for path in trip.glob("*.xmp"):
        # The refused sidecar keeps its time, by which the store remembers it.
        if path.name != REFUSED_SIDECAR:
            date(path, day=1)
    run(trip, MIXED, (), None)
    # What follows is new to the model in service.
    ann.answer_check({q: n % 3 > 0 for n, q in enumerate(ann.draw_check(6).index[:4])})
    undo_and_redo(bob, ann)
    bob.draw_check(3, word="red")
    bob.answer("t3.jpg", "windy")
    bob.add_shape("t4.jpg", "red", box=(8, 8, 40, 30))
    ann.save_answers(ROOT / "answers.json")
    harness.taken_in("run", late, MIXED, settings=SIZES)  # This run never publishes.


def change_words(ann, bob):
    ann.describe_word("harbour", "a red boat on the sea")
    ann.make_exclusive("calm", "windy")
    ann.merge_word("ocean", "sea")
    bob.rename_word("blue", "navy")
    bob.set_threshold("red", 0.4)
    undo_and_redo(ann, bob)
    bob.make_search_only("fireworks")
    bob.undo()
    bob.make_search_only("someone")
    assert {"2019", "1984"} <= set(bob.word_proposals().keyword)
    bob.dismiss_proposal("1984")


def answer(ann, bob):
    ann.answer(["t1.jpg", "t2.jpg", "clip.mp4"], "holiday")
    ann.answer("t7.jpg", "sky", False)
    bob.answer("t3.jpg", "holiday", False)
    undo_and_redo(ann, bob)
    bob.answer("t4.jpg", "holiday")
    bob.undo()


def draw_shapes(ann, bob):
    ann.add_shape("t1.jpg", "buoy", box=(10, 20, 30.5, 25), id="box")
    ann.add_shape("t1.jpg", "buoy", spot=(100, 10), present=False, id="not-here")
    ann.mark_complete("t1.jpg", "buoy")
    bob.add_shape("t2.jpg", "buoy", outline=[[60, 40, 90, 45, 70, 80]], id="outline")
    bob.add_shape("t5.jpg", "buoy", mask=np.tri(96, 128, -40, bool), id="mask")
    bob.add_shape("t6.jpg", "buoy", spot=(64, 48), id="spot")
    undo_and_redo(ann, bob)
    bob.add_shape("t6.jpg", "buoy", box=(0, 0, 9, 9), id="undone")
    bob.undo()
    moved, deleted = ann.shapes("p4.jpg").itertuples()
    ann.add_shape("p4.jpg", moved.keyword, box=(80, 30, 50, 45), id=moved.id)
    ann.delete_shape("p4.jpg", deleted.id)


def undo_and_redo(one, other):
    """One person undoes the latest step, and the other brings it back."""
    step = one.history().index[0]
    one.undo(step)
    other.redo(step)


def write_other_networks():
    """On two networks that need PyTorch. It begins with the saved answers of another store."""
    store = ROOT / "other-networks"
    Library(store).load_answers(ROOT / "answers.json")
    for family in ("clip", "vit"):
        write_network(family, ROOT / "weights")
    source = ROOT / STORES_OF_3[store.name][0]
    # `features` would make these paths absolute, and so name this machine's folders.
    networks = {"dinov2_model": "./weights/vit", "siglip2_model": "./weights/clip"}
    run(source, store, ["auto"], None, dinov2_patches=24, **networks)


def check_nothing_is_missing():
    """Every kind of model, column and change of a word must be in some store."""
    assert not (kinds := set(Kinded._kinds) - RETIRED - freezing_2.kinds_written()), kinds
    stores = [Store.open(ROOT / name) for name in STORES_OF_3]
    catalogues = [Snapshot(store).catalogue for store in stores]
    tables = {name: [getattr(own, name) for own in catalogues] for name in TABLES}
    tables |= {own.folder: list(map(own.rows, stores)) for own in decisions.JOURNALS}
    empty = {
        f"{name}.{column}"
        for name, frames in tables.items()
        for column in frames[0]
        if all(frame[column].isna().all() for frame in frames)
    }
    assert not empty, empty
    aspects = {aspect for rows in tables["word-edits"] for aspect in rows.aspect}
    assert aspects == {*typing.get_args(decisions.Aspect), decisions.MERGE_TARGET}
    assert set(Snapshot.open(MIXED).catalogue.shapes.kind) == {"box", "outline", "mask", "spot"}
    locator = Snapshot.open(MIXED).model().trained.annotator.locator
    assert locator.distinct
    assert locator.patches.foreground is not None
    assert any(word.pixels for word in locator.drawn)
    assert any(MIXED.glob("scans/*/*.parquet"))


def answers():
    found = {name: ask(ROOT, store) for name, (ask, store) in questions_3.OF_FORMAT_3.items()}
    for name in STORES_OF_3:
        found[f"people's work in {name}"] = questions_3.of_peoples_work(ROOT, name)
    for topic, ask in questions_3.CHANGING.items():
        with tempfile.TemporaryDirectory() as folder:
            found[topic] = ask(unpack(Path(folder), 3))
    return found


if __name__ == "__main__":
    main()
