"""The `search` command, which finds images in a store."""

from __future__ import annotations

import sys
from typing import Annotated

from typer import Argument, Context, Option

from annotate_app.cli import options
from annotate_app.cli.picture_files import MOST_TILES, check_picture_file, save_picture
from annotate_app.cli.terminal import say, show_json, show_table
from annotate_dask.errors import InputError
from annotate_dask.pipeline.summary import count
from annotate_storage.changes import one_look


@one_look()
def search(
    query: Annotated[
        list[str] | None,
        Argument(
            metavar="QUERY",
            help="What to look for: your keywords, or a description in your own words. An "
            "image must match every term. Put `OR` between alternatives, `-` before a "
            'word to exclude it, and "quotes" around a phrase. You can also filter with '
            "`date:2019-06..2019-08`, `rating:4..`, `folder:`, `camera:`, `text:` and "
            "`like:`.",
        ),
    ] = None,
    *,
    context: Context = None,  # type: ignore[assignment]
    store: options.StoreLocation,
    like: Annotated[
        str | None,
        Option(metavar="IMAGE", help="List first the pictures that look like this image."),
    ] = None,
    limit: options.Limit = 20,
    sheet: Annotated[
        str | None,
        Option(
            metavar="FILE.jpg",
            help="Also save a contact sheet to this file: one picture that shows the images found.",
        ),
    ] = None,
    relevant: Annotated[
        bool | None,
        Option(
            "--relevant/--all",
            help="`--relevant` lists only the images that match well, and `--all` goes on to "
            "weaker matches. The default is `--relevant`, but with `--json` it is "
            "`--all`.",
            show_default=False,
        ),
    ] = None,
    collapse: Annotated[
        bool,
        Option(
            "--collapse",
            help="Where several results are copies of one picture, or shots from one burst, "
            "list only the best match.",
        ),
    ] = False,
    paths: Annotated[
        bool,
        Option(
            "--paths",
            help="Print only the full path of each image found, for other programs to read. "
            "Unless you give `--limit`, all that match well are listed.",
        ),
    ] = False,
    copy_to: Annotated[
        str | None,
        Option(
            metavar="DIR",
            help="Copy the images found into this folder, with their sidecars. Unless you give "
            "`--limit`, all that match well are copied. No file is ever replaced.",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Find images by keyword, by description, by details such as the date, or by similarity."""
    from annotate_dask.search import ranking
    from annotate_dask.snapshot.collection import Collection
    from annotate_dask.snapshot.snapshot import Snapshot

    for term in query or ():
        if term.startswith("--"):
            raise InputError(f"no such option: {term}")
    if paths and as_json:
        raise InputError("--paths and --json are two ways to print the hits: give one")
    if copy_to == "":
        raise InputError("--copy-to needs a folder")
    check_picture_file(sheet)
    if sheet and limit > MOST_TILES:
        raise InputError(f"a contact sheet holds up to {MOST_TILES} pictures: lower --limit")
    text, collection = " ".join(query or ()), Collection(Snapshot.open(store))
    similarity = ranking.similarity_to(collection, like) if like else None
    found = ranking.Ranking(collection, text, similarity=similarity)
    has_limit = not context or "DEFAULT" not in str(context.get_parameter_source("limit"))
    takes_away = paths or bool(copy_to)
    relevant = takes_away or not as_json if relevant is None else relevant
    if not has_limit and ((takes_away and relevant) or (found.query.only_filters and not like)):
        limit = MOST_TILES if sheet and not takes_away else max(found.count, 1)
    hits = found.hits(limit, relevant=relevant, collapse=collapse)
    for hint in found.query.hints:
        say(hint)
    if as_json:
        show_json([hit._asdict() for hit in hits])
    else:
        understood = " and ".join(filter(None, [str(found.query), like and f"like {like}"]))
        more = f"; --limit shows more than {limit:,}" if found.count > limit == len(hits) else ""
        weaker = "; --all lists the nearest" * (not hits and not found.query.only_filters)
        say(f"{count(found.count, 'image')} for {understood}{more}{weaker}")
        if not takes_away:
            show_table(([f"{hit.score:.3f}", hit.label] for hit in hits), "><")
    if takes_away:
        from annotate_dask.export.originals import copy_images, write_paths

        urls = [hit.path for hit in hits]
        if paths:
            write_paths(urls, sys.stdout.buffer)
        if copy_to:
            copy_images(urls, copy_to).report(copy_to, say)
    if sheet and (hits or as_json):
        from annotate_dask.search.contact_sheets import draw_hits

        hits = hits[:MOST_TILES]
        drawn = draw_hits(collection.snapshot, hits, f"{text} like {like}" if like else text)
        save_picture(drawn, sheet, [hit.path for hit in hits])
