"""The shapes of COCO, YOLO, Pascal VOC and Label Studio land on their objects."""

import json

import numpy as np
import pytest
from PIL import ExifTags, Image
from pycocotools import mask as coco_masks

from annotate_dask.drawing import label_map_png
from annotate_dask.errors import InputError
from annotate_dask.export.label_studio import brush_runs
from annotate_dask.images.orientation import oriented, oriented_size
from annotate_dask.labels.source_shapes import entry_shapes, is_drawn_as_stored, mask_shapes
from annotate_dask.pipeline.scan_files import ScanTask, scan_entries
from annotate_dask.sources.datasets.run_lengths import brush_mask
from annotate_dask.sources.entries import Entry
from annotate_dask.sources.keyword_files import KeywordReader
from annotate_dask.sources.listing import read_source
from annotate_storage.schema import KEYWORD_FILES
from photo_files import xmp

SIZE, BOX = (40, 20), (4, 2, 10, 6)
CORNER = [4, 2, 14, 2, 14, 4, 8, 4, 8, 8, 4, 8]
IN_BOX, IN_CORNER = np.zeros((2, 20, 40), bool)
IN_BOX[2:8, 4:14] = IN_CORNER[2:4, 4:14] = IN_CORNER[2:8, 4:8] = True
NOTHING = KEYWORD_FILES.empty_table()


def voc(*objects, size=SIZE):
    sizes = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation>{sizes}{''.join(objects)}</annotation>"


def voc_object(corners=(5, 3, 14, 8), more="", name="boat"):
    box = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format(*corners)
    return f"<object><name>{name}</name>{more}<bndbox>{box}</bndbox></object>"


def coco(*annotations, size=SIZE, **more):
    content = {
        "images": [{"id": 7, "file_name": "a.jpg", "width": size[0], "height": size[1]}],
        "categories": [{"id": 3, "name": "boat"}],
        "annotations": [{"image_id": 7, "category_id": 3} | own for own in annotations],
    }
    return json.dumps(content | more)


def task(*people, size=SIZE):
    sizes = {"original_width": size[0], "original_height": size[1]}
    annotations = [{"result": [sizes | {"value": value}]} for value in people]
    return json.dumps([{"data": {"image": "a.jpg"}, "annotations": annotations}])


def percent(*values):
    return (np.reshape(values, (-1, 2)) * 100 / SIZE).tolist()


def rectangle(**more):
    return {"x": 10, "y": 10, "width": 25, "height": 30, "rectanglelabels": ["boat"]} | more


def coco_runs(mask):
    runs = coco_masks.encode(np.asfortranarray(mask, np.uint8))
    return {"size": runs["size"], "counts": runs["counts"].decode()}


@pytest.fixture
def read(tmp_path):
    """Write files, where a number stands for a photo of that orientation, and read their shapes."""

    def read(files, source="", shown=None, **options):
        files = files if any(name.endswith(".jpg") for name in files) else files | {"a.jpg": 1}
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, int):
                (exif := Image.Exif())[ExifTags.Base.Orientation] = content
                Image.new("RGB", SIZE).save(tmp_path / name, exif=exif)
            else:
                data = content if isinstance(content, bytes) else content.encode()
                (tmp_path / name).write_bytes(data)
        source = next((name for name in files if name.endswith((".json", ".csv"))), source)
        entries = read_source(str(tmp_path / source), **options).entries
        task = ScanTask(0, entries, NOTHING, NOTHING)
        scanned = scan_entries(task, KeywordReader(None, None), "source", None)
        read.entries = list(scanned.entries)
        read.problems = [file.metadata.problem for file in scanned.damaged]
        sizes = [oriented_size(SIZE, shown or own.orientations[0])[::-1] for own in read.entries]
        as_stored = is_drawn_as_stored(read.entries, sizes)
        return [
            shape
            for entry, size in zip(read.entries, sizes, strict=True)
            for shape in entry_shapes(entry, size, as_stored, read.problems.append)
        ]

    return read


