"""What is asked of the frozen stores, through the public surface alone.

The same functions recorded the release's answers. Each gives JSON by question.
"""

import csv
import io
import json
import shlex
import warnings
from contextlib import contextmanager
from xml.etree import ElementTree

import httpx
import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask
from typer.testing import CliRunner

import harness
import servers
from annotate_app.cli import app
from annotate_app.notebook import Library
from released.archive import SIZES, STORES, STORES_OF_2, WRITTEN_IN, put_in_service

WITHOUT_REGIONS = (
    *("relevance", "tagprop", "global-segprop"),
    *("tagprop-times-global-segprop", "tagprop-global-segprop"),
)
QUERIES = ("sea", "boat", "Tree grass", "sky -sea", "holiday")
#: Pictures of both trained stores.
PICTURES = ("03.jpg", "01.jpg", "06.jpg", "09.jpg", "31.gif", "32.avif")
#: All on which people have decided, in any store.
DECIDED = (*PICTURES, "02.jpg", "04.jpg", "12.jpg", "15.jpg", "18.jpg")
_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_KEYWORD_FIELDS = (
    "{http://purl.org/dc/elements/1.1/}subject",
    "{http://ns.adobe.com/lightroom/1.0/}hierarchicalSubject",
)


def annotate(store, *arguments):
    arguments = [*map(str, arguments), "--store", str(store)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def of_commands(root, name):
    """What the commands read from the store."""
    store, commands = root / name, ["status", "models"]
    if name != "untrained":
        commands += [f"search {query} --limit 8" for query in QUERIES]
        commands += [f"search {words} --like day/03.jpg --limit 5" for words in ("", "sand")]
        commands += ["audit", "audit --model rstm"]
    answers = {line: json_of(store, line) for line in commands}
    if name != "untrained":
        rows = csv.DictReader(io.StringIO(annotate(store, "export", "--format", "csv")))
        answers["export csv"] = [
            row | {"score": row["score"] and float(row["score"])} for row in rows
        ]
        lines = annotate(store, "export", "--format", "jsonl", "--top", 2).splitlines()
        answers["export jsonl"] = list(map(json.loads, lines))
        answers["Library.search"] = Library(store).search("sea -boat", limit=5).to_dict("records")
    return portable(answers, root)


def of_models(root, name):
    """What takes a stored model, or the stored features, to work out."""
    store, new = root / name, root / "new/1.jpg"
    models = json_of(store, "status")["models"]
    answers = {model: opinion(store, model, root) for model in models}
    answers["best words"] = Library(store).tag(new, top=3).to_dict("records")
    answers["sure words"] = Library(store).tag(new).to_dict("records")
    answers["like a new picture"] = json_of(store, "search --limit 3 --like", new)
    answers["explain"] = json_of(store, "explain --limit 3 day/03.jpg sky")
    answers["explain a new picture"] = json_of(store, "explain --limit 3 --model rstm", new, "sky")
    coco = json.loads(annotate(store, "export", "--format", "coco", "--source", root / "guests"))
    for annotation in coco["annotations"]:
        # A single pixel can move the box, and changes the runs.
        mask = _decode(annotation["segmentation"])
        annotation.update(segmentation=shares(mask), area=annotation["area"] / mask.size)
        annotation["bbox"] = len(annotation["bbox"])
    answers["export coco"] = coco
    return portable(answers, root)


def of_curating(root, name):
    """What people have done to the words, and what search reads of the files. Since format 2."""
    lines = ["words", "check", "sources", "search cottage --limit 3"]
    lines += ["search sky date:2019 --limit 3", "search 'to print' --limit 3"]
    return portable({line: json_of(root / name, line) for line in lines}, root)


def of_language(root, name):
    """Free text, and the model that was exported. Since format 2."""
    return {
        "free text": scores(root / name, "a red coat"),
        "exported": opinion(root / "exported", "auto", root),
    }


def of_scores(root, name):
    """Some that are stored, and those of new pictures."""
    answers = {query: scores(root / name, query) for query in ("sea", "sky sun")}
    for model in json_of(root / name, "status")["models"]:
        table = Library(root / name).tag(root / "new/1.jpg", top="all", model=model)
        answers[model] = sorted(table[["keyword", "score"]].values.tolist())[-10:]
    return portable(answers, root)


def of_other_versions(root, name):
    """The versions that are kept and could be restored. This changes the store."""
    store, answers = root / name, {}
    features = json.loads((store / "annotate-store.json").read_bytes())["features"]
    for version in json_of(store, "models"):
        facts = json.loads((store / "models" / version["version"] / "zarr.json").read_bytes())
        if not version["in_service"] and facts["attributes"]["card"]["features"] == features:
            put_in_service(store, version["model"], version["version"])
            answers[version["version"]] = opinion(store, version["model"], root)
    return answers


def of_routes(root, name):
    with _api(root / name) as get:
        routes = ["overview", "words", "runs", "doubts?limit=5", "pictures?limit=100"]
        routes += ["questions?word=holiday&limit=1", "search?q=holiday&limit=3"]
        ids = picture_ids(get("pictures?limit=100").json())
        first = ids[PICTURES[0]]
        routes += [f"pictures/{ids[image]}" for image in PICTURES if image in ids]
        pictures = [f"pictures/{first}/thumbnail", f"pictures/{first}/large"]
        if name != "untrained":
            routes += [f"search?q=sea&origin={origin}&limit=4" for origin in ("human", "suggested")]
            routes += [f"search?like={first}&limit=3&offset=1", f"pictures/{first}/why?word=sky"]
            pictures += [f"pictures/{first}/region?word=sky"]
        answers = {route: get(route).json() for route in routes}
        for route in pictures:
            image = Image.open(io.BytesIO(get(route).content))
            last_band = np.asarray(image)[..., -1] / 255
            answers[route] = [image.format, image.size, shares(last_band)]
    return portable(answers, root)


def of_next_run(root, name):
    """What people have said, once a run has gone over the store."""
    store, (source, features) = root / name, (STORES | STORES_OF_2)[name]
    harness.run(root / source, store, models=(), features=features, **SIZES)
    status = json_of(store, "status")
    answers = {
        "described": status["last_run"]["described"],
        "removed": status["last_run"]["removed"],
        "counts": {key: status[key] for key in ("sources", "images", "labelled", "indexed")},
        "skipped": [file["image"] for file in status["skipped"]],
        "models": sorted(status["models"]),
        "examples": _examples(status),
        "people's keywords": peoples_keywords(store),
        "decisions": _decisions(store),
    }
    return portable(answers, root)


def of_sidecars_in_a_new_store(root):
    """What another store learns from the album, which has the release's sidecars."""
    store = root / "another"
    harness.run(root / "album", store, models=["tagprop"], features="classic", **SIZES)
    examples = _examples(json_of(store, "status"))
    return {"examples": examples, "people's keywords": peoples_keywords(store)}


def of_sidecars_after(root, *options, name="classic"):
    """Each sidecar's keywords after an export from the store that wrote them."""
    annotate(root / name, "export", "--format", "xmp", "--source", root / "album", *options)
    return {"sidecars": [sidecar(path) for path in sorted((root / "album").rglob("*.xmp"))]}


#: What only reads, each with the store that it is asked of.
OF_FORMAT_2 = {
    "commands": (of_commands, "language"),
    "routes": (of_routes, "language"),
    "models": (of_models, "language"),
    "curating": (of_curating, "language"),
    "language": (of_language, "language"),
    "thinned scores": (of_scores, "many-words"),
    "classic scores": (of_scores, "no-networks"),
}


def picture_ids(hits):
    return {hit["image"].rpartition("/")[2]: hit["picture"] for hit in hits}


@contextmanager
def _api(store):
    with (
        servers.serving(store, "--read-only") as server,
        httpx.Client(base_url=f"{server.url}/api", timeout=120, trust_env=False) as client,
    ):
        yield lambda route: client.get(route).raise_for_status()


def _decisions(store):
    """By the file's name, since a run may give a picture another id."""
    with _api(store) as get:
        ids = picture_ids(get("pictures?limit=100").json())
        pictures = {
            image: get(f"pictures/{ids[image]}").json() for image in DECIDED if image in ids
        }
    return {
        image: {"human": picture["human"], "rejected": picture["rejected"]}
        for image, picture in pictures.items()
    }


def json_of(store, line, *arguments):
    return json.loads(annotate(store, *shlex.split(line), *arguments, "--json"))


def scores(store, query):
    hits = Library(store).search(query, limit=100)
    return dict(zip(hits.image, hits.score.tolist(), strict=True))


def opinion(store, model, root):
    library, first, second = Library(store), root / "new/1.jpg", root / "new/2.jpg"
    tags = (library.tag(image, top="all", model=model) for image in (first, second))
    found = {"scores": [sorted(table[["keyword", "score"]].values.tolist()) for table in tags]}
    if model not in WITHOUT_REGIONS:
        regions = library.regions(first, model=model)
        found["regions"] = [[w, *shares(regions.mask(w))] for w in sorted(regions.vocabulary)]
    return found


def shares(mask):
    """How much of the whole picture, of its top half and of its left half is covered."""
    height, width = mask.shape
    return [float(part.mean()) for part in (mask, mask[: height // 2], mask[:, : width // 2])]


def _decode(runs):
    # pycocotools calls NumPy in a way that NumPy 2 warns of.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return coco_mask.decode(runs)


def _examples(status):
    return sorted([word["keyword"], word["examples"]] for word in status["words"])


def peoples_keywords(store):
    table = Library(store).keywords()
    by_image = table[table.origin != "suggested"].groupby(["image", "origin"]).keyword
    return [[*key, sorted(keywords)] for key, keywords in by_image]


def sidecar(path):
    tree = ElementTree.parse(path)
    fields = (tree.findall(f".//{field}//{_RDF}li") for field in _KEYWORD_FIELDS)
    return [path.name, *(sorted(item.text for item in items) for items in fields)]


def portable(answers, root):
    return json.loads(json.dumps(answers).replace(json.dumps(root.as_posix())[1:-1], WRITTEN_IN))
