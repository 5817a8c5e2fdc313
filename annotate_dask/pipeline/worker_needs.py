"""Choosing the files by which workers show that they can reach a command's store and source."""

from __future__ import annotations

from itertools import islice

from annotate_dask.cluster.checks import Needs, is_reachable
from annotate_dask.cluster.roster import Roster
from annotate_dask.io.members import file_holding
from annotate_dask.pipeline.work import Work
from annotate_storage.schema import MANIFEST

#: An image is taken from each of this many places in the source's list.
PLACES = 3
#: At each place, this many images are searched for one that exists.
IMAGES_TO_TRY = 30


def require_access(roster: Roster, work: Work) -> None:
    """Leave out each worker, now or when it joins, that cannot reach the files of the `work`.

    Raises `InputError` if that would leave none.
    """
    entries = work.listing.entries if work.listing else ()
    images: list[str] = []
    for start in sorted({len(entries) * place // PLACES for place in range(PLACES)}):
        urls = (file_holding(entry.url) for entry in entries[start : start + IMAGES_TO_TRY])
        images += islice(filter(is_reachable, dict.fromkeys(urls)), 1)
    # Only this store has our lock file, so a worker that sees a mere copy of it is caught.
    own = work.lock.path if work.lock else MANIFEST
    needs = Needs(
        roster.needs.build, work.store, own, bool(work.lock), tuple(dict.fromkeys(images))
    )
    roster.require(needs, work.note)
