"""Export shapes as COCO annotations: as one file about the photos, or as a dataset with copies."""

from __future__ import annotations

import io
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any, BinaryIO

import numpy as np
from pycocotools import mask as coco_mask

from annotate_dask.export.datasets import Files, Layout, Sample, write_dataset
from annotate_dask.export.json_lists import write_list
from annotate_dask.export.outlines import polygons
from annotate_dask.export.request import ExportRequest, count_images
from annotate_dask.export.results import Result, Results
from annotate_dask.export.splits import split_files
from annotate_dask.images.orientation import combined, inverse_orientation, oriented_size
from annotate_dask.keywords import levels
from annotate_dask.labels.shapes import Shape
from annotate_dask.metadata.sidecar_orientation import orientation_in_stamp
from annotate_dask.sources.keyword_files import KeywordFile
from annotate_dask.sources.tables.table import HUMAN, SUGGESTED
from annotate_storage.catalogue import Catalogue

Json = dict[str, Any]
#: The files that Pillow, and so most readers of COCO, opens without turning them upright.
_READ_AS_STORED = (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp")


def export_coco(request: ExportRequest, *, by_object: bool = False) -> None:
    """Write people's shapes, and an annotation for each other keyword that has a region."""
    request.results.model.require_regions()
    with request.writing_results() as (results, file):
        ids = {url: number for number, url in enumerate(results.files.url, start=1)}
        stated, split_of = _stated_orientations(results.snapshot.catalogue), split_files(results)
        counts: dict[str, Json] = {}
        turned: dict[str, int] = {}

        def annotations(numbers: Iterator[int]) -> Iterator[Json]:
            for result, shapes in results.with_shapes(by_object=by_object):
                if (orientation := _orientation(result, stated.get(result.url, 1))) != 1:
                    turned[result.url] = orientation
                counts[result.url] = {"counts": _counts(shapes)} if by_object else {}
                as_stored = [shape.turned(inverse_orientation(orientation)) for shape in shapes]
                yield from _annotations(results, result, as_stored, ids[result.url], numbers)

        def image(result: Result) -> Json:
            url, orientation = result.url, turned.get(result.url, 1)
            entry = _image(result, ids[url], result.image, orientation)
            return entry | {"path": url, "split": split_of[url]} | counts[url]

        _write(results, annotations(count(1)), map(image, results), file)
    request.note_unplaced()
    if turned:
        request.note(
            f"The shapes of {count_images(len(turned))} with an EXIF orientation fit the pixels as "
            "they are stored, as Pillow and torchvision read them. For OpenCV, which turns such "
            "photos, export the format coco-dataset."
        )


def export_coco_objects(request: ExportRequest) -> None:
    """Write an annotation for each separate object."""
    export_coco(request, by_object=True)


def export_coco_dataset(request: ExportRequest) -> None:
    """Write upright copies of the pictures, and a file of objects for each split."""
    write_dataset(request, _Dataset)


class _Dataset(Layout):
    def __init__(self, results: Results) -> None:
        super().__init__(results)
        self._image_ids, self._annotation_ids = count(1), count(1)
        self._images: dict[str, list[Json]] = defaultdict(list)
        self._annotations: dict[str, list[Json]] = defaultdict(list)

    def of_sample(self, sample: Sample) -> Files:
        number, name = next(self._image_ids), sample.name + sample.suffix
        image = _image(sample.result, number, name, 1) | {"counts": _counts(sample.objects)}
        self._images[sample.split].append(image)
        self._annotations[sample.split] += _annotations(
            self.results, sample.result, sample.objects, number, self._annotation_ids
        )
        yield f"{sample.split}/{name}", sample.photo

    def of_all(self, names: dict[str, list[str]]) -> Files:
        for split in names:
            _write(
                self.results, self._annotations[split], self._images[split], file := io.BytesIO()
            )
            yield f"annotations/instances_{split}.json", file.getvalue()


def _write(
    results: Results, annotations: Iterable[Json], images: Iterable[Json], file: BinaryIO
) -> None:
    """Write a COCO file. The images come last, because they count their annotations."""
    info = {"generator": "annotate-dask", "version": results.model.version}
    file.write(f'{{"info":{json.dumps(info, separators=(",", ":"))},"licenses":[]'.encode())
    lists = {"categories": _categories(results), "annotations": annotations, "images": images}
    for name, items in lists.items():
        file.write(f',\n"{name}":'.encode())
        write_list(items, file)
    file.write(b"}\n")


def _categories(results: Results) -> Iterator[Json]:
    for number, word in enumerate(results.classes.names, start=1):
        parent = levels(results.classes.vocabulary.keyword(word))[-2:][0]
        yield {"id": number, "name": word, "supercategory": parent}


def _image(result: Result, number: int, file_name: str, orientation: int) -> Json:
    width, height = oriented_size((result.place.width, result.place.height), orientation)
    entry = {"id": number, "file_name": file_name, "width": width, "height": height}
    entry |= {"orientation": orientation} if orientation != 1 else {}
    # A keyword without a region can have no annotation.
    return entry | {"keywords": result.keywords_json()}


def _counts(shapes: Sequence[Shape]) -> dict[str, int]:
    return dict(Counter(shape.keyword for shape in shapes))


def _annotations(
    results: Results, result: Result, shapes: Iterable[Shape], image: int, numbers: Iterator[int]
) -> Iterator[Json]:
    keywords = results.keywords_by_word(result)
    for shape in shapes:
        is_box, origin = shape.kind == "box", HUMAN if shape.is_human else SUGGESTED
        yield {
            "id": next(numbers),
            "image_id": image,
            "category_id": shape.word + 1,
            "segmentation": _segmentation(shape),
            "area": round(shape.box.width * shape.box.height, 6)
            if is_box
            else int(shape.inside.sum()),
            "bbox": _rounded(shape.box),
            "iscrowd": int(shape.is_crowd),
            "score": shape.score,
            "origin": origin,
            "keyword_origin": keywords[shape.word].origin if shape.word in keywords else origin,
        }


def _segmentation(shape: Shape) -> Json | list[list[float]]:
    """Return a mask's run lengths, or polygons. A box gets its own, as pycocotools needs one."""
    if shape.kind != "mask":
        return [_rounded(polygon.ravel()) for polygon in polygons(shape)]
    runs = coco_mask.encode(np.asfortranarray(shape.mask(), np.uint8))
    return {"size": runs["size"], "counts": runs["counts"].decode()}


def _rounded(numbers: Iterable[float]) -> list[float]:
    """Remove the rounding errors that turning and scaling leave."""
    return [round(float(number), 8) for number in numbers]


def _stated_orientations(catalogue: Catalogue) -> dict[str, int]:
    """Return by url the orientation of each file that states one other than upright."""
    rows = catalogue.keyword_files
    rows = rows[rows.details.str.contains('"orientation":[2-8]', na=False)]
    files = (KeywordFile.from_row(row.url, None, (), (), row.details) for row in rows.itertuples())
    return {file.url: file.metadata.orientation or 1 for file in files}


def _orientation(result: Result, stated: int) -> int:
    """Return the orientation that turns a file upright, after a usual reader has opened it."""
    shown = orientation_in_stamp(result.stamp) or stated
    is_as_stored = result.url.lower().endswith(_READ_AS_STORED)
    return shown if is_as_stored else combined(inverse_orientation(stated), shown)
