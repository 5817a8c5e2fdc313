"""Writes `data/1`. `scripts/freeze-stores` runs this with the release's code, internals and all."""

import dataclasses
import json
import re
import tempfile
import typing
from pathlib import Path
from unittest.mock import patch

import numpy as np
from annotate_dask.annotators.propagation import _Metrics
from annotate_dask.annotators.quantiser import Quantiser
from annotate_dask.cluster.references import References
from annotate_dask.models.translation import Translation
from annotate_dask.trained import TrainedModel
from safetensors.numpy import save_file

import harness
from annotate_dask import persistence, registry
from photo_files import bag, xmp
from released import questions
from released.archive import STORES, unpack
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

ALBUM = {"synonyms": [["sea", "ocean"]], "ignore": ["to print", "People|*"]}
# The folder's name is relative, since it is part of the models' fingerprints.
DINOV2 = {"dinov2_model": "./weights", "dinov2_patches": 48}


def main():
    draw_strangers()
    missing = storable_classes() - write_stores()
    assert not missing, f"no store holds {missing}"
    pack(1)
    for name in STORES:
        record(1, name, reading_answers(name))
    record(1, "surface", describe_surface(ROOT / "untrained", registry.MODELS, registry.FEATURES))
    record(1, "changes", changing_answers())


def write_stores():
    """Returns the classes that were written. Nothing is cleaned, so the stores hold them all."""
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


if __name__ == "__main__":
    main()
