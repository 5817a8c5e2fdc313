"""Lending workers what they need to log in to the servers that have the photos.

URLs carry no passwords, and a worker on another machine has neither the user's file of passwords
nor their `known_hosts`. Workers hold both in memory only, and only while the command runs.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from uuid import uuid4

from distributed import Worker, WorkerPlugin

from annotate_dask.cluster.roster import Roster
from annotate_dask.sources.base import Listing
from annotate_storage import Store, passwords
from annotate_storage.catalogue import Catalogue
from annotate_storage.servers import known_hosts

_SSH = ("sftp://", "ssh://")


@contextmanager
def lending_logins(roster: Roster, store: Store, source: Listing | None) -> Iterator[None]:
    """Let all workers, also those that join later, reach `source` and the store's other sources."""
    loan = _Loan(_logins_needed(store, source))
    if not (loan.passwords or loan.host_keys):
        yield
        return
    roster.always(partial(roster.ask, roster.client.register_plugin, loan))
    try:
        yield
    finally:
        with suppress(Exception):  # The cluster may be what has failed.
            roster.ask(roster.client.unregister_worker_plugin, loan.name)


def _logins_needed(store: Store, source: Listing | None) -> set[str]:
    """Return the logins for the files that workers may read, and none of the user's others."""
    manifest = store.manifest()
    entries = source.entries if source else ()
    urls = chain(
        (facts.location for facts in manifest.sources.values()),
        (url for entry in entries for url in (entry.url, entry.mask or "")),
    )
    logins = {passwords.login_of(url) for url in urls if "://" in url}
    # Another source may be a table, whose images are on a server of their own.
    if manifest.sources and passwords.saved_passwords().keys() - logins:
        stored = Catalogue(store, manifest.catalogue).files.url
        remote = stored[stored.str.contains("://", regex=False)]
        logins.update(passwords.login_of(passwords.split_password(url)[0]) for url in remote)
    return logins


class _Loan(WorkerPlugin):
    """A plugin that gives each worker some passwords and SSH host keys, until it is removed."""

    def __init__(self, logins: set[str]) -> None:
        self.name = f"annotate-dask-logins-{uuid4().hex}"
        self.passwords = {one: found for one in logins if (found := passwords.password_for(one))}
        names = (known_hosts.entry_name_of(one) for one in logins if one.startswith(_SSH))
        self.host_keys = {name: known_hosts.trusted_keys(name) for name in names}

    def setup(self, worker: Worker) -> None:
        passwords.borrowed[self.name] = self.passwords
        known_hosts.borrowed[self.name] = self.host_keys

    def teardown(self, worker: Worker) -> None:
        passwords.borrowed.pop(self.name, None)
        known_hosts.borrowed.pop(self.name, None)
