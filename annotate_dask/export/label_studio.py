"""Export tasks for Label Studio: choices for keywords; boxes, outlines and brushes for shapes."""

from __future__ import annotations

import os
import shlex
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any, BinaryIO
from urllib.parse import quote

import numpy as np
import pandas as pd
from lxml import etree
from lxml.builder import E
from numpy.typing import NDArray

from annotate_dask.errors import InputError
from annotate_dask.export.json_lists import write_list
from annotate_dask.export.request import ExportRequest
from annotate_dask.export.results import Result, Results
from annotate_dask.io.files import is_remote, printable, to_path
from annotate_dask.io.members import member_at
from annotate_dask.io.output_folders import writing
from annotate_dask.labels.shapes import Shape
from annotate_dask.metadata.xmp import xml_text
from annotate_dask.sources.tables.table import HUMAN, SUGGESTED

GENERATOR = "annotate-dask"
#: For each kind of shape, the name and the tag of its control in the labelling interface.
_CONTROLS = {
    "mask": ("regions", "BrushLabels"),
    "box": ("boxes", "RectangleLabels"),
    "outline": ("outlines", "PolygonLabels"),
}
_CHANNELS = 4
_LENGTH_BITS = 16
_LOCAL_FILES = "/data/local-files/?d="
#: The command that starts Label Studio. It makes the first account, and asks for its password.
_START = "label-studio start --internal-host 127.0.0.1 --username you@example.com"


def export_tasks(request: ExportRequest) -> None:
    """Write the tasks and, beside a file of them, the project's labelling interface.

    Then tell the user how to start Label Studio and import them.
    """
    out, image_url, files = request.out, request.image_url, request.results.files
    if image_url is None and (member := next(filter(None, map(member_at, files.url)), None)):
        shard = printable(to_path(member.pack))
        raise InputError(
            f"Label Studio cannot show the images that are packed in {shard}: "
            "export another --source, or give --image-url for a server that has them as files"
        )
    local = LocalFiles.of(files if image_url is None else files[:0], out or None)
    with request.writing_results() as (results, tasks_file), ExitStack() as stack:
        interface = "the .xml file that --out would write"
        if out:
            interface = str(Path(out).with_suffix(".xml"))
            interface_file = stack.enter_context(writing(interface, request.photos))
            interface_file.write(_labelling_interface(results))
        _write_tasks(results, tasks_file, local if image_url is None else image_url)
    request.note_unplaced()
    for step in local.steps(out or "the tasks", interface):
        request.say(step)


def _write_tasks(results: Results, file: BinaryIO, images: LocalFiles | str) -> None:
    """Write a task for each image, as a JSON list.

    `images` says where Label Studio finds the images: in local folders, or under a URL prefix.
    """
    found = results.with_shapes() if results.model.has_regions else ((one, []) for one in results)
    write_list((_task(one, shapes, results.model.version, images) for one, shapes in found), file)
    file.write(b"\n")


def _labelling_interface(results: Results) -> bytes:
    """Make the XML that configures the project. Label Studio shows only the labels in it."""
    stated = (keyword.keyword for result in results for keyword in result.keywords)
    names = dict.fromkeys(map(xml_text, chain(results.words.names, stated)))
    choices = (E.Choice(value=name) for name in names)
    view = E.View(
        etree.Comment(f" Written by {GENERATOR} "),
        E.Image(name="image", value="$image"),
        E.Choices(*choices, name="keywords", toName="image", choice="multiple", showInline="true"),
    )
    if results.model.has_regions:
        kinds = {"mask", *results.snapshot.labels().shapes.rows.kind}
        for name, tag in (control for kind, control in _CONTROLS.items() if kind in kinds):
            labels = (E.Label(value=xml_text(word)) for word in results.classes.names)
            view.append(E(tag, *labels, name=name, toName="image"))
    return bytes(etree.tostring(view, encoding="UTF-8", pretty_print=True))


