"""A store's sources. Each has an id, which stays when the source moves."""

from __future__ import annotations

import glob
import posixpath

from annotate_dask.errors import InputError
from annotate_dask.io.files import printable, to_path
from annotate_storage.passwords import split_password
from annotate_storage.schema import SourceFacts


class KnownSources(dict[str, SourceFacts]):
    """The sources that a store has read, by id. A source's id is the url at which it first was."""

    @property
    def locations(self) -> list[str]:
        """The urls at which the sources are now."""
        return [facts.location for facts in self.values()]

    @property
    def keyword_list(self) -> list[str]:
        """The synonyms and containers that the sources state, as entries of a keyword list."""
        return [entry for facts in self.values() for entry in facts.keyword_list]

    def id_at(self, location: str) -> str:
        """Return the id of the source at the url `location`, or else an unused id for it."""
        found = next((one for one, facts in self.items() if facts.location == location), None)
        while found is None and location in self:
            location += "+"
        return found or location

    def at(self, location: str) -> SourceFacts | None:
        """Return the record of the source that is at the url `location`, if the store has one."""
        return self.get(self.id_at(location))

    def forgotten_in(self, location: str) -> list[str]:
        """Return patterns for the folders within `location` that the user told the store to forget.

        The patterns are relative to `location`. A folder may have been forgotten in another source,
        which is a folder above or below this one.
        """
        patterns, start = [], glob.escape(to_path(location)) + "/"
        for facts in self.values():
            if facts.location == location:
                patterns += facts.forgotten
                continue
            root = glob.escape(to_path(facts.location))
            paths = (posixpath.join(root, pattern) for pattern in facts.forgotten)
            patterns += [path.removeprefix(start) for path in paths if path.startswith(start)]
        return patterns

    def find(self, typed: str) -> str:
        """Return the id of the source at a path that a user typed, or raise `InputError`."""
        # That module imports the readers of all kinds of source, which a search has no use for.
        from annotate_dask.sources.listing import source_location

        if (found := self.id_at(source_location(typed))) not in self:
            raise self.unknown(typed)
        return found

    def unknown(self, typed: str) -> InputError:
        """Return the error for a path that is none of the sources, with a list of those."""
        known = ", ".join(printable(to_path(location)) for location in self.locations)
        return InputError(f"{split_password(typed)[0]} is not one of the store's sources: {known}")
