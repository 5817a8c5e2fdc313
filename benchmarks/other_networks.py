"""Other networks than the default ones, and stores that two runtimes have described.

Parts: [scales] [compare=NETWORK[=COLLECTION]] [runtimes[=COLLECTION]]. They need the `torch` extra.
"""

import shutil
import sys
import tempfile

import bench
from annotate_dask.features import measured_constants
from annotate_dask.features.backbones import Backbone
from annotate_dask.features.registry import DEFAULT_FEATURES, NETWORK_KINDS, feature_set
from annotate_dask.pipeline import commands
from annotate_dask.pipeline.executor import Executor
from annotate_dask.settings import Settings
from annotate_dask.sources.pictures import decode_file
from annotate_storage import Store
from bench import DATA, WORK, print_table
from trials import FOLDERS, SPECIALIST_FOLDERS, with_descriptors_of

N_PHOTOS = 48
FIGURES = {"Test mAP": "map", "mIoU of the regions": "miou"}


def scales():
    """The default networks' scales, against which those of any other network are measured."""
    rows = bench.read_rows(DATA / "coco-sample/train.csv")[:N_PHOTOS]
    with tempfile.TemporaryDirectory() as folder:
        for kind in NETWORK_KINDS:
            backbone, encoder = (
                Backbone(Store.at(folder), kind),
                feature_set(kind).prepare(None, Settings()),
            )
            photos = [decode_file(str(row["image"]), encoder.decode_size).rgb for row in rows]
            views = encoder.embed(photos), encoder.embed(list(map(measured_constants.crop, photos)))
            if backbone.kind.text_encoder:
                backbone.save(encoder, None, 0)
                print(measured_constants.language_scales(*views, backbone.text_encoder()))
            else:
                print(measured_constants.patch_scales(*views))


def learn(store, collection, **options):
    """Train on a collection in this process, and return the figures on its test pictures."""
    folder, location = DATA / (FOLDERS | SPECIALIST_FOLDERS)[collection], str(WORK / store)
    settings = {"blank_keywords": "none"} | options.pop("settings", {})
    commands.train(Executor(), str(folder / "train.csv"), location, settings=settings, **options)
    test = str(folder / "test.csv")
    figures = commands.evaluate(Executor(), test, location, settings=settings).results[0].figures()
    return [figures[name] for name in FIGURES.values()]


def compare(network, only=None):
    """A network in the place of DINOv2-small, beside the default SigLIP 2."""
    rows = []
    for collection in [only] if only else ["leaves", "tiles"]:
        described = WORK / f"{collection}-{DEFAULT_FEATURES}"
        if not described.exists():
            learn(described.name, collection)
        store = with_descriptors_of(described)
        rows.append([collection, *learn(store, collection, features=f"{network}+siglip2")])
    print_table(network, ["Collection", *FIGURES], rows)


def runtimes(collection="coco"):
    """The default networks in ONNX Runtime, in PyTorch, and in each for every other shard."""
    rows, stores = [], {}
    for name, runtime in (("ONNX Runtime", "auto"), ("PyTorch", "pytorch")):
        stores[name] = WORK / f"{collection}-runtime-{runtime}"
        settings = {"runtime": runtime, "device": "cpu", "shard_size": 16}
        rows.append([name, *learn(stores[name].name, collection, settings=settings)])
    mixed = WORK / with_descriptors_of(stores["ONNX Runtime"])
    for folder in (mixed / "descriptors").iterdir():
        for shard in sorted(folder.iterdir())[::2]:
            shutil.rmtree(shard)
            shutil.copytree(stores["PyTorch"] / shard.relative_to(mixed), shard)
    rows.append(["Half by each", *learn(mixed.name, collection)])
    print_table(collection, ["Described by", *FIGURES], rows)


if __name__ == "__main__":
    parts = {one.__name__: one for one in (scales, compare, runtimes)}
    for name, *arguments in (word.split("=") for word in sys.argv[1:]):
        parts[name](*arguments)
