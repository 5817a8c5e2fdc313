"""Writes `data/`. `scripts/freeze-stores` runs this with the release's code, internals and all."""

import dataclasses
import getpass
import json
import os
import pickle
import re
import shutil
import socket
import sys
import tarfile
import tempfile
import typing
from pathlib import Path
from unittest.mock import patch

import httpx
import numpy as np
import pyarrow.parquet as pq
import zarr
from annotate_dask.cluster.references import References
from annotate_dask.trained import TrainedModel
from PIL import Image
from safetensors.numpy import save_file

import harness
import servers
from annotate_dask import persistence, registry
from annotate_dask.annotators.propagation import _Metrics
from annotate_dask.annotators.quantiser import Quantiser
from annotate_dask.demo.canvas import WORDS
from annotate_dask.demo.scenes import draw_scene
from annotate_dask.models.translation import Translation
from photo_files import bag, xmp
from released import estimators, questions, surface
from released.archive import ARCHIVE, DATA, SIZES, STORES, WRITTEN_IN, rename_folder, unpack

ROOT = Path.cwd()
SIZE = 128, 96
NEW_YEAR_2020 = 1_577_836_800
# These keep the archive small.
FEW = {"segment_neighbours": 8, "blobs": 40, "tokens": 60}
HIERARCHY = {
    **{word: f"Nature|{word}" for word in ("sea", "mountain", "tree")},
    **{word: f"Built|{word}" for word in ("house", "road")},
}
ALBUM = {"synonyms": [["sea", "ocean"]], "ignore": ["to print", "People|*"]}
# The folder's name is relative, since it is part of the models' fingerprints.
DINOV2 = {"dinov2_model": "./weights", "dinov2_patches": 48}

TRAINED_DECISIONS = [
    [(image, "holiday", True) for image in ("01.jpg", "06.jpg", "12.jpg", "31.gif")],
    [("15.jpg", "holiday", False), ("32.avif", "holiday", False), ("32.avif", "sky", True)],
    [("06.jpg", "boat", True), ("09.jpg", "sun", True), ("18.jpg", "road", True)],
    [("18.jpg", "road", None), ("01.jpg", "sky", False)],
    # The same pictures as before, so that two trainings share their bulky neighbour tables.
    [("02.jpg", "holiday", False), ("04.jpg", "holiday", True)],
]
UNTRAINED_DECISIONS = [
    [("09.jpg", "Fähre", True), ("32.avif", "Fähre", True), ("03.jpg", "Fähre", False)],
    # The sidecars still say that the first two were confirmed.
    [("09.jpg", "sun", None), ("06.jpg", "boat", False), ("31.gif", "sand", True)],
]


def main():
    assert not any(ROOT.iterdir()), "start in an empty folder"
    missing = storable_classes() - write_stores()
    assert not missing, f"no store holds {missing}"
    DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(ROOT, Path(folder, "copy"))
        check_anonymous(rename_folder(copy, f"{ROOT}/", f"{WRITTEN_IN}/"))
        pack(copy)
    for name in STORES:
        record(name, reading_answers(name))
    record("surface", describe_surface())
    record("changes", changing_answers())
    record("estimators", write_pickles())


def write_stores():
    """Returns the classes that were written. Nothing is cleaned, so the stores hold them all."""
    for number in (1, 2):
        draw(ROOT / f"new/{number}.jpg", 100 + number)
        draw(ROOT / f"guests/{number}.jpg", 200 + number)
    with patch.object(persistence, "_encode", wraps=persistence._encode) as encode:
        write_classic()
        write_dinov2()
        write_untrained()
    values = (call.args[0] for call in encode.call_args_list)
    return {type(value) for value in values if dataclasses.is_dataclass(value)}


def write_classic():
    """A folder over five nights, with every model, rebuilt codebooks, and sidecars."""
    album, store = ROOT / "album", ROOT / "classic"
    for number in range(1, 31):
        draw(album / f"day/{number:02}.jpg", number, embed=number % 3 > 0)
        if number == 12:
            run(album, store, ["tagprop"], **ALBUM)
    draw_other_files(album / "other")
    human = bag("dc:subject", "sky", "to print"), bag("lr:hierarchicalSubject", "Built|house")
    write(album / "day/30.jpg.xmp", xmp(*human))
    run(album, store, ["tagprop"], rebuild_codebooks=True)
    decide(store, TRAINED_DECISIONS[:-1])
    run(album, store, list(registry.MODELS))
    decide(store, TRAINED_DECISIONS[-1:])
    run(album, store, ["auto", "rstm"])
    export_sidecars(album, store)
    run(album, store, ())
    harness.tag(ROOT / "guests", store)
    decide(store, UNTRAINED_DECISIONS)


