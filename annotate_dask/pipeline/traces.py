"""Finding what a store still holds of photos that none of its sources has any more."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from annotate_dask.annotators.papers.references import load_references
from annotate_dask.keywords import last_name, names_in
from annotate_dask.metadata.keyword_list import parse_entries
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import model_versions
from annotate_storage.decisions import CHECKS, DECISIONS, DRAWN_SHAPES, WORD_EDITS
from annotate_storage.keys import Keys, is_among, picture_keys
from annotate_storage.schema import ModelCard
from annotate_storage.shards import Shard
from annotate_storage.store import Damaged
from annotate_storage.tables import among, joined


@dataclass(frozen=True)
class Traces:
    """What a store still holds of photos that were deleted, excluded, forgotten or only evaluated.

    Attributes
    ----------
    pictures : the ids of the pictures whose previews and descriptors are still in some shard.
    shards : the names of those shards.
    in_models : whether the models may have learned from such photos, or have scored them.
    words : the normalised names of the words that no remaining photo, answer or setting has.
    drawn_on : the ids of the departed pictures on which people had drawn. An outline shows a part
        of a picture, so it does not stay as a yes or no does.
    """

    pictures: frozenset[str]
    shards: frozenset[str]
    in_models: bool
    words: frozenset[str]
    drawn_on: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.pictures or self.in_models or self.words or self.drawn_on)


def find_traces(snapshot: Snapshot) -> Traces:
    """Find what the catalogue, the models and their shards hold of photos that have left."""
    store, manifest, catalogue = snapshot.store, snapshot.manifest, snapshot.catalogue
    cards = [
        snapshot.version(v).card for v in {*manifest.models.values(), *manifest.newest.values()}
    ]
    neighbours = {name for card in cards for name in card.references.values()}
    of_models = {s for name in neighbours for s in load_references(store, name).shards(store)}
    gone = _pictures_without_a_file(snapshot, catalogue.shard_names | of_models)
    shards = frozenset(name for name, own in gone.items() if own)
    pictures = frozenset(picture for own in gone.values() for picture in own)

    shown = picture_keys(catalogue.readable.picture)
    # A picture that was only evaluated has never been put into a group of near-duplicates.
    was_taken_in = catalogue.pictures.group.notna()
    in_models = bool(
        manifest.expects_loss
        or shards & of_models
        or (was_taken_in & ~is_among(catalogue.keys, shown)).any()
        or any(
            _has_scored_others(snapshot, card, shown) for card in model_versions.all_cards(store)
        )
    )
    words = _words_without_use(snapshot, pictures, in_models)
    drawn = DRAWN_SHAPES.rows(store)
    has_left = ~among(drawn.picture, catalogue.readable.picture) & ~_is_awaited(drawn, pictures)
    return Traces(pictures, shards, in_models, words, frozenset(drawn.picture[has_left]))


def _is_awaited(answers: pd.DataFrame, gone: frozenset[str]) -> pd.Series:
    """Mark the answers that were loaded from a file, and may be waiting for their photos."""
    return (answers.loaded > 0) & ~among(answers.picture, list(gone))


def _has_scored_others(snapshot: Snapshot, card: ModelCard, shown: Keys) -> bool:
    """Tell whether a model version has scores of any picture but the `shown` ones."""
    try:
        return not is_among(snapshot.version(card.version).scores.keys, shown).all()
    except Damaged:
        # An old version that was being removed when its writer was killed cannot be restored.
        if card.version in snapshot.manifest.models.values():
            raise
        return False


def _pictures_without_a_file(snapshot: Snapshot, shards: Iterable[str]) -> dict[str, list[str]]:
    """Return, by shard, the ids of the stored pictures that no readable file shows any more.

    The shards themselves are read, since they may hold pictures that the catalogue does not list.
    """
    catalogue = snapshot.catalogue
    is_shown = among(catalogue.pictures.picture, catalogue.readable.picture)
    n_shown = catalogue.pictures.shard[is_shown].value_counts()
    doubtful = [
        (name, one.picture)
        for name in shards
        if len(held := Shard(snapshot.store, name).pictures) > n_shown.get(name, 0)
        for one in held
    ]
    rows = pd.DataFrame(doubtful, columns=["shard", "picture"], dtype=str)
    gone = rows[~among(rows.picture, catalogue.readable.picture)]
    return {name: own.tolist() for name, own in gone.groupby("shard").picture}


def _words_without_use(snapshot: Snapshot, gone: frozenset[str], models_go: bool) -> frozenset[str]:
    """Return the names of the keywords that only the `gone` pictures or past runs have used.

    If `models_go`, the models are about to be erased, so their words do not count as being in use.
    """
    store, settings, catalogue = snapshot.store, snapshot.settings, snapshot.catalogue
    on_pictures = DECISIONS, CHECKS, DRAWN_SHAPES
    standing = joined(*(journal.latest(store) for journal in on_pictures))
    answers = joined(*(journal.rows(store) for journal in on_pictures))
    edits = WORD_EDITS.latest(store).dropna(subset="value")
    is_on_a_photo = among(answers.picture, catalogue.readable.picture)
    if models_go:  # Refusals and open questions do not keep a word whose photos have all left.
        yeses = standing[standing.present.fillna(False).to_numpy(bool)]
        is_on_a_photo &= among(answers.picture + answers.key, yeses.picture + yeses.key)
    counts = _is_awaited(answers, gone) | is_on_a_photo
    in_use = names_in(
        [
            *catalogue.given.keyword[
                among(catalogue.given.picture, catalogue.readable.picture)
            ].unique(),
            *answers.keyword[counts].unique(),
            *parse_entries(settings.words).keywords,
            *(name for group in (*settings.synonyms, *settings.one_of) for name in group),
        ]
    )
    if not models_go:
        in_use |= names_in(
            word for card in model_versions.all_cards(store) for word in card.vocabulary
        )
        in_use |= names_in(edits.keyword)
    keywords = dict(catalogue.words.to_numpy().tolist())
    new_names = edits[edits.aspect == "name"]
    merges = edits[edits.aspect == "merged"]
    # A word that is in use needs its parents, its other name, and the word that it has joined.
    needs = [
        *((keyword, keyword) for keyword in keywords.values()),
        *zip(new_names.value, new_names.keyword, strict=True),
        *zip(merges.keyword, (keywords.get(word, word) for word in merges.value), strict=True),
    ]
    while more := names_in(needed for name, needed in needs if last_name(name) in in_use) - in_use:
        in_use |= more
    known = [*keywords.values(), *answers.keyword.unique()]
    return frozenset(set(map(last_name, known)) - in_use)
