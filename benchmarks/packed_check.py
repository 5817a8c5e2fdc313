"""`coco-sample` as a folder, as tar shards and as Parquet shards: do they give the same results?

Each form is learned and evaluated in a copy of one store, so that the photos are described only
once. A few photos are then described again from each form, and their arrays are compared.
"""

import io
import json
import shutil
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import bench
from annotate_dask.pipeline import commands
from annotate_dask.pipeline.describe import describe_new
from annotate_dask.pipeline.executor import Executor
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.schema import BASE_COLUMNS, DESCRIPTOR_COLUMNS
from annotate_storage.shards import FOLDER, Shard

DATA, PACKED = bench.DATA / "coco-sample", bench.WORK / "packed"
DESCRIBED = bench.WORK / "coco-dinov2+siglip2"
PHOTOS_PER_SHARD, N_DESCRIBED_AGAIN = 100, 8


def write_folder(rows, path):
    for row in rows:
        shutil.copyfile(row["image"], path.with_name(row["image"].name))
        path.with_name(f"{row['image'].stem}.txt").write_text(row["keywords"])


def write_tar(rows, path):
    with tarfile.open(path.with_suffix(".tar"), "w") as archive:
        for row in rows:
            labels = json.dumps({"keywords": row["keywords"].split(";")}).encode()
            for suffix, data in ((".jpg", row["image"].read_bytes()), (".json", labels)):
                header = tarfile.TarInfo(row["image"].stem + suffix)
                header.size = len(data)
                archive.addfile(header, io.BytesIO(data))


def write_parquet(rows, path):
    """As Hugging Face writes it, with numbers for the classes."""
    names = (DATA / "classes.txt").read_text().splitlines()
    records = [
        {
            "image": {"bytes": row["image"].read_bytes(), "path": row["image"].name},
            "labels": [names.index(word) for word in row["keywords"].split(";") if word],
        }
        for row in rows
    ]
    labels = {"feature": {"names": names, "_type": "ClassLabel"}, "_type": "List"}
    metadata = {"huggingface": json.dumps({"info": {"features": {"labels": labels}}})}
    table = pa.Table.from_pylist(records).replace_schema_metadata(metadata)
    pq.write_table(table, path.with_suffix(".parquet"))


def write_form(write, folder):
    for split in ("train", "test"):
        rows = bench.read_rows(DATA / f"{split}.csv")
        (folder / split).mkdir(parents=True)
        for start in range(0, len(rows), PHOTOS_PER_SHARD):
            write(rows[start : start + PHOTOS_PER_SHARD], folder / split / f"{start:05}")


def results_of(folder):
    """The test mAP, the training photos' scores, and the arrays of a few photos."""
    store = str(shutil.copytree(DESCRIBED, folder / "store"))
    for source in Snapshot.open(store).sources.locations:
        commands.forget_source(Executor(None), store, source)
    options = {"settings": {"keywords_from": ["txt"]}}
    commands.train(Executor(None), str(folder / "train"), store, **options)
    commands.run(Executor(None), str(folder / "train"), store, **options)
    evaluation = commands.evaluate(Executor(None), str(folder / "test"), store, **options)
    snapshot = Snapshot.open(store)
    collection = Collection(snapshot)
    order = np.argsort(collection.files["image"].to_pylist())
    scores = [collection.word_scores(word).log_odds[order] for word in collection.words().ids]

    some = snapshot.catalogue.files.sort_values("image")[:N_DESCRIBED_AGAIN]
    describe_new(Work(snapshot.store, "run"), snapshot.manifest.features, some, prefix="again-")
    (name,) = (one for one in snapshot.store.children(FOLDER) if one.startswith("again-"))
    shard = Shard(snapshot.store, name)
    records = [shard.base, *map(shard.descriptors, snapshot.manifest.features.by_kind.values())]
    columns = BASE_COLUMNS | DESCRIPTOR_COLUMNS
    arrays = [record.read(column) for record in records for column in columns if record.has(column)]
    return evaluation.table()[1][1:], np.array(scores), arrays, evaluation.table()[0][1:]


if __name__ == "__main__":
    if not DESCRIBED.exists():
        commands.run(Executor(None), str(DATA / "train.csv"), str(DESCRIBED))
        commands.evaluate(Executor(None), str(DATA / "test.csv"), str(DESCRIBED))
    shutil.rmtree(PACKED, ignore_errors=True)
    results = {}
    for form, write in {"folder": write_folder, "tar": write_tar, "parquet": write_parquet}.items():
        write_form(write, PACKED / form)
        results[form] = results_of(PACKED / form)
    _, loose_scores, loose_arrays, headings = results["folder"]
    rows = [
        [
            form,
            *figures,
            f"{np.abs(scores - loose_scores).max():.1g}",
            f"{sum(map(np.array_equal, arrays, loose_arrays))} of {len(loose_arrays)}",
        ]
        for form, (figures, scores, arrays, _) in results.items()
    ]
    headings = ["Form", *headings, "Largest difference in log-odds", "Equal arrays"]
    bench.print_table("coco-sample in three forms", headings, rows)