YOLO = {"images/a.jpg": 1, "data.yaml": "names: [boat]"}
YOLO_BOX = "0 0.225 0.25 0.25 0.3"
BOXES = {
    "voc": {"JPEGImages/a.jpg": 1, "Annotations/a.xml": voc(voc_object())},
    "voc beside the image": {"a.xml": voc(voc_object())},
    "voc of a larger copy": {"a.xml": voc(voc_object((9, 5, 28, 16)), size=(80, 40))},
    "voc without a size": {"a.xml": voc(voc_object(), size=(0, ""))},
    "voc with too small a size": {"a.xml": voc(voc_object(), size=(10, 10))},
    "voc with corners swapped": {"a.xml": voc(voc_object(("14.0", " 8 ", 5, "3,0")))},
    "voc in utf-16": {"a.xml": voc(voc_object()).encode("utf-16")},
    "yolo": YOLO | {"labels/a.txt": YOLO_BOX},
    "yolo with a track": YOLO | {"labels/a.txt": f"{YOLO_BOX} 7"},
    "yolo with keypoints": YOLO | {"labels/a.txt": f"{YOLO_BOX} 0.2 0.2 2 0.3 0.3 1"},
    "coco": {"a.json": coco({"bbox": BOX, "segmentation": []})},
    "coco as a polygon": {"a.json": coco({"segmentation": [[4, 2, 14, 2, 14, 8, 4, 8]]})},
    "coco stretched": {"a.json": coco({"bbox": [8, 8, 20, 24]}, size=(80, 80))},
    "label studio": {"a.json": task(rectangle())},
    "label studio, by two people": {"a.json": task(rectangle(x=50), rectangle())},
    "label studio's csv": {
        "a.csv": "annotation_id,annotator,image,label\n"
        + "".join(
            '1,1,a.jpg,"{}"\n'.format(json.dumps([own]).replace('"', '""'))
            for own in (rectangle(x=50), rectangle())
        )
    },
}
OUTLINES = {
    "coco polygon": {"a.json": coco({"bbox": BOX, "segmentation": [CORNER]})},
    "coco runs": {"a.json": coco({"bbox": BOX, "segmentation": coco_runs(IN_CORNER)})},
    "coco runs of a larger copy": {
        "a.json": coco({"segmentation": coco_runs(IN_CORNER.repeat(2, 0).repeat(2, 1))})
    },
    "yolo": YOLO | {"labels/a.txt": "0 " + " ".join(map(str, np.ravel(percent(CORNER)) / 100))},
    "label studio polygon": {"a.json": task({"points": percent(CORNER), "labels": ["boat"]})},
    "label studio brush": {"a.json": task({"rle": brush_runs(IN_CORNER), "brushlabels": ["boat"]})},
}


@pytest.mark.parametrize("form", BOXES)
def test_each_form_of_a_box(read, form):
    (shape,) = read(BOXES[form])
    assert (shape.keyword, shape.kind, shape.origin) == ("boat", "box", "source")
    assert shape.box == pytest.approx(BOX)
    assert shape.is_complete
    assert read.entries[0].keywords == ("boat",)


@pytest.mark.parametrize("form", OUTLINES)
def test_each_form_of_an_outline(read, form):
    (shape,) = read(OUTLINES[form])
    assert shape.box == pytest.approx(BOX)
    np.testing.assert_array_equal(shape.mask(), IN_CORNER)


def test_cocos_box_stays_exactly_as_it_is_stated_beside_a_mask(read):
    box, runs = [3.7, 1.9, 10.41, 6.2], {"size": [20, 40], "counts": [82, 6, 712]}
    crowd, one = read(
        {"a.json": coco({"bbox": box, "segmentation": runs, "iscrowd": 1}, {"bbox": box})}
    )
    assert list(crowd.box) == list(one.box) == box
    assert (crowd.is_crowd, one.is_crowd) == (True, False)
    assert np.argwhere(crowd.mask()).tolist() == [[row, 4] for row in range(2, 8)]


def test_label_studio_rotates_a_rectangle_about_its_corner(read):
    (shape,) = read({"a.json": task(rectangle(x=50, rotation=90))})
    assert shape.box == pytest.approx((14, 2, 6, 10))


def test_label_studios_keypoint_is_a_spot_and_outlines_nothing(read):
    (shape,) = read({"a.json": task({"x": 10, "y": 10, "width": 1, "keypointlabels": ["boat"]})})
    assert (shape.kind, shape.box, shape.is_complete) == ("spot", (4, 2, 0, 0), False)


