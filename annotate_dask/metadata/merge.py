"""Merging an export's keywords into an XMP packet, while keeping all that people have written.

A merge takes out what earlier exports added, puts in the new keywords, and notes them in the
provenance records. This module opens no file. Call `merge_sidecar` through `isolated`, because a
damaged file can crash a parser.
"""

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
from annotate_dask.metadata import provenance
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
#: Swaps the commas and semicolons in a suggestion for lookalikes, at which no program splits it.
_DISGUISE = str.maketrans(LOOKALIKES)
_UNDISGUISE = str.maketrans({lookalike: sign for sign, lookalike in LOOKALIKES.items()})
#: darktable's namespace, which is never copied to a sidecar. An image that darktable exported
#: already shows the edits that it lists, and a sidecar would have them applied a second time.
_DARKTABLE = "http://darktable.sf.net/"


class Offer(NamedTuple):
    """The keywords that an export wants in one photo's files, each with its parents.

    Attributes
    ----------
    suggested : the model's predictions.
    confirmed : the words that a person has confirmed in review, as ``store|keyword``.
    listed : a person's keywords that are not in the photo's files, as from a table or a folder's
        name.
    declined : the normalised names of exported keywords that a person has deleted.
    store : the id of the store that exports.
    heeds_refusals : whether declined keywords stay out. If not, they are written again.
    of_other_copies : the normalised names that only other files of the same picture have.
    is_removal : whether the export is being undone. Of our records, that leaves only those of a
        person's answers and deletions.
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
        """Whether there is any keyword to write."""
        return bool(self.suggested or self.confirmed or self.listed)

    def without(self, declined: Collection[str]) -> Offer:
        """Return these keywords to write, less the `declined` names, which a person has deleted.

        The offer is returned unchanged unless it `heeds_refusals`.
        """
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
    """What a merge into a sidecar must know of the image and of the other sidecars.

    Programs read a sidecar in place of its image's metadata, so the sidecar must not hide any of
    that.

    Attributes
    ----------
    keywords : the image's own keywords.
    kept : those of `keywords` that no one has deleted in a sidecar.
    digests : the digests of the packets from which a new sidecar would start.
    has_tags : whether the image has a person's keywords in digiKam's list. Immich reads those,
        unless the sidecar has that list too.
    has_suggestions : whether the image holds suggestions. It then has Lightroom's field, on which
        Immich falls back in the same way.
    has_tag_list : whether the image has digiKam's list at all, even with nothing but suggestions.
    stale : the normalised names of copies to delete from the sidecar.
    adopted : the normalised names of copies that now count as a person's own, since no other file
        has them.
    details : the date and orientation that hold for the photo.
    overrides_orientation : whether a person has given the sidecar an orientation of its own.
    start : the result of `starting_packet`, or None until `StartNeededError` has asked for it.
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
    """A sidecar's new content, with the keywords that it gains and loses.

    `data` is None if there should be no sidecar.
    """

    data: bytes | None
    added: list[str]
    removed: list[str]


class StartNeededError(Exception):
    """Asks the caller of `merge_sidecar` to call again with `SidecarContext.start` set.

    That is the XMP from which a new sidecar starts. Making it means reading the image, which is
    slow and is seldom needed.
    """


