"""Recording a scanned source in the catalogue: its files, settings, keywords and shapes."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import pandas as pd

from annotate_dask.io.files import to_path
from annotate_dask.keywords import human_keywords
from annotate_dask.labels.thesaurus import Thesaurus
from annotate_dask.metadata.keyword_list import entries_on
from annotate_dask.pipeline.record_shapes import source_shapes
from annotate_dask.pipeline.request import Request
from annotate_dask.pipeline.scan import Scan
from annotate_dask.pipeline.summary import some
from annotate_dask.pipeline.work import Work
from annotate_dask.settings import PER_SOURCE
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.base import Listing
from annotate_storage import schema
from annotate_storage.catalogue import without_frames
from annotate_storage.keys import is_among, picture_keys
from annotate_storage.schema import ARCHIVES, GIVEN, WORDS, SourceFacts
from annotate_storage.store import from_parquet
from annotate_storage.tables import among, as_table, each_of, frame


def record_source(work: Work, request: Request, snapshot: Snapshot, scan: Scan) -> Snapshot:
    """Return the snapshot with a source's stored files replaced by those that the `scan` found.

    Only a command that learns records the labels, so that no other changes the training set.
    """
    source, catalogue, location = request.source_id, snapshot.catalogue, scan.listing.location
    old = catalogue.of_source(source)
    files = scan.files.assign(indexed=request.policy.indexes or bool(old.indexed.any()))
    before, now = (picture_keys(without_frames(own).picture.dropna()) for own in (old, files))
    work.run.removed = len(set(before[~is_among(before, now)]))
    facts = _facts(request, snapshot.sources.get(source) or SourceFacts(location=location))
    if request.policy.learns:
        facts = facts.model_copy(update={"keyword_list": _keyword_list(scan.listing)})
    sources = snapshot.sources | {source: facts}
    # A new model must not be refused for losing photos that someone has just excluded.
    expects_loss = snapshot.manifest.expects_loss or (
        bool(exclusions := scan.listing.exclusions)
        and any(
            exclusions.covering(to_path(url)) or exclusions.covering(image)
            for url, image in old[~among(old.url, files.url)][["url", "image"]].to_numpy()
        )
    )
    archives = ((source, *file, index) for file, index in scan.listing.indexes.items())
    catalogue = catalogue.with_source(source, files=files, archives=frame(ARCHIVES, archives))
    del old
    for replaced in (request.base, snapshot):
        replaced.catalogue.free_memory()
    work.cluster.release_memory()
    catalogue = catalogue.with_keyword_files(source, map(from_parquet, scan.packed_keyword_files))
    snapshot = snapshot.replace(
        catalogue, sources=sources, last_run=work.run.id, expects_loss=expects_loss
    )
    if request.policy.learns:
        shapes = source_shapes(work, request, snapshot, scan)
        work.run.shapes, keywords = len(shapes), frame(GIVEN, _given(request, scan, shapes))
        snapshot = snapshot.replace(
            catalogue.with_source(source, given=keywords, shapes=shapes),
            settings=request.remembered,
        )
        words = frame(WORDS, snapshot.labels().vocabulary.rows())
        snapshot = snapshot.replace(snapshot.catalogue.replace(words=words))
    given, lineage = snapshot.catalogue.keywords, snapshot.labels().vocabulary.lineage
    in_words = among(
        given.keyword, [keyword for keyword in given.keyword.unique() if lineage(keyword)]
    )
    if request.policy.learns:
        _note_containers(
            work, request, given.keyword[~in_words & (given.source == source)].unique()
        )
    work.run.labelled = int(
        among(
            without_frames(files).picture, given.picture[in_words & (given.source == source)]
        ).sum()
    )
    return snapshot


def _facts(request: Request, known: SourceFacts) -> SourceFacts:
    """Return what the manifest is to remember of the source.

    Every command updates `exclude`, but only one that learns updates how keywords are read.
    """
    learns, exclude = request.policy.learns, request.settings.exclude or ()
    names = set(PER_SOURCE) if learns else {"exclude"}
    given = request.settings.model_dump(mode="json", include=names, exclude_defaults=True)
    return SourceFacts(
        location=known.location,
        settings={name: value for name, value in known.settings.items() if name not in names}
        | given,
        learned=known.learned or learns,
        forgotten=[pattern for pattern in known.forgotten if pattern in exclude],
        keyword_list=known.keyword_list,
    )


def _note_containers(work: Work, request: Request, left_out: Collection[str]) -> None:
    """Name those of the keywords `left_out` that the user has not asked to ignore."""
    thesaurus = Thesaurus(left_out, request.settings.synonyms, request.settings.ignore)
    if names := sorted(filter(thesaurus.words, left_out)):
        work.note(
            f"These keywords can be searched for, but are not learned: {some(names)}. They are "
            "containers, are kept out of exports, or are synonyms of no single word."
        )


def _keyword_list(listing: Listing) -> list[str]:
    """Return the source's synonyms and containers, but none that only other photos have."""
    if not listing.keyword_list:
        return []
    return entries_on(listing.keyword_list, {k for one in listing.entries for k in one.keywords})


def _given(request: Request, scan: Scan, shapes: pd.DataFrame) -> Iterator[tuple[str, ...]]:
    """Yield a row of the catalogue's table `given` for each label in the scanned source."""
    settings, source = request.settings, request.source_id
    shown = shapes.groupby("image").keyword.unique().to_dict()
    pictures, blank_is_empty = as_table(scan.files)["picture"], settings.blank_keywords == "none"
    for entry, picture in zip(scan.listing.entries, each_of(pictures), strict=True):
        # A shape says that its picture has the word. A dataset's list of shapes is complete.
        keywords = (*entry.keywords, *shown.get(entry.image, ()))
        is_metadata = scan.listing.reads_metadata and entry.image not in shown
        is_partial = settings.keywording == "partial" if settings.keywording else is_metadata
        says_something = keywords or entry.confirmed or entry.zeros or entry.all_ticked
        if picture is None or not (says_something or blank_is_empty):
            continue
        listed, confirmed = human_keywords(keywords), human_keywords(entry.confirmed)
        is_empty = blank_is_empty and not listed and not confirmed
        said = {
            schema.FROM_PARTIAL_LIST if is_partial else schema.FROM_LIST: listed,
            schema.FROM_REVIEW: confirmed,
            schema.FROM_ZERO: entry.zeros,
            schema.EMPTY_LIST: [""] * is_empty,
            schema.ALL_TICKED: [""] * entry.all_ticked,
        }
        for origin, own in said.items():
            yield from ((source, picture, keyword, origin, entry.image) for keyword in own)
