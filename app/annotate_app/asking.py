"""The commands that only read a store. They start neither Prefect nor Dask."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from annotate_app import options as o
from annotate_app import summaries
from annotate_app.terminal import say, show, show_json, show_table
from annotate_dask.errors import InputError
from annotate_dask.pipeline.summary import FAILED, count

if TYPE_CHECKING:
    from PIL.Image import Image

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png")
MOST_TILES = 200
WORDS_SHOWN = 30
Limit = Annotated[int, Option(min=1, help="The most to list.")]


def search(
    query: Annotated[
        list[str] | None,
        Argument(
            metavar="QUERY",
            help='Words and free text that should all hold, with `OR`, `-word` and "quotes". '
            "Filters: `date:2019-06..2019-08`, `rating:4..`, `folder:`, `camera:`, `text:`, "
            "`like:`.",
        ),
    ] = None,
    *,
    context: Context = None,  # type: ignore[assignment]
    store: o.StoreLocation,
    like: Annotated[
        str | None, Option(metavar="IMAGE", help="Prefer pictures like this one.")
    ] = None,
    limit: Limit = 20,
    sheet: Annotated[
        str | None, Option(metavar="FILE.jpg", help="Also write a contact sheet of the hits.")
    ] = None,
    relevant: Annotated[
        bool | None,
        Option(
            "--relevant/--all",
            help="End the hits where relevance ends. That is the default, except with --json.",
            show_default=False,
        ),
    ] = None,
    collapse: Annotated[
        bool, Option("--collapse", help="Show only the best of each burst or set of copies.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Find images by your own words, by any text, by their metadata, or by likeness."""
    from annotate_dask.search import ranking
    from annotate_dask.snapshot.collection import Collection
    from annotate_dask.snapshot.snapshot import Snapshot

    for term in query or ():
        if term.startswith("--"):
            raise InputError(f"no such option: {term}")
    _check_picture_file(sheet)
    if sheet and limit > MOST_TILES:
        raise InputError(f"a contact sheet holds up to {MOST_TILES} pictures: lower --limit")
    text, collection = " ".join(query or ()), Collection(Snapshot.open(store))
    likeness = ranking.likeness_to(collection, like) if like else None
    found = ranking.Ranking(collection, text, likeness=likeness)
    has_limit = not context or "DEFAULT" not in str(context.get_parameter_source("limit"))
    if found.query.only_filters and not (like or has_limit):
        limit = MOST_TILES if sheet else max(found.count, 1)
    hits = found.hits(
        limit, relevant=not as_json if relevant is None else relevant, collapse=collapse
    )
    for hint in found.query.hints:
        say(hint)
    if as_json:
        show_json([hit._asdict() for hit in hits])
    else:
        understood = " and ".join(filter(None, [str(found.query), like and f"like {like}"]))
        more = f"; --limit shows more than {limit:,}" if found.count > limit == len(hits) else ""
        weaker = "; --all lists the nearest" * (not hits and not found.query.only_filters)
        say(f"{count(found.count, 'image')} for {understood}{more}{weaker}")
        show_table(([f"{hit.score:.3f}", hit.image] for hit in hits), "><")
    if sheet and (hits or as_json):
        from annotate_dask.search.sheets import draw_hits

        drawn = draw_hits(collection.snapshot, hits, f"{text} like {like}" if like else text)
        _save(drawn, sheet, [hit.path for hit in hits])


