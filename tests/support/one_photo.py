"""One photo's files, exported to and read without a store."""

import os
import time

from PIL import Image

from annotate_dask.metadata.keyword_fields import DIGIKAM, FLAT, LIGHTROOM
from annotate_dask.metadata.keywords_to_write import fit_to_photo, removal_offer
from annotate_dask.metadata.merge import Offer
from annotate_dask.metadata.photo_files import PhotoFiles
from annotate_dask.metadata.photo_groups import group_photos
from annotate_dask.metadata.sidecars import SidecarWriter
from annotate_dask.metadata.write_into_photo import embed
from annotate_dask.metadata.xmp import Packet
from annotate_dask.sources.entries import Entry
from annotate_dask.sources.keyword_files import KeywordFile, KeywordReader, with_keywords
from photo_files import xmp

FIELDS = {"flat": FLAT, "nested": LIGHTROOM, "tags": DIGIKAM}


class OnePhoto:
    def __init__(self, folder, *fields, name="a.jpg"):
        self.image, self.sidecar = folder / name, folder / f"{name}.xmp"
        self.store = "s"
        self.save(xmp(*fields) if fields else b"")

    def save(self, packet):
        Image.new("RGB", (64, 64), "teal").save(self.image, xmp=packet)

    @property
    def files(self):
        photo = next(group_photos(map(str, self.image.parent.iterdir())))
        paths, reader = (*photo.images, *photo.sidecars), KeywordReader()
        stated = {path: reader.refresh(KeywordFile(path)).metadata for path in paths}
        return PhotoFiles(photo, stated, self.store, reader)

    @property
    def entry(self):
        photo, stated, store, _ = self.files
        entry = Entry("", photo.images[0], keyword_files=tuple(stated), sidecars=photo.sidecars)
        return with_keywords(entry, stated, store)

    @property
    def learned(self):
        return set(self.entry.keywords)

    @property
    def packet(self):
        return Packet(self.sidecar.read_bytes())

    def export(self, *, embeds=False, naming="auto", **wanted):
        return self._write(fit_to_photo(Offer(**wanted), self.files), embeds, naming)

    def remove(self, *, embeds=False, **options):
        return self._write(removal_offer(self.files, **options), embeds, "auto")

    def edit(self, **changes):
        packet = self.packet
        for name, change in changes.items():
            packet[FIELDS[name]] = change(packet[FIELDS[name]])
        self.sidecar.write_bytes(packet.to_bytes())

    def age_sidecar(self):
        os.utime(self.sidecar, (time.time() - 60,) * 2)

    def _write(self, offer, embeds, naming):
        outcomes = list(embed([(self.files, offer)], dry_run=False)) if embeds else []
        outcomes += SidecarWriter(naming).write(self.files, offer, None)
        assert [outcome.reason for outcome in outcomes if outcome.reason] == []
        return outcomes
