"""What an exported model is told of the store's vocabulary: its own words, and no others."""

from __future__ import annotations

from typing import NamedTuple

from annotate_dask.keywords import LEVEL_MARK, last_name, levels, normalise
from annotate_dask.snapshot.model_version import Served
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.decisions import WordEdit


class ModelWords(NamedTuple):
    """A model's words under today's names. Each has a new id, since an id is a word's first name.

    Attributes
    ----------
    names : one for each of the model's outputs. A word that has been ignored, or made search-only,
        since the training has a stand-in, which is never suggested.
    keywords : by id, each word with those of its parents that the model knows.
    synonyms : the groups of the setting `synonyms` that stand for one of the words.
    edits : the merges and thresholds of the words.
    """

    names: list[str]
    keywords: dict[str, str]
    synonyms: list[list[str]]
    edits: list[WordEdit]

    @classmethod
    def of(cls, snapshot: Snapshot, model: Served) -> ModelWords:
        words = snapshot.words(model)
        vocabulary = words.vocabulary
        search_only, thresholds = vocabulary.edits.search_only, vocabulary.edits.thresholds
        is_hidden = [
            word in search_only or not vocabulary.lineage_today(word, name)
            for word, name in zip(words.ids, words.names, strict=True)
        ]
        names = [f"(unused {n + 1})" if is_hidden[n] else w for n, w in enumerate(words.names)]
        known = set(map(last_name, names))
        keywords, edits = {}, []
        for number, (word, name) in enumerate(zip(words.ids, names, strict=True)):
            key, path = normalise(name), levels(vocabulary.keyword(name))
            parents = [level for level in path[:-1] if normalise(level) in known]
            # A name that several words share is a whole path already.
            keyword = name if len(levels(name)) > 1 else LEVEL_MARK.join([*parents, name])
            keywords[key], heir = keyword, normalise(names[words.numbers[word]])
            if is_hidden[number]:
                edits.append(WordEdit(key, keyword, "search_only", "yes"))
            elif heir != key:
                edits.append(WordEdit(key, keyword, "merged", heir))
            elif word in thresholds:
                edits.append(WordEdit(key, keyword, "threshold", str(thresholds[word])))
        groups = (group for group in snapshot.settings.synonyms if group)
        synonyms = [list(group) for group in groups if normalise(group[0]) in known]
        return cls(names, keywords, synonyms, edits)
