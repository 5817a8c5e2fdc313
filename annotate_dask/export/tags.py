"""What `tag` is asked for, and the files that it writes."""

from __future__ import annotations

import csv
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from annotate_dask.errors import InputError
from annotate_dask.export.outputs import (
    OUR_CSV,
    OUR_JSON_LINES,
    check_output_file,
    check_output_folder,
    check_replaceable,
    inert,
    relative_names,
)
from annotate_dask.models.choice import Choice
from annotate_dask.snapshot.served import Served
from annotate_dask.sources.folders import OUTPUT_MARK, OVERLAY_SUFFIX


class Tagged(NamedTuple):
    """One image's keywords, best first, with their scores; its label map's path, and its boxes."""

    image: str
    keywords: list[str]
    scores: Sequence[float] | Any
    regions: str | None = None
    boxes: list[dict[str, Any]] | None = None

    def to_json(self) -> dict[str, Any]:
        pairs = zip(self.keywords, self.scores, strict=True)
        keywords = [{"keyword": keyword, "score": float(score)} for keyword, score in pairs]
        regions = {"regions": self.regions} if self.regions else {}
        boxes = {} if self.boxes is None else {"boxes": self.boxes}
        return {"image": self.image, "keywords": keywords, **regions, **boxes}


@dataclass(frozen=True)
class TagOptions:
    top: int | Literal["all"] | None = None
    precision: float | None = None
    out: str | None = None
    regions: str | None = None
    overlays: str | None = None
    boxes: bool = False

    @property
    def draws(self) -> bool:
        return bool(self.regions or self.overlays)

    @property
    def locates(self) -> bool:
        return self.draws or self.boxes

    def check(self, model: Served, vocabulary: Sequence[str], sources: Iterable[str]) -> None:
        Choice(self.top, self.precision)
        if self.out:
            check_output_file(self.out, ".jsonl", ".csv")
            ours = OUR_CSV if self.out.lower().endswith(".csv") else OUR_JSON_LINES
            check_replaceable(self.out, ours, sources)
            if self.boxes and ours == OUR_CSV:
                raise InputError("--boxes needs --out FILE.jsonl, or no --out")
        if self.locates:
            model.require_regions()
        for folder in filter(None, (self.regions, self.overlays)):
            check_output_folder(folder)
        if self.regions:
            classes = Path(self.regions, "classes.txt")
            words = _lines(vocabulary)
            foreign = classes.exists() and not Path(self.regions, OUTPUT_MARK).exists()
            if foreign and classes.read_bytes() != words:
                raise InputError(
                    f"{classes} would be overwritten: name another folder for --regions"
                )

    def picture_writer(
        self, images: Iterable[str], vocabulary: Sequence[str], note: Callable[[str], None]
    ) -> PictureWriter:
        folders = map(Path, filter(None, (self.regions, self.overlays)))
        # The mark keeps later scans out, so a folder with the user's own files must not get it.
        for folder in [folder for folder in folders if not any(folder.glob("*"))]:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / OUTPUT_MARK).touch()
        if self.regions:
            classes = Path(self.regions, "classes.txt")
            if classes.exists() and classes.read_bytes() != _lines(vocabulary):
                note(f"{classes} has changed: any older label maps beside it no longer fit.")
            classes.write_bytes(_lines(vocabulary))
        return PictureWriter(self, relative_names(images) if self.draws else {})

    def write_table(self, results: Iterable[Tagged]) -> None:
        if not self.out:
            return
        Path(self.out).parent.mkdir(parents=True, exist_ok=True)
        with open(self.out, "w", encoding="utf-8", newline="") as file:
            if self.out.lower().endswith(".jsonl"):
                file.writelines(json.dumps(result.to_json()) + "\n" for result in results)
            else:
                csv.writer(file).writerows(_csv_rows(results, regions=bool(self.regions)))


@dataclass(frozen=True)
class PictureWriter:
    options: TagOptions
    names: dict[str, str]

    def write(self, image: str, label_map: bytes | None, overlay: bytes | None) -> str | None:
        """Write an image's files, and return the path of its label map."""
        self._write(self.options.overlays, image, OVERLAY_SUFFIX, overlay)
        return self._write(self.options.regions, image, ".png", label_map)

    def _write(self, folder: str | None, image: str, suffix: str, data: bytes | None) -> str | None:
        if folder is None or data is None:
            return None
        path = Path(folder, self.names[image] + suffix)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return str(path)


def _lines(vocabulary: Sequence[str]) -> bytes:
    return "".join(f"{word}\n" for word in vocabulary).encode()


def _csv_rows(results: Iterable[Tagged], *, regions: bool) -> Iterable[list[Any]]:
    """One row for each keyword, and a row without one for an image that got none."""
    width = 4 if regions else 3
    yield ["image", "keyword", "score", "regions"][:width]
    for result in results:
        pairs = list(zip(result.keywords, map(str, map(float, result.scores)), strict=True))
        for keyword, score in pairs or [("", "")]:
            yield [inert(result.image), inert(keyword), score, inert(result.regions or "")][:width]
