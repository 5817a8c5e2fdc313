"""Saving the contact sheets and drawings that `--sheet` and `--out` ask for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from annotate_app.cli.terminal import say

if TYPE_CHECKING:
    from PIL.Image import Image


PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png")


MOST_TILES = 200


def check_picture_file(path: str | None) -> None:
    """Raise `InputError` if a picture cannot be saved at `path`. `None` passes."""
    if path:
        from annotate_dask.export.overwrite_guard import check_replaceable

        check_replaceable(path, *PICTURE_SUFFIXES)


def save_picture(picture: Image, path: str, photos: list[str]) -> None:
    """Save `picture`, readable by no more people than the `photos` that it shows."""
    from annotate_dask.io.output_folders import writing

    with writing(path, photos) as file:
        picture.save(file, "PNG" if path.lower().endswith(".png") else "JPEG", quality=90)
    say(f"The picture is in {path}")
