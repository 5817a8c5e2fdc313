"""The `audit` command, which lists training keywords that look wrong or missing."""

from __future__ import annotations

from annotate_app.cli import options
from annotate_app.cli.terminal import say, show, show_json, show_table


def audit(
    store: options.StoreLocation,
    model: options.Model = None,
    limit: options.Limit = 50,
    as_json: options.Json = False,
) -> None:
    """List keywords that are probably wrong, or missing, on the images that were learned from."""
    from annotate_dask.review.audit import audit as find_doubts
    from annotate_dask.review.audit import unchecked_words
    from annotate_dask.snapshot.snapshot import Snapshot

    snapshot = Snapshot.open(store)
    doubts = find_doubts(snapshot, model=model, limit=limit)
    if as_json:
        show_json([doubt._asdict() for doubt in doubts])
    elif doubts:
        doubts.sort(key=lambda doubt: doubt.problem, reverse=True)
        rows = ([d.problem, d.keyword, f"{d.score:.2f}", d.image] for d in doubts)
        show_table([["Probably", "Keyword", "Probability", "Image"], *rows], "<<><")
    else:
        show("No keyword looks wrong or missing.")
    unchecked = unchecked_words(snapshot, model=model)
    for reason in dict.fromkeys(unchecked.values()):
        own = ", ".join(word for word in unchecked if unchecked[word] == reason)
        (say if as_json else show)(f"Not checked for wrong keywords ({reason}): {own}")