def write_dinov2():
    """A table, with every model, and versions that were held back."""
    folder, store = ROOT / "listed", ROOT / "dinov2"
    write_weights(ROOT / "weights")
    rows = []
    for number in range(1, 25):
        words = draw(folder / f"day/{number:02}.jpg", number)
        rows.append(
            {"image": f"day/{number:02}.jpg", "keywords": "/".join(words * (number % 3 > 0))}
        )
    draw_other_files(folder / "other")
    others = [*sorted(path.name for path in (folder / "other").iterdir()), "gone.jpg"]
    rows += [{"image": f"other/{name}", "keywords": ""} for name in others]
    table = harness.write_rows(folder / "photos.csv", rows)
    run(table, store, list(registry.MODELS), "dinov2", keyword_separator="/", **DINOV2)
    decide(store, TRAINED_DECISIONS)
    run(table, store, ["auto", "rstm"], "dinov2")
    harness.write_rows(table, [*rows[:5], *(row | {"keywords": ""} for row in rows[5:])])
    assert run(table, store, ["auto"], "dinov2").held_back
    harness.write_rows(table, rows)
    run(table, store, ["auto"], "dinov2")
    harness.tag(ROOT / "guests", store)
    decide(store, UNTRAINED_DECISIONS)


def write_untrained():
    """A folder without keywords, in which a first word is being taught."""
    for number in range(1, 7):
        draw(ROOT / f"unsorted/{number:02}.jpg", number)
    run(ROOT / "unsorted", ROOT / "untrained", ())
    answers = {"01.jpg": True, "02.jpg": False, "04.jpg": False, "06.jpg": True}
    decide(ROOT / "untrained", [[(image, "holiday", yes) for image, yes in answers.items()]])


def run(source, store, models, features="classic", **settings):
    return harness.run(source, store, models, features=features, **SIZES, **FEW, **settings).run


def draw(path, seed, *, embed=False):
    """Returns the scene's words, with one that is wrong in every seventh scene."""
    rgb, labels = draw_scene(np.random.default_rng([0, seed]))
    words = [WORDS[label - 1] for label in np.unique(labels[labels > 0])]
    if seed % 7 == 0:
        words = sorted(set(words) ^ {"sky"})
    options = {}
    if embed:
        nested = [HIERARCHY.get(word, word) for word in words] + ["People|someone"] * (
            seed % 5 == 0
        )
        nested = [keyword.replace("sea", "ocean") if seed % 2 else keyword for keyword in nested]
        flat = [keyword.rpartition("|")[2] for keyword in nested] + ["to print"] * (seed % 4 == 0)
        options["xmp"] = xmp(bag("dc:subject", *flat), bag("lr:hierarchicalSubject", *nested))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rgb).resize(SIZE, Image.Resampling.LANCZOS).save(path, **options)
    date(path)
    return words


def draw_other_files(folder):
    for seed, name in enumerate(("31.gif", "32.avif", "33 été.png"), start=31):
        draw(folder / name, seed)
    write(folder / "copy of 02.jpg", (folder.parent / "day/02.jpg").read_bytes())
    write(folder / "broken.jpg", b"This is no picture.")


def write(path, data):
    path.write_bytes(data)
    date(path)


def date(path, day=0):
    """Whole seconds outlast any archive and file system."""
    os.utime(path, (NEW_YEAR_2020 + 86_400 * day,) * 2)


def write_weights(folder, width=16, n_blocks=4):
    rng = np.random.default_rng(0)
    layers = {"embeddings.patch_embeddings.projection": (width, 3, 14, 14), "layernorm": (width,)}
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 17, width),
    }
    for block in (f"encoder.layer.{index}" for index in range(n_blocks)):
        square = [f"attention.attention.{role}" for role in ("query", "key", "value")]
        square += ["attention.output.dense", "mlp.fc1", "mlp.fc2"]
        layers |= {f"{block}.{name}": (width, width) for name in square}
        layers |= {f"{block}.norm{n}": (width,) for n in (1, 2)}
        shapes |= {f"{block}.layer_scale{n}.lambda1": (width,) for n in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    tensors = {name: rng.normal(0, 0.2, shape).astype(np.float32) for name, shape in shapes.items()}
    for name in tensors:
        tensors[name] += bool(re.search(r"norm\d?\.weight|lambda1", name))
    config = {
        **{"model_type": "dinov2", "patch_size": 14, "hidden_act": "gelu", "layer_norm_eps": 1e-6},
        **{"hidden_size": width, "num_hidden_layers": n_blocks, "num_attention_heads": 2},
    }
    folder.mkdir()
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))


def decide(store, batches):
    with (
        servers.serving(store) as server,
        httpx.Client(base_url=f"{server.url}/api", timeout=120, trust_env=False) as client,
    ):
        ids = questions.picture_ids(client.get("pictures?limit=100").json())
        for batch in batches:
            decisions = [{"picture": ids[i], "keyword": k, "present": p} for i, k, p in batch]
            client.post("decisions", json={"decisions": decisions}).raise_for_status()


