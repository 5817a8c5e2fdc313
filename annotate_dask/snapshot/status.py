"""Report what a store holds: its images, words, sources, model versions and past runs."""

from __future__ import annotations

from itertools import islice
from typing import Any, Literal

from annotate_dask.features.choice import other_networks
from annotate_dask.images.formats import VIDEO_SUFFIXES
from annotate_dask.snapshot.placement import unplaced_words
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import Store
from annotate_storage.catalogue import distinct_files, without_frames
from annotate_storage.decisions import ALL_WORDS, CHECKS, FEWEST_ANSWERS
from annotate_storage.lock import dead_claims, live_writer
from annotate_storage.model_versions import all_cards
from annotate_storage.runs import latest_runs, read_run
from annotate_storage.schema import Run
from annotate_storage.tables import among, where


def status(snapshot: Snapshot) -> dict[str, Any]:
    """Summarise a store in the form that `annotate status --json` prints."""
    store, manifest, catalogue = snapshot.store, snapshot.manifest, snapshot.catalogue
    files = distinct_files(catalogue.files)
    readable, skipped = where(files, files.picture.notna()), files[files.picture.isna()]
    indexed = distinct_files(where(catalogue.readable, catalogue.readable.indexed))
    everyone = distinct_files(catalogue.readable, with_frames=True)
    by_source = without_frames(catalogue.readable).groupby("source").size()
    cards = {name: snapshot.model(name).card for name in manifest.models}
    default, failure = cards.get(manifest.default_model or ""), last_failure(store)
    words, running = snapshot.words(snapshot.default_model), live_writer(store)
    in_use = [
        word.model_copy(update={"keyword": words.names[number]})
        for number, word in enumerate(default.words if default else ())
        if number not in words.retired
    ]
    return {
        "store": store.location,
        "format": manifest.format,
        "features": manifest.feature_set,
        "other_networks": other_networks(manifest.features, manifest.settings),
        "settings": manifest.settings,
        "sources": {snapshot.sources[source].location: int(n) for source, n in by_source.items()},
        "images": len(readable),
        "videos": int(readable.url.str.lower().str.endswith(VIDEO_SUFFIXES).sum()),
        "labelled": everyone.url[among(everyone.picture, snapshot.labels().labelled)].nunique(),
        "indexed": len(indexed) * bool(manifest.index),
        "shapes": {
            "count": len(shapes := snapshot.labels().shapes.rows),
            "pictures": shapes.picture.nunique(),
            "drawn": int((shapes.origin == "drawn").sum()),
        },
        "vocabulary": [word.keyword for word in in_use],
        "words": [word.model_dump() for word in in_use],
        "language_only": [word.keyword for word in in_use if not word.examples],
        "unplaced": {words.name_of(word): why for word, why in unplaced_words(snapshot).items()},
        "precision": {"wanted": snapshot.settings.precision, "basis": precision_basis(snapshot)},
        "default_model": manifest.default_model,
        "models": {
            name: {"version": c.version, "images": c.images, "map": c.mean_average_precision}
            for name, c in cards.items()
        },
        "skipped": [{"image": file.image, "reason": file.problem} for file in skipped.itertuples()],
        "last_run": read_run(store, manifest.last_run).model_dump() if manifest.last_run else None,
        "last_failure": failure and failure.model_dump(),
        "running": running and running.model_dump(include={"command", "host", "pid", "progress"}),
    }


def precision_basis(snapshot: Snapshot) -> Literal["checked", "measured", "estimated", "unknown"]:
    """Say what the promised precision of the suggestions rests on.

    It is "checked" after a spot check of all words with enough answers. Otherwise it comes from
    cross-validation: "measured" on complete keyword lists, or "estimated" from partial ones. It is
    "unknown" if there is no model, or the model has no measured quality.
    """
    model = snapshot.default_model
    answered = CHECKS.latest(snapshot.store).dropna(subset="present")
    if (answered.scope == ALL_WORDS).sum() >= FEWEST_ANSWERS:
        return "checked"
    if not model or model.card.mean_average_precision is None:
        return "unknown"
    return "estimated" if model.card.has_partial_lists else "measured"


def list_runs(store: Store, limit: int) -> list[Run]:
    """Return up to `limit` runs, the latest first.

    A killed run is included. It has no record yet, only the claim on the lock that it left behind.
    """
    killed = (claim.as_run(name) for name, claim in dead_claims(store).items())
    runs = [*killed, *islice(latest_runs(store), limit)]
    return sorted(runs, key=lambda run: run.started, reverse=True)[:limit]


def last_failure(store: Store) -> Run | None:
    """Return the latest run if it failed, and otherwise None."""
    return next((run for run in list_runs(store, 1) if run.error), None)


def list_sources(snapshot: Snapshot) -> list[dict[str, Any]]:
    """Describe each source: its location, number of images and settings, and if it is reachable."""
    from annotate_dask.sources.listing import is_within_reach

    images = without_frames(snapshot.catalogue.readable).source.value_counts()
    return [
        {
            "source": facts.location,
            "images": int(images.get(source, 0)),
            "learned": facts.learned,
            "reachable": is_within_reach(facts.location),
            "settings": facts.settings,
        }
        for source, facts in sorted(snapshot.sources.items(), key=lambda pair: pair[1].location)
    ]


def list_versions(snapshot: Snapshot) -> list[dict[str, Any]]:
    """Describe each stored model version, the oldest first.

    `map` is the mean average precision out of fold, on the version's own training set.
    """
    return [
        {
            "version": card.version,
            "model": card.name,
            "created": card.created,
            "in_service": snapshot.manifest.models.get(card.name) == card.version,
            "images": card.images,
            "words": len(card.words),
            "map": card.mean_average_precision,
            "objection": card.objection,
        }
        for card in all_cards(snapshot.store)
    ]
