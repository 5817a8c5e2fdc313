"""Say which words a model cannot place in pictures, and what would help."""

from __future__ import annotations

from annotate_dask.snapshot.model_version import ModelVersion
from annotate_dask.snapshot.snapshot import Snapshot

#: From this many of people's shapes on, a word is placed by those.
FEWEST_SHAPES = 3
_REASONS = {
    "everywhere": "it is on nearly every picture, so its keywords do not show which part it is",
    "unreliable": "its regions did not hold up on pictures that the model had not learned from",
}


def unplaced_words(snapshot: Snapshot, model: ModelVersion | None = None) -> dict[str, str]:
    """Return the words for which a model suggests no boxes: by id, a sentence that says why.

    `model` is the default model unless it is given. Newly drawn shapes count at once.
    """
    reasons = unplaced_reasons(snapshot, model)
    words = snapshot.words(model or snapshot.default_model)
    return {
        words.ids[number]: f'We cannot tell where "{words.names[number]}" is: {_REASONS[reason]}. '
        "Draw boxes around it in about five pictures, on the page of `annotate serve`."
        for number, reason in reasons.items()
    }


def unplaced_reasons(snapshot: Snapshot, model: ModelVersion | None = None) -> dict[int, str]:
    """Return `WordQuality.unplaced` by number, for the words that people have yet to draw."""
    if (model := model or snapshot.default_model) is None:
        return {}
    reasons = {n: word.unplaced for n, word in enumerate(model.card.words) if word.unplaced}
    if not reasons:
        return {}
    words, counts = snapshot.words(model), snapshot.labels().shapes.counts().shapes
    return {
        number: reason
        for number, reason in reasons.items()
        if number not in words.retired and counts.get(words.ids[number], 0) < FEWEST_SHAPES
    }
