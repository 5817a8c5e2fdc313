"""Turn keywords as people write them into words, by hierarchy, synonyms and ignored words."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from annotate_dask.keywords import LEVEL_MARK, distinct, last_name, levels, normalise
from annotate_dask.metadata.keyword_list import KeywordList

Path = tuple[str, ...]


class Thesaurus:
    """A collection's keyword hierarchy, with its synonyms and ignored words.

    A word goes by its own name, such as ``Dog``. Only a name with several places in the hierarchy
    needs its parents: ``Fruit|Orange`` and ``Colour|Orange``.

    Parameters
    ----------
    keywords : all keywords of the collection, from which the hierarchy is inferred.
    synonyms : groups of names for one word. The word takes the first name of its group.
    ignore : words to leave out. ``People|*`` also leaves out all that is under ``People``.
    listed : a controlled vocabulary, whose keywords join the hierarchy. Its containers are left
        out, and so is a synonym that stands for no single word.
    has_all : whether to leave nothing out, so that search can find every keyword.
    """

    def __init__(
        self,
        keywords: Iterable[str],
        synonyms: Iterable[Sequence[str]] = (),
        ignore: Iterable[str] = (),
        listed: KeywordList | None = None,
        *,
        has_all: bool = False,
    ) -> None:
        self._groups = {normalise(name): group for group in synonyms for name in group}
        keywords = sorted(set(keywords))
        for spaced, joined in _twins(keywords):
            self._groups.setdefault(
                normalise(joined), self._groups.get(normalise(spaced), [spaced])
            )
        self._places: dict[Path, list[Path]] = defaultdict(list)
        self._listed = _ControlledVocabulary(listed or KeywordList())
        self._paths: dict[str, Path] = {}

        paths: dict[Path, Path] = {}
        for keyword in keywords:
            for path in _lineage(self._levels(keyword)):
                paths.setdefault(_key(path), path)
        self._of_collection = {key for key in paths if len(key) > 1}
        for keyword in self._listed.keywords:
            for path in _lineage(self._levels(keyword)):
                paths.setdefault(_key(path), path)
        # Dog and Animals|Dog are short for Nature|Animals|Dog.
        shortened = {ending for key in paths for ending in _endings(key[1:])}
        for key, path in paths.items():
            for ending in () if key in shortened else _endings(key):
                self._places[ending].append(path)

        ignored = [] if has_all else [_key(path) for path in map(self._levels, ignore) if path]
        self._ignored_words = {key for key in ignored if key[-1] != "*"}
        self._ignored_branches = {key[:-1] for key in ignored if key[-1] == "*"}
        self._not_words = set() if has_all else self._containers_and_loose_synonyms(paths)
        self._synonyms_by_place = {
            _key(self._path(keyword)): own for keyword, own in self._listed.synonyms.items() if own
        }

    def words(self, keyword: str) -> tuple[str, ...]:
        """Return the names of a keyword's parents and then its own, or none if it is ignored."""
        lineage = _lineage(self._path(keyword))
        if not lineage or self._is_left_out(lineage[-1]):
            return ()
        if any(_is_among(path, self._ignored_branches) for path in lineage):
            return ()
        return distinct(self._name(path) for path in lineage if not self._is_left_out(path))

    def keyword(self, word: str) -> str:
        """Return a word with its parents, as photo programs write it: ``Animals|Dog``."""
        return LEVEL_MARK.join(self._path(word))

    def synonyms(self, keyword: str) -> Sequence[str]:
        """Return all other names of a keyword's word, and perhaps its own among them."""
        listed = self._synonyms_by_place.get(_key(self._path(keyword)), ())
        return (*self._groups.get(last_name(keyword), ()), *listed)

    def has_name(self, keyword: str) -> bool:
        """Return whether a keyword's last level occurs anywhere in the hierarchy."""
        return _key(self._levels(keyword)[-1:]) in self._places

    def keyword_today(self, keyword: str) -> str:
        """Return a stored keyword with its current parents, which may have changed since."""
        is_in_place = _key(self._levels(keyword)) in self._places or not self.has_name(keyword)
        return self.keyword(keyword if is_in_place else levels(keyword)[-1])

    def _path(self, keyword: str) -> Path:
        """Return a keyword's full path, which is cached for the keywords of the hierarchy."""
        if (path := self._paths.get(keyword)) is None:
            path = self._complete(self._levels(keyword))
            if _key(path) in self._places:
                self._paths[keyword] = path
        return path

    def _levels(self, keyword: str) -> Path:
        """Split a keyword into its levels, and replace each synonym by the name that it means."""
        path: Path = ()
        for name in levels(keyword):
            key = normalise(name)
            path = (*path, self._groups[key][0] if key in self._groups else name)
            is_suspect = key in self._listed.owners or key.startswith("[")
            if is_suspect and _key(path) not in self._places:
                path = self._listed.meant_by(path)
        return self._listed.with_containers.get(_key(path), path)

    def _complete(self, path: Path) -> Path:
        """Add the parents that a path leaves out, if it fits only one place in the hierarchy.

        A place that only the controlled vocabulary has does not make the collection's ambiguous.
        """
        places = self._places.get(_key(path), [])
        if len(places) > 1:
            places = [place for place in places if _is_among(place, self._of_collection)]
        return places[0][: -len(path)] + path if len(places) == 1 else path

    def _name(self, path: Path) -> str:
        if len(self._places.get(_key(path[-1:]), [])) <= 1:
            return path[-1]
        path = self._complete(path)
        short = self._listed.without_containers(path)
        is_clear = _key(self._listed.with_containers.get(_key(short), ())) == _key(path)
        return LEVEL_MARK.join(short if is_clear else path)

    def _is_left_out(self, path: Path) -> bool:
        return _key(path) in self._not_words or _is_among(path, self._ignored_words)

    def _containers_and_loose_synonyms(self, paths: Iterable[Path]) -> set[Path]:
        """Return the keys of the paths that the controlled vocabulary says are no words.

        A synonym is loose if it belongs to a container or to several words. Lightroom writes such
        names into exported photos. One that has a place in a hierarchy is a keyword of its own.
        """
        nested = {name for key in paths if len(key) > 1 for name in key}
        loose = {(name,) for name in self._listed.owners if name not in nested}
        containers = [self._levels(keyword) for keyword in self._listed.containers]
        return loose.union(map(_key, containers), map(_key, map(self._complete, containers)))