def test_a_brush_may_list_its_values_one_by_one():
    header = f"{8:032b}{7:05b}" + "0010" * 4
    bits = header + "000111" + "".join(f"{value:08b}" for value in (9, 9, 9, 0, 0, 0, 0, 255))
    code = np.packbits(list(map(int, bits))).tobytes()
    assert brush_mask(code, (2, 1)).tolist() == [[False, True]]


ON_ITS_SIDE = {
    "voc as stored": {"a.xml": voc(voc_object())},
    "voc as shown": {"a.xml": voc(voc_object((13, 5, 18, 14)), size=(20, 40))},
    "coco as stored": {"a.json": coco({"bbox": BOX})},
    "coco as shown": {"a.json": coco({"bbox": [12, 4, 6, 10]}, size=(20, 40))},
    "coco by label studio": {
        "a.json": coco({"bbox": [24, 2, 12, 5]}, info={"contributor": "Label Studio"})
    },
    "yolo": {"a.txt": "0 0.75 0.225 0.3 0.25", "classes.txt": "boat"},
    "label studio": {"a.json": task(rectangle(x=60, width=30, height=25), size=(20, 40))},
}


@pytest.mark.parametrize("form", ON_ITS_SIDE)
def test_a_box_lies_on_its_object_in_a_turned_photo(read, form):
    (shape,) = read(ON_ITS_SIDE[form] | {"a.jpg": 6}, keywords_from=["metadata", "txt"])
    np.testing.assert_array_equal(shape.mask(), oriented(Image.fromarray(IN_BOX), 6))


def test_the_photos_on_their_side_tell_how_an_upside_down_one_was_labelled(read):
    upside_down = {"a.jpg": 3, "a.xml": voc(voc_object())}
    assert read(upside_down)[0].box == BOX
    assert read(upside_down | {"b.jpg": 6, "b.xml": voc(voc_object())})[0].box == (26, 12, 10, 6)


def test_a_coco_file_that_names_the_orientation_describes_the_stored_pixels(read):
    images = [{"id": 7, "file_name": "a.jpg", "orientation": 3}]
    (shape,) = read({"a.jpg": 3, "a.json": coco({"bbox": BOX}, images=images)})
    assert shape.box == (26, 12, 10, 6)


def test_a_sidecars_orientation_was_not_seen_by_the_labelling_program(read):
    sidecar = xmp("<tiff:Orientation>6</tiff:Orientation>")
    (shape,) = read(BOXES["yolo"] | {"images/a.xmp": sidecar}, shown=6)
    assert shape.box == pytest.approx((12, 4, 6, 10))


@pytest.mark.parametrize(
    "files",
    [
        {"a.xml": voc(voc_object(more="<origin>suggested</origin>"))},
        {"a.xml": voc(voc_object(more="<score>0.9</score>"))},
        {"a.json": coco({"bbox": BOX, "origin": "suggested"})},
        YOLO | {"labels/a.txt": YOLO_BOX, "suggested.txt": f"a {YOLO_BOX}"},
        YOLO
        | {
            "labels/a.txt": YOLO_BOX,
            "data.yaml": "# The boxes are a model's, by annotate-dask.\nnames: [boat]",
        },
        {"a.xml": "<mets><object>A scanner's notes</object></mets>"},
    ],
)
def test_what_no_person_has_marked_gives_neither_shapes_nor_keywords(read, files):
    assert read(files) == []
    assert read.entries[0].keywords == ()


