"""Checking that a source has the keywords that a command needs.

For a table or a small folder, this is known before a cluster starts. Otherwise the scan checks it,
once it has read the keywords.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from annotate_dask.errors import InputError
from annotate_dask.io.files import is_remote
from annotate_dask.keywords import names_in, normalise
from annotate_dask.labels.thesaurus import Thesaurus
from annotate_dask.metadata.keyword_list import parse_entries
from annotate_dask.settings import FOR_LISTING, Settings
from annotate_dask.sources.base import Indexes, Listing
from annotate_dask.sources.datasets.masks import read_classes
from annotate_dask.sources.datasets.splits import split_named
from annotate_dask.sources.entries import Entries
from annotate_dask.sources.keyword_files import KeywordFile, KeywordReader
from annotate_dask.sources.listing import read_source
from annotate_storage.catalogue import Catalogue

#: Up to this many keyword files are searched for a first keyword before the scan.
FEW_FILES = 200


def list_source(location: str, settings: Settings, catalogue: Catalogue, **how: Any) -> Listing:
    """List the files of the source at `location`, as the `settings` say.

    An archive that the `catalogue` knows is not gone through again. `how` has further
    `ListingOptions`.
    """

    def known_indexes() -> Indexes:
        return {(row.url, row.stamp): row.contents for row in catalogue.archives.itertuples()}

    return read_source(
        location,
        known_indexes=known_indexes,
        **how,
        **settings.model_dump(include=set(FOR_LISTING)),
    )


def only_split(listing: Listing, typed: str) -> Listing:
    """Keep the images of one split, or raise an `InputError` that names the source's splits."""
    split = split_named(typed)
    entries = Entries(entry for entry in listing.entries if split and entry.split == split)
    if not entries:
        has = ", ".join(sorted({entry.split for entry in listing.entries if entry.split}))
        raise InputError(f"{listing.location} has no split {typed!r}: it has {has or 'none'}")
    return replace(listing, entries=entries)


def check_examples(listing: Listing, settings: Settings, *, required: bool) -> None:
    """Raise `InputError` if a source has nothing to learn from.

    That is so if keywords are `required` and it has none, or if all its keywords are outside the
    setting `vocabulary`.
    """
    if settings.learn_masks and listing.classes and any(entry.mask for entry in listing.entries):
        read_classes(listing.classes)
        return
    if not (required or settings.vocabulary):
        return
    if listing.has_unread_keywords and (not required or _may_have_keywords(listing, settings)):
        return
    given = _words(listing, settings)
    if required and not given:
        raise InputError(
            f"{listing.location} has no keywords to learn from: give photos that have some in them "
            "or in XMP sidecars, or a table with an `image` and a `keywords` column"
        )
    only = names_in(parse_entries(settings.vocabulary).keywords)
    if given and only and not names_in(given) & only:
        raise InputError(f"{listing.location} has none of the vocabulary's words")


def check_answers(
    listing: Listing, settings: Settings, vocabularies: Mapping[str, Sequence[str]]
) -> list[str]:
    """Raise `InputError` unless a source has ground truth: masks, or some words of each model.

    `vocabularies` has each model's words, by its name. Returns the masks' class names, or an empty
    list if there are no masks.
    """
    if listing.classes and any(entry.mask for entry in listing.entries):
        return read_classes(listing.classes)
    if listing.has_unread_keywords and _may_have_keywords(listing, settings):
        return []
    given = _words(listing, settings)
    if not given:
        raise InputError(f"{listing.location} has no keywords or masks to compare with")
    for name, vocabulary in vocabularies.items():
        if not given & set(map(normalise, vocabulary)):
            raise InputError(f"{listing.location} has none of the words that {name} knows")
    return []


def _may_have_keywords(listing: Listing, settings: Settings) -> bool:
    urls = list(islice((url for e in listing.entries for url in e.keyword_files), FEW_FILES + 1))
    if len(urls) > FEW_FILES or is_remote(listing.location):
        return True
    reader = KeywordReader(settings.keyword_separator, settings.encoding)
    files = (reader.refresh(KeywordFile(url)) for url in urls)
    # A text file that cannot be decoded keeps the keywords that the store has from it.
    return any(
        file.metadata.keywords
        or file.metadata.confirmed
        or (file.is_text and file.metadata.problem)
        for file in files
    )


def _words(listing: Listing, settings: Settings) -> set[str]:
    return words_of(keywords_in(listing.entries), settings)


def keywords_in(entries: Entries) -> set[str]:
    """Return all keywords that these entries are known to have, as they are spelled."""
    return {keyword for entry in entries for keyword in (*entry.keywords, *entry.confirmed)}


def words_of(keywords: set[str], settings: Settings) -> set[str]:
    """Return the words, in their normal spelling, that a store would make of these keywords."""
    listed = parse_entries(settings.words)
    thesaurus = Thesaurus(keywords, settings.synonyms, settings.ignore, listed)
    return {normalise(word) for keyword in keywords for word in thesaurus.words(keyword)}
