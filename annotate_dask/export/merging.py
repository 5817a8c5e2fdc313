"""One sidecar's new content: bytes in, bytes out. Call these through `isolated`."""

from collections.abc import Sequence
from typing import NamedTuple

from annotate_dask.images.keywords import (
    LEVEL_MARK,
    OUR_BRANCH,
    distinct,
    levels,
    names_in,
    normalise,
)
from annotate_dask.images.xmp import Packet, xml_text
from annotate_dask.images.xmp_keywords import (
    ADDED,
    CONFIRMED,
    CREATED,
    DECLINED,
    DIGIKAM,
    FLAT,
    LIGHTROOM,
    NESTED,
    confirmations_in,
    declined_in,
    keywords_in,
    last_name,
    slashed,
    suggestions_in,
    take_ours_out,
)

_BRANCH = OUR_BRANCH + LEVEL_MARK


class Offer(NamedTuple):
    """What an export has for a photo, as keywords with their parents.

    `listed` ones come from a table or a folder's name. `carried` ones are in the photo's other
    files, and go only into a sidecar that we made. Each `confirmed` one starts with its store.
    """

    suggested: Sequence[str] = ()
    confirmed: Sequence[str] = ()
    listed: Sequence[str] = ()
    carried: Sequence[str] = ()
    rejected: Sequence[str] = ()
    store: str | None = None


class Merged(NamedTuple):
    """`data` is None if there should be no sidecar. `declined` suggestions were left out."""

    data: bytes | None
    added: list[str]
    removed: list[str]
    declined: int = 0


def merge(data: bytes | None, offer: Offer) -> Merged:
    """Replace all that earlier exports added. What a person has deleted since stays away."""
    packet = Packet(data or b"")
    declined, rejected = declined_in(packet), set(map(last_name, offer.rejected))
    elsewhere = [mark for mark in confirmations_in(packet) if levels(mark)[0] != offer.store]

    def wanted(keywords: Sequence[str]) -> list[str]:
        texts = (LEVEL_MARK.join(levels(xml_text(keyword))) for keyword in keywords)
        return [text for text in texts if text and last_name(text) not in declined]

    offered = Offer(
        suggested=wanted(offer.suggested),
        confirmed=wanted(
            [m for m in (*elsewhere, *offer.confirmed) if last_name(m) not in rejected]
        ),
        listed=wanted([k for k in offer.listed if last_name(k) not in rejected]),
        carried=wanted(offer.carried),
    )
    merged = _rewrite(data, offered, declined)
    return merged._replace(declined=len(offer.suggested) - len(offered.suggested))


def withdraw(data: bytes) -> Merged:
    """Take out all that exports added, except for the words that a person confirmed."""
    packet = Packet(data)
    confirmed, declined = confirmations_in(packet), declined_in(packet)
    copies = [
        text
        for text in packet[ADDED[LIGHTROOM]]
        if not text.startswith(_BRANCH) and last_name(text) not in declined
    ]
    take_ours_out(packet)
    # While the sidecar stays, programs read it instead of the keywords in the image.
    carried = copies if confirmed or not packet.is_blank() else []
    return _rewrite(data, Offer(confirmed=confirmed, carried=carried), set())


def _rewrite(data: bytes | None, offer: Offer, declined: set[str]) -> Merged:
    packet = Packet(data or b"")
    before, shown = _state(packet), _shown(packet)
    created = data is None or bool(packet[CREATED])
    take_ours_out(packet)
    own = keywords_in(packet)

    marks = {mark.partition(LEVEL_MARK)[2]: mark for mark in reversed(offer.confirmed)}
    confirmed = _new(sorted(marks), beside=own)
    copies = [*offer.listed, *(offer.carried if created else ())]
    human = [*confirmed, *_new(copies, beside=[*own, *confirmed])]
    suggested = _new(offer.suggested, beside=[*own, *human, *offer.carried])
    # A child implies its parents.
    suggested = [k for k in suggested if not any(o.startswith(k + LEVEL_MARK) for o in suggested)]
    if human or suggested:
        _add(packet, own, human, suggested)
    packet[CONFIRMED] = [marks[keyword] for keyword in confirmed]
    packet[DECLINED] = sorted(declined)
    if created and (human or suggested or declined):
        packet[CREATED] = ["True"]

    if created and packet.is_blank():
        data = None
    elif _state(packet) != before:
        data = packet.to_bytes()
    now, kept = _shown(packet), set(own)
    return Merged(data, sorted(now - shown - kept), sorted(shown - now - kept))


def _add(packet: Packet, own: Sequence[str], human: list[str], suggested: list[str]) -> None:
    names = [name for keyword in (*human, *suggested) for name in levels(keyword)]
    has_names = names_in([*own, *packet[FLAT]])
    flat = [name for name in distinct(names) if normalise(name) not in has_names]
    # Programs that find a hierarchical field read no other, so it needs the file's own words too.
    nested = [*own, *human, *(_BRANCH + keyword for keyword in suggested)]
    additions = {FLAT: flat, LIGHTROOM: nested}
    if packet[DIGIKAM]:  # Without it, digiKam reads Lightroom's.
        additions[DIGIKAM] = list(map(slashed, nested))
    for field, texts in additions.items():
        has = {normalise(LEVEL_MARK.join(levels(text))) for text in packet[field]}
        new = [text for text in distinct(texts) if normalise(text) not in has]
        packet[field] = [*packet[field], *new]
        packet[ADDED[field]] = new


def _new(keywords: Sequence[str], beside: Sequence[str]) -> list[str]:
    known = names_in(beside)
    return [keyword for keyword in distinct(keywords) if last_name(keyword) not in known]


def _shown(packet: Packet) -> set[str]:
    """What exports have added, as a person would name it."""
    added = set(packet[ADDED[LIGHTROOM]]) & set(packet[LIGHTROOM])
    return {text.removeprefix(_BRANCH) for text in (*added, *suggestions_in(packet))}


def _state(packet: Packet) -> list[list[str]]:
    fields = (FLAT, *NESTED, *ADDED.values(), CONFIRMED, DECLINED, CREATED)
    return [sorted(packet[field]) for field in fields]
