"""Deciding a photo's keywords, date and orientation where its image and its sidecars disagree.

A keyword that only one file has may have been added there, deleted from the others, or copied by an
export. The files' dates and our provenance records tell these cases apart.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import permutations
from typing import NamedTuple

from annotate_dask.keywords import human_keywords, last_name, names_in
from annotate_dask.metadata.dates import date_in_name, time_taken
from annotate_dask.metadata.details import Details
from annotate_dask.metadata.keyword_fields import is_among
from annotate_dask.metadata.read import Metadata

#: Files that were changed within this time count as saved together. FAT keeps times to two seconds,
#: and a program saves a photo's files one after the other.
_SAME_SAVE_SECONDS = 2


class ImageFiles(NamedTuple):
    """The metadata of one image file and of its sidecars, and what follows from them together.

    `store` is the id of the store that reads them, by which it recognises its own exports. All sets
    of names hold normalised names, as `keywords.last_name` gives them.
    """

    image: Metadata
    sidecars: Sequence[Metadata] = ()
    store: str | None = None

    @property
    def keywords(self) -> tuple[str, ...]:
        """The keywords that people have given the image in any file, and have not deleted."""
        own = (
            keyword
            for sidecar in self.sidecars
            for keyword in self._own(sidecar)
            if last_name(keyword) not in self._deleted_in(sidecar) | self.stale_in(sidecar)
        )
        return human_keywords([*self.kept, *own])

    @property
    def kept(self) -> tuple[str, ...]:
        """The image's keywords that no one has deleted in a sidecar."""
        deleted = self.deleted
        return tuple(k for k in self.in_image if last_name(k) not in deleted)

    @property
    def in_image(self) -> list[str]:
        """The image's keywords, without those that an export only copied there and may remove."""
        return self._own(self.image)

    @property
    def deleted(self) -> set[str]:
        """The names of the image's keywords that someone has deleted in a sidecar."""
        return {name for sidecar in self.sidecars for name in self._deleted_in(sidecar)}

    @property
    def sidecar_orientation(self) -> int | None:
        """The orientation that a photo manager has given the image in a sidecar, if any."""
        for sidecar in filter(self.overrides_orientation, self.sidecars):
            if not _is_later(self.image.dated, sidecar.dated):
                return sidecar.xmp_orientation
        return None

    def overrides_orientation(self, sidecar: Metadata) -> bool:
        """Return whether a sidecar's orientation was set by a person, and not just copied."""
        copied = sidecar.orientation or self.image.xmp_orientation
        return sidecar.xmp_orientation not in (None, copied) and not self._only_repeats(sidecar)

    @property
    def taken_at(self) -> str | None:
        """The time at which the photo was taken, if any of the files states one."""
        return time_taken(file.taken_at or "" for file in self.by_precedence)

    @property
    def by_precedence(self) -> list[Metadata]:
        """The image and its sidecars, in the order in which their details count.

        A sidecar comes before the image, unless its own metadata date is older than the image's or
        it only holds what an export copied. All the sidecars are then listed after the image.
        """
        first = [
            one
            for one in self.sidecars
            if not self._only_repeats(one) and not _is_later(self.image.dated, one.dated)
        ]
        return [*first, self.image, *self.sidecars]

    @property
    def template_sidecar(self) -> Metadata | None:
        """The first sidecar that another program has written to, if there is one.

        A new sidecar starts as a copy of it, since programs show it in place of the image's XMP.
        """
        return next((one for one in self.sidecars if not _is_wholly_ours(one)), None)

    def may_take_back(self, file: Metadata) -> bool:
        """Return whether an export may remove the people's keywords that it copied into `file`.

        That is safe if no other program has changed the file, and the keywords can be copied again
        from where they came: the image, another sidecar, or this store's sources.
        """
        if file.copies is None:
            return False
        from_image = names_in(file.in_image or ())
        # A sidecar has the only copy once its template is deleted, or its image is stripped.
        if file.started_from == "sidecar" and self.template_sidecar is None:
            return False
        has_only_copy = self._taken_from_image(file) or file.has_inherited
        if file is not self.image and self.image.is_bare and has_only_copy:
            return False
        # Another store's copies can be made again only if they all came from the image.
        return file.store in (None, self.store) or from_image >= set(map(last_name, file.copies))

    def stale_in(self, sidecar: Metadata) -> set[str]:
        """Return keyword names that an export copied to `sidecar` and a person deleted elsewhere.

        A file that is unreadable, has lost all its metadata, or has gone is not taken to have
        deleted them.
        """
        stale = self.unsupported_in(sidecar)
        if self.image.is_bare or self.image.problem:
            stale -= names_in(sidecar.in_image or ())
        others = self._written_by_others(sidecar)
        if sidecar.started_from == "sidecar" and (not others or any(f.problem for f in others)):
            stale -= set(sidecar.inherited)
        return stale

    def unsupported_in(self, sidecar: Metadata) -> set[str]:
        """Return the keyword names that an export copied to `sidecar` and no other file has now."""
        from_image = names_in(sidecar.in_image or ()) & set(sidecar.only_copied)
        if not (repeated := from_image | set(sidecar.inherited)):
            return set()
        deleted = self.deleted
        standing = names_in(k for k in self.image.keywords if last_name(k) not in deleted)
        for other in self._written_by_others(sidecar):
            own = names_in(k for k in other.keywords if last_name(k) not in self._deleted_in(other))
            standing |= own - {*other.only_copied, *other.inherited}
        gone = {name for name in repeated if not is_among(name, standing)}
        # A program may have cut a name at its commas or slashes since.
        cut = gone - names_in(sidecar.keywords)
        return gone | (names_in(p for name in cut for p in re.split("[,/]", name)) - standing)

    def foreign_in(self, sidecar: Metadata) -> set[str]:
        """Return the keyword names that this store copied to `sidecar`, but not from its image."""
        is_ours = sidecar.store == self.store
        return set(sidecar.only_copied) - self._taken_from_image(sidecar) if is_ours else set()

    def _taken_from_image(self, sidecar: Metadata) -> set[str]:
        """Return the names of the image's own keywords as of the last export to `sidecar`."""
        return names_in(k for k in sidecar.in_image or () if k not in (self.image.copies or ()))

    def _written_by_others(self, sidecar: Metadata) -> list[Metadata]:
        """Return the image's other sidecars that some other program has written to."""
        return [one for one in self.sidecars if one is not sidecar and not _is_wholly_ours(one)]

    def _own(self, file: Metadata) -> list[str]:
        """Return a file's keywords, less those that an export only copied there and may remove."""
        spare = file.copies if self.may_take_back(file) else None
        return [keyword for keyword in file.keywords if keyword not in (spare or ())]

    def _only_repeats(self, sidecar: Metadata) -> bool:
        """Return whether a sidecar holds only what an export copied from a file that exists."""
        return _is_wholly_ours(sidecar) and (
            sidecar.started_from == "image" or self.template_sidecar is not None
        )

    def _deleted_in(self, sidecar: Metadata) -> set[str]:
        """Return the names of the image's keywords that someone has deleted in `sidecar`.

        After an export, the records say which keywords the image had then, and those that the
        sidecar now lacks were deleted. Without records, a sidecar that states keywords replaces the
        image's, unless the image is newer.
        """
        if sidecar.in_image is not None:
            seen = names_in(sidecar.in_image) & names_in(self.image.keywords)
            known = [keyword for keyword in self.image.keywords if last_name(keyword) in seen]
        elif (sidecar.keywords or sidecar.tags is not None) and not _is_newer(self.image, sidecar):
            # Programs that write digiKam's list never showed the keywords that are only flat, so
            # nobody can have deleted those.
            unseen = () if sidecar.tags is None else self.image.only_flat
            known = [keyword for keyword in self.image.keywords if last_name(keyword) not in unseen]
        else:
            return set()
        standing = names_in(sidecar.keywords) if sidecar.tags is None else set(sidecar.tags)
        return {last_name(keyword) for keyword in known if not is_among(keyword, standing)}