class _ControlledVocabulary:
    """The look-ups in a keyword list by which a `Thesaurus` recognises the list's keywords.

    Attributes
    ----------
    owners : for each normalised synonym that is no keyword itself, the paths that have it.
    with_containers : the full paths, by the keys of the paths without their containers. Lightroom
        leaves containers out of exported photos. Only those that are unambiguous are here.
    """

    def __init__(self, listed: KeywordList) -> None:
        self.keywords, self.containers = listed.keywords, listed.containers
        self.synonyms = listed.synonyms
        self._container_keys = {_key(levels(keyword)) for keyword in listed.containers}
        namesakes: dict[str, list[Path]] = defaultdict(list)
        for keyword in listed.keywords:
            namesakes[last_name(keyword)].append(levels(keyword))
        self.owners: dict[str, list[Path]] = defaultdict(list)
        for keyword, own in listed.synonyms.items():
            for name in (name for name in map(normalise, own) if name not in namesakes):
                self.owners[name].append(levels(keyword))
        self.with_containers: dict[Path, Path] = {}
        for paths in namesakes.values() if listed.containers else ():
            shortened = [_key(self.without_containers(path)) for path in paths]
            for path, short in zip(paths, shortened, strict=True):
                # A bare name could mean any of its namesakes, unless they all lie under it, as a
                # family's only species does.
                is_above = len(paths) > 1 and all(other[: len(path)] == path for other in paths)
                if shortened.count(short) == 1 and (len(short) > 1 or is_above):
                    self.with_containers[short] = path

    def without_containers(self, path: Path) -> Path:
        """Return a full path without the parents that are containers."""
        parents = (one for one in _lineage(path[:-1]) if _key(one) not in self._container_keys)
        return (*(parent[-1] for parent in parents), path[-1])

    def meant_by(self, path: Path) -> Path:
        """Return the path of the one word of which `path` ends in a synonym, or else `path`."""
        name, meanings = normalise(path[-1]), []
        # A container's name may have been typed with its brackets.
        if (
            name.startswith("[")
            and _key(bare := (*path[:-1], path[-1][1:-1])) in self._container_keys
        ):
            return bare
        for owner in self.owners.get(name, ()):
            typed = (*path[:-1], owner[-1])
            shorter, longer = sorted((typed, owner), key=len)
            if _key(shorter) == _key(longer[-len(shorter) :]):
                meanings.append(longer)
            elif _key(typed) == _key(self.without_containers(owner)):
                meanings.append(owner)
        is_one_word = len(meanings) == 1 and _key(meanings[0]) not in self._container_keys
        return meanings[0] if is_one_word else path


def _twins(keywords: Sequence[str]) -> list[tuple[str, str]]:
    """Return the names that occur both with spaces and with underscores, as tags' names do."""
    names = {normalise(name): name for keyword in keywords for name in levels(keyword)}
    spaced = {key: re.sub(r"(?<=[\w)])_(?=[\w(])", " ", key) for key in names if "_" in key}
    return [(names[own], names[key]) for key, own in spaced.items() if own != key and own in names]


@lru_cache(maxsize=1 << 16)
def _key(path: Path) -> Path:
    return tuple(map(normalise, path))


def _lineage(path: Path) -> list[Path]:
    return [path[: depth + 1] for depth in range(len(path))]


def _endings(path: Path) -> list[Path]:
    return [path[start:] for start in range(len(path))]


def _is_among(path: Path, keys: set[Path]) -> bool:
    return bool(keys) and not keys.isdisjoint(_endings(_key(path)))
