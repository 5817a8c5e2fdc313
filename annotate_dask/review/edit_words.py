"""Edit the vocabulary: merge, rename, describe or group words, or limit their suggestions.

No photo and no decision changes, so each edit can be undone. The functions take words as a person
typed them, and each edit returns a sentence for the user that says what it did.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable

from annotate_dask.errors import InputError
from annotate_dask.keywords import OUR_BRANCH, levels, normalise
from annotate_dask.labels.word_edits import EDIT_MARK, proposal_code
from annotate_dask.labels.word_list import WordList
from annotate_dask.review import history
from annotate_dask.review.teach import check_spelling
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.decisions import CHECKS, DECISIONS, WORD_EDITS, Aspect, WordEdit
from annotate_storage.journal import FIRST_REAL_TIME
from annotate_storage.store import new_id
from annotate_storage.tables import joined

#: The text encoder reads about fifty words, and would ignore the rest of a longer description.
LONGEST_DESCRIPTION = 300


def merge(snapshot: Snapshot, word: str, into: str) -> str:
    """Make `word` a part of the word `into`, which takes over its labels."""
    (gone, old), (target, name) = _find(snapshot, word), _find(snapshot, into)
    if gone == target:
        return f"{word} and {into} are one word already."
    # If `into` is itself a part of another word, the two stay together when that is undone.
    _edit(snapshot, gone, "merged", snapshot.labels().vocabulary.unmerged_id(into) or target)
    return f"{old} is now part of {name}."


def rename(snapshot: Snapshot, word: str, name: str) -> str:
    """Give a word another name, which no other word may have."""
    vocabulary = snapshot.labels_with_ignored().vocabulary
    check_spelling(name)
    if len(levels(name)) > 1 or normalise(name) == OUR_BRANCH:
        raise InputError(f"{name!r} cannot be a word's name: give one name, without parents")
    (own, old), (name,) = _find(snapshot, word), levels(name)
    if vocabulary.has_name(name) and vocabulary.unmerged_id(name) != own:
        raise InputError(f"{name} is a word already: merge the two, or choose another name")
    if name == old:
        return f"{old} has that name already."
    is_as_at_first = name == levels(vocabulary.stored_keyword(own))[-1]
    _edit(snapshot, own, "name", None if is_as_at_first else name)
    return f"{old} is now called {name}."


def make_search_only(snapshot: Snapshot, *words: str) -> str:
    """Stop words from being learned and suggested. Search still finds them by their labels."""
    found = dict(_find(snapshot, word) for word in words)
    for own in found:
        _edit(snapshot, own, "search_only", "yes")
    return f"For search only, and no longer suggested: {', '.join(found.values())}."


def set_threshold(snapshot: Snapshot, word: str, threshold: float) -> str:
    """Set the probability from which a word is suggested, in place of the calibrated one."""
    if not 0 < threshold < 1:
        raise InputError(f"a threshold is a probability between 0 and 1, not {threshold}")
    own, name = _find(snapshot, word)
    _edit(snapshot, own, "threshold", str(float(threshold)))
    return f"{name} is suggested from a probability of {threshold:g} on."


def describe(snapshot: Snapshot, word: str, text: str) -> str:
    """Give a word a description, which the text encoder reads in place of its name.

    An empty text removes the description.
    """
    (own, name), text = _find(snapshot, word), " ".join(text.split())
    if not text:
        _edit(snapshot, own, "description", None)
        return f"{name} has no description."
    if len(text) > LONGEST_DESCRIPTION:
        raise InputError(
            f"a description has at most {LONGEST_DESCRIPTION} characters, not {len(text):,}"
        )
    if not levels(text) or any(unicodedata.category(c) in ("Cc", "Cs") for c in text):
        raise InputError("a description needs some letters, and no control characters")
    _edit(snapshot, own, "description", text)
    if not snapshot.backbones.has_language:
        return f"{name} has its description, but this store has no language model to read it."
    return f"{name} is described as “{text}”."


def make_exclusive(snapshot: Snapshot, *words: str) -> str:
    """Put words in a group of which a picture has at most one.

    If an earlier edit has put some of them in a group, the others join that one.
    """
    vocabulary, found = snapshot.labels().vocabulary, dict(_find(snapshot, w) for w in words)
    if len(found) < 2:
        raise InputError("name two words or more that exclude each other")
    for name in found.values():
        for parent in found.keys() & vocabulary.lineage(name)[:-1]:
            raise InputError(f"{name} is under {found[parent]}, so they cannot exclude each other")
    if any(found.keys() <= set(group) for group in vocabulary.groups):
        raise InputError("these words exclude each other already")
    group_of = {vocabulary.edits.after_merges(w): g for w, g in vocabulary.edits.groups.items()}
    if len(earlier := {group_of[word] for word in found if word in group_of}) > 1:
        raise InputError("these words are in two groups: undo one, or use the setting `one_of`")
    group = earlier.pop() if earlier else new_id()
    _edit_all(snapshot, found.keys() - group_of, "one_of", f"{group}{EDIT_MARK}{new_id()}")
    members = found.keys() | {word for word, own in group_of.items() if own == group}
    return f"A picture now gets at most one of {_names(snapshot, members)}."


def dismiss_proposal(snapshot: Snapshot, *words: str) -> str:
    """Turn down the proposal on exactly these words, so that it is not made again."""
    found, edits = dict(_find(snapshot, word) for word in words), snapshot.labels().vocabulary.edits
    if not found:
        raise InputError("name the words of the proposal")
    first = next(iter(found))
    codes = {*edits.dismissed.get(first, ()), proposal_code(found)}
    _edit(snapshot, first, "dismissed", " ".join(sorted(codes)))
    return f"The proposal on {_names(snapshot, found)} will not be made again."


def undo(snapshot: Snapshot, word: str) -> str:
    """Undo the latest edit that is in force on a word. A merge into the word counts as one.

    What that edit had replaced holds again, such as an earlier new name. Words that were put in a
    group together are taken out of it together.
    """
    vocabulary, rows = snapshot.labels().vocabulary, WORD_EDITS.latest(snapshot.store)
    # Going back to the first name, or removing a description, is an edit without a value.
    is_edit = rows.value.notna() | rows.aspect.isin(["name", "description"])
    rows, own = rows[is_edit & (rows.time >= FIRST_REAL_TIME)], vocabulary.unmerged_id(word)
    is_into_it = (rows.value == own) | (rows.value.map(vocabulary.edits.after_merges) == own)
    if (of_word := rows[(rows.key == own) | ((rows.aspect == "merged") & is_into_it)]).empty:
        raise InputError(f"{_find(snapshot, word)[1]} has no change to undo")
    key, aspect, value, since, step = of_word.iloc[-1][["key", "aspect", "value", "time", "step"]]
    history.undo(snapshot, [step])
    now = snapshot.labels().vocabulary
    if aspect == "one_of":
        members = _names(snapshot, rows.key[rows.step == step])
        return f"No longer in a group of words that exclude each other: {members}."
    outcomes = {
        "merged": "is a word of its own again",
        "name": "has its name back",
        "search_only": "may be suggested again",
        "threshold": "has the threshold that it had before",
        "description": "has the description that it had before, if any",
        "dismissed": "may get the dismissed proposal again",
    }
    outcome = f"{now.name_of(key)} {outcomes[aspect]}."
    if aspect == "merged" and (n := _count_yes_answers(snapshot, value, since)):
        answers = "1 yes that was" if n == 1 else f"{n:,} yeses that were"
        outcome += f" {now.name_of(value)} keeps {answers} given under its name during the merge."
    return outcome


def name_of(snapshot: Snapshot, typed: str) -> str:
    """Return the name of the word that an edit of `typed` would apply to."""
    return _find(snapshot, typed)[1]


def _count_yes_answers(snapshot: Snapshot, word: str, since: int) -> int:
    answers = joined(DECISIONS.latest(snapshot.store), CHECKS.latest(snapshot.store))
    return int(answers.present[(answers.key == word) & (answers.time > since)].sum())


def _find(snapshot: Snapshot, typed: str) -> tuple[str, str]:
    """Return the id and name of a typed word, whether or not a model has it."""
    vocabulary = snapshot.labels().vocabulary
    if levels(typed) and vocabulary.id_of(typed) is None:
        raise InputError(f"{typed!r} is left out by the store's `ignore` setting")
    words = WordList([], [], vocabulary).extended(vocabulary.ids)
    number = words.find(typed)
    return words.ids[number], words.names[number]


def _edit(snapshot: Snapshot, word: str, aspect: Aspect, value: str | None) -> None:
    _edit_all(snapshot, [word], aspect, value)


def _edit_all(snapshot: Snapshot, words: Iterable[str], aspect: Aspect, value: str | None) -> None:
    snapshot.require_store()
    keyword_of = snapshot.labels().vocabulary.stored_keyword
    rows = WORD_EDITS.latest(snapshot.store).dropna(subset="value")
    standing = dict(rows[rows.aspect == aspect][["key", "value"]].to_numpy().tolist())
    # An edit that changes nothing is not stored, so that there is nothing of it to undo.
    if changed := [word for word in sorted(words) if standing.get(word) != value]:
        WORD_EDITS.add(snapshot.store, [WordEdit(w, keyword_of(w), aspect, value) for w in changed])


def _names(snapshot: Snapshot, words: Iterable[str]) -> str:
    return ", ".join(sorted(map(snapshot.labels().vocabulary.name_of, words), key=normalise))