def starting_packet(image: bytes, other_sidecar: bytes | None = None) -> bytes:
    """Return the XMP with which a new sidecar starts: the image's, without what exports added.

    The fields of `other_sidecar`, which another program has written, replace the image's. Its
    keywords replace the image's altogether.
    """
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
    """Return a sidecar's content with the keywords of `offer` in place of earlier exports'.

    `data` is the present content, or None if there is no sidecar yet. With `take_back`, the copies
    of people's keywords are removed and made anew too; `ImageFiles.may_take_back` says when that is
    safe. A sidecar that an export created is dropped once it says no more than its image. Raises
    `StartNeededError` if `context.start` is needed and missing.
    """
    old = Packet(data or b"")
    packet = old.copy()
    upgrade_packet(packet, "sidecar")
    shown, created, has_ours = (
        visible_keywords(packet),
        packet[provenance.CREATED],
        _has_ours(packet),
    )
    inherited = set(packet[provenance.INHERITED])
    # A sidecar that is new or wholly ours is built afresh, unless its origins are unchanged.
    if data is None or (created and take_back):
        if not _is_worth_writing(offer, has_ours):
            return Merged(None, [], sorted(shown))
        if set(created) != set(context.digests) or not packet[provenance.IMAGE_ORIENTATION]:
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
    marks = {provenance.CREATED: created, provenance.INHERITED: sorted(inherited)}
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
        # If it found no keyword here, digiKam would read the image's IPTC, and take the flat
        # suggestions there for a person's keywords.
        packet[DIGIKAM] = [OUR_BRANCH]
    says_no_more = [f"image:{provenance.digest(packet)}"] == list(context.digests)
    if created and says_no_more and (take_back or not packet.content()):
        return Merged(None, [], sorted(shown))
    added, removed = changes(shown, packet)
    return Merged(data if packet.content() == old.content() else packet.to_bytes(), added, removed)


def rewrite(
    packet: Packet,
    offer: Offer,
    holder: provenance.Holder,
    take_back: bool,
    *,
    context: SidecarContext | None = None,
    older: Sequence[str] = (),
    marks: Mapping[Field, Sequence[str]] | None = None,
    had_ours: bool = False,
) -> None:
    """Replace the keywords of earlier exports in `packet` by those of `offer`, and record them.

    The packet is changed in place, and must have been through `upgrade_packet`.

    Parameters
    ----------
    holder : whether the packet lies in an image or in a sidecar.
    take_back : whether the copies of people's keywords are removed and made anew too.
    context : for a sidecar, what is known of its image.
    older : for an image, the keywords that only its IPTC or Windows' field has.
    marks : for a sidecar, further records to write, which say how it was created.
    had_ours : whether the file held some export's keywords or records before `packet` was built
        afresh.
    """
    had_records, had_tags = provenance.has_records(packet), _has_own_tags(packet, take_back)
    had_ours = had_ours or _has_ours(packet)
    needs_tags = overrides_lightroom_field(packet) or bool(context and context.has_tags)
    fragments = provenance.fragments_in(packet)
    copied = {f: [] if take_back else packet[record] for f, record in provenance.COPIED.items()}
    echoes, was_in_image = packet[provenance.ADDED[FLAT]], packet[provenance.IN_IMAGE]
    provenance.take_ours_out(packet, copies=take_back)
    copied[FLAT] += _echoes_of_accepted(packet, echoes)
    kept, had_tags = context.kept if context else (), had_tags or DIGIKAM in packet
    if context and had_tags and DIGIKAM not in packet and (context.keywords or keywords_in(packet)):
        # Without the list, Immich would show again the words that were deleted from it.
        packet[DIGIKAM] = [""]
    # If a sidecar has no keywords, digiKam reads the image's IPTC, which has no hierarchy and may
    # hold our flat suggestions. So the sidecar must go on stating the image's keywords.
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
        packet[provenance.COPIED[field]] = list(dict.fromkeys([*still_there, *texts]))
    disguised = [keyword.translate(_DISGUISE) for keyword in suggested]
    nested = [*confirmed, *(_BRANCH + keyword for keyword in disguised)]
    for field in fields:
        ours = [*confirmed, *disguised] if field == FLAT else nested
        packet[provenance.ADDED[field]] = _add(packet, field, ours)
    packet[provenance.CONFIRMED] = [answers[keyword] for keyword in confirmed]
    packet[provenance.DECLINED] = sorted(offer.declined)
    packet[provenance.FRAGMENTS] = sorted(fragments)
    packet[provenance.IN_IMAGE] = list(map(xml_text, context.keywords)) if context else []
    for record, values in (marks or {}).items():
        packet[record] = values
    packet[provenance.STORE] = [offer.store]
    if take_back or not had_records:
        provenance.seal(packet, holder)


def changes(
    before: set[str], packet: Packet, older: Sequence[str] = ()
) -> tuple[list[str], list[str]]:
    """Return the keywords added to and removed from `packet`.

    `before` is what `visible_keywords` returned before the packet was changed.
    """
    now = visible_keywords(packet, older)
    return sorted(now - before), sorted(before - now)


