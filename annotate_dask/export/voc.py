"""Export a dataset of boxes and label maps, in the layout of Pascal VOC."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from lxml import etree
from lxml.builder import E

from annotate_dask import drawing
from annotate_dask.export.datasets import Files, Layout, Sample, text_file, write_dataset
from annotate_dask.export.request import ExportRequest
from annotate_dask.labels.shapes import Shape
from annotate_dask.metadata.xmp import xml_text
from annotate_dask.sources.datasets.splits import TRAIN, VALIDATION
from annotate_dask.sources.tables.table import HUMAN, SUGGESTED


def export_voc(request: ExportRequest) -> None:
    """Write a dataset with a box for each object, and a label map for each picture."""
    write_dataset(request, _Voc)


class _Voc(Layout):
    takes_png = False

    def of_sample(self, sample: Sample) -> Files:
        width, height = sample.result.place.width, sample.result.place.height
        annotation = E.annotation(
            E.filename(sample.name + sample.suffix),
            E.source(E.annotation("annotate-dask")),
            E.size(*_elements({"width": width, "height": height, "depth": 3})),
            E.segmented("1"),
            *map(_object, sample.objects),
        )
        xml = etree.tostring(annotation, encoding="UTF-8", pretty_print=True)
        label_map = _label_map(sample.objects, (height, width), self.words)
        yield f"JPEGImages/{sample.name}{sample.suffix}", sample.photo
        yield f"Annotations/{sample.name}.xml", xml
        yield f"SegmentationClass/{sample.name}.png", label_map

    def of_all(self, names: dict[str, list[str]]) -> Files:
        sets: dict[str, list[str]] = {TRAIN: [], VALIDATION: [], "trainval": []} | names
        sets["trainval"] = sorted([*sets["trainval"], *sets[TRAIN], *sets[VALIDATION]])
        for task in ("Main", "Segmentation"):
            yield from ((f"ImageSets/{task}/{name}.txt", text_file(sets[name])) for name in sets)
        yield "classes.txt", text_file(self.words)


def _object(shape: Shape) -> etree._Element:
    (left, top, right, bottom), (height, width) = shape.box.corners, shape.picture_shape
    # VOC counts pixels from 1, and its boxes include their last.
    corners = {"xmin": left + 1, "ymin": top + 1, "xmax": right, "ymax": bottom}
    texts = {side: np.format_float_positional(at, 2, trim="-") for side, at in corners.items()}
    facts = {
        "name": xml_text(shape.keyword),
        "pose": "Unspecified",
        "truncated": int(min(left, top, width - right, height - bottom) <= 0),
        "difficult": int(shape.is_crowd),
        "origin": HUMAN if shape.is_human else SUGGESTED,
        "score": f"{shape.score:.4f}",
    }
    return E.object(*_elements(facts), E.bndbox(*_elements(texts)))


def _label_map(objects: Sequence[Shape], size: tuple[int, int], words: Sequence[str]) -> bytes:
    """Draw the objects' classes. A bare box says nothing of its pixels, so those are "void"."""
    void = 255 if len(words) < 255 else 2**16 - 1
    labels = np.zeros(size, np.uint16)
    # People's shapes go over ours, and small ones over large ones.
    for shape in sorted(objects, key=lambda s: (s.is_human, s.kind != "box", -s.inside.sum())):
        labels[shape.slices][shape.inside] = void if shape.kind == "box" else shape.word + 1
    return drawing.label_map_png(labels, [*words, *["void"] * (void - len(words))])


def _elements(values: Mapping[str, object]) -> Iterator[etree._Element]:
    return (E(name, str(value)) for name, value in values.items())
