"""Propose which words to merge, to group, or to make search-only. Nothing is changed here."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from annotate_dask.keywords import levels, normalise
from annotate_dask.labels.word_edits import proposal_code
from annotate_dask.labels.word_list import WordList
from annotate_dask.models.exclusive_words import find_groups
from annotate_dask.models.synonym_detection import find_synonyms
from annotate_dask.numerics.arrays import Float32s, unit_rows
from annotate_dask.snapshot.similarity import embeddings
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.keys import sample_of

MOST_PICTURES = 20_000
_DATE = re.compile(r"(?<![\w.])(18|19|20)\d\d(s|er)?(?![^\W_])")
_BRANCHES_OF_PEOPLE = {
    "people",
    "persons",
    "person",
    "family",
    "friends",
    "who",
    "personen",
    "personnes",
}
#: Examples of two kinds of word. A word is of a kind if its text vector is near their mean.
FIRST_NAMES = ("John", "Sarah", "Ahmed", "Elena", "Carlos", "Emma", "Uncle David", "Granny Hannah")
WORKFLOW = ("selected", "rejected", "archived", "imported", "published", "pending", "to do", "keep")
#: The reason that is given for a word which the model failed to learn.
FAILS = "its pictures have nothing in common"
_A_NAME = "someone's name, which strangers would get too"
_MERGE_REASONS = {
    "spelling": "spelled alike",
    "meaning": "alike in meaning and in their pictures",
    "pictures": "on the same kind of pictures, but never together",
}


class Proposal(NamedTuple):
    """A proposed edit of a word, with a `reason` for the user.

    Only a merge has `into`. Only "one_of" has `words`, which exclude each other and of which
    `keyword` is the first.
    """

    action: Literal["merge", "search_only", "one_of"]
    keyword: str
    into: str | None
    reason: str
    words: Sequence[str] = ()


def propose(snapshot: Snapshot, *, quick: bool = False) -> list[Proposal]:
    """Propose groups of exclusive words, merges of synonyms, and "search only" for other words.

    A word is proposed for search only if pictures cannot show it. Words that exclude each other,
    such as the names of animals, are often alike and hard to learn, which is no reason to drop one.
    `quick` does not load the text encoder, and so misses most people's names. A proposal that a
    person has dismissed is left out.
    """
    labels = snapshot.labels()
    rows = labels.learned_rows[labels.learned_rows.present]
    words = WordList([], [], labels.vocabulary).extended(sorted(rows.word.unique()))
    if not words:
        return []
    meanings = _meanings(snapshot, words)
    kept = labels.vocabulary.edits.thresholds
    not_visible = dict(_not_visible(snapshot, words, None if quick else meanings))
    visible = [number for number in range(len(words)) if not_visible.get(number, FAILS) == FAILS]

    batch = snapshot.batch(sample_of(rows.picture, MOST_PICTURES))
    present = sparse.csr_array(
        labels.matrix(batch.pictures, [words.ids[n] for n in visible]).present
    )
    vectors = unit_rows(embeddings(snapshot, batch)[:, :-1])
    names = [levels(words.names[number])[-1] for number in visible]
    pairs = find_synonyms(
        names,
        None if meanings is None else meanings[visible],
        present,
        vectors,
        snapshot.backbones.constants,
    )
    # Two names for one thing never meet either, so only one of them can be in a group.
    synonyms = {visible[a] for a, _, evidence in pairs if evidence != "pictures"}
    candidates = [n for n in range(len(words)) if not_visible.get(n, FAILS) in (FAILS, _A_NAME)]
    new_groups = _new_groups(snapshot, words, [n for n in candidates if n not in synonyms])
    grouped = {word for group in labels.vocabulary.groups for word in group}
    grouped |= {words.ids[number] for group in new_groups for number in group}
    pairs = [pair for pair in pairs if not {words.ids[visible[n]] for n in pair[:2]} <= grouped]
    # A word may fail just because it is split in two.
    in_pairs = {visible[word] for a, b, _ in pairs for word in (a, b)}
    merges = (
        Proposal(
            "merge", words.names[visible[a]], words.names[visible[b]], _MERGE_REASONS[evidence]
        )
        for a, b, evidence in pairs
        if words.ids[visible[b]] not in labels.vocabulary.lineage(words.names[visible[a]])
    )
    hidden = (
        Proposal("search_only", words.names[number], None, reason)
        for number, reason in not_visible.items()
        if words.ids[number] not in {*kept, *grouped} and number not in in_pairs
    )
    named = (sorted((words.names[n] for n in group), key=normalise) for group in new_groups)
    groups = (Proposal("one_of", own[0], None, "never on one picture", own) for own in named)
    dismissed = {code for own in labels.vocabulary.edits.dismissed.values() for code in own}
    ids = dict(zip(words.names, words.ids, strict=True))
    return [
        one
        for one in (*groups, *merges, *hidden)
        if proposal_code({ids[name] for name in (one.keyword, one.into, *one.words) if name})
        not in dismissed
    ]


def _new_groups(snapshot: Snapshot, words: WordList, candidates: list[int]) -> list[list[int]]:
    """Find the groups of words that never occur together, and that the store does not have yet."""
    labels = snapshot.labels()
    present = sparse.csr_array(labels.matrix(labels.labelled, words.ids).present)
    known = list(map(set, labels.vocabulary.groups))
    return [
        group
        for group in find_groups(present, candidates)
        if not any({words.ids[number] for number in group} <= own for own in known)
    ]


def _meanings(snapshot: Snapshot, words: WordList) -> Float32s | None:
    """Return the model's text vector of each word's name, with zeros for a word that it lacks.

    Returns None if there is no model, or it does not use names.
    """
    model = snapshot.default_model
    if not model or (vectors := model.trained.annotator.names_as_vectors()) is None:
        return None
    numbers = [snapshot.words(model).numbers.get(word, -1) for word in words.ids]
    return np.pad(unit_rows(vectors), ((0, 1), (0, 0)))[numbers]


def _not_visible(
    snapshot: Snapshot, words: WordList, meanings: Float32s | None
) -> Iterator[tuple[int, str]]:
    """Yield the number of each word that a picture cannot show, with the reason."""
    model = snapshot.default_model
    is_first_name, is_workflow = np.zeros((2, len(words)), bool)
    if meanings is not None and snapshot.backbones.can_read_texts:
        encoder = snapshot.backbones.text_encoder()
        constants = snapshot.backbones.constants.for_language
        kinds = [unit_rows(encoder.vectors(own)).mean(axis=0) for own in (FIRST_NAMES, WORKFLOW)]
        like_names, like_workflow = unit_rows(np.array(kinds)) @ meanings.T
        is_first_name = like_names >= np.maximum(constants.first_name_cosine, like_workflow)
        is_workflow = like_workflow >= constants.workflow_cosine
    facts = (
        {w: model.card.words[n] for w, n in snapshot.words(model).numbers.items()} if model else {}
    )
    for number, (word, name) in enumerate(zip(words.ids, words.names, strict=True)):
        *parents, own = levels(words.vocabulary.keyword(name))
        fact = facts.get(word)
        is_uninformative = fact is not None and (fact.trust or 0) < 0.5
        is_listed_person = own.istitle() and bool(
            _BRANCHES_OF_PEOPLE & set(map(normalise, parents))
        )
        if _DATE.search(own):
            yield number, "a date"
        elif is_first_name[number] or (is_listed_person and is_uninformative):
            yield number, _A_NAME
        elif is_uninformative and is_workflow[number]:
            yield number, "a step of the workflow"
        elif is_uninformative and fact and fact.failed:
            yield number, FAILS
