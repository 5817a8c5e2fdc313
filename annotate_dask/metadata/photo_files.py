"""A photo's image files and sidecars, with the metadata that each of them has now."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from annotate_dask.metadata.photo_groups import Photo
from annotate_dask.metadata.read import Metadata, TextOptions
from annotate_dask.metadata.reconcile import ImageFiles


class PhotoFiles(NamedTuple):
    """All that is needed to write keywords to one photo.

    Attributes
    ----------
    photo : the paths of the photo's images and sidecars.
    metadata : what each of those files states, by its path.
    store : the id of the store that writes.
    text_options : how the text in those files was read.
    """

    photo: Photo
    metadata: Mapping[str, Metadata]
    store: str
    text_options: TextOptions

    def of(self, image: str) -> ImageFiles:
        """Return the metadata of one of the photo's images, with that of its sidecars."""
        sidecars = [self.metadata[path] for path in self.photo.sidecars_of(image)]
        return ImageFiles(self.metadata[image], sidecars, self.store)

    def as_old_as(self, earlier: PhotoFiles) -> PhotoFiles:
        """Return these files, with each image's `modified`, `is_bare` and `copies` as in `earlier`.

        `earlier` is the state before an export wrote to the images. That writing must not make an
        image seem newer than a person's sidecar, or stripped of its metadata, or to have lost
        keywords that an export had only copied there. Keywords that were newly copied stay in
        `copies` too.
        """
        metadata = dict(self.metadata)
        for path in set(self.photo.images) & set(earlier.metadata):
            now, then = metadata[path], earlier.metadata[path]
            copies = (*(now.copies or ()), *then.copies) if then.copies else now.copies
            metadata[path] = now._replace(
                modified=then.modified, is_bare=then.is_bare, copies=copies
            )
        return self._replace(metadata=metadata)

    @property
    def images(self) -> list[ImageFiles]:
        """The metadata of each of the photo's images, with that of its sidecars."""
        return list(map(self.of, self.photo.images))
