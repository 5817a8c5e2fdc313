"""Stores for experiments, which share the descriptors of a collection's own store."""

import os
import shutil

import bench
from annotate_dask.export.results import Results
from annotate_dask.features.registry import DEFAULT_FEATURES
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import Store
from annotate_storage.schema import Manifest
from bench import DATA, WORK

FOLDERS = {"msrc21": "msrc21", "coco": "coco-sample", "siftflow": "siftflow", "corel5k": "corel5k"}
SPECIALIST_FOLDERS = {"tiles": "tile-defects", "leaves": "coffee-leaves", "aerial": "aerial"}
#: All other words of MSRC-21 count as objects.
STUFF = {"grass", "sky", "water", "road"}
NAMINGS = {"names": lambda _, word: word, "numbers": lambda number, _: f"item {number}"}


def with_descriptors_of(described):
    """Make a store that has another's descriptors and nothing else, and return its name."""
    name = bench.fresh(f"{described.name}-trial")
    for part in ("features", "shards", "descriptors"):
        shutil.copytree(described / part, WORK / name / part, copy_function=os.link)
    fields = Store.open(described).manifest().model_dump()
    kept = {field: fields[field] for field in ("feature_set", "features", "settings")}
    Store(str(WORK / name)).publish(Manifest(**kept))
    return name


class Trial:
    """A store that has a collection's descriptors and nothing else, and the true keywords."""

    def __init__(self, flows, collection):
        self.flows, self.folder = flows, DATA / (FOLDERS | SPECIALIST_FOLDERS)[collection]
        described = WORK / f"{collection}-{DEFAULT_FEATURES}"
        if not described.exists():
            flows.train(self.folder / "train.csv", described.name, ["auto"])
            flows.evaluate(self.folder / "test.csv", described.name, ["auto"])
        self.name = with_descriptors_of(described)
        only = set(Store.open(described).manifest().settings.get("vocabulary", ()))
        self.train, self.test = (
            {
                str(row["image"]): {w for w in row["keywords"].split(";") if w in (only or w) and w}
                for row in bench.read_rows(self.folder / table)
            }
            for table in ("train.csv", "test.csv")
        )
        self.truth = self.train | self.test

    def learn(self, command, keywords, **settings):
        rows = [
            {"image": image, "keywords": ";".join(sorted(own))} for image, own in keywords.items()
        ]
        table = bench.write_rows(WORK / "trial.csv", rows)
        settings = {"vocabulary": None, "keyword_separator": ";"} | settings
        getattr(self.flows, command)(table, self.name, ["auto"], **settings)

    def open(self):
        return Collection(Snapshot.open(WORK / self.name))

    def suggested(self):
        results = Results(self.open().snapshot, Choice())
        return {r.url: {k.keyword for k in r.keywords if k.origin == "suggested"} for r in results}