def merged_details(files: Sequence[Metadata], name: str) -> Details:
    """Return each detail from the first of a photo's `files` that has it.

    A date taken, in any file, is preferred to a date of digitising. The last resorts are a rough
    date, then a date in the image's `name`, and then the day on which it was last edited.
    """
    taken = (Details(taken=Details(*file.details).taken) for file in files if file.taken_at)
    details = Details.merge(*taken, *(Details(*file.details) for file in files))
    if details.taken:
        return details
    dates = *(f.rough_date for f in files), date_in_name(name), *(f.changed_on for f in files)
    return details._replace(taken=next(filter(None, dates), None))


def declined_in(images: Iterable[ImageFiles]) -> set[str]:
    """Return the normalised names of exported keywords that a person has deleted from any file."""
    declined = set()
    for image, sidecars, _ in images:
        files = [image, *sidecars]
        declined |= {name for file in files for name in file.declined}
        # Some programs save the keywords to another file without our records. A suggestion that
        # this newer file lacks was deleted.
        for recorded, saved in permutations(files, 2):
            if saved.suggested and saved.in_image is None and _is_newer(saved, recorded):
                declined |= set(recorded.offered) - set(saved.suggested)
    return declined


def _is_wholly_ours(sidecar: Metadata) -> bool:
    """Return whether an export created the sidecar, and no other program has changed it."""
    return sidecar.started_from is not None and sidecar.copies is not None


def _is_newer(one: Metadata, other: Metadata) -> bool:
    """Compare two files by their metadata dates, or else by their modification times."""
    if one.dated and other.dated and one.dated != other.dated:
        return _is_later(one.dated, other.dated)
    return _is_later(one.modified, other.modified)


def _is_later(one: float | None, other: float | None) -> bool:
    return one is not None and other is not None and one > other + _SAME_SAVE_SECONDS
