"""Export regions as COCO annotations, each with a run-length mask and a box."""

import json
from collections.abc import Iterator
from itertools import count
from typing import Any, BinaryIO

import numpy as np
from pycocotools import mask as coco_mask

from annotate_dask.export.json_lists import write_list
from annotate_dask.export.request import ExportRequest
from annotate_dask.export.results import Results
from annotate_dask.keywords import levels
from annotate_dask.sources.tables.table import SUGGESTED


def export_coco(request: ExportRequest, *, by_object: bool = False) -> None:
    """Write an annotation for each keyword of an image that has a region."""
    request.results.model.require_regions()
    with request.writing_results() as (results, file):
        _write(results, file, by_object)


def export_coco_objects(request: ExportRequest) -> None:
    """Write an annotation for each separate object."""
    export_coco(request, by_object=True)


def _write(results: Results, file: BinaryIO, by_object: bool) -> None:
    info = {"generator": "annotate-dask", "version": results.model.version}
    file.write(f'{{"info":{json.dumps(info, separators=(",", ":"))},"licenses":[]'.encode())
    ids = {url: number for number, url in enumerate(results.files.url, start=1)}
    for name, items in {
        "categories": _categories(results),
        "images": _images(results, ids),
        "annotations": _annotations(results, ids, by_object),
    }.items():
        file.write(f',\n"{name}":'.encode())
        write_list(items, file)
    file.write(b"}\n")


def _categories(results: Results) -> Iterator[dict[str, Any]]:
    for number, word in enumerate(results.words.names, start=1):
        parent = levels(results.words.vocabulary.keyword(word))[-2:][0]
        yield {"id": number, "name": word, "supercategory": parent}


def _images(results: Results, ids: dict[str, int]) -> Iterator[dict[str, Any]]:
    for result in results:
        yield {
            "id": ids[result.url],
            "file_name": result.image,
            "width": result.place.width,
            "height": result.place.height,
            "path": result.url,
            # A keyword without a region can have no annotation.
            "keywords": result.keywords_json(),
        }


def _annotations(
    results: Results, ids: dict[str, int], by_object: bool
) -> Iterator[dict[str, Any]]:
    numbers = count(1)
    for result, shapes in results.with_shapes(by_object=by_object):
        keywords = results.keywords_by_word(result)
        for shape in shapes:
            runs = coco_mask.encode(np.asfortranarray(shape.mask(), np.uint8))
            yield {
                "id": next(numbers),
                "image_id": ids[result.url],
                "category_id": shape.word + 1,
                "segmentation": {"size": runs["size"], "counts": runs["counts"].decode()},
                "area": int(coco_mask.area(runs)),
                "bbox": list(map(float, shape.box)),
                "iscrowd": 0,
                "score": shape.score,
                "origin": SUGGESTED,
                "keyword_origin": keywords[shape.word].origin,
            }
