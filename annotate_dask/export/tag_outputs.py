"""The options of `annotate tag`, and the tables, label maps and overlays that it writes."""

from __future__ import annotations

import codecs
import csv
import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Any, Literal, NamedTuple

from annotate_dask.errors import InputError
from annotate_dask.export.output_paths import check_output_folder, inert, relative_names
from annotate_dask.export.overwrite_guard import check_replaceable
from annotate_dask.io.output_folders import LOG_NAME, OutputFolder, writing
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.snapshot.model_version import ModelVersion
from annotate_dask.sources.folder_walk import OUTPUT_MARK, OVERLAY_SUFFIX

_CLASSES, _LABEL_MAP_SUFFIX = "classes.txt", ".png"


class Tagged(NamedTuple):
    """The result of tagging one image: its keywords, best first, and their scores.

    `regions` is the path of its label map. That and `boxes` are None unless they were asked for.
    For a video, `times` has the second at which each keyword scores best.
    """

    image: str
    keywords: list[str]
    scores: Sequence[float] | Any
    regions: str | None = None
    boxes: list[dict[str, Any]] | None = None
    times: list[float] | None = None

    def to_json(self) -> dict[str, Any]:
        """Return the object that stands for this image in the JSON output of `tag`."""
        pairs = zip(self.keywords, self.scores, strict=True)
        keywords = [{"keyword": keyword, "score": float(score)} for keyword, score in pairs]
        for keyword, time in zip(keywords, self.times or (), strict=False):
            keyword["time"] = time
        regions = {"regions": self.regions} if self.regions else {}
        boxes = {} if self.boxes is None else {"boxes": self.boxes}
        return {"image": self.image, "keywords": keywords, **regions, **boxes, **self._counts()}

    def _counts(self) -> dict[str, dict[str, int]]:
        """Count each word's boxes. A video's count is that of its frame with the most."""
        if self.boxes is None:
            return {}
        by_frame = Counter((box["keyword"], box.get("time")) for box in self.boxes)
        return {"counts": {word: n for (word, _), n in reversed(by_frame.most_common())}}


