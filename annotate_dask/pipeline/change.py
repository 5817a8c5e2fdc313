"""A change to a store that is under way. Readers see none of it until it is published."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from annotate_dask.cluster.base import Cluster
from annotate_storage import Store
from annotate_storage.catalogue import Catalogue
from annotate_storage.lock import Lock, writing
from annotate_storage.schema import MANIFEST, Manifest, Run
from annotate_storage.store import new_id


class Change:
    """`manifest` and `catalogue` are the store as the stages have left it so far."""

    manifest: Manifest
    catalogue: Catalogue

    def __init__(self, command: str, store: Store) -> None:
        self.store, self.cluster = store, Cluster()
        self.lock: Lock | None = None
        started = datetime.now(UTC).isoformat(timespec="milliseconds")
        self.run = Run(id=new_id(), command=command, source="", started=started)
        self._read()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the store's only writer."""
        with writing(self.store, self.run.command) as self.lock:
            if self.store.manifest() != self.manifest:
                self._read()
            yield

    def needs(self) -> dict[str, str]:
        """What every worker must be able to see. The lock tells this store from a copy of it."""
        return {"the store": self.store.url(self.lock.path if self.lock else MANIFEST)}

    def amend(self, **changes: Any) -> None:
        self.manifest = self.manifest.model_copy(update=changes)

    def note(self, line: str) -> None:
        """Keep something for the closing summary."""
        if line not in self.run.notes:
            self.run.notes.append(line)

    def record_seconds(self) -> None:
        self.run.seconds = {k: round(v, 2) for k, v in self.cluster.progress.seconds.items()}

    def publish(self) -> None:
        """Write the catalogue and the run's record beside the old ones, then move the pointer."""
        self.record_seconds()
        self.catalogue.write(self.store, self.run.id)
        self.store.write_run(self.run)
        self.amend(catalogue=self.run.id)
        self.publish_manifest()

    def publish_manifest(self) -> None:
        if self.lock:
            self.lock.confirm()
        self.store.publish(self.manifest)

    def _read(self) -> None:
        self.manifest = self.store.manifest()
        self.catalogue = Catalogue.read(self.store, self.manifest)
