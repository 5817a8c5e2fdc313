"""The sources of format 3's store `mixed`, which have all that format 2 could not store."""

import json
import struct
import zlib

import boxed_photos
import packs
import videos
from catalogues import Lightroom
from photo_files import bag, xmp
from released.archive import REFUSED_SIDECAR
from released.freezing import ROOT, date, draw, write

TAKEN = (
    '<exif:DateTimeOriginal xmlns:exif="http://ns.adobe.com/exif/1.0/">'
    "2019-06-01T09:30:05</exif:DateTimeOriginal>"
)
CAMERA = "<tiff:Model>Pinhole One</tiff:Model>"


def write_all():
    for name, fill in {
        "trip": _trip,
        "boxes": _boxes,
        "spots": _spots,
        "shards": _shards,
        "lightroom": _lightroom,
        "late": _late,
    }.items():
        fill(ROOT / name)
        for path in (ROOT / name).rglob("*"):
            date(path)


def _trip(folder):
    """Photos and a video, with files that are left out or refused."""
    for number in range(1, 9):
        draw(folder / f"t{number}.jpg", 300 + number, embed=number < 7)
    draw(folder / "private/p.jpg", 310, embed=True)
    draw(folder / "old/o.jpg", 311, embed=True)
    write(folder / "t7.jpg.xmp", xmp(bag("dc:subject", "sky", "2019", "1984"), TAKEN, CAMERA))
    videos.write_video(folder / "clip.mp4", [videos.scene(seed) for seed in range(3)], 4)
    write(folder / "clip.mp4.xmp", xmp(bag("dc:subject", "fireworks")))
    write(folder / "notes.pdf", b"%PDF-1.4")
    write(folder / REFUSED_SIDECAR, xmp(bag("dc:subject", *(f"k{n}" for n in range(5001)))))
    write(folder / "huge.png", _empty_png(30_000, 30_000))


def _empty_png(width, height):
    chunks = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0), b"IDAT", b"IEND"
    framed = ((len(own) - 4).to_bytes(4) + own + zlib.crc32(own).to_bytes(4) for own in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _boxes(folder):
    """COCO's boxes with their splits. One gets an outline, and one becomes the mask of a crowd."""
    path = boxed_photos.write_coco(folder)
    coco = json.loads(path.read_text())
    outlined, crowd = coco["annotations"][2:4]
    x, y, width, height = outlined["bbox"]
    outlined["segmentation"] = [[x, y, x + width, y, x + width // 2, y + height]]
    x, y, width, height = crowd["bbox"]
    rows, columns = boxed_photos.HEIGHT, boxed_photos.WIDTH
    runs = [x * rows + y, *[height, rows - height] * (width - 1), height // 2]
    runs.append(rows * columns - sum(runs))
    crowd.update(iscrowd=1, segmentation={"size": [rows, columns], "counts": runs})
    path.write_text(json.dumps(coco))


def _spots(folder):
    draw(folder / "s.jpg", 320)
    spot = {"type": "keypointlabels", "value": {"x": 25, "y": 10, "keypointlabels": ["sky"]}}
    tasks = [{"data": {"image": "s.jpg"}, "annotations": [{"result": [spot]}]}]
    (folder / "tasks.json").write_text(json.dumps(tasks))


def _shards(folder):
    """A tar archive with groups, and a Parquet file. Each image has one of two classes."""

    def image(seed):
        draw(path := folder / "loose.jpg", seed)
        data = path.read_bytes()
        path.unlink()
        return data

    samples = {}
    for n in range(8):
        samples[f"a{n}.jpg"] = image(330 + n)
        samples[f"a{n}.json"] = {"label": ("morning", "evening")[n % 2], "group": f"walk {n // 2}"}
    packs.write_tar(folder / "train-000.tar", samples)
    rows = [
        {"image": {"bytes": image(340 + n), "path": f"b{n}.jpg"}, "label": ("calm", "windy")[n % 2]}
        for n in range(4)
    ]
    packs.write_parquet(folder / "val-000.parquet", rows)


def _lightroom(folder):
    """A catalogue from another computer, with a synonym and a container."""
    catalogue = Lightroom(folder, "D:/Photos")
    catalogue.tag("Places", is_container=True)
    catalogue.tag("Places|harbour", synonyms=["port"])
    for n in range(3):
        draw(folder / f"photos/c{n}.jpg", 350 + n)
        details = {"rating": n + 3, "title": f"Quay {n}", "caption": "At low tide"}
        catalogue.add(f"c{n}.jpg", *["Places|harbour"] * (n < 2), **details)
    catalogue.database.close()


def _late(folder):
    for n in range(2):
        draw(folder / f"l{n}.jpg", 360 + n, embed=True)