@dataclass(frozen=True)
class TagOptions:
    """The options of `annotate tag` that choose the keywords and the outputs.

    Attributes
    ----------
    top, precision : the limits on an image's keywords, as in `Choice`.
    out : the JSON Lines or CSV file for the results.
    regions, overlays : the folders for label maps, and for photos with their regions drawn on.
    boxes : whether the results include bounding boxes.
    """

    top: int | Literal["all"] | None = None
    precision: float | None = None
    out: str | None = None
    regions: str | None = None
    overlays: str | None = None
    boxes: bool = False

    @property
    def draws(self) -> bool:
        """Whether label maps or overlays are to be written."""
        return bool(self.regions or self.overlays)

    @property
    def locates(self) -> bool:
        """Whether any output needs the model to find regions."""
        return self.draws or self.boxes

    def check(self, model: ModelVersion, vocabulary: Sequence[str], sources: Iterable[str]) -> None:
        """Raise `InputError` if the options do not fit the model, or an output is not allowed."""
        Choice(self.top, self.precision)
        if self.out:
            check_replaceable(self.out, ".jsonl", ".csv", sources=sources)
            if self.boxes and self.out.lower().endswith(".csv"):
                raise InputError("--boxes needs --out FILE.jsonl, or no --out")
        if self.locates:
            model.require_regions()
        for folder in filter(None, (self.regions, self.overlays)):
            check_output_folder(folder)
        self.classes(vocabulary)

    def classes(self, vocabulary: Sequence[str]) -> list[str]:
        """Return the lines of `classes.txt`, which names the values in the label maps.

        The words that the folder has already keep their numbers, so that its label maps stay true.
        """
        file = Path(self.regions or "", _CLASSES)
        if not self.regions or not file.is_file() or file.read_bytes() == _lines(vocabulary):
            return list(vocabulary)
        _picture_folder(self.regions).check_replaceable(_CLASSES)
        known = file.read_bytes().decode().split("\n")[:-1]
        return [*known, *filterfalse(set(known).__contains__, vocabulary)]

    def prepare_pictures(
        self, images: Iterable[str], urls: Iterable[str], classes: Sequence[str]
    ) -> PictureWriter:
        """Prepare the folders for the label maps and overlays of `images`, which are at `urls`.

        Raises `InputError`, before any picture is written, if one would replace a person's file.
        """
        if not self.draws:
            return PictureWriter(None, None, {}, {})
        urls_by_image = dict(zip(images, urls, strict=True))
        folders = map(Path, filter(None, (self.regions, self.overlays)))
        # The mark keeps later scans out, so a folder with the user's own files must not get it.
        for folder in [folder for folder in folders if not any(folder.glob("*"))]:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / OUTPUT_MARK).touch()
        regions = _picture_folder(self.regions) if self.regions else None
        overlays = _picture_folder(self.overlays) if self.overlays else None
        names = relative_names(urls_by_image)
        for name in names.values():
            if regions:
                regions.check_replaceable(name + _LABEL_MAP_SUFFIX)
            if overlays:
                overlays.check_replaceable(name + OVERLAY_SUFFIX)
        if regions:
            listed = regions.path / _CLASSES
            if not listed.is_file() or listed.read_bytes() != _lines(classes):
                with regions.writing(_CLASSES) as file:
                    file.write(_lines(classes))
        return PictureWriter(regions, overlays, names, urls_by_image)

    def write_table(self, results: Iterable[Tagged], photos: Collection[str]) -> None:
        """Write the results to the file `out`, if any, with permissions no wider than `photos`."""
        if not self.out:
            return
        with writing(self.out, photos) as file:
            if self.out.lower().endswith(".jsonl"):
                file.writelines(json.dumps(one.to_json()).encode() + b"\n" for one in results)
            else:
                rows = _csv_rows(results, regions=bool(self.regions))
                csv.writer(codecs.getwriter("utf-8")(file)).writerows(rows)


@dataclass(frozen=True)
class PictureWriter:
    """Writes label maps and overlays into the folders `regions` and `overlays`.

    For each image, `names` has its path within those folders, and `urls` where its photo is.
    """

    regions: OutputFolder | None
    overlays: OutputFolder | None
    names: dict[str, str]
    urls: dict[str, str]

    def write(self, image: str, label_map: bytes | None, overlay: bytes | None) -> str | None:
        """Write an image's files, and return the path of its label map."""
        self._write(self.overlays, image, OVERLAY_SUFFIX, overlay)
        return self._write(self.regions, image, _LABEL_MAP_SUFFIX, label_map)

    def _write(
        self, folder: OutputFolder | None, image: str, suffix: str, data: bytes | None
    ) -> str | None:
        if folder is None or data is None:
            return None
        name = self.names[image] + suffix
        with folder.writing(name, photos=[self.urls[image]]) as file:
            file.write(data)
        return str(folder.path / name)


def _picture_folder(path: str) -> OutputFolder:
    """Open an output folder for label maps or overlays, with a log of the files written to it.

    The log is the file `OUTPUT_MARK` if the folder has one, and otherwise `LOG_NAME`.
    """
    is_marked = Path(path, OUTPUT_MARK).exists()
    return OutputFolder(path, log_name=OUTPUT_MARK if is_marked else LOG_NAME)


def _lines(vocabulary: Sequence[str]) -> bytes:
    return "".join(f"{word}\n" for word in vocabulary).encode()


def _csv_rows(results: Iterable[Tagged], *, regions: bool) -> Iterable[list[Any]]:
    """Yield the header, a row for each keyword, and a row without one for an image with none."""
    width = 4 if regions else 3
    yield ["image", "keyword", "score", "regions"][:width]
    for result in results:
        pairs = list(zip(result.keywords, map(str, map(float, result.scores)), strict=True))
        for keyword, score in pairs or [("", "")]:
            yield [inert(result.image), inert(keyword), score, inert(result.regions or "")][:width]
