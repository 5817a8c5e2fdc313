"""Describing the pictures that the store does not have yet, one shard a task."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple

import pandas as pd

from annotate_dask import persistence, registry
from annotate_dask.cluster.cache import kept
from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.features.base import Columns, FeatureSet
from annotate_dask.images.decoding import Picture, decode
from annotate_dask.images.files import read_bytes
from annotate_dask.images.identity import picture_id
from annotate_dask.images.isolation import isolated
from annotate_dask.pipeline.job import Job
from annotate_dask.pipeline.scanning import require_readable
from annotate_storage import Store
from annotate_storage.records import Record, content_name
from annotate_storage.schema import Skipped
from annotate_storage.shards import Described, Shard
from annotate_storage.store import new_id

CODEBOOK_IMAGES = 600


def prepare_features(job: Job) -> None:
    """Give a new store its codebooks or its network. They are published at once, and then fixed."""
    if job.manifest.features is not None:
        return
    # Pictures are named by a hash, so the first few in order of name are a random sample.
    urls = _distinct(job.files).url.head(CODEBOOK_IMAGES).tolist()
    with job.cluster.progress.stage(f"prepare {job.feature_set}"):
        sample = job.cluster.spread([urls[rows] for rows in job.cluster.cut(len(urls), 150)])
        try:
            features = registry.feature_set(job.feature_set).prepare(sample, job.settings)
        except UnreadableImage as error:
            raise InputError(f"{job.source.location}: {error}") from None
        name = f"{job.feature_set}-{new_id()}"
        job.store.publish(job.manifest)
        persistence.save(_record(job.store, name), features)
    job.amend(feature_set=job.feature_set, features=name, settings=job.settings.to_remember())
    job.store.publish(job.manifest)


def describe(job: Job) -> None:
    """Describe the source's new pictures, and name the files that cannot be decoded."""
    features = job.manifest.features
    job.catalogue = job.catalogue.with_finished_shards(job.store, features)
    new = _distinct(job.files)
    new = new[~new.picture.isin(job.catalogue.pictures.picture)]
    todo = list(zip(new.picture, new.url, strict=True))
    parts = [todo[rows] for rows in job.cluster.cut(len(todo), job.settings.shard_size)]
    problems: dict[str, str] = {}
    with job.cluster.progress.stage("describe"):
        for failed in job.cluster.stream("describe", _describe_shard, parts, job.store, features):
            problems |= failed
    job.catalogue = job.catalogue.with_finished_shards(job.store, features)

    files, failed_now = job.files, job.files.picture.isin(problems)
    job.files = files.assign(
        problem=files.problem.mask(failed_now, files.picture.map(problems)),
        picture=files.picture.mask(failed_now),
    )
    require_readable(job)
    unreadable = job.files[job.files.picture.isna()]
    job.run.described = len(todo) - len(problems)
    job.run.images = len(job.files) - len(unreadable)
    job.run.skipped = [Skipped(image=f.image, reason=f.problem) for f in unreadable.itertuples()]


@kept
def load_features(store: Store, name: str) -> FeatureSet:
    record = _record(store, name)
    return persistence.load(record, registry.feature_set(record.facts()["tree"]["kind"]))


def described(features: FeatureSet, name: str, picture: Picture) -> Described:
    columns: Columns = features.describe(picture.rgb)
    n_segments = int(columns["segment_map"].max()) + 1
    return Described(name, picture.width, picture.height, n_segments, columns)


def write_shard(
    shard: Shard, pictures: Sequence[Described], features: FeatureSet, name: str
) -> None:
    layouts = {level: list(map(astuple, layout)) for level, layout in features.layouts.items()}
    shard.write(pictures, name, layouts)


def _record(store: Store, name: str) -> Record:
    return Record(store, f"features/{name}")


def _distinct(files: pd.DataFrame) -> pd.DataFrame:
    return files.dropna(subset="picture").drop_duplicates("picture").sort_values("picture")


def _describe_shard(todo: Sequence[tuple[str, str]], store: Store, name: str) -> dict[str, str]:
    """Write one shard of (picture, url) pairs, and return why some could not be read."""
    features = load_features(store, name)
    pictures, problems = [], {}
    for picture, url in todo:
        try:
            data = read_bytes(url)
            if isolated(picture_id, data) != picture:
                raise UnreadableImage("changed during the run")
            decoded = isolated(decode, data, features.decode_size)
            pictures.append(described(features, picture, decoded))
        except UnreadableImage as error:
            problems[picture] = str(error)
    if pictures:
        shard = Shard(store, content_name(name, [one.picture for one in pictures]))
        write_shard(shard, pictures, features, name)
    return problems
