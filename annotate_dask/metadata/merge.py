"""One packet's new content. Call `merge_sidecar` through `isolated`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from annotate_dask.keywords import (
    LEVEL_MARK,
    LOOKALIKES,
    OUR_BRANCH,
    distinct,
    last_name,
    levels,
    names_in,
)
from annotate_dask.metadata import provenance as records
from annotate_dask.metadata.embedded import embedded_metadata
from annotate_dask.metadata.keyword_fields import (
    DIGIKAM,
    FLAT,
    KEYWORD_FIELDS,
    LIGHTROOM,
    left_behind,
    nested_keywords,
    overrides_lightroom_field,
    path_key,
    slashed,
    split_joined,
)
from annotate_dask.metadata.read import image_packet, keywords_in
from annotate_dask.metadata.repeated_details import TrueDetails, correct_details
from annotate_dask.metadata.xmp import Field, Packet, xml_text
from annotate_dask.migrations.sidecars import (
    hides_image_metadata,
    upgrade_packet,
    with_image_metadata,
)

_BRANCH = OUR_BRANCH + LEVEL_MARK
_DISGUISE = str.maketrans(LOOKALIKES)
_UNDISGUISE = str.maketrans({lookalike: sign for sign, lookalike in LOOKALIKES.items()})
#: In an exported image, darktable's history has been applied. In a sidecar it would be again.
_DARKTABLE = "http://darktable.sf.net/"


class Offer(NamedTuple):
    """What an export has for a photo, as keywords with their parents.

    `listed` ones come from a table or a folder's name. Each `confirmed` one starts with its store.
    `declined` has the keys of the suggestions that a person has deleted, and `of_other_copies`
    those of the names that only other files of the same picture are given. An offer that
    `is_removal` leaves none of our records but those of a person's answers and deletions.
    """

    suggested: Sequence[str] = ()
    confirmed: Sequence[str] = ()
    listed: Sequence[str] = ()
    declined: Collection[str] = ()
    store: str = "elsewhere"
    heeds_refusals: bool = True
    of_other_copies: Collection[str] = ()
    is_removal: bool = False

    @property
    def has_keywords(self) -> bool:
        return bool(self.suggested or self.confirmed or self.listed)

    def without(self, declined: Collection[str]) -> Offer:
        """Without the words that one more file has lost."""
        if not self.heeds_refusals:
            return self

        def kept(keywords: Sequence[str]) -> list[str]:
            return [keyword for keyword in keywords if last_name(keyword) not in declined]

        return self._replace(
            suggested=kept(self.suggested),
            confirmed=kept(self.confirmed),
            listed=kept(self.listed),
            declined={*self.declined, *declined},
        )


class SidecarContext(NamedTuple):
    """What a sidecar must not hide: its image's metadata.

    `keywords` are all of the image's, and `kept` those that no one has deleted in a sidecar.
    A new sidecar starts from the packet `start`, made of the files whose `digests` are given.
    If the image `has_tags` in digiKam's list, Immich reads those unless the sidecar has some.
    The same holds for Lightroom's field, which an image has if it `has_suggestions`.
    It `has_tag_list` also if that holds nothing but suggestions.

    Of the names that exports repeated in the sidecar, the `stale` ones are to go. The `adopted`
    ones stay as a person's, since the sidecar now has the only copy. Both are keys. A sidecar
    `overrides_orientation` if a person has given it an orientation of its own.
    """

    keywords: Sequence[str] = ()
    kept: Sequence[str] = ()
    digests: Sequence[str] = ("image:",)
    has_tags: bool = False
    has_suggestions: bool = False
    has_tag_list: bool = False
    stale: Collection[str] = ()
    adopted: Collection[str] = ()
    details: TrueDetails = TrueDetails()
    overrides_orientation: bool = False
    start: bytes | None = None


class Merged(NamedTuple):
    """`data` is None if there should be no sidecar."""

    data: bytes | None
    added: list[str]
    removed: list[str]


class StartNeededError(Exception):
    """Reading an image is slow, so a caller gives `SidecarContext.start` only when asked."""


def starting_packet(image: bytes, other_sidecar: bytes | None = None) -> bytes:
    """The image's whole packet, under what another program's sidecar says instead."""
    start = _without_ours(image_packet(embedded_metadata(image)), "image")
    if other_sidecar is not None:
        for field in KEYWORD_FIELDS:
            start[field] = []
        start.update(_without_ours(Packet(other_sidecar), "sidecar"))
    start.drop_namespace(_DARKTABLE)
    return start.to_bytes()


def merge_sidecar(
    data: bytes | None, offer: Offer, context: SidecarContext, take_back: bool
) -> Merged:
    """Replace all that earlier exports added.

    With `take_back`, that includes the person's words that they repeated: see `may_take_back`.
    """
    old = Packet(data or b"")
    packet = old.copy()
    upgrade_packet(packet, "sidecar")
    shown, created, has_ours = visible_keywords(packet), packet[records.CREATED], _has_ours(packet)
    inherited = set(packet[records.INHERITED])
    if data is None or (created and take_back):
        if not _is_worth_writing(offer, has_ours):
            return Merged(None, [], sorted(shown))
        if set(created) != set(context.digests) or not packet[records.IMAGE_ORIENTATION]:
            packet, take_back = _new_packet(context), True
            inherited = names_in(keywords_in(packet))
        created = list(context.digests)
    elif hides_image_metadata(old):
        packet, created = with_image_metadata(packet, _new_packet(context)), list(context.digests)
    had_tags = _has_own_tags(packet, take_back)
    if not take_back:
        _follow_deletions(packet, context)
        inherited = (inherited - {*context.stale, *context.adopted}) & names_in(
            visible_keywords(packet)
        )
    marks = {records.CREATED: created, records.INHERITED: sorted(inherited)}
    if created:
        marks |= correct_details(
            packet,
            context.details,
            is_wholly_ours=take_back,
            overrides_orientation=context.overrides_orientation,
        )
    rewrite(packet, offer, "sidecar", take_back, context=context, marks=marks, had_ours=has_ours)
    uses_digikam = had_tags or (has_ours and context.has_tag_list)
    if uses_digikam and context.has_suggestions and not (packet[FLAT] or nested_keywords(packet)):
        # Finding no keyword here, digiKam would take our echoes in the image's IPTC for a person's.
        packet[DIGIKAM] = [OUR_BRANCH]
    says_no_more = [f"image:{records.digest(packet)}"] == list(context.digests)
    if created and says_no_more and (take_back or not packet.content()):
        return Merged(None, [], sorted(shown))
    added, removed = changes(shown, packet)
    return Merged(data if packet.content() == old.content() else packet.to_bytes(), added, removed)


def rewrite(
    packet: Packet,
    offer: Offer,
    holder: records.Holder,
    take_back: bool,
    *,
    context: SidecarContext | None = None,
    older: Sequence[str] = (),
    marks: Mapping[Field, Sequence[str]] | None = None,
    had_ours: bool = False,
) -> None:
    """Change an upgraded packet.

    An image has its `older` keywords. A sidecar has its `context`, and the `marks` of how it began.
    """
    had_records, had_tags = records.has_records(packet), _has_own_tags(packet, take_back)
    had_ours = had_ours or _has_ours(packet)
    needs_tags = overrides_lightroom_field(packet) or bool(context and context.has_tags)
    fragments = records.fragments_in(packet)
    copied = {f: [] if take_back else packet[record] for f, record in records.COPIED.items()}
    echoes, was_in_image = packet[records.ADDED[FLAT]], packet[records.IN_IMAGE]
    records.take_ours_out(packet, copies=take_back)
    copied[FLAT] += _echoes_of_accepted(packet, echoes)
    kept, had_tags = context.kept if context else (), had_tags or DIGIKAM in packet
    if context and had_tags and DIGIKAM not in packet and (context.keywords or keywords_in(packet)):
        # Without the list, Immich would show again the words that were deleted from it.
        packet[DIGIKAM] = [""]
    # Beside a sidecar without keywords, digiKam reads the image's IPTC: flat, and with our echoes.
    stands_in = (
        had_ours and context and context.has_suggestions and kept and not keywords_in(packet)
    )
    # In a sidecar that someone has edited, only the records tell a deleted word from a new one.
    has_deletions = context is not None and len(kept) < len(context.keywords)
    needs_records = context and had_records and not take_back
    needs_records = needs_records and (has_deletions or not offer.is_removal)
    if not (_is_worth_writing(offer, had_ours) or fragments or stands_in or needs_records):
        if had_ours and context:
            _restate_image_keywords(packet, context)
        return

    own = keywords_in(packet, older=older)
    answers = {mark.partition(LEVEL_MARK)[2]: mark for mark in reversed(offer.confirmed)}
    confirmed = _new(sorted(answers), beside=[*own, *kept])
    listed = _new(offer.listed, beside=[*own, *confirmed])
    suggested = _new(offer.suggested, beside=[*own, *confirmed, *listed])
    fields = (FLAT, LIGHTROOM, DIGIKAM) if needs_tags else (FLAT, LIGHTROOM)
    repeated = _copy_keywords(packet, fields, [*kept, *listed], older, has_tags=had_tags)
    # A word that the sidecar has may have been given a parent in the image since.
    moved = [k for k in kept if was_in_image and LEVEL_MARK in k and k not in was_in_image]
    for field, texts in repeated.items():
        texts += _add(packet, field, moved)
        still_there = (text for text in copied[field] if text in packet[field])
        packet[records.COPIED[field]] = list(dict.fromkeys([*still_there, *texts]))
    disguised = [keyword.translate(_DISGUISE) for keyword in suggested]
    nested = [*confirmed, *(_BRANCH + keyword for keyword in disguised)]
    for field in fields:
        ours = [*confirmed, *disguised] if field == FLAT else nested
        packet[records.ADDED[field]] = _add(packet, field, ours)
    packet[records.CONFIRMED] = [answers[keyword] for keyword in confirmed]
    packet[records.DECLINED] = sorted(offer.declined)
    packet[records.FRAGMENTS] = sorted(fragments)
    packet[records.IN_IMAGE] = list(map(xml_text, context.keywords)) if context else []
    for record, values in (marks or {}).items():
        packet[record] = values
    packet[records.STORE] = [offer.store]
    if take_back or not had_records:
        records.seal(packet, holder)


def changes(
    before: set[str], packet: Packet, older: Sequence[str] = ()
) -> tuple[list[str], list[str]]:
    """The keywords that have come and gone since `visible_keywords` gave `before`."""
    now = visible_keywords(packet, older)
    return sorted(now - before), sorted(before - now)


def visible_keywords(packet: Packet, older: Sequence[str] = ()) -> set[str]:
    """All its keywords, as a person would name them."""
    theirs = packet.copy()
    records.take_ours_out(theirs)
    confirmed = (mark.partition(LEVEL_MARK)[2] for mark in records.confirmations_in(packet))
    suggested = (k.removeprefix(_BRANCH) for k in records.suggestions_in(packet) if k != OUR_BRANCH)
    own = keywords_in(theirs, older=older)
    return {*own, *confirmed, *(keyword.translate(_UNDISGUISE) for keyword in suggested)}


def _echoes_of_accepted(packet: Packet, echoes: Sequence[str]) -> list[str]:
    """Our flat echoes of the words that a person has since accepted in digiKam's list alone.

    Immich writes no other field, so they are now our copies of the person's keywords.
    """
    names = names_in(nested_keywords(packet, [DIGIKAM])) - names_in(packet[LIGHTROOM])
    return [echo for echo in echoes if last_name(echo) in names]


def _follow_deletions(packet: Packet, context: SidecarContext) -> None:
    """In a sidecar that someone has edited, delete our copies of words that are gone elsewhere."""
    if context.stale:
        records.take_names_out(packet, context.stale)
    for field, record in records.COPIED.items() if context.adopted else ():
        packet[record] = [
            text
            for text in packet[record]
            if last_name(text.replace("/", LEVEL_MARK) if field == DIGIKAM else text)
            not in context.adopted
        ]


def _has_own_tags(packet: Packet, take_back: bool) -> bool:
    """Whether another program keeps digiKam's list, in which a person may have deleted words."""
    tags, copies = set(packet[DIGIKAM]), set(packet[records.COPIED[DIGIKAM]])
    ours = copies | set(packet[records.ADDED[DIGIKAM]])
    is_as_left = take_back or (copies and copies <= tags)
    return DIGIKAM in packet and not (is_as_left and ours and ours >= tags)


