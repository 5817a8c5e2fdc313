"""The list of export formats.

To add a format, write a function that takes an `ExportRequest`, in a module of this package, and
add a line to `FORMATS`. The command `export` and the web page take their choices from this list.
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
    title, summary : what the web page calls it and says of it. Without a title it is not offered.
    is_for_programmers : whether the page lists it apart from what a photographer would want.
    stem : how the name of a download begins, if not with the format's own name.
    needs_out : whether `--out` is required, because the format cannot go to standard output.
    needs_model : whether the store must have been trained.
    has_keywords : whether it holds suggested keywords, which `--top` and `--precision` limit.
    has_images : whether it holds the store's images, which `--query` chooses among.
    has_shapes : whether it holds places in still images, and so no videos.
    """

    name: str
    writer: str
    suffix: str | None
    title: str = ""
    summary: str = ""
    is_for_programmers: bool = False
    stem: str = ""
    needs_out: bool = False
    needs_model: bool = True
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

#: The formats that make a new file or folder, in the order in which the web page offers them.
FORMATS = {
    one.name: one
    for one in (
        Format(
            "csv",
            "tables:export_csv",
            ".csv",
            title="Spreadsheet",
            summary="A row for each picture and keyword, as a CSV file",
            stem="keywords",
        ),
        Format(
            "images",
            "originals:export_images",
            None,
            title="Pictures",
            summary="Copies of the files themselves, with their sidecars",
            needs_out=True,
            needs_model=False,
            has_keywords=False,
        ),
        Format(
            "paths",
            "originals:export_paths",
            ".txt",
            title="List",
            summary="The path of each file, as text",
            needs_model=False,
            has_keywords=False,
        ),
        Format(
            "corrections",
            "corrections:export_corrections",
            ".csv",
            title="Corrections",
            summary="A spreadsheet of keywords that you refused, but that your files still have",
            needs_model=False,
            has_keywords=False,
        ),
        Format(
            "keyword-list",
            "keyword_list:export_keyword_list",
            ".txt",
            title="Keyword list",
            summary="The words with their parents and synonyms, for Lightroom or Bridge",
            stem="keywords",
            has_keywords=False,
            has_images=False,
        ),
        Format(
            "model",
            "model:export_model",
            None,
            title="Model",
            is_for_programmers=True,
            summary="The model alone, to tag pictures elsewhere",
            needs_out=True,
            has_keywords=False,
            has_images=False,
        ),
        Format(
            "jsonl",
            "tables:export_json_lines",
            ".jsonl",
            title="JSON Lines",
            is_for_programmers=True,
            summary="A line for each picture, with its keywords",
            stem="keywords",
        ),
        Format(
            "parquet",
            "tables:export_parquet",
            ".parquet",
            title="Parquet",
            is_for_programmers=True,
            summary="A row for each picture and keyword, for data frames",
            stem="keywords",
            needs_out=True,
        ),
        Format(
            "embeddings",
            "arrays:export_embeddings",
            ".parquet",
            title="Embeddings",
            is_for_programmers=True,
            summary="A vector for each picture, as Parquet",
            needs_out=True,
            has_keywords=False,
        ),
        Format(
            "scores",
            "arrays:export_scores",
            ".parquet",
            title="Scores",
            is_for_programmers=True,
            summary="The probability of every word in every picture, as Parquet",
            needs_out=True,
            has_keywords=False,
        ),
        Format(
            "coco",
            "coco:export_coco",
            ".json",
            title="Regions",
            summary="A mask and a box for each keyword of a picture, as COCO's JSON",
            stem="regions",
            has_shapes=True,
        ),
        Format(
            "coco-objects",
            "coco:export_coco_objects",
            ".json",
            title="COCO",
            summary="A mask and a box for each object, as JSON",
            stem="coco",
            has_shapes=True,
        ),
        Format(
            "coco-dataset",
            "coco:export_coco_dataset",
            None,
            title="Pictures and COCO files",
            summary="The pictures, and a file of objects for training and one for validation",
            needs_out=True,
            has_shapes=True,
        ),
        # It comes with steps to take in a terminal, and names folders of this machine.
        Format("label-studio", "label_studio:export_tasks", ".json", has_shapes=True),
        Format(
            "yolo",
            "yolo:export_boxes",
            None,
            title="YOLO",
            summary="The pictures with their boxes, split for training and validation",
            needs_out=True,
            has_shapes=True,
        ),
        Format(
            "yolo-seg",
            "yolo:export_outlines",
            None,
            title="Outlines",
            summary="The same, with a polygon for each object, to train YOLO's segmentation",
            needs_out=True,
            has_shapes=True,
        ),
        Format(
            "voc",
            "voc:export_voc",
            None,
            title="Pascal VOC",
            summary="The pictures with boxes and label maps",
            needs_out=True,
            has_shapes=True,
        ),
        Format(
            "counts",
            "counts:export_counts",
            ".csv",
            title="Counts",
            summary="How many objects of each word every picture shows, as a spreadsheet",
            has_shapes=True,
        ),
    )
}
FORMAT_NAMES = (XMP, *FORMATS)
FOLDER_FORMATS = tuple(name for name, one in FORMATS.items() if not one.suffix)
#: The formats that the web page offers for download.
DOWNLOADS = {name: one for name, one in FORMATS.items() if one.title}