def brush_runs(mask: NDArray[np.bool_]) -> list[int]:
    """Encode a mask as the bytes of Label Studio's run-length code for RGBA pixels.

    The header has the number of values, their width in bits, and four widths for runs' lengths.
    Each run has a bit that says "repeat", two that choose a width, its length, and its value.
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
    result: Result, shapes: Sequence[Shape], version: str, images: LocalFiles | str
) -> dict[str, Any]:
    """Make an image's task, with an annotation if people have done it all, or else a prediction."""
    parts = [
        _region(shape, value, number)
        for number, (shape, value) in enumerate(((s, v) for s in shapes for v in _values(s)), 1)
    ]
    is_done = bool(shapes) and all(shape.is_complete for shape in shapes)
    if keywords := [k for k in result.keywords if not is_done or k.origin != SUGGESTED]:
        choices = {"choices": [xml_text(keyword.keyword) for keyword in keywords]}
        names = {"id": "keywords", "from_name": "keywords", "to_name": "image", "type": "choices"}
        parts.insert(0, names | {"value": choices})
    task = {"meta": {"generator": GENERATOR}, "data": _data(result, images)}
    if is_done:
        return task | {"annotations": [{"result": parts}], "predictions": []}
    score = fmean([keyword.score for keyword in result.keywords] or [0])
    return task | {"predictions": [{"model_version": version, "score": score, "result": parts}]}


def _region(shape: Shape, value: dict[str, Any], number: int) -> dict[str, Any]:
    name, tag = _CONTROLS[shape.kind]
    return {
        "id": f"human-{number}" if shape.is_human else f"region-{shape.word + 1}",
        "from_name": name,
        "to_name": "image",
        "type": tag.lower(),
        "original_width": shape.picture_shape[1],
        "original_height": shape.picture_shape[0],
        "image_rotation": 0,
        "score": shape.score,
        "meta": {"text": [HUMAN if shape.is_human else SUGGESTED]},
        "value": value | {tag.lower(): [xml_text(shape.keyword)]},
    }


def _values(shape: Shape) -> Iterator[dict[str, Any]]:
    """Yield a shape's geometry, in percent of the picture. Each part of an outline has its own."""

    def in_percent(points: Sequence[float]) -> NDArray[np.float64]:
        return (100 * np.reshape(points, (-1, 2)) / shape.picture_shape[::-1]).round(12)

    if shape.kind == "mask":
        yield {"format": "rle", "rle": brush_runs(shape.mask())}
    elif shape.kind == "box":
        sides = zip(shape.box._fields, in_percent(shape.box).ravel().tolist(), strict=True)
        yield dict(sides) | {"rotation": 0}
    else:
        yield from ({"points": in_percent(own).tolist(), "closed": True} for own in shape.outline)


def _data(result: Result, images: LocalFiles | str) -> dict[str, str]:
    if isinstance(images, str):
        return {"image": images + quote(result.image.replace("\\", "/")), "name": result.image}
    # Label Studio's exports repeat `path`, by which the photo is found when one is read back.
    return {"image": images.address(result.url), "name": result.image, "path": result.url}