def explain(
    image: Annotated[str, Argument(help="A file, or the name of an image in the store.")],
    word: Annotated[str, Argument(help="One of your words or, with language, any text.")],
    store: o.StoreLocation,
    model: o.Model = None,
    limit: Annotated[int, Option(min=1, max=24, help="The most training images to show.")] = 6,
    out: Annotated[
        str | None, Option(metavar="FILE.jpg", help="Also draw the region beside those images.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Show where a word is in a picture, and the training images that speak for it."""
    from annotate_dask.search import explain as explaining
    from annotate_dask.search import sheets
    from annotate_dask.snapshot.snapshot import Snapshot

    _check_picture_file(out)
    snapshot = Snapshot.open(store)
    found = explaining.explain(snapshot, image, word, model=model, limit=limit)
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
        photos = [sheets.photo_of(snapshot, image), *(e.path for e in found.examples)]
        _save(sheets.draw_explanation(snapshot, found), out, photos)
    elif not as_json:
        say("Add --out why.jpg to see them.")


def audit(
    store: o.StoreLocation, model: o.Model = None, limit: Limit = 50, as_json: o.Json = False
) -> None:
    """List training keywords that are probably wrong or missing."""
    from annotate_dask.review import audit as auditing
    from annotate_dask.snapshot.snapshot import Snapshot

    snapshot = Snapshot.open(store)
    doubts = auditing.audit(snapshot, model=model, limit=limit)
    if as_json:
        show_json([doubt._asdict() for doubt in doubts])
    elif doubts:
        doubts.sort(key=lambda doubt: doubt.problem, reverse=True)
        rows = ([d.problem, d.keyword, f"{d.score:.2f}", d.image] for d in doubts)
        show_table([["Probably", "Keyword", "Probability", "Image"], *rows], "<<><")
    else:
        show("No keyword looks wrong or missing.")
    unchecked = auditing.unchecked_words(snapshot, model=model)
    for reason in dict.fromkeys(unchecked.values()):
        own = ", ".join(word for word in unchecked if unchecked[word] == reason)
        (say if as_json else show)(f"Not checked for wrong keywords ({reason}): {own}")


def duplicates(
    store: o.StoreLocation,
    sheet: Annotated[
        str | None, Option(metavar="FILE.jpg", help="Also draw the first groups.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """List exact copies, resized copies and bursts, with the keywords on which they differ."""
    from annotate_dask.search.duplicates import find_duplicates
    from annotate_dask.search.sheets import draw_groups
    from annotate_dask.snapshot.snapshot import Snapshot

    _check_picture_file(sheet)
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
                only = [word for word, having in group.conflicts.items() if image in having]
                show(f"  {image}" + f"  (not all have: {', '.join(only)})" * bool(only))
        n_images = sum(len(group.images) for group in groups)
        say(f"{count(len(groups), 'group')}, of {count(n_images, 'image')} in all.")
    if sheet and groups:
        photos = [path for group in groups for path in group.paths][:MOST_TILES]
        _save(draw_groups(snapshot, groups, MOST_TILES), sheet, photos)


def status(
    store: o.StoreLocation,
    words: Annotated[bool, Option("--words", help="List every word, however many.")] = False,
    as_json: o.Json = False,
) -> None:
    """Show what the store holds, each word's quality, the last run, and the skipped files."""
    from annotate_dask.snapshot.snapshot import Snapshot
    from annotate_dask.snapshot.status import status as read_status

    facts = read_status(Snapshot.open(store))
    if as_json:
        show_json(facts)
        return
    show_table(_overview(facts), "<<")
    # Weakest first: those are the words that need more examples.
    listed = sorted(facts["words"], key=lambda word: word["average_precision"] or 0)
    if listed:
        show()
        shown = listed if words or len(listed) <= 2 * WORDS_SHOWN else listed[:WORDS_SHOWN]
        rows = (
            [w["keyword"], w["examples"], summaries.quality(w["average_precision"]), _basis(w)]
            for w in shown
        )
        show_table([["Word", "Examples", "Quality", ""], *rows], "<>><")
        if len(shown) < len(listed):
            show(f"… and {len(listed) - len(shown):,} better ones, which --words lists.")
        show("Quality is average precision out of fold, from 0 to 100. It needs two examples.")
        if any(word["listing_rate"] is not None for word in listed):
            show("It is an estimate, which allows for the keywords that people leave out.")
    if facts["skipped"]:
        show()
        show_table([["Skipped", "Reason"], *(file.values() for file in facts["skipped"])], "<<")


def settings() -> None:
    """List the settings of `--set` and `--config`, as a TOML file of their defaults."""
    import json

    from annotate_dask.settings import Settings

    for name, field in Settings.model_fields.items():
        value = f"# {name} =" if field.default is None else f"{name} = {json.dumps(field.default)}"
        print(f"# {field.description}\n{value}\n")


def _overview(facts: dict[str, Any]) -> list[list[str]]:
    rows = [
        ["Store", f"{facts['store']} ({facts['features'] or 'no'} features)"],
        [
            "Images",
            "{images:,}; {labelled:,} with keywords; {indexed:,} searchable".format(**facts),
        ],
        *(["Source", f"{source} ({count(n, 'image')})"] for source, n in facts["sources"].items()),
    ]
    for name, model in facts["models"].items():
        default = ", the default" * (name == facts["default_model"])
        rows.append(
            ["Model", f"{model['version']} (mAP {summaries.quality(model['map'])}{default})"]
        )
    if facts["models"]:
        wanted, basis = facts["precision"].values()
        rows.append(["Precision", f"{wanted:.0%} wanted; {summaries.PRECISION_BASES[basis]}"])
    if run := facts["last_run"]:
        done = f"{run['described']:,} described, {len(run['skipped']):,} skipped"
        when = f"{run['command']} at {run['started'][:19]} UTC"
        rows.append(["Last run", f"{when}: {run['error'] or done}"])
    if run := facts["last_failure"]:
        rows.append(["Failed", f"{run['command']} at {run['started'][:19]} UTC: {run['error']}"])
    return rows


def _basis(word: dict[str, Any]) -> str:
    if not word["examples"]:
        return "language alone"
    if word["failed"] or word["taught"]:
        return FAILED if word["failed"] else "taught by single answers"
    return "examples alone" if word["trust"] is not None and word["trust"] < 0.5 else ""


def _check_picture_file(path: str | None) -> None:
    if path:
        from annotate_dask.export.overwrite_guard import check_replaceable

        check_replaceable(path, *PICTURE_SUFFIXES)


def _save(picture: Image, path: str, photos: list[str]) -> None:
    """The file is no more open than the `photos` that the picture shows."""
    from annotate_dask.io.output_folders import writing

    with writing(path, photos) as file:
        picture.save(file, "PNG" if path.lower().endswith(".png") else "JPEG", quality=90)
    say(f"The picture is in {path}")
