"""Results as Label Studio's tasks with predictions: choices for keywords, brushes for regions."""

from collections.abc import Iterable
from itertools import chain
from statistics import fmean
from typing import Any, BinaryIO
from urllib.parse import quote

import numpy as np
from lxml import etree
from lxml.builder import E
from numpy.typing import NDArray

from annotate_dask.export.json_lists import write_list
from annotate_dask.export.label_studio_files import LocalFiles
from annotate_dask.export.results import Result, Results
from annotate_dask.labels.shapes import Shape
from annotate_dask.metadata.xmp import xml_text

GENERATOR = "annotate-dask"
_CHANNELS = 4
_LENGTH_BITS = 16


def write_tasks(results: Results, file: BinaryIO, images: LocalFiles | str) -> None:
    """`images` says where Label Studio finds them. A text goes before each image's name."""
    found = results.with_shapes() if results.model.has_regions else ((one, ()) for one in results)
    write_list((_task(one, shapes, results.model.version, images) for one, shapes in found), file)
    file.write(b"\n")


def labelling_interface(results: Results) -> bytes:
    """The project's configuration. Label Studio shows only the labels that it names."""
    stated = (keyword.keyword for result in results for keyword in result.keywords)
    names = dict.fromkeys(map(xml_text, chain(results.words.names, stated)))
    choices = (E.Choice(value=name) for name in names)
    view = E.View(
        etree.Comment(f" Written by {GENERATOR} "),
        E.Image(name="image", value="$image"),
        E.Choices(*choices, name="keywords", toName="image", choice="multiple", showInline="true"),
    )
    if results.model.has_regions:
        labels = (E.Label(value=xml_text(word)) for word in results.words.names)
        view.append(E.BrushLabels(*labels, name="regions", toName="image"))
    return bytes(etree.tostring(view, encoding="UTF-8", pretty_print=True))


def brush_runs(mask: NDArray[np.bool_]) -> list[int]:
    """A mask as the bytes of Label Studio's run-length code for RGBA pixels.

    Its header has the number of values, their width, and four widths for runs' lengths. Each run
    has a bit that says "repeat", two that choose a width, its length, and its value.
    """
    pixels = mask.ravel()
    starts = np.append(0, np.flatnonzero(pixels[1:] != pixels[:-1]) + 1)
    lengths = _CHANNELS * np.diff(starts, append=pixels.size)
    bits = [f"{_CHANNELS * pixels.size:032b}{8 - 1:05b}", 4 * f"{_LENGTH_BITS - 1:04b}"]
    for length, inside in zip(lengths.tolist(), pixels[starts].tolist(), strict=True):
        for left in range(length, 0, -(1 << _LENGTH_BITS)):
            run = min(left, 1 << _LENGTH_BITS)
            bits.append(f"100{run - 1:0{_LENGTH_BITS}b}{255 * inside:08b}")
    return list(np.packbits(np.frombuffer("".join(bits).encode(), np.uint8) & 1).tobytes())


def _task(
    result: Result, shapes: Iterable[Shape], version: str, images: LocalFiles | str
) -> dict[str, Any]:
    parts: list[dict[str, Any]] = [_brush(shape) for shape in shapes]
    if result.keywords:
        choices = {"choices": [xml_text(keyword.keyword) for keyword in result.keywords]}
        names = {"id": "keywords", "from_name": "keywords", "to_name": "image", "type": "choices"}
        parts.insert(0, names | {"value": choices})
    score = fmean([keyword.score for keyword in result.keywords] or [0])
    return {
        "meta": {"generator": GENERATOR},
        "data": _data(result, images),
        "predictions": [{"model_version": version, "score": score, "result": parts}],
    }


def _brush(shape: Shape) -> dict[str, Any]:
    labels = [xml_text(shape.keyword)]
    return {
        "id": f"region-{shape.word + 1}",
        "from_name": "regions",
        "to_name": "image",
        "type": "brushlabels",
        "original_width": shape.picture_shape[1],
        "original_height": shape.picture_shape[0],
        "image_rotation": 0,
        "score": shape.score,
        "value": {"format": "rle", "rle": brush_runs(shape.mask()), "brushlabels": labels},
    }


def _data(result: Result, images: LocalFiles | str) -> dict[str, str]:
    if isinstance(images, str):
        return {"image": images + quote(result.image.replace("\\", "/")), "name": result.image}
    # Label Studio's exports repeat `path`, by which the photo is found when one is read back.
    return {"image": images.address(result.url), "name": result.image, "path": result.url}