def test_a_suggested_line_that_a_person_has_changed_is_theirs(read):
    assert read(BOXES["yolo"] | {"suggested.txt": "a 0 0.2 0.25 0.25 0.3"})


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"a.json": coco({"bbox": BOX, "score": 0.7})}, "a model's score"),
        (YOLO | {"labels/a.txt": f"{YOLO_BOX} 0.93"}, "a model's score"),
        (YOLO | {"labels/a.txt": "0 4 2 14 8"}, "not in fractions"),
        ({"a.json": coco({"bbox": [4, 2, 0, 6]})}, "without any area"),
        ({"a.json": coco({"bbox": [400, 2, 10, 6]})}, "outside the picture"),
        ({"a.json": coco({"bbox": [4, 2, None]})}, "missing or malformed"),
        ({"a.json": coco({"bbox": BOX}, size=(20, 40))}, "turned on its side"),
        ({"a.json": coco({"segmentation": {"size": [20, 40], "counts": [9, 900]}})}, "damaged"),
        ({"a.json": coco({"segmentation": {"size": [9e4, 9e4], "counts": [1]}})}, "limit"),
        ({"a.json": task({"rle": brush_runs(IN_BOX)[:-9], "labels": ["boat"]})}, "damaged"),
        ({"a.xml": voc(voc_object())[:-9]}, "XML is damaged"),
        ({"a.xml": voc(voc_object((1, 2, "n/a", 4)))}, "object 1: 'n/a' is not a coordinate"),
    ],
)
def test_a_shape_that_cannot_be_used_is_reported(read, files, problem):
    assert read(files) == []
    assert problem in read.problems[0]


def test_a_word_that_has_lost_a_shape_is_not_completely_outlined(read):
    (shape,) = read({"a.json": coco({"bbox": BOX}, {"bbox": [4, 2, 0, 6]})})
    assert not shape.is_complete


VOC = {
    **{f"JPEGImages/{name}.jpg": 1 for name in "abc"},
    "Annotations/a.xml": voc(voc_object()),
    "SegmentationClass/a.png": 1,
    "ImageSets/Main/train.txt": "a\r\n",
    "ImageSets/Main/val.txt": "b\n\n",
    "ImageSets/Main/trainval.txt": "a\nb\n",
    "ImageSets/Main/boat_train.txt": "a  1\nc -1\n",
}


@pytest.mark.parametrize(
    ("files", "splits"),
    [
        (VOC, ["train", "val", None]),
        (
            {"images/train/a.jpg": 1, "images/val/b.jpg": 1, "labels/train/a.txt": ""},
            ["train", "val"],
        ),
        ({"valid/images/a.jpg": 1, "valid/labels/a.txt": ""}, ["val"]),
        (YOLO | {"labels/a.txt": "", "autosplit_test.txt": "./images/a.jpg"}, ["test"]),
        ({"a.jpg": 1, "instances_val2017.json": coco()}, ["val"]),
        ({"images/train/a.jpg": 1}, [None]),
    ],
)
def test_a_datasets_split(read, files, splits):
    read(files)
    assert [entry.split for entry in read.entries] == splits


def test_the_lists_of_splits_are_not_counted_as_passed_over(read, tmp_path):
    read(VOC)
    assert read_source(str(tmp_path)).ignored == {".png": 1, ".txt": 2}


def test_an_image_set_is_a_source(read, tmp_path):
    assert len(read(VOC, "ImageSets/Main/boat_train.txt")) == 1
    assert [entry.image for entry in read.entries] == ["JPEGImages/a.jpg", "JPEGImages/c.jpg"]
    (tmp_path / "notes.pdf").touch()
    assert not read_source(str(tmp_path / "ImageSets/Main/val.txt")).ignored
    with pytest.raises(InputError, match=r"test\.txt: it names 'z', but .*JPEGImages has no such"):
        read(VOC | {"ImageSets/Main/test.txt": "z"}, "ImageSets/Main/test.txt")


def test_a_mask_gives_a_shape_for_each_part_of_a_class_but_the_background(tmp_path):
    labels = np.where(IN_CORNER, 1, 2).astype(np.uint8)
    labels[15:, 30:] = 1
    Image.fromarray(labels).save(path := tmp_path / "mask.png")
    entry, classes = Entry("a.jpg", "a.jpg", mask=str(path)), ["boat", "Background"]
    shapes = mask_shapes(entry, labels.shape, classes)
    assert [(s.keyword, s.box) for s in shapes] == [("boat", BOX), ("boat", (30, 15, 10, 5))]
    np.testing.assert_array_equal(shapes[0].mask(), IN_CORNER)

    path.write_bytes(label_map_png(labels, classes))
    with pytest.raises(InputError, match="a model made this mask"):
        mask_shapes(entry, labels.shape, classes)
