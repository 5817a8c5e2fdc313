"""The `explain` command, which shows why a picture gets a word."""

from __future__ import annotations

from typing import Annotated

from typer import Argument, Option

from annotate_app.cli import options
from annotate_app.cli.picture_files import check_picture_file, save_picture
from annotate_app.cli.terminal import say, show, show_json, show_table


def explain(
    image: Annotated[
        str, Argument(help="The image to explain: a file, or the name of an image in the store.")
    ],
    word: Annotated[
        str,
        Argument(
            help="The word to explain. It can be one of your keywords, or any text if the "
            "store can search for free text, as it can by default."
        ),
    ],
    store: options.StoreLocation,
    model: options.Model = None,
    limit: Annotated[
        int, Option(min=1, max=24, help="The largest number of similar images to show.")
    ] = 6,
    out: Annotated[
        str | None,
        Option(
            metavar="FILE.jpg",
            help="Also save a picture to this file, which marks where the word is seen and "
            "shows the similar images beside it.",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show why an image gets a word: where the word is seen, and similar images that have it."""
    from annotate_dask.search import contact_sheets
    from annotate_dask.search.explain import explain as explain_word
    from annotate_dask.snapshot.snapshot import Snapshot

    check_picture_file(out)
    snapshot = Snapshot.open(store)
    found = explain_word(snapshot, image, word, model=model, limit=limit)
    region = found.region()
    if as_json:
        examples = [
            {"image": e.image, "likeness": e.likeness, "path": e.path} for e in found.examples
        ]
        facts = {"image": image, "keyword": found.keyword, "score": found.score}
        show_json({**facts, "model": found.model, "region": region, "examples": examples})
    else:
        show(f"{found.keyword}: probability {found.score:.2f} in {image}")
        if region:
            show(
                "Region: {area:.0%} of the picture, from {left:.0%} to {right:.0%} across and "
                "from {top:.0%} to {bottom:.0%} down".format(**region)
            )
        else:
            show("Region: none" if found.heat is not None else f"{found.model} has no regions")
        if found.examples:
            show("The most similar training images with this word:")
        show_table(([f"{e.likeness:.2f}", e.image] for e in found.examples), "><")
    if out:
        photos = [contact_sheets.photo_of(snapshot, image), *(e.path for e in found.examples)]
        save_picture(contact_sheets.draw_explanation(snapshot, found), out, photos)
    elif not as_json:
        say("Add --out why.jpg to see them.")
