"""The `duplicates` command, which lists copies and bursts."""

from __future__ import annotations

from typing import Annotated

from typer import Option

from annotate_app.cli import options
from annotate_app.cli.picture_files import MOST_TILES, check_picture_file, save_picture
from annotate_app.cli.terminal import say, show, show_json
from annotate_dask.pipeline.summary import count


def duplicates(
    store: options.StoreLocation,
    sheet: Annotated[
        str | None,
        Option(
            metavar="FILE.jpg",
            help="Also save a picture to this file, which shows the images of the first groups "
            "in the list side by side.",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List groups of images that are exact copies, resized copies, or shots from one burst.

    The list also shows the keywords that only some images of a group have.
    """
    from annotate_dask.search.contact_sheets import draw_groups
    from annotate_dask.search.duplicates import find_duplicates
    from annotate_dask.snapshot.snapshot import Snapshot

    check_picture_file(sheet)
    with Snapshot.reading(store, "duplicates") as snapshot:
        groups = find_duplicates(snapshot)
    if as_json:
        show_json([group._asdict() for group in groups])
    else:
        titles = {
            "exact": "exact copies",
            "resized": "copies, resized or saved again",
            "burst": "in a burst",
        }
        for number, group in enumerate(groups, start=1):
            show(f"{number}. {len(group.images)} {titles[group.kind]}")
            for image in group.images:
                partial = group.conflicts | group.missing
                only = [word for word, having in partial.items() if image in having]
                show(f"  {image}" + f"  (not all have: {', '.join(only)})" * bool(only))
        n_images = sum(len(group.images) for group in groups)
        say(f"{count(len(groups), 'group')}, of {count(n_images, 'image')} in all.")
    if sheet and groups:
        photos = [path for group in groups for path in group.paths][:MOST_TILES]
        save_picture(draw_groups(snapshot, groups, MOST_TILES), sheet, photos)