def _has_ours(packet: Packet) -> bool:
    return records.has_records(packet) or bool(records.suggestions_in(packet))


def _is_worth_writing(offer: Offer, has_ours: bool) -> bool:
    """A refusal is worth a record, but not a new file."""
    return offer.has_keywords or (has_ours and bool(offer.declined))


def _new_packet(context: SidecarContext) -> Packet:
    if context.start is None:
        raise StartNeededError
    return Packet(context.start)


def _without_ours(packet: Packet, holder: records.Holder) -> Packet:
    upgrade_packet(packet, holder)
    records.take_ours_out(packet, copies=records.is_untouched(packet, holder))
    return packet


def _restate_image_keywords(packet: Packet, context: SidecarContext) -> None:
    """With our records gone, a sidecar that states keywords stands for its image."""
    has_tags = DIGIKAM in packet
    standing = nested_keywords(packet, [DIGIKAM]) if has_tags else keywords_in(packet)
    if missing := (has_tags or standing) and _new(context.kept, beside=standing):
        _copy_keywords(packet, [FLAT, LIGHTROOM, *[DIGIKAM] * has_tags], missing)
    elif context.has_suggestions and not has_tags:
        _copy_keywords(packet, [LIGHTROOM], ())


def _copy_keywords(
    packet: Packet,
    fields: Sequence[Field],
    keywords: Sequence[str],
    older: Sequence[str] = (),
    *,
    has_tags: bool = True,
) -> dict[Field, list[str]]:
    """Put a person's `keywords` in all `fields`, and return what each has gained.

    Programs that find a field read no other, so one that we make gets the file's own words too.
    A flat word always gets a place in Lightroom's field, which tells it from our echoes.
    """
    own = keywords_in(packet, older=older)
    flat = names_in([*older, *(part for text in packet[FLAT] for part in split_joined(text))])
    keywords = [LEVEL_MARK.join(levels(xml_text(keyword))) for keyword in keywords]
    wanted = {
        FLAT: [*keywords, *(older if packet[FLAT] else own)],
        LIGHTROOM: [*keywords, *(k for k in own if not packet[LIGHTROOM] or last_name(k) in flat)],
        DIGIKAM: keywords if has_tags else [*keywords, *own],
    }
    deleted = left_behind(packet)
    return {
        field: _add(
            packet, field, _new(wanted[field], [*nested_keywords(packet, [field]), *deleted])
        )
        for field in fields
    }


def _add(packet: Packet, field: Field, keywords: Sequence[str]) -> list[str]:
    """Add those that the field lacks, in its form, and return its new items."""
    if field == FLAT:
        texts = [name for keyword in keywords for name in levels(keyword)]
        has = {path_key(k) for text in packet[FLAT] for k in (text, *split_joined(text))}
    else:
        texts = list(map(slashed, keywords)) if field == DIGIKAM else list(keywords)
        has = set(map(path_key, packet[field]))
    new = [text for text in distinct(map(xml_text, texts)) if path_key(text) not in has]
    packet[field] = [*packet[field], *new]
    return new


def _new(keywords: Sequence[str], beside: Sequence[str]) -> list[str]:
    known = names_in(beside)
    return [keyword for keyword in distinct(keywords) if last_name(keyword) not in known]