def export_sidecars(album, store):
    """Between two exports, someone deletes one suggestion in their photo program."""
    questions.annotate(store, "export", "--format", "xmp")
    sidecar = album / "day/03.jpg.xmp"
    field = r"(<lr:hierarchicalSubject.*?)<rdf:li>annotate-dask\|[^<]*</rdf:li>"
    sidecar.write_text(re.sub(field, r"\1", sidecar.read_text(), count=1, flags=re.DOTALL))
    questions.annotate(store, "export", "--format", "xmp")
    assert "Declined" in sidecar.read_text()
    assert "Confirmed" in (album / "day/06.jpg.xmp").read_text()
    for path in album.rglob("*.xmp"):
        date(path, day=1)


def write_pickles():
    """Returns the estimators' opinions of some other images."""
    blobs, words = harness.blob_images(60, estimators.N_WORDS)
    others = harness.blob_images(4, estimators.N_WORDS, seed=1)[0].tolist()
    opinions = {}
    for name, estimator in estimators.ESTIMATORS.items():
        path = estimators.pickle_of(name)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(pickle.dumps(estimator.fit(blobs, words)))
        opinions[name] = estimators.opinion(estimator, others)
    return {"inputs": {"blobs": others}, "opinions": opinions}


def storable_classes():
    """Every kind, all that `persistence.load` is asked for, and whatever their fields may hold."""
    registry.import_models()
    for name in registry.FEATURES:
        registry.feature_set(name)
    kinds = set(persistence.Kinded._kinds.values())
    found, hints = set(), [*kinds, TrainedModel, References, Quantiser, Translation, _Metrics]
    while hints:
        hint = hints.pop()
        hints += typing.get_args(hint)
        if dataclasses.is_dataclass(hint) and hint not in found:
            found.add(hint)
            types = typing.get_type_hints(hint)
            hints += [types[field.name] for field in dataclasses.fields(hint)]
    return {cls for cls in found if cls in kinds or not issubclass(cls, persistence.Kinded)}


def check_anonymous(root):
    """Nothing may name this machine, its user or its folders, not even compressed."""
    places = Path(__file__).parents[2], Path(sys.prefix), Path(tempfile.gettempdir())
    folders = [f"/{place.parts[1]}/" for place in places]
    names = "|".join(map(re.escape, (socket.gethostname(), getpass.getuser())))
    private = re.compile("|".join([*map(re.escape, folders), rf"\b({names})\b"]))
    for path in filter(Path.is_file, root.rglob("*")):
        data = path.read_bytes()
        if path.suffix == ".parquet":
            table = pq.read_table(path)
            data = f"{table.to_pydict()}{table.schema.metadata}".encode()
        elif path.name == "zarr.json" and json.loads(data)["node_type"] == "array":
            data += b"\0" + zarr.open_array(path.parent, mode="r")[...].tobytes()
        # Short runs of letters turn up in any numbers.
        text = b"\n".join(re.findall(rb"[ -~]{20,}", data)).decode()
        assert not (found := private.search(text)), f"{path} names {found[0]}"


def pack(root):
    def without_owner(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(member.mtime), deep=False)

    with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
        for path in sorted(root.iterdir()):
            archive.add(path, path.name, filter=without_owner)


def reading_answers(name):
    """From the store as it was written, so that the tests also check its unpacking."""
    answers = {"commands": questions.of_commands(ROOT, name)}
    answers["routes"] = questions.of_routes(ROOT, name)
    if name != "untrained":
        answers["models"] = questions.of_models(ROOT, name)
        answers["other versions"] = questions.of_other_versions(ROOT, name)
    return answers


def changing_answers():
    def on_a_copy(ask, *arguments):
        with tempfile.TemporaryDirectory() as folder:
            return ask(unpack(Path(folder)), *arguments)

    return {
        **{f"next run of {name}": on_a_copy(questions.of_next_run, name) for name in STORES},
        "new store": on_a_copy(questions.of_sidecars_in_a_new_store),
        "export": on_a_copy(questions.of_sidecars_after),
        "removal": on_a_copy(questions.of_sidecars_after, "--remove"),
    }


def describe_surface():
    with servers.serving(ROOT / "untrained") as server:
        routes = surface.routes(server.url)
    return {
        "commands": surface.commands(),
        "names": {"--model": list(registry.MODELS), "--features": list(registry.FEATURES)},
        "settings": surface.settings(),
        "routes": routes,
        "python": surface.python_names(),
    }


def record(name, groups):
    """One line for each answer, with four decimals."""

    def line(question, answer):
        rounded = json.loads(json.dumps(answer), parse_float=lambda text: round(float(text), 4))
        text = json.dumps(rounded, ensure_ascii=False, separators=(",", ":"))
        return f"  {json.dumps(question)}: {text}"

    blocks = (
        f" {json.dumps(group)}: {{\n" + ",\n".join(line(*pair) for pair in answers.items()) + "\n }"
        for group, answers in groups.items()
    )
    (DATA / f"{name}.json").write_text("{\n" + ",\n".join(blocks) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
