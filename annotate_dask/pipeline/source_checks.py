"""Whether a source has the keywords that a command needs. This is known before a cluster starts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from annotate_dask.errors import InputError
from annotate_dask.images.keywords import normalise
from annotate_dask.images.masks import read_classes
from annotate_dask.images.sources import Source, read_source
from annotate_dask.settings import Settings


def open_source(location: str, settings: Settings) -> Source:
    return read_source(
        location, keyword_separator=settings.keyword_separator, encoding=settings.encoding
    )


def check_examples(source: Source, settings: Settings, *, required: bool) -> None:
    """To be learned from, keywords must be within the vocabulary."""
    given = _keywords(source)
    if required and not given:
        raise InputError(
            f"{source.location} has no keywords to learn from: give a table with an "
            "`image` and a `keywords` column"
        )
    if given and settings.vocabulary and not given & set(map(normalise, settings.vocabulary)):
        raise InputError(f"{source.location} has none of the vocabulary's words")


def check_answers(
    source: Source, settings: Settings, vocabularies: Mapping[str, Sequence[str]]
) -> list[str]:
    """The masks' classes, if any. To be evaluated, a source needs masks or each model's words."""
    if source.classes and any(entry.mask for entry in source.entries):
        return read_classes(source.classes)
    given = _keywords(source)
    if not given:
        raise InputError(f"{source.location} has no keywords or masks to compare with")
    for name, vocabulary in vocabularies.items():
        if not given & set(map(normalise, vocabulary)):
            raise InputError(f"{source.location} has none of the words that {name} knows")
    return []


def _keywords(source: Source) -> set[str]:
    return set(map(normalise, {word for entry in source.entries for word in entry.keywords}))
