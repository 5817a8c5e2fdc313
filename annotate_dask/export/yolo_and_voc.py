"""Export pictures with their boxes and masks as a folder to train on: YOLO or Pascal VOC."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from lxml import etree
from lxml.builder import E
from PIL import Image

from annotate_dask import drawing
from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.export.overwrite_guard import writing_folder
from annotate_dask.export.request import ExportRequest, count_images
from annotate_dask.export.results import Result
from annotate_dask.images.decode import decode, decode_again
from annotate_dask.images.strip_metadata import without_metadata
from annotate_dask.io.isolation import isolated
from annotate_dask.io.output_folders import create
from annotate_dask.labels.shapes import Shape
from annotate_dask.metadata.xmp import xml_text
from annotate_dask.sources.registry import read_image
from annotate_storage.schema import Skipped

Files = Iterator[tuple[str, bytes]]
_LONGEST_STEM = 60


class _Sample(NamedTuple):
    """One picture of a dataset. Its files are named `name`, and `photo` is its image file."""

    name: str
    suffix: str
    photo: bytes
    width: int
    height: int
    objects: list[Shape]


class _Layout(NamedTuple):
    """The functions that make the files of each picture, and those of the whole dataset."""

    of_sample: Callable[[_Sample, Sequence[str]], Files]
    of_all: Callable[[Sequence[str], Sequence[str]], Files]


def export_yolo(request: ExportRequest) -> None:
    """Write a dataset with a box for each separate object, as Ultralytics reads it."""
    _write_dataset(request, _Layout(_yolo_sample, _yolo_all))


def export_voc(request: ExportRequest) -> None:
    """Write a dataset with boxes and label maps, in the layout of Pascal VOC."""
    _write_dataset(request, _Layout(_voc_sample, _voc_all))


def _write_dataset(request: ExportRequest, layout: _Layout) -> None:
    """Write each picture once, without its metadata, and name the files that cannot be read."""
    results = request.results
    results.model.require_regions()
    words, (of_sample, of_all) = results.words.names, layout
    names: dict[str, str] = {}
    pictures, skipped = set(), []
    with writing_folder(request.out, "dataset") as folder:
        for result, shapes in results.with_shapes(by_object=True):
            place = result.place
            if place.picture in pictures:
                continue
            try:
                suffix, photo = isolated(_upright_copy, read_image(result.url), place.picture)
            except UnreadableImage as error:
                skipped.append(Skipped(image=result.image, reason=str(error)))
                continue
            name = _name(result, names)
            pictures.add(place.picture)
            names[name.casefold()] = name
            sample = _Sample(name, suffix, photo, place.width, place.height, list(shapes))
            _write(folder, of_sample(sample, words), [result.url])
        if skipped and not names:
            raise InputError(f"no image can be read ({skipped[0].image}: {skipped[0].reason})")
        _write(folder, of_all(sorted(names.values()), words))
    for file in skipped:
        request.say(f"Skipped {file.image}: {file.reason}")
    request.say(f"Wrote {count_images(len(names))} with their boxes to {request.out}")


def _yolo_sample(sample: _Sample, _: Sequence[str]) -> Files:
    lines = []
    for one in sample.objects:
        corner, size = np.reshape(one.box, (2, 2)) / (sample.width, sample.height)
        lines.append(" ".join([str(one.word), *(f"{v:.6f}" for v in (*corner + size / 2, *size))]))
    yield f"images/{sample.name}{sample.suffix}", sample.photo
    yield f"labels/{sample.name}.txt", _lines(lines)


def _yolo_all(_: Sequence[str], words: Sequence[str]) -> Files:
    # JSON is valid YAML, and its quotes keep a word such as `no` from being read as a boolean.
    names = json.dumps(list(map(xml_text, words)), ensure_ascii=False)
    head = "# The boxes are a model's, by annotate-dask."
    yield (
        "data.yaml",
        _lines([head, "train: images", "val: images", f"nc: {len(words)}", f"names: {names}"]),
    )


def _voc_sample(sample: _Sample, words: Sequence[str]) -> Files:
    labels, objects = np.zeros((sample.height, sample.width), np.uint16), []
    for one in sample.objects:
        labels[one.slices][one.inside] = one.word + 1
        x, y, width, height = one.box
        # VOC counts pixels from 1, and its boxes include their last.
        corners = {"xmin": x + 1, "ymin": y + 1, "xmax": x + width, "ymax": y + height}
        facts = {"name": xml_text(one.keyword), "difficult": 0, "score": f"{one.score:.4f}"}
        objects.append(E.object(*_elements(facts), E.bndbox(*_elements(corners))))
    annotation = E.annotation(
        E.filename(sample.name + sample.suffix),
        E.source(E.annotation("A model's, by annotate-dask")),
        E.size(*_elements({"width": sample.width, "height": sample.height, "depth": 3})),
        E.segmented("1"),
        *objects,
    )
    yield f"JPEGImages/{sample.name}{sample.suffix}", sample.photo
    yield (
        f"Annotations/{sample.name}.xml",
        etree.tostring(annotation, encoding="UTF-8", pretty_print=True),
    )
    yield f"SegmentationClass/{sample.name}.png", drawing.label_map_png(labels, words)


def _voc_all(names: Sequence[str], words: Sequence[str]) -> Files:
    yield "ImageSets/Main/trainval.txt", _lines(names)
    yield "ImageSets/Segmentation/trainval.txt", _lines(names)
    yield "classes.txt", _lines(words)


def _upright_copy(data: bytes, picture: str) -> tuple[str, bytes]:
    """Return the suffix and bytes of a file that shows `picture` upright, and has no metadata."""
    rgb = decode_again(data, picture, None).rgb
    # Stripping changes how the photo looks if its own tag or a sidecar's gives it an orientation.
    with suppress(UnreadableImage):
        if (stripped := without_metadata(data)) and np.array_equal(decode(stripped[1]).rgb, rgb):
            return stripped
    Image.fromarray(rgb).save(file := io.BytesIO(), "JPEG", quality=95)
    return ".jpg", file.getvalue()


def _name(result: Result, taken: dict[str, str]) -> str:
    """Make a name for a picture's files that is not `taken`.

    Programs that read datasets expect flat folders, and names without spaces or further dots.
    """
    stem = PurePosixPath(result.image.replace("\\", "/")).stem[-_LONGEST_STEM:]
    name = re.sub(r"[^\w-]+", "_", stem)
    is_reserved = re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d|", name, re.I)
    return (
        f"{name}-{result.place.picture[:12]}" if is_reserved or name.casefold() in taken else name
    )


def _write(folder: Path, files: Files, photos: Sequence[str] = ()) -> None:
    """Write files into a folder, with permissions no wider than those of the source `photos`."""
    for name, data in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with create(folder / name, photos) as file:
            file.write(data)


def _elements(values: Mapping[str, object]) -> Iterator[etree._Element]:
    return (E(name, str(value)) for name, value in values.items())


def _lines(lines: Sequence[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
