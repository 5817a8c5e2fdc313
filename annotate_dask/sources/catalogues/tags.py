"""Telling the keywords that people gave in a catalogue from our suggestions that it has read in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from annotate_dask.errors import InputError
from annotate_dask.keywords import (
    LEVEL_MARK,
    OUR_BRANCH,
    human_keywords,
    last_name,
    levels,
    normalise,
)
from annotate_dask.metadata.keyword_list import make_entry
from annotate_dask.sources.catalogues.program import Tag


class Tags:
    """Turns the ids of a photo's tags into the keywords that a person chose.

    A suggestion comes back as ``annotate-dask|dog``. A photo that also has a bare ``dog`` got that
    from a person who accepted the suggestion, or else from the *echo* that an export writes into
    the flat keyword field. A program that reads in echoes does so for every suggestion. So the bare
    name counts as a person's only in a catalogue where most suggestions have none.

    Parameters
    ----------
    tags : the catalogue's tags by their ids, with None for those of the program itself.
    in_use : each set of ids that some photos have, with the number of those photos.

    Attributes
    ----------
    n_echoes : how many keywords of photos were taken for echoes.
    """

    def __init__(
        self, tags: Mapping[int, Tag | None], in_use: Iterable[tuple[list[int], int]]
    ) -> None:
        named = {number: tag for number, tag in tags.items() if tag and levels(tag.keyword)}
        self._suggested = {n: path for n, tag in named.items() if (path := _suggested(tag.keyword))}
        self._tags = {n: tag for n, tag in named.items() if n not in self._suggested}
        self.n_echoes = n_suggestions = n_repeated = n_given = n_unknown = 0
        for ids, n_photos in in_use:
            keywords = {normalise(self._tags[n].keyword) for n in ids if n in self._tags}
            words = [self._suggested[n][-1] for n in ids if len(self._suggested.get(n, ())) > 1]
            n_suggestions += n_photos * len(words)
            n_repeated += n_photos * sum(word in keywords for word in words)
            n_given += n_photos * len(ids)
            n_unknown += n_photos * sum(n not in tags for n in ids)
        self._has_echoes = 2 * n_repeated > n_suggestions
        if 2 * n_unknown > n_given:
            raise InputError(
                "most of its photos' tags have no name: it is damaged, or the data.db beside it "
                "belongs to another library"
            )

    def keywords(self, ids: Iterable[int]) -> tuple[str, ...]:
        """Return the keywords that a person has given to a photo with these tags."""
        ids = sorted(set(ids))
        suggested = [self._suggested[n] for n in ids if n in self._suggested]
        echoes = {name for path in suggested for name in path}
        # An accepted suggestion has the word's parents, so a bare name is one only at the top.
        echoes -= {path[1] for path in suggested if len(path) == 2 and not self._has_echoes}
        given = [self._tags[n].keyword for n in ids if n in self._tags]
        own = [keyword for keyword in given if normalise(keyword) not in echoes]
        self.n_echoes += len(given) - len(own)
        return human_keywords(own)

    def keyword_list(self) -> list[str]:
        """Return an entry of a keyword list for each tag that has synonyms or is a container."""
        names = {last_name(tag.keyword) for tag in self._tags.values()}
        return [
            make_entry(tag.keyword, synonyms, is_container=tag.is_container)
            for tag in self._tags.values()
            # The program keeps a keyword apart from another one's synonym of the same name.
            if (synonyms := [s for s in tag.synonyms if normalise(s) not in names and s.strip()])
            or tag.is_container
        ]


def _suggested(keyword: str) -> tuple[str, ...]:
    """Return a suggestion's normalised levels, from our branch down, or none for another keyword.

    A person may have dragged the branch under a keyword, and a program may show it with a slash.
    """
    names = tuple(
        map(normalise, levels(keyword.replace(f"{OUR_BRANCH}/", OUR_BRANCH + LEVEL_MARK)))
    )
    return names[names.index(OUR_BRANCH) :] if OUR_BRANCH in names else ()
