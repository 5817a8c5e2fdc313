"""The list of export formats.

To add a format, write a function that takes an `ExportRequest`, in a module of this package, and
add a line to `FORMATS`. The command `export` takes its choices and its checks from this list.
"""

from __future__ import annotations

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from annotate_dask.errors import InputError

if TYPE_CHECKING:
    from annotate_dask.export.request import ExportRequest


@dataclass(frozen=True)
class Format:
    """One choice of `export --format`.

    Attributes
    ----------
    writer : the function that writes the format, as ``module:function`` within this package. It is
        imported only when it is used, so that `annotate --help` starts quickly.
    suffix : how the name of its file ends, or None if it is a folder.
    needs_out : whether `--out` is required, because the format cannot go to standard output.
    has_keywords : whether it holds suggested keywords, which `--top` and `--precision` limit.
    has_images : whether it holds the store's images, which `--query` chooses among.
    has_shapes : whether it holds places in still images, and so no videos.
    """

    name: str
    writer: str
    suffix: str | None
    needs_out: bool = False
    has_keywords: bool = True
    has_images: bool = True
    has_shapes: bool = False

    def check(self, out: str | None, *, limits_keywords: bool, has_query: bool = False) -> None:
        """Raise `InputError` if the command's options do not fit this format."""
        if self.needs_out and not out:
            place = f"FILE{self.suffix}" if self.suffix else "FOLDER"
            raise InputError(f"--format {self.name} needs --out {place}")
        if has_query and not self.has_images:
            raise InputError(f"a query chooses images, and --format {self.name} holds none")
        if limits_keywords and not self.has_keywords:
            raise InputError(
                f"--top and --precision choose keywords, which --format {self.name} has not"
            )

    def write(self, request: ExportRequest) -> None:
        """Carry out an export in this format."""
        resolve_name(f"{__package__}.{self.writer}")(request)


#: The format that changes a photo library's own sidecars. It has a dry run, a removal and other
#: options of its own, so its callers use `export.xmp.library.LibraryExport` directly.
XMP = "xmp"

#: The formats that make a new file or folder.
FORMATS = {
    one.name: one
    for one in (
        Format("csv", "tables:export_csv", ".csv"),
        Format("jsonl", "tables:export_json_lines", ".jsonl"),
        Format("parquet", "tables:export_parquet", ".parquet", needs_out=True),
        Format("coco", "coco:export_coco", ".json", has_shapes=True),
        Format("coco-objects", "coco:export_coco_objects", ".json", has_shapes=True),
        Format("coco-dataset", "coco:export_coco_dataset", None, needs_out=True, has_shapes=True),
        Format("label-studio", "label_studio:export_tasks", ".json", has_shapes=True),
        Format("yolo", "yolo:export_boxes", None, needs_out=True, has_shapes=True),
        Format("yolo-seg", "yolo:export_outlines", None, needs_out=True, has_shapes=True),
        Format("voc", "voc:export_voc", None, needs_out=True, has_shapes=True),
        Format("counts", "counts:export_counts", ".csv", has_shapes=True),
        Format("paths", "originals:export_paths", ".txt", has_keywords=False),
        Format("images", "originals:export_images", None, needs_out=True, has_keywords=False),
        Format(
            "keyword-list",
            "keyword_list:export_keyword_list",
            ".txt",
            has_keywords=False,
            has_images=False,
        ),
        Format(
            "model",
            "model:export_model",
            None,
            needs_out=True,
            has_keywords=False,
            has_images=False,
        ),
        Format(
            "embeddings", "arrays:export_embeddings", ".parquet", needs_out=True, has_keywords=False
        ),
        Format("scores", "arrays:export_scores", ".parquet", needs_out=True, has_keywords=False),
    )
}
FORMAT_NAMES = (XMP, *FORMATS)
FOLDER_FORMATS = tuple(name for name, one in FORMATS.items() if not one.suffix)