def visible_keywords(packet: Packet, older: Sequence[str] = ()) -> set[str]:
    """Return a packet's own, confirmed and suggested keywords, as a person would name them.

    Suggestions are given without our branch. `older` are an image's keywords from outside its XMP.
    """
    theirs = packet.copy()
    provenance.take_ours_out(theirs)
    confirmed = (mark.partition(LEVEL_MARK)[2] for mark in provenance.confirmations_in(packet))
    suggested = (
        k.removeprefix(_BRANCH) for k in provenance.suggestions_in(packet) if k != OUR_BRANCH
    )
    own = keywords_in(theirs, older=older)
    return {*own, *confirmed, *(keyword.translate(_UNDISGUISE) for keyword in suggested)}


def _echoes_of_accepted(packet: Packet, echoes: Sequence[str]) -> list[str]:
    """Return the names of suggestions that a person has accepted in digiKam's tag list alone.

    `echoes` are the suggestions' bare names in the flat keyword field. Immich writes only the tag
    list, so the accepted names now count as an export's repeats of the person's own keywords.
    """
    names = names_in(nested_keywords(packet, [DIGIKAM])) - names_in(packet[LIGHTROOM])
    return [echo for echo in echoes if last_name(echo) in names]


def _follow_deletions(packet: Packet, context: SidecarContext) -> None:
    """Update the keywords that an export copied into a sidecar which has been edited since.

    Those in `context.stale` are deleted. Those in `context.adopted` stay, and are no longer
    recorded as written by an export.
    """
    if context.stale:
        provenance.take_names_out(packet, context.stale)
    for field, record in provenance.COPIED.items() if context.adopted else ():
        packet[record] = [
            text
            for text in packet[record]
            if last_name(text.replace("/", LEVEL_MARK) if field == DIGIKAM else text)
            not in context.adopted
        ]


def _has_own_tags(packet: Packet, take_back: bool) -> bool:
    """Return whether some other program maintains digiKam's tag list in an XMP packet.

    A person may then have deleted keywords from that list.
    """
    tags, copies = set(packet[DIGIKAM]), set(packet[provenance.COPIED[DIGIKAM]])
    ours = copies | set(packet[provenance.ADDED[DIGIKAM]])
    is_as_left = take_back or (copies and copies <= tags)
    return DIGIKAM in packet and not (is_as_left and ours and ours >= tags)


def _has_ours(packet: Packet) -> bool:
    """Return whether an XMP packet has an export's suggestions, or its records of what it added."""
    return provenance.has_records(packet) or bool(provenance.suggestions_in(packet))


def _is_worth_writing(offer: Offer, has_ours: bool) -> bool:
    """Return whether `offer` is a reason to write to a file.

    An offer may have no keywords, only a note that a person deleted some. That is written only if
    the file `has_ours`, which means that an export has written to it before.
    """
    return offer.has_keywords or (has_ours and bool(offer.declined))


def _new_packet(context: SidecarContext) -> Packet:
    if context.start is None:
        raise StartNeededError
    return Packet(context.start)


def _without_ours(packet: Packet, holder: provenance.Holder) -> Packet:
    upgrade_packet(packet, holder)
    provenance.take_ours_out(packet, copies=provenance.is_untouched(packet, holder))
    return packet


def _restate_image_keywords(packet: Packet, context: SidecarContext) -> None:
    """Add the image's keywords to a sidecar from which an export's records have been removed.

    Without the records of what an export added, a sidecar that has keywords replaces its image's,
    so any that it lacked would look deleted.
    """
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
    """Copy a person's `keywords` into all `fields`, and return the items that each has gained.

    Programs that find one field read no other, so a field that we create gets the file's own
    keywords too. A flat keyword is always put in Lightroom's field as well, which tells it from the
    flat name of a suggestion.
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
    """Add to a field the `keywords` that it lacks, in its notation, and return the new items."""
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
    """Return the `keywords` whose last name is at no level of any keyword in `beside`."""
    known = names_in(beside)
    return [keyword for keyword in distinct(keywords) if last_name(keyword) not in known]
