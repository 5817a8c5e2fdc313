"""Export a model as a folder of its own: a store without sources, pictures, labels or paths."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from scipy.special import logit

from annotate_dask.annotators.papers import references
from annotate_dask.export.overwrite_guard import writing_folder
from annotate_dask.export.request import ExportRequest
from annotate_dask.features.settings import NAMING_WEIGHTS, without_path
from annotate_dask.keywords import LEVEL_MARK, last_name, levels, normalise
from annotate_dask.settings import PER_SOURCE
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.model_version import ModelVersion
from annotate_dask.snapshot.predictor import Predictor
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.snapshot.thresholds import usual_thresholds
from annotate_storage import Store, persistence
from annotate_storage.catalogue import Catalogue
from annotate_storage.decisions import WORD_EDITS, WordEdit
from annotate_storage.model_versions import model_record
from annotate_storage.records import Record
from annotate_storage.schema import DESCRIPTOR_COLUMNS, WORDS, Manifest, ModelCard
from annotate_storage.shards import Shard
from annotate_storage.tables import frame

_PRIVATE_SETTINGS = ("ignore", "one_of", "synonyms", "vocabulary", "words", *PER_SOURCE)


def export_model(request: ExportRequest) -> None:
    """Write the model that the request names, or the store's default model."""
    write_model(request.snapshot, request.snapshot.model(request.model), request.out)
    request.say(f"The model is in {request.out}")


def write_model(snapshot: Snapshot, model: ModelVersion, out: str) -> None:
    """Write a model to the folder `out`, which `annotate tag` accepts as a store."""
    name, features = model.card.name, snapshot.manifest.features
    words = ModelWords.of(snapshot, model)
    settings = _exported_settings(snapshot.manifest.settings)
    settings |= {"words": list(words.keywords.values()), "synonyms": words.synonyms}
    settings |= {"one_of": words.groups} if words.groups else {}
    with writing_folder(out, "model") as draft:
        store = Store(draft.absolute().as_posix())
        for backbone in snapshot.backbones:
            backbone.export_to(store)
        card = _card(snapshot, model, words).model_dump()
        persistence.save(model_record(store, model.version), model.trained, card=card)
        _copy_references(snapshot, model, store)
        if words.edits:
            WORD_EDITS.add(store, words.edits)
        Catalogue(store, None, words=frame(WORDS, words.keywords.items())).write("words")
        store.publish(
            Manifest(
                settings=settings,
                feature_set=snapshot.manifest.feature_set,
                features=features,
                catalogue="words",
                models={name: model.version},
                last_trained=[name],
                is_model=True,
            )
        )


def _card(snapshot: Snapshot, model: ModelVersion, words: ModelWords) -> ModelCard:
    """Make the exported model's card (its metadata), with the words' current names and thresholds.

    The answers to spot checks are not exported, so the correction that they make to a word's
    threshold is added to that word's `margin`.
    """
    collection, precision = Collection(snapshot), snapshot.settings.precision
    usual = usual_thresholds(collection, model, precision)
    margins = logit(Predictor.of(collection, model).thresholds.clip(max=1)) - logit(usual)
    qualities = [
        word.model_copy(
            update={"keyword": name, "id": normalise(name), "failed": math.isinf(margin)}
            | ({} if math.isinf(margin) else {"margin": word.margin + margin})
        )
        for word, name, margin in zip(model.card.words, words.names, margins.tolist(), strict=False)
    ]
    settings = _exported_settings(model.card.settings)
    # An objection to the model may name words that it has lost.
    groups = [group.calibration for group in collection.groups_of(model)]
    update = {"words": qualities, "settings": settings, "objection": None, "groups": groups}
    return model.card.model_copy(update=update)


def _copy_references(snapshot: Snapshot, model: ModelVersion, store: Store) -> None:
    """Copy the training images' descriptors, for a model that compares pictures with them."""
    source, features = snapshot.store, snapshot.manifest.features.names
    for own in (
        references.load_references(source, name) for name in model.card.references.values()
    ):
        for name in ("references", *own.parts):
            old = Record(source, f"{references.FOLDER}/{own.name}/{name}")
            Record(store, old.path).write({a: old.read(a) for a in old.facts["arrays"]}, old.facts)
        for name in own.shards(source):
            old_shard, shard = Shard(source, name), Shard(store, name)
            for part in features:
                record = old_shard.descriptors(part)
                rows = record.read_rows(DESCRIPTOR_COLUMNS)
                shard.new_descriptors(part).write_rows(rows, layouts=record.facts["layouts"])
            shard.base.write({}, {"pictures": old_shard.pictures, "lengths": {}})


def _exported_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings without those that hold keywords or paths, which may be private."""
    kept = {name: value for name, value in settings.items() if name not in _PRIVATE_SETTINGS}
    return kept | {
        name: without_path(settings[name]) for name in NAMING_WEIGHTS if name in settings
    }


class ModelWords(NamedTuple):
    """The part of the store's vocabulary that is exported with a model: only the model's words.

    The words have today's names. Each has a new id, since an id is a word's first name.

    Attributes
    ----------
    names : one for each of the model's outputs. A word that has been ignored, or made search-only,
        since the training has a stand-in, which is never suggested.
    keywords : by id, each word with those of its parents that the model knows.
    synonyms : the groups of the setting `synonyms` that stand for one of the words.
    groups : the keywords of each group of exclusive words, as for the setting `one_of`.
    edits : the merges, thresholds and descriptions of the words.
    """

    names: list[str]
    keywords: dict[str, str]
    synonyms: list[list[str]]
    groups: list[list[str]]
    edits: list[WordEdit]

    @classmethod
    def of(cls, snapshot: Snapshot, model: ModelVersion) -> ModelWords:
        """Select what a model needs of the store's current vocabulary."""
        words = snapshot.words(model)
        vocabulary = words.vocabulary
        search_only, thresholds = vocabulary.edits.search_only, vocabulary.edits.thresholds
        ignored = set(words.ignored)
        is_hidden = [word in search_only or n in ignored for n, word in enumerate(words.ids)]
        names = [f"(unused {n + 1})" if is_hidden[n] else w for n, w in enumerate(words.names)]
        known = set(map(last_name, names))
        keywords, edits = {}, []
        for number, (word, name) in enumerate(zip(words.ids, names, strict=True)):
            key, path = normalise(name), levels(vocabulary.keyword(name))
            parents = [level for level in path[:-1] if normalise(level) in known]
            # A name that several words share is a whole path already.
            keyword = name if len(levels(name)) > 1 else LEVEL_MARK.join([*parents, name])
            keywords[key], target = keyword, normalise(names[words.numbers[word]])
            if is_hidden[number]:
                edits.append(WordEdit(key, keyword, "search_only", "yes"))
            elif target != key:
                edits.append(WordEdit(key, keyword, "merged", target))
            elif word in thresholds:
                edits.append(WordEdit(key, keyword, "threshold", str(thresholds[word])))
            if not is_hidden[number] and (text := vocabulary.edits.descriptions.get(word)):
                edits.append(WordEdit(key, keyword, "description", text))
        groups = (group for group in snapshot.settings.synonyms if group)
        synonyms = [list(group) for group in groups if normalise(group[0]) in known]
        in_use = {
            w: keywords[normalise(names[n])] for w, n in words.numbers.items() if not is_hidden[n]
        }
        exclusive = ([in_use[word] for word in own if word in in_use] for own in vocabulary.groups)
        return cls(names, keywords, synonyms, [own for own in exclusive if len(own) > 1], edits)
