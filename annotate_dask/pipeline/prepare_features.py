"""Preparing a store's backbones: converting a network's weights, or learning codebooks."""

from __future__ import annotations

import io
from importlib import import_module

import pandas as pd
from PIL import Image

from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.features.backbones import Backbone, Backbones
from annotate_dask.features.base import SMALLEST_SIDE
from annotate_dask.features.registry import (
    KINDS,
    NETWORK_KINDS,
    feature_set,
    feature_set_for,
    has_codebooks,
)
from annotate_dask.features.segmentation import segment
from annotate_dask.features.settings import FIXED_BY_SHARDS
from annotate_dask.images.decode import decode
from annotate_dask.io.isolation import isolated
from annotate_dask.pipeline.request import Request
from annotate_dask.pipeline.scan import Scan
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.feature_list import FeatureList
from annotate_storage.keys import first_of_each
from annotate_storage.records import content_name
from annotate_storage.tables import where

#: The number of pictures from which codebooks are learned.
CODEBOOK_IMAGES = 600
#: The number of parts into which that sample is cut. It does not depend on the workers, since
#: k-means would then round differently, and find other codebooks.
CODEBOOK_PARTS = 8
#: A run advises new codebooks once the collection has grown by this factor.
OUTGROWN_AT = 4


def prepare_features(work: Work, request: Request, snapshot: Snapshot, scan: Scan) -> Snapshot:
    """Return the snapshot with the requested backbones, preparing those that the store lacks.

    If the backbones change, the snapshot loses its models and its vector index. A new store's
    backbones are published at once. An existing store answers as before until the run has ended.
    """
    had, kept = snapshot.manifest.features, request.kept_backbones
    if request.policy.learns:
        snapshot = snapshot.replace(awaits_language=request.awaits_language)
    if not had:
        snapshot = work.move_pointer(snapshot)
    files = scan.with_other_files(snapshot.catalogue)
    names = tuple(
        kept[kind]
        if kind in kept and not (request.asked.rebuild_codebooks and KINDS[kind].has_codebooks)
        else _prepare(work, request, kind, files)
        for kind in request.feature_set.by_kind
    )
    features = FeatureList(names)
    if request.policy.learns:
        for backbone in Backbones(work.store, features):
            if notice := backbone.unfitted_notice():
                work.note(notice)
    if features == snapshot.manifest.features:
        return snapshot
    snapshot = snapshot.replace(
        feature_set=str(request.feature_set),
        features=features,
        settings=request.remembered,
        likeness=None,
        vectors=None,
        models={},
        newest={},
    )
    return snapshot if had else work.move_pointer(snapshot)


def note_outgrown_codebooks(work: Work, snapshot: Snapshot) -> None:
    """Advise rebuilding the codebooks if the collection has grown much since they were learned."""
    if not has_codebooks(snapshot.manifest.features):
        return
    now = snapshot.catalogue.files.picture.nunique()
    for backbone in snapshot.backbones:
        then = backbone.record.facts["collection"]
        if backbone.kind.has_codebooks and now >= OUTGROWN_AT * then:
            work.note(
                f"The collection has outgrown its codebooks' sample: it has {now:,} pictures, and "
                f"had {then:,}. `annotate run --rebuild-codebooks` learns new ones and describes "
                "all again."
            )


def distinct_pictures(files: pd.DataFrame) -> pd.DataFrame:
    """Return one readable file of each picture, in order of id, which is a random order."""
    readable = where(files[["picture", "url"]], files.picture.notna())
    return readable.iloc[first_of_each(readable.picture)]


def _prepare(work: Work, request: Request, kind: str, files: pd.DataFrame) -> str:
    """Store one backbone and return its name, a hash by which an interrupted run finds it again."""
    everyone, settings = distinct_pictures(files), request.settings
    sample = everyone.head(CODEBOOK_IMAGES)
    fixed = settings.model_dump(mode="json", include={*FIXED_BY_SHARDS, *KINDS[kind].settings})
    drawn = settings.seed, sample.picture.tolist(), len(everyone)
    name = f"{kind}-{content_name(fixed, KINDS[kind].has_codebooks and drawn)}"
    backbone = Backbone(work.store, name)
    if not backbone.record.is_complete():
        urls = sample.url.tolist()
        parts = [urls[i::CODEBOOK_PARTS] for i in range(min(CODEBOOK_PARTS, len(urls)))]
        with work.cluster.progress.stage(f"prepare {kind}"):
            try:
                spread = work.cluster.spread(parts)
                if KINDS[kind].text_encoder:  # The workers would idle through this long step.
                    slots = work.cluster.spread(range(work.cluster.n_slots))
                    slots.map("get-ready", _get_ready_to_describe)
                encoder = feature_set_for(kind, settings).prepare(spread, settings)
                backbone.save(encoder, spread, len(everyone))
            except UnreadableImage as error:
                raise InputError(f"{request.listing.location}: {error}") from None
            work.cluster.catch_up()
    return name


def _get_ready_to_describe(_: int) -> None:
    """Load the libraries that describing needs, and start this thread's process for decoding."""
    import_module("annotate_dask.pipeline.describe")
    for kind in NETWORK_KINDS:
        feature_set(kind)
    Image.new("RGB", (SMALLEST_SIDE,) * 2).save(blank := io.BytesIO(), "JPEG")
    segment(isolated(decode, blank.getvalue()).rgb, 1.0)
