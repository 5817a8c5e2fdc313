"""What an image and its sidecars come to together, where they differ."""

import re
from collections.abc import Iterable, Sequence
from itertools import permutations
from typing import NamedTuple

from annotate_dask.keywords import human_keywords, last_name, names_in
from annotate_dask.metadata.dates import time_taken
from annotate_dask.metadata.details import Details
from annotate_dask.metadata.keyword_fields import is_among
from annotate_dask.metadata.read import Metadata

#: FAT keeps times to two seconds, and a program saves a photo's files one after the other.
_SAME_SAVE_SECONDS = 2


class ImageFiles(NamedTuple):
    """One image file's metadata and its sidecars'. `store` is the one that asks."""

    image: Metadata
    sidecars: Sequence[Metadata] = ()
    store: str | None = None

    @property
    def keywords(self) -> tuple[str, ...]:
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
        """The image's keywords, without those that an export put there and can take back."""
        return self._own(self.image)

    @property
    def deleted(self) -> set[str]:
        """The keys of the others' last names."""
        return {name for sidecar in self.sidecars for name in self._deleted_in(sidecar)}

    @property
    def sidecar_orientation(self) -> int | None:
        """The orientation that a photo manager has given the image in a sidecar, if any."""
        for sidecar in filter(self.overrides_orientation, self.sidecars):
            if not _is_later(self.image.dated, sidecar.dated):
                return sidecar.xmp_orientation
        return None

    def overrides_orientation(self, sidecar: Metadata) -> bool:
        """Whether the sidecar states an orientation that is more than a copy of the image's."""
        copied = sidecar.orientation or self.image.xmp_orientation
        return sidecar.xmp_orientation not in (None, copied) and not self._only_repeats(sidecar)

    @property
    def taken_at(self) -> str | None:
        """The time at which the photo was taken, if any of the files states one."""
        return time_taken(file.taken_at or "" for file in self.by_precedence)

    @property
    def by_precedence(self) -> list[Metadata]:
        """The files in the order in which their details count.

        A sidecar comes first, unless it is the older by its own account, or only a copy.
        """
        first = [
            one
            for one in self.sidecars
            if not self._only_repeats(one) and not _is_later(self.image.dated, one.dated)
        ]
        return [*first, self.image, *self.sidecars]

    @property
    def template_sidecar(self) -> Metadata | None:
        """The one that a new sidecar starts from, since programs show it in the image's place."""
        return next((one for one in self.sidecars if not _is_wholly_ours(one)), None)

    def may_take_back(self, file: Metadata) -> bool:
        """Whether all that exports repeated in `file` is known elsewhere, and can follow that."""
        if file.copies is None:
            return False
        from_image = names_in(file.in_image or ())
        # A sidecar has the only copy once its image is stripped, or its model is deleted.
        if file.started_from == "sidecar" and self.template_sidecar is None:
            return False
        has_only_copy = self._taken_from_image(file) or file.has_inherited
        if file is not self.image and self.image.is_bare and has_only_copy:
            return False
        return file.store in (None, self.store) or from_image >= set(map(last_name, file.copies))

    def stale_in(self, sidecar: Metadata) -> set[str]:
        """The keys of the names that an export repeated here, and a person then deleted elsewhere.

        A file that has lost all its metadata, or has gone, is not taken to have deleted them.
        """
        stale = self.unsupported_in(sidecar)
        if self.image.is_bare or self.image.problem:
            stale -= names_in(sidecar.in_image or ())
        others = self._written_by_others(sidecar)
        if sidecar.started_from == "sidecar" and (not others or any(f.problem for f in others)):
            stale -= set(sidecar.inherited)
        return stale

    def unsupported_in(self, sidecar: Metadata) -> set[str]:
        """The keys of the names that an export repeated here, and that no other file still has."""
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
        """The keys of the names that this store's exports copied here, but not from the image."""
        is_ours = sidecar.store == self.store
        return set(sidecar.only_copied) - self._taken_from_image(sidecar) if is_ours else set()

    def _taken_from_image(self, sidecar: Metadata) -> set[str]:
        """The keys of the names that were the image's own at the last export."""
        return names_in(k for k in sidecar.in_image or () if k not in (self.image.copies or ()))

    def _written_by_others(self, sidecar: Metadata) -> list[Metadata]:
        """The other sidecars, unless only exports have written to them."""
        return [one for one in self.sidecars if one is not sidecar and not _is_wholly_ours(one)]

    def _own(self, file: Metadata) -> list[str]:
        spare = file.copies if self.may_take_back(file) else None
        return [keyword for keyword in file.keywords if keyword not in (spare or ())]

    def _only_repeats(self, sidecar: Metadata) -> bool:
        return _is_wholly_ours(sidecar) and (
            sidecar.started_from == "image" or self.template_sidecar is not None
        )

    def _deleted_in(self, sidecar: Metadata) -> set[str]:
        """A sidecar that states keywords stands for its image, unless the image is newer."""
        if sidecar.in_image is not None:
            seen = names_in(sidecar.in_image) & names_in(self.image.keywords)
            known = [keyword for keyword in self.image.keywords if last_name(keyword) in seen]
        elif (sidecar.keywords or sidecar.tags is not None) and not _is_newer(self.image, sidecar):
            # The programs that write digiKam's list never showed these.
            unseen = () if sidecar.tags is None else self.image.only_flat
            known = [keyword for keyword in self.image.keywords if last_name(keyword) not in unseen]
        else:
            return set()
        standing = names_in(sidecar.keywords) if sidecar.tags is None else set(sidecar.tags)
        return {last_name(keyword) for keyword in known if not is_among(keyword, standing)}


def merged_details(files: Sequence[Metadata]) -> Details:
    """Each detail from the first file that has it, but a date taken before any of digitising."""
    taken = (Details(taken=Details(*file.details).taken) for file in files if file.taken_at)
    return Details.merge(*taken, *(Details(*file.details) for file in files))


def declined_in(images: Iterable[ImageFiles]) -> set[str]:
    """The keys of the suggestions that a person has deleted, in any of a photo's files."""
    declined = set()
    for image, sidecars, _ in images:
        files = [image, *sidecars]
        declined |= {name for file in files for name in file.declined}
        # Some programs save the keywords without our records.
        for recorded, saved in permutations(files, 2):
            if saved.suggested and saved.in_image is None and _is_newer(saved, recorded):
                declined |= set(recorded.offered) - set(saved.suggested)
    return declined


def _is_wholly_ours(sidecar: Metadata) -> bool:
    return sidecar.started_from is not None and sidecar.copies is not None


def _is_newer(one: Metadata, other: Metadata) -> bool:
    if one.dated and other.dated and one.dated != other.dated:
        return _is_later(one.dated, other.dated)
    return _is_later(one.modified, other.modified)


def _is_later(one: float | None, other: float | None) -> bool:
    return one is not None and other is not None and one > other + _SAME_SAVE_SECONDS
