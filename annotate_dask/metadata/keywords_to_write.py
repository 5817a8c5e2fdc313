"""Choosing the keywords to write to a photo, given what its files say already.

An `Offer` is the set of keywords that an export wants in one photo's files.
"""

from __future__ import annotations

from collections.abc import Iterable

from annotate_dask.keywords import LEVEL_MARK, last_name, levels, names_in
from annotate_dask.metadata.merge import Offer
from annotate_dask.metadata.photo_files import PhotoFiles
from annotate_dask.metadata.reconcile import declined_in
from annotate_dask.metadata.xmp import xml_text


def fit_to_photo(wanted: Offer, found: PhotoFiles, rejected: Iterable[str] = ()) -> Offer:
    """Return the `wanted` keywords, less those that the photo has or that a person has deleted.

    `rejected` are words that a person has answered no to, and are left out too. The confirmed words
    that other stores have written to the photo's files are added, so that they stay.
    """
    declined = declined_in(found.images) if wanted.heeds_refusals else set()
    unwanted = declined | set(map(last_name, rejected))
    theirs = names_in(k for one in found.images for k in (*one.keywords, *one.deleted))
    elsewhere = [mark for mark in _confirmations(found) if levels(mark)[0] != found.store]
    confirmed = _without([*elsewhere, *wanted.confirmed], unwanted)
    listed = _without(wanted.listed, unwanted | theirs)
    answers = _without((mark.partition(LEVEL_MARK)[2] for mark in confirmed), theirs)
    known = theirs | names_in([*listed, *answers])
    # To refuse a word is to refuse all under it, unless the person has it as their own.
    refused = declined - known
    new = [k for k in _without(wanted.suggested, known) if names_in([k]).isdisjoint(refused)]
    # A child implies its parents.
    suggested = [k for k in new if not any(other.startswith(k + LEVEL_MARK) for other in new)]
    return wanted._replace(
        suggested=suggested,
        confirmed=confirmed,
        listed=listed,
        declined=declined,
        store=found.store,
    )


def removal_offer(found: PhotoFiles, *, heed_refusals: bool = True) -> Offer:
    """Return the offer that removes all that exports wrote, except a person's answers.

    Unless `heed_refusals`, the record of the suggestions that a person has deleted is removed too.
    """
    declined = declined_in(found.images)
    confirmed = _without(_confirmations(found), declined)
    return Offer(
        confirmed=confirmed,
        declined=declined if heed_refusals else (),
        store=found.store,
        heeds_refusals=heed_refusals,
        is_removal=True,
    )


def _confirmations(found: PhotoFiles) -> list[str]:
    """Return the confirmed words in all of a photo's files, as ``store|keyword``."""
    return list(dict.fromkeys(mark for file in found.metadata.values() for mark in file.confirmed))


def _without(keywords: Iterable[str], names: set[str]) -> list[str]:
    texts = (LEVEL_MARK.join(levels(xml_text(keyword))) for keyword in keywords)
    return [text for text in texts if text and last_name(text) not in names]
