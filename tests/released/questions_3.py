"""What is asked of the stores of format 3, besides the questions for earlier formats."""

import json

from annotate_app.notebook import Library
from released import questions
from released.archive import REFUSED_SIDECAR
from released.questions import annotate, json_of, opinion, portable, scores, shares

_WORD_EDITS = ["keyword", "examples", "search_only", "threshold", "merged", "description", "groups"]


def of_peoples_work(root, name):
    """All that sources and people have said. No model has a part in it, so no run may change it."""
    store, library = root / name, Library(root / name)
    words = library.words()
    return portable(
        {
            "keywords": questions.peoples_keywords(store),
            # A word that a model knows by its name alone is nobody's work.
            "words": _rows(words[words.examples > 0][_WORD_EDITS]),
            "shapes": [
                shape | {"mask": shares(library.shape_mask(shape["image"], shape["id"]))}
                for shape in _rows(library.shapes().sort_values(["image", "id"]))
            ],
            "history": _rows(library.history().reset_index()[["id", "time", "by", "undone"]]),
            "corrections": _rows(library.corrections()),
            "saved answers": _saved_answers(root, name),
        },
        root,
    )


def of_sources(root, name):
    """What the store knows of its sources' files, and what it makes of them."""
    store = root / name
    lines = ["status", "sources", "words", "check", "duplicates"]
    queries = "fireworks", "port", "Places", "Drachen", "windy", "--like a0.jpg"
    filters = "date:2019-06 camera:pinhole", "rating:4.. text:quay text:tide"
    lines += [f"search {query} --limit 3" for query in queries + filters]
    answers = {line: json_of(store, line) for line in lines}
    answers["keyword list"] = annotate(store, "export", "--format", "keyword-list").splitlines()
    boxes = "--source", root / "boxes/instances.json"
    coco = json.loads(annotate(store, "export", "--format", "coco-objects", *boxes))
    answers["splits"] = {image["file_name"]: image.get("split") for image in coco["images"]}
    answers["crowds"] = [own["bbox"] for own in coco["annotations"] if own["iscrowd"]]
    return portable(answers, root)


def of_taught_models(root, name):
    """A model that has learned from shapes and exclusive words, in its store and exported."""
    answers = {"free text": scores(root / name, "a red coat")}
    for store in (name, f"exported-{name}"):
        library, boxed = Library(root / store), root / "boxes/p2.jpg"
        regions = library.regions(boxed, keywords=["navy"])
        answers[store] = opinion(root / store, "auto", root) | {
            "shortlist": _rows(library.shortlist(root / "new/1.jpg").sort_values("keyword")),
            "sure words": sorted(library.tag(root / "new/1.jpg").keyword),
            "taught region": shares(regions.mask("navy")),
        }
    library = Library(root / name)
    answers["heat maps"] = {
        word: shares(library.heat_map(root / "trip/t1.jpg", word))
        for word in json_of(root / name, "status")["vocabulary"]
    }
    return answers


def of_other_networks(root, name):
    """What the stored weights and tokenizer give. This needs PyTorch."""
    return opinion(root / name, "auto", root) | {"free text": scores(root / name, "red sofa")}


def of_loaded_answers(root):
    """What a new store keeps of the release's file of saved answers."""
    loaded = Library(root / "another").load_answers(root / "answers.json")
    return {"loaded": loaded._asdict(), "kept": _saved_answers(root, "another") | {"store": None}}


def of_removed_suggestions(root):
    """The sidecars of the album, and those of the trip with its video, without the suggestions."""
    annotate(root / "mixed", "export", "--format", "xmp", "--remove", "--source", root / "trip")
    # The sidecar with too many keywords would fill the record.
    trip = [path for path in sorted(root.glob("trip/*.xmp")) if path.name != REFUSED_SIDECAR]
    album = questions.of_sidecars_after(root, "--remove", name="language")
    return album | {"trip": list(map(questions.sidecar, trip))}


#: What only reads, each with the store that it is asked of. The routes are slow to ask, and read
#: nothing of a store that the others do not.
OF_FORMAT_3 = {
    **{topic: asked for topic, asked in questions.OF_FORMAT_2.items() if topic != "routes"},
    "sources": (of_sources, "mixed"),
    "taught models": (of_taught_models, "mixed"),
    "other networks": (of_other_networks, "other-networks"),
}
#: What writes, and so is asked of a fresh copy.
CHANGING = {"loaded answers": of_loaded_answers, "removal": of_removed_suggestions}


def _rows(table):
    return json.loads(table.to_json(orient="records"))


def _saved_answers(root, name):
    path = root / f"saved from {name}.json"
    Library(root / name).save_answers(path)
    saved = json.loads(path.read_bytes())
    path.unlink()
    # A later release may save a newer version of the file.
    return {key: value for key, value in saved.items() if key not in ("version", "checksum")}
