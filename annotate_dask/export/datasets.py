"""Export pictures with their shapes as a folder to train on. A `Layout` makes the files."""

from __future__ import annotations

import io
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import ClassVar, NamedTuple

import numpy as np
from PIL import Image

from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.export.overwrite_guard import writing_folder
from annotate_dask.export.request import ExportRequest, count_images
from annotate_dask.export.results import Result, Results
from annotate_dask.export.splits import split_files
from annotate_dask.images.decode import decode, decode_again
from annotate_dask.images.strip_metadata import without_metadata
from annotate_dask.io.isolation import isolated
from annotate_dask.io.output_folders import create
from annotate_dask.labels.shapes import Shape
from annotate_dask.sources.datasets.splits import TRAIN, VALIDATION
from annotate_dask.sources.registry import read_image, reading_together
from annotate_storage.schema import Skipped

#: The relative path and the content of each of some files.
Files = Iterator[tuple[str, bytes]]
_LONGEST_STEM = 60


class Sample(NamedTuple):
    """One picture of a dataset. Its files are named `name`, and `photo` is its image file."""

    name: str
    suffix: str
    split: str
    photo: bytes
    result: Result
    objects: list[Shape]


class Layout(ABC):
    """Makes the files of one dataset: first those of each picture, and then those of the whole."""

    #: Whether a photo may stay a PNG file.
    takes_png: ClassVar[bool] = True

    def __init__(self, results: Results) -> None:
        self.results, self.words = results, results.classes.names

    @abstractmethod
    def of_sample(self, sample: Sample) -> Files:
        """Yield the files of one picture."""

    @abstractmethod
    def of_all(self, names: dict[str, list[str]]) -> Files:
        """Yield the remaining files, given the sorted `names` of the pictures in each split."""

    def shortfalls(self, splits: Iterable[str]) -> Iterator[str]:
        """Yield a sentence for each thing that this format could not hold."""
        yield from ()


def write_dataset(request: ExportRequest, kind: type[Layout]) -> None:
    """Write each picture once, upright and without its metadata, and say what was left out."""
    results = request.results
    results.model.require_regions()
    layout, split_of = kind(results), split_files(results)
    names: dict[str, list[str]] = {}
    pictures, taken, n_boxes = set[str](), set[str](), Counter[bool]()
    skipped: list[Skipped] = []
    with writing_folder(request.out, "dataset") as folder, reading_together(results.files.url):
        for result, shapes in results.with_shapes(by_object=True):
            if (picture := result.place.picture) in pictures:
                continue
            try:
                data = read_image(result.url)
                suffix, photo = isolated(_upright_copy, data, picture, layout.takes_png)
            except UnreadableImage as error:
                skipped.append(Skipped(image=result.image, reason=str(error)))
                continue
            name, split = _name(result, taken), _plain(split_of[result.url]) or "other"
            pictures.add(picture)
            taken.add(name.casefold())
            names.setdefault(split, []).append(name)
            n_boxes.update(shape.is_human for shape in shapes)
            sample = Sample(name, suffix, split, photo, result, shapes)
            _write(folder, layout.of_sample(sample), [result.url])
        if skipped and not names:
            raise InputError(f"no image can be read ({skipped[0].image}: {skipped[0].reason})")
        order = sorted(names, key=lambda split: (split != TRAIN, split != VALIDATION, split))
        names = {split: sorted(names[split]) for split in order}
        _write(folder, layout.of_all(names), request.photos)
    sizes = ", ".join(f"{len(own):,} {split}" for split, own in names.items())
    request.say(
        f"Wrote {count_images(len(pictures))} ({sizes}) to {request.out}. Boxes: "
        f"{n_boxes[True]:,} by people, {n_boxes[False]:,} suggested."
    )
    request.note_left_out(skipped, n_copies=len(results) - len(pictures) - len(skipped))
    request.note_unplaced()
    for sentence in layout.shortfalls(names):
        request.note(sentence)


def text_file(lines: Iterable[str]) -> bytes:
    """Return the content of a text file with these lines."""
    return "".join(f"{line}\n" for line in lines).encode()


def _upright_copy(data: bytes, picture: str, takes_png: bool) -> tuple[str, bytes]:
    """Return the suffix and bytes of a file that shows `picture` upright, and has no metadata."""
    rgb = decode_again(data, picture, None).rgb
    # Stripping changes how the photo looks if its own tag or a sidecar's gives it an orientation.
    with suppress(UnreadableImage):
        stripped = without_metadata(data)
        is_taken = stripped and (takes_png or stripped[0] != ".png")
        if stripped and is_taken and np.array_equal(decode(stripped[1]).rgb, rgb):
            return stripped
    Image.fromarray(rgb).save(file := io.BytesIO(), "JPEG", quality=95)
    return ".jpg", file.getvalue()


def _name(result: Result, taken: set[str]) -> str:
    """Make a name for a picture's files that is not `taken`."""
    stem = PurePosixPath(result.image.replace("\\", "/")).stem
    name = _plain(stem)
    return name if name and name.casefold() not in taken else f"{name}-{result.place.picture[:12]}"


def _plain(text: str) -> str:
    """Make a file name without spaces or dots, as programs that read datasets expect."""
    name = re.sub(r"[^\w-]+", "_", text[-_LONGEST_STEM:])
    return f"{name}_" if re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", name, re.I) else name


def _write(folder: Path, files: Files, photos: Sequence[str]) -> None:
    """Write files into a folder, with permissions no wider than those of the source `photos`."""
    for name, data in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with create(folder / name, photos) as file:
            file.write(data)
