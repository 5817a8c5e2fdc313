"""Load folders of exports as training code does, and draw what each reader gives.

Run this in an environment with Ultralytics and pycocotools, and without annotate-dask. Each folder
has the outputs that `boxed_photos.READERS` names, and gets a sheet with a row for each reader. All
readers must agree, and the box of a word that names a colour must fit an ellipse of that colour.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from torchvision.datasets import CocoDetection, VOCDetection, VOCSegmentation
from ultralytics import settings
from ultralytics.data import utils
from ultralytics.data.dataset import YOLODataset

SPLITS = "train", "val"
CHANNELS = {"red": 0, "blue": 2}
TILE, PER_ROW = 240, 8


def by_ultralytics(folder, task):
    """Yield each image with its objects, as (word, left, top, right, bottom, mask or None)."""
    data = utils.check_det_dataset(str(folder / "data.yaml"), autodownload=False)
    files = []
    for split in SPLITS:
        dataset = YOLODataset(data[split], data=data, task=task, augment=False, imgsz=640)
        files += [Path(file).name for file in dataset.im_files]
        for number in range(len(dataset)):
            assert len(dataset[number]["cls"]) == len(dataset.labels[number]["cls"])
            label = dataset.get_image_and_label(number)
            image = Image.fromarray(label["img"][..., ::-1]).resize(label["ori_shape"][::-1])
            label["instances"].convert_bbox("xyxy")
            label["instances"].denormalize(*image.size)
            pairs = zip(label["cls"].ravel(), label["instances"].bboxes, strict=True)
            yield image, [(data["names"][int(word)], *box, None) for word, box in pairs]
    assert len(files) == len(set(files)), "train and val overlap"


def by_torchvision_voc(folder):
    for split in SPLITS:
        maps = VOCSegmentation(folder, image_set=split)
        for number, (image, target) in enumerate(VOCDetection(folder, image_set=split)):
            assert maps[number][1].size == image.size
            objects = [
                (one["name"], x - 1, y - 1, right, bottom, None)
                for one in target["annotation"]["object"]
                for x, y, right, bottom in [map(float, one["bndbox"].values())]
            ]
            yield image, objects


def by_torchvision_coco(root, file):
    dataset = CocoDetection(root, file)
    if root == "/":  # The file is about the photos where they are.
        for image in dataset.coco.imgs.values():
            image["file_name"] = image["path"].removeprefix("file://")
    for image, annotations in dataset:
        objects = []
        for one in annotations:
            (x, y, width, height), mask = one["bbox"], dataset.coco.annToMask(one)
            assert mask.shape == image.size[::-1]
            word = dataset.coco.cats[one["category_id"]]["name"]
            objects.append((word, x, y, x + width, y + height, mask))
        yield image, objects


def check_colour(image, word, *box):
    pixels = np.asarray(image.crop([round(side) for side in box]), int)
    is_coloured = 3 * pixels[..., CHANNELS[word]] - pixels.sum(axis=2) > 190
    assert abs(is_coloured.mean() - np.pi / 4) < 0.04, f"{word} at {box} misses its object"


def drawn(image, objects):
    image = image.copy()
    for word, *box, mask in objects:
        if mask is not None:
            image.paste("yellow", mask=Image.fromarray(mask * 70))
        ImageDraw.Draw(image).rectangle(box, outline="lime", width=max(image.size) // TILE + 1)
        ImageDraw.Draw(image).text(box[:2], word, "black", font_size=max(image.size) // 20 + 4)
    image.thumbnail((TILE, TILE))
    return image


def main(folder):
    coco = ((folder / "coco" / s, folder / f"coco/annotations/instances_{s}.json") for s in SPLITS)
    readers = {
        "Ultralytics, boxes": by_ultralytics(folder / "yolo", "detect"),
        "Ultralytics, outlines": by_ultralytics(folder / "yolo-seg", "segment"),
        "torchvision, VOC": by_torchvision_voc(folder),
        "pycocotools, coco-objects": by_torchvision_coco("/", folder / "coco.json"),
        "pycocotools, coco-dataset": (one for own in coco for one in by_torchvision_coco(*own)),
    }
    sheet, totals = Image.new("RGB", (TILE * PER_ROW, TILE * len(readers)), "white"), set()
    for row, (name, reader) in enumerate(readers.items()):
        counts = Counter()
        for number, (image, objects) in enumerate(reader):
            counts.update(images=1, boxes=len(objects))
            for word, *box, _ in objects:
                if word in CHANNELS:
                    check_colour(image, word, *box)
            if number < PER_ROW:
                sheet.paste(drawn(image, objects), (TILE * number, TILE * row))
        print(f"RESULT {folder}: {name} loads {counts['images']} images, {counts['boxes']} boxes")
        totals.add((counts["images"], counts["boxes"]))
    sheet.save(folder / "sheet.png")
    assert len(totals) == 1, "the readers disagree"


if __name__ == "__main__":
    settings.update(sync=False)
    utils.check_font = lambda font: None  # It would download one, for plots that we do not make.
    for exports in sys.argv[1:]:
        main(Path(exports).resolve())
