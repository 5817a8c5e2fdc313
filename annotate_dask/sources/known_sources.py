"""A store's sources. Each has an id, which stays when the source moves."""

from __future__ import annotations

from annotate_dask.errors import InputError
from annotate_dask.io.files import printable, to_path
from annotate_dask.sources.listing import source_location
from annotate_storage.passwords import split_password
from annotate_storage.schema import SourceFacts


class KnownSources(dict[str, SourceFacts]):
    """By id, which is where the source first was."""

    @property
    def locations(self) -> list[str]:
        return [facts.location for facts in self.values()]

    def id_at(self, location: str) -> str:
        """Of the source that is there, or for a new one."""
        found = next((one for one, facts in self.items() if facts.location == location), None)
        while found is None and location in self:
            location += "+"
        return found or location

    def at(self, location: str) -> SourceFacts | None:
        return self.get(self.id_at(location))

    def find(self, typed: str) -> str:
        if (found := self.id_at(source_location(typed))) not in self:
            raise self.unknown(typed)
        return found

    def unknown(self, typed: str) -> InputError:
        known = ", ".join(printable(to_path(location)) for location in self.locations)
        return InputError(f"{split_password(typed)[0]} is not one of the store's sources: {known}")
