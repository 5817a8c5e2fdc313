"""A small dataset of red and blue ellipses in each format of boxes, and readers of those formats.

The readers share no code with annotate-dask. They give each photo's split, and its boxes as
(word, x, y, width, height) in the upright picture.
"""

import json
from pathlib import Path

import numpy as np
import yaml
from lxml import etree
from PIL import Image, ImageDraw

WIDTH, HEIGHT = 160, 120
COLOURS = {"red": (220, 30, 30), "blue": (30, 30, 220)}
SIZE = np.array([WIDTH, HEIGHT, WIDTH, HEIGHT])
#: The EXIF orientation of some photos, with the turn that stores an upright picture that way.
TURNS = {"p0": (6, 90), "p3": (3, 180)}


def _boxes(number):
    words = [("red", "blue"), ("red",), ("blue",), ("red", "red")][number % 4]
    return sorted(
        (word, 5 + 80 * n + number, 8 + 6 * number, 40 + number, 30 + 11 * n)
        for n, word in enumerate(words)
    )


BOXES = {f"p{number}": _boxes(number) for number in range(10)}
SPLITS = {name: "train" if number < 7 else "val" for number, name in enumerate(BOXES)}


def _save_photo(name, folder):
    noise = np.random.default_rng(int(name[1:])).integers(90, 170, (6, 8), np.uint8)
    image = Image.fromarray(noise).resize((WIDTH, HEIGHT)).convert("RGB")
    for word, x, y, width, height in BOXES[name]:
        ImageDraw.Draw(image).ellipse((x, y, x + width - 1, y + height - 1), COLOURS[word])
    orientation, degrees = TURNS.get(name, (1, 0))
    (exif := Image.Exif())[274] = orientation
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}{'.png' if name == 'p1' else '.jpg'}"
    image.rotate(degrees, expand=True).save(path, exif=exif, quality=95)
    return path.name


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def write_yolo(folder):
    for name, split in SPLITS.items():
        _save_photo(name, folder / "images" / split)
        rows = (
            [list(COLOURS).index(word), *np.array([x + w / 2, y + h / 2, w, h]) / SIZE]
            for word, x, y, w, h in BOXES[name]
        )
        lines = "".join(" ".join(map(str, row)) + "\n" for row in rows)
        _write(folder / "labels" / split / f"{name}.txt", lines)
    _write(folder / "data.yaml", f"train: images/train\nval: images/val\nnames: {list(COLOURS)}")
    return folder


def write_voc(folder):
    for name, boxes in BOXES.items():
        objects = "".join(
            f"<object><name>{word}</name><bndbox><xmin>{x + 1}</xmin><ymin>{y + 1}</ymin>"
            f"<xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
            for word, x, y, w, h in boxes
        )
        _write(
            folder / f"Annotations/{name}.xml",
            f"<annotation><filename>{_save_photo(name, folder / 'JPEGImages')}</filename><size>"
            f"<width>{WIDTH}</width><height>{HEIGHT}</height></size>{objects}</annotation>",
        )
    for split in set(SPLITS.values()):
        names = "".join(f"{name}\n" for name in SPLITS if SPLITS[name] == split)
        _write(folder / f"ImageSets/Main/{split}.txt", names)
    return folder


def write_coco(folder):
    images, annotations = [], []
    for number, (name, boxes) in enumerate(BOXES.items()):
        size = {"width": WIDTH, "height": HEIGHT, "split": SPLITS[name]}
        images.append({"id": number, "file_name": _save_photo(name, folder)} | size)
        for word, *box in boxes:
            ids = {"id": len(annotations), "category_id": list(COLOURS).index(word)}
            annotations.append(ids | {"image_id": number, "bbox": box})
    categories = [{"id": number, "name": word} for number, word in enumerate(COLOURS)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    return _write(folder / "instances.json", json.dumps(content))


def write_label_studio(folder):
    def region(word, *box):
        value = dict(zip(("x", "y", "width", "height"), 100 * np.array(box) / SIZE, strict=True))
        size = {"original_width": WIDTH, "original_height": HEIGHT}
        return size | {"type": "rectanglelabels", "value": value | {"rectanglelabels": [word]}}

    tasks = [
        {
            "data": {"image": _save_photo(name, folder)},
            "annotations": [{"result": [region(*box) for box in boxes]}],
        }
        for name, boxes in BOXES.items()
    ]
    return _write(folder / "tasks.json", json.dumps(tasks))


def _rounded(boxes):
    return sorted((word, *(round(float(v), 6) for v in box)) for word, *box in boxes)


def read_yolo(folder):
    words, found = yaml.safe_load((folder / "data.yaml").read_text())["names"], {}
    for file in folder.glob("labels/*/*.txt"):
        rows = [line.split() for line in file.read_text().splitlines()]
        centred = ((words[int(row[0])], *np.float64(row[1:]) * SIZE) for row in rows)
        boxes = ((word, x - w / 2, y - h / 2, w, h) for word, x, y, w, h in centred)
        found[file.stem] = file.parent.name, _rounded(boxes)
    return found


def read_voc(folder):
    found = {}
    for split in ("train", "val"):
        for name in (folder / f"ImageSets/Main/{split}.txt").read_text().split():
            boxes = [
                (one.findtext("name"), x - 1, y - 1, right - x + 1, bottom - y + 1)
                for one in etree.parse(folder / f"Annotations/{name}.xml").findall("object")
                for x, y, right, bottom in [[int(side.text) for side in one.find("bndbox")]]
            ]
            found[name] = split, _rounded(boxes)
    return found


def read_coco(file, split=None):
    def upright(orientation, x, y, w, h):
        turned = {6: (WIDTH - y - h, x, h, w), 3: (WIDTH - x - w, HEIGHT - y - h, w, h)}
        return turned.get(orientation, (x, y, w, h))

    content = json.loads(file.read_text())
    words = {category["id"]: category["name"] for category in content["categories"]}
    return {
        Path(image["file_name"]).stem: (
            split or image["split"],
            _rounded(
                (words[one["category_id"]], *upright(image.get("orientation"), *one["bbox"]))
                for one in content["annotations"]
                if one["image_id"] == image["id"]
            ),
        )
        for image in content["images"]
    }


def read_coco_dataset(folder):
    files = {split: folder / f"annotations/instances_{split}.json" for split in ("train", "val")}
    return read_coco(files["train"], "train") | read_coco(files["val"], "val")


def read_label_studio(file):
    def box(value):
        sides = np.array([value[side] for side in ("x", "y", "width", "height")]) * SIZE / 100
        return *value["rectanglelabels"], *sides

    return {
        Path(task["data"]["name"]).stem: (
            None,
            _rounded(
                box(part["value"])
                for part in task["annotations"][0]["result"]
                if part["type"] != "choices"
            ),
        )
        for task in json.loads(file.read_text())
    }


WRITERS = {
    "yolo": write_yolo,
    "voc": write_voc,
    "coco": write_coco,
    "label-studio": write_label_studio,
}
#: For each export format, a name for its output, and its reader.
READERS = {
    "yolo": ("yolo", read_yolo),
    "voc": ("VOCdevkit/VOC2012", read_voc),
    "coco-objects": ("coco.json", read_coco),
    "coco-dataset": ("coco", read_coco_dataset),
    "label-studio": ("tasks.json", read_label_studio),
}
