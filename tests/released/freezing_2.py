"""Writes `data/2`. `scripts/freeze-stores` runs this with the release's code."""

import json
import shutil
import tempfile
from pathlib import Path

import harness
import tiny_networks
from annotate_app.notebook import Library
from annotate_dask.annotators.registry import MODELS
from annotate_storage.persistence import Kinded
from photo_files import bag, xmp
from released import questions
from released.archive import STORES_OF_2, unpack
from released.freezing import (
    ROOT,
    TRAINED_DECISIONS,
    UNTRAINED_DECISIONS,
    decide,
    describe_surface,
    draw,
    draw_other_files,
    draw_strangers,
    export_sidecars,
    pack,
    record,
    run,
    write,
)

ALBUM = ROOT / "album"
ONLY_IN_FORMAT_1 = {"patch-auto", "nearest-to-largest-segments"}
# In int8, one rounding that falls the other way would change every later layer.
NETWORKS = {
    **{f"{name}_model": f"./weights/{name}" for name in ("dinov2", "siglip2")},
    **{f"{name}_precision": "float32" for name in ("dinov2", "siglip2")},
    "dinov2_patches": 48,
}
TAKEN = "<xmp:CreateDate>2019-06-01</xmp:CreateDate>"


def main():
    draw_strangers()
    small = tiny_networks.Sizes(width=16, hidden=16)
    tiny_networks.write(ROOT / "weights", small, small)
    words = write_language()
    write_many_words(words)
    write_no_networks(words)
    shutil.rmtree(ROOT / "weights")  # A store needs none.
    assert kinds_written() >= set(Kinded._kinds) - ONLY_IN_FORMAT_1
    pack(2)
    record(2, "answers", answers())
    features = [features for _, features in STORES_OF_2.values()]
    record(2, "surface", describe_surface(ROOT / "language", MODELS, features))


def write_language():
    """A folder over three nights, with every model, and all that people can do to it."""
    store, words = ROOT / "language", {}
    for number in range(1, 31):
        name = f"day/{number:02}.jpg"
        words[name] = draw(ALBUM / name, number, embed=number % 3 > 0)
        if number == 27:
            run(ALBUM, store, ["auto"], None, **NETWORKS)
    draw_other_files(ALBUM / "other")
    write(ALBUM / "day/30.jpg.xmp", xmp(bag("dc:subject", "sky", "to print"), TAKEN))
    run(ALBUM, store, ["auto"], None)
    decide(store, TRAINED_DECISIONS)
    library = Library(store)
    library.merge_word("ocean", "sea")
    library.rename_word("house", "cottage")
    library.make_search_only("to print")
    library.set_threshold("sun", 0.3)
    run(ALBUM, store, list(MODELS), None)
    export_sidecars(ALBUM, store)
    run(ALBUM, store, (), None)
    harness.tag(ROOT / "guests", store)
    questions.annotate(store, "export", "--format", "model", "--out", ROOT / "exported")
    library.answer_check({q: n % 3 > 0 for n, q in enumerate(library.draw_check(12).index[:9])})
    decide(store, UNTRAINED_DECISIONS)
    return words


def write_many_words(words):
    """So many that their scores are thinned."""
    rows = [
        {
            "image": f"album/{name}",
            "keywords": ";".join([*own, *(f"item {n}-{i}" for i in range(26))]),
        }
        for n, (name, own) in enumerate(words.items())
    ]
    rows = [row | {"keywords": row["keywords"] * (n % 3 > 0)} for n, row in enumerate(rows)]
    table = harness.write_rows(ROOT / STORES_OF_2["many-words"][0], rows)
    run(table, ROOT / "many-words", ["auto"], "dinov2", **NETWORKS)


def write_no_networks(words):
    """From a table with a column for each word."""
    rows = [
        {"image": f"album/{name}"} | {word: int(word in own) for word in ("sea", "sky", "sun")}
        for name, own in list(words.items())[:12]
    ]
    table = harness.write_rows(ROOT / STORES_OF_2["no-networks"][0], rows)
    run(table, ROOT / "no-networks", ["auto"])


def kinds_written():
    found = set()
    for path in ROOT.rglob("zarr.json"):
        json.loads(path.read_bytes(), object_hook=lambda node: found.add(str(node.get("kind"))))
    return found


def answers():
    found = {name: ask(ROOT, store) for name, (ask, store) in questions.OF_FORMAT_2.items()}
    for name in STORES_OF_2:
        with tempfile.TemporaryDirectory() as folder:
            found[f"next run of {name}"] = questions.of_next_run(unpack(Path(folder), 2), name)
    with tempfile.TemporaryDirectory() as folder:
        root = unpack(Path(folder), 2)
        found["removal"] = questions.of_sidecars_after(root, "--remove", name="language")
    return found


if __name__ == "__main__":
    main()