@dataclass(frozen=True)
class LocalFiles:
    """Where Label Studio finds local photos, and the steps that let it serve those alone.

    Label Studio takes a local file's address as a path from its document `root`. It serves the file
    only if that lies in a folder which has been added as a local storage, and a storage must lie
    below the root, not be the root itself. It follows links.

    `storages` has, for each folder of photos, its path within the root. The root is the nearest
    folder above them all. If that would take in a home folder or a whole system, it is a new folder
    with a link to each.
    """

    root: Path
    storages: dict[Path, Path]

    @classmethod
    def of(cls, files: pd.DataFrame, tasks: str | None) -> LocalFiles:
        """Choose the root and the storages for `files`, which have a `source` and a `url`.

        If a folder of links is needed, it is to be made beside the file `tasks`.
        """
        by_source = defaultdict(set)
        for source, url in zip(files.source, files.url, strict=True):
            if not is_remote(path := to_path(url)):
                by_source[source].add(os.path.dirname(path))
        found = {top for own in by_source.values() for top in _tops(set(map(Path, own)))}
        folders = sorted(folder for folder in found if found.isdisjoint(folder.parents))
        if root := _narrow_common_folder({folder.parent for folder in folders}):
            return cls(root, {folder: folder.relative_to(root) for folder in folders})
        # The dot keeps scans from following the links.
        beside = Path(tasks or "label-studio").absolute()
        storages: dict[Path, Path] = {}
        for folder in folders:
            name = Path(folder.name or "photos")
            while name in storages.values():
                name = Path(f"{name}_")
            storages[folder] = name
        return cls(beside.with_name(f".{beside.stem}-photos"), storages)

    def address(self, url: str) -> str:
        """Return the address from which Label Studio loads the photo at `url`."""
        if is_remote(path := to_path(url)):
            return path
        folder = next(folder for folder in Path(path).parents if folder in self.storages)
        within_root = self.storages[folder] / Path(path).relative_to(folder)
        return _LOCAL_FILES + quote(within_root.as_posix(), errors="surrogateescape")

    def steps(self, tasks: str, interface: str) -> Iterator[str]:
        """Yield the lines that tell the user how to load the files `tasks` and `interface`."""
        yield "To review them in Label Studio, start it for this computer and your account alone:"
        yield from (f"  {command}" for command in self._commands())
        yield f"Create a project, and paste {interface} as the code of its labelling setup."
        if self.storages:
            yield "In Settings > Cloud Storage, add as local files, and save without syncing:"
            yield from (f"  {self.root / name}" for name in self.storages.values())
        yield f"Then import {tasks}."

    def _commands(self) -> Iterator[str]:
        """Yield the commands that start Label Studio, for PowerShell or else a POSIX shell."""
        variables = {"DISABLE_SIGNUP_WITHOUT_LINK": "true"}
        if self.storages:
            variables["LOCAL_FILES_SERVING_ENABLED"] = "true"
            variables["LOCAL_FILES_DOCUMENT_ROOT"] = str(self.root)
        places = ((self.root / name, folder) for folder, name in self.storages.items())
        links = [(_quoted(link), _quoted(folder)) for link, folder in places if link != folder]
        if sys.platform == "win32":
            for link, folder in links:
                yield f"New-Item -Force -ItemType Junction -Path {link} -Target {folder}"
            yield from (f"$env:LABEL_STUDIO_{k}={_quoted(v)}" for k, v in variables.items())
        else:
            if links:
                yield f"mkdir -p {_quoted(self.root)}"
            yield from (f"ln -sfn {folder} {link}" for link, folder in links)
            yield from (f"export LABEL_STUDIO_{k}={_quoted(v)}" for k, v in variables.items())
        yield _START


def _tops(folders: set[Path], depth: int = 1) -> Iterator[Path]:
    """Yield a few parent folders that together contain all `folders`, and as little else as can be.

    That is their common folder, unless it is a root or holds the home folder. Then they are split
    into groups by their first `depth` levels, and each group is treated likewise.
    """
    if common := _narrow_common_folder(folders):
        yield common
        return
    groups = defaultdict(set)
    for folder in folders:
        groups[Path(*folder.parts[:depth])].add(folder)
    for top, group in groups.items():
        yield from [top] if top in group else _tops(group, depth + 1)


def _narrow_common_folder(folders: Collection[Path]) -> Path | None:
    """Return the deepest common folder, or None if that is a root or holds the home folder."""
    if len({folder.anchor for folder in folders}) != 1:
        return None
    common = Path(os.path.commonpath(list(folders)))
    return None if common == common.parent or Path.home().is_relative_to(common) else common


def _quoted(text: str | Path) -> str:
    if sys.platform == "win32":
        return "'" + str(text).replace("'", "''") + "'"
    return shlex.quote(str(text))
