"""`tag` with an exported model: in this process, and without writing to any store."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

from toolz import partition_all

from annotate_dask import drawing
from annotate_dask.annotators.base import Inputs
from annotate_dask.cluster.progress import Progress
from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.export.tag_outputs import PictureWriter, Tagged, TagOptions
from annotate_dask.export.tagger import Tagger
from annotate_dask.images.decode import Picture, decode
from annotate_dask.io.files import read_bytes
from annotate_dask.io.isolation import isolated
from annotate_dask.metadata.sidecar_orientation import sidecar_orientation
from annotate_dask.numerics.arrays import Pixels
from annotate_dask.settings import FOR_LISTING, Settings
from annotate_dask.snapshot.model_version import Served
from annotate_dask.snapshot.pictures import PICTURES_AT_ONCE, decode_for, unstored_batch
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.entries import Entry
from annotate_dask.sources.keyword_files import KeywordFile, KeywordReader
from annotate_dask.sources.listing import read_source
from annotate_storage.schema import Run, Skipped


class _Photo(NamedTuple):
    entry: Entry
    orientation: int | None
    picture: Picture

    def for_overlay(self) -> Pixels:
        return isolated(
            decode, read_bytes(self.entry.url), drawing.OVERLAY_SIDE, self.orientation
        ).rgb


def tag_source(
    snapshot: Snapshot,
    model: Served,
    location: str,
    options: TagOptions,
    settings: Settings,
    progress: Progress,
) -> tuple[list[Tagged], Run]:
    """With a record of what was done, which is kept nowhere."""
    source = read_source(location, **settings.model_dump(include=set(FOR_LISTING)))
    tagger, images = Tagger.of(snapshot, model, options, settings.precision), len(source.entries)
    options.check(model, tagger.names, [source.location])
    run = Run(id="", command="tag", source=source.location, started="", images=images)
    writer = options.prepare_pictures(
        (e.image for e in source.entries), (e.url for e in source.entries), tagger.classes
    )
    tagged: list[Tagged] = []
    with progress.stage("tag"):
        started = time.monotonic()
        for entries in partition_all(PICTURES_AT_ONCE, source.entries):
            photos = []
            for entry in entries:
                try:
                    photos.append(_read(snapshot, entry))
                except UnreadableImage as error:
                    run.skipped.append(Skipped(image=entry.image, reason=str(error)))
            tagged += _tag(snapshot, tagger, photos, writer) if photos else []
            progress.update("tag", len(tagged), images, time.monotonic() - started)
    if not tagged:
        first = run.skipped[0]
        raise InputError(f"{source.location}: no image can be read ({first.image}: {first.reason})")
    run.tagged = len(tagged)
    options.write_table(tagged)
    return tagged, run


def _read(snapshot: Snapshot, entry: Entry) -> _Photo:
    urls = (entry.url, *entry.sidecars) if entry.sidecars else ()
    files = {url: KeywordReader().refresh(KeywordFile(url)).metadata for url in urls}
    orientation = sidecar_orientation(entry.url, entry.sidecars, files)
    return _Photo(entry, orientation, decode_for(snapshot, read_bytes(entry.url), orientation))


def _tag(
    snapshot: Snapshot, tagger: Tagger, photos: Sequence[_Photo], writer: PictureWriter
) -> list[Tagged]:
    with unstored_batch(snapshot, *(photo.picture for photo in photos)) as batch:
        inputs = Inputs(batch)
        answers = tagger.answers(
            inputs, tagger.model.predict(inputs), lambda n: photos[n].for_overlay()
        )
        return [
            a.written(photo.entry.image, writer) for photo, a in zip(photos, answers, strict=True)
        ]
