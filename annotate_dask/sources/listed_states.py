"""Learning the sizes and stamps of a server's files from its listings, and not one by one."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from annotate_dask.io import files
from annotate_dask.io.members import member_at
from annotate_dask.sources.entries import Entries, Entry
from annotate_dask.sources.folder_walk import LISTINGS_AT_ONCE

#: A folder is listed only if at least this many of its files are wanted.
FEWEST_FILES = 4


def with_listed_states(entries: Entries) -> Entries:
    """Add to `Entry.listed` the remote files that no folder walk has seen, such as a table's."""
    if not (entries and files.is_remote(files.to_path(entries[0].url))):
        return entries
    wanted: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        for folder, name in map(posixpath.split, _unlisted(entry)):
            wanted[folder].add(name)
    states: dict[str, files.FileState] = {}
    with ThreadPoolExecutor(LISTINGS_AT_ONCE) as threads:
        for found in threads.map(_states_in, wanted, wanted.values()):
            states |= found

    def completed(entry: Entry) -> Entry:
        more = ((url, states[url]) for url in _unlisted(entry) if url in states)
        return entry._replace(listed=(*entry.listed, *more))

    return Entries(map(completed, entries)) if states else entries


def _unlisted(entry: Entry) -> Iterator[str]:
    urls = {entry.url, *entry.keyword_files, *entry.sidecars, entry.mask or ""}
    for url in sorted(urls.difference(url for url, _ in entry.listed)):
        if files.is_remote(files.to_path(url)) and not member_at(url):
            yield url


def _states_in(folder: str, names: set[str]) -> dict[str, files.FileState]:
    # A folder may be closed to listing although its files can be read. The scan then asks for each.
    with suppress(OSError, ValueError, ImportError):
        if len(names) >= FEWEST_FILES and hasattr(server := files.filesystem(folder), "infos"):
            found = ((posixpath.basename(own["name"]), own) for own in server.infos(folder, names))
            states = ((name, files.listed_state(own)) for name, own in found if name in names)
            return {f"{folder}/{name}": state for name, state in states if state}
    return {}
