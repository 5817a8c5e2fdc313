"""Turn keywords as people write them into words, by hierarchy, synonyms and ignored words."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from annotate_dask.keywords import LEVEL_MARK, distinct, last_name, levels, normalise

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
    """

    def __init__(
        self,
        keywords: Iterable[str],
        synonyms: Iterable[Sequence[str]] = (),
        ignore: Iterable[str] = (),
    ) -> None:
        self._groups = {normalise(name): group for group in synonyms for name in group}
        ignored = [_key(path) for path in map(self._levels, ignore) if path]
        self._ignored_words = {key for key in ignored if key[-1] != "*"}
        self._ignored_branches = {key[:-1] for key in ignored if key[-1] == "*"}

        paths: dict[Path, Path] = {}
        for keyword in sorted(set(keywords)):
            for path in _lineage(self._levels(keyword)):
                paths.setdefault(_key(path), path)
        # Dog and Animals|Dog are short for Nature|Animals|Dog.
        shortened = {ending for key in paths for ending in _endings(key[1:])}
        self._places: dict[Path, list[Path]] = defaultdict(list)
        for key, path in paths.items():
            for ending in () if key in shortened else _endings(key):
                self._places[ending].append(path)

    def words(self, keyword: str) -> tuple[str, ...]:
        """Return the names of a keyword's parents and then its own, or none if it is ignored."""
        lineage = _lineage(self._complete(self._levels(keyword)))
        if not lineage or _is_among(lineage[-1], self._ignored_words):
            return ()
        if any(_is_among(path, self._ignored_branches) for path in lineage):
            return ()
        return distinct(
            self._name(path) for path in lineage if not _is_among(path, self._ignored_words)
        )

    def keyword(self, word: str) -> str:
        """Return a word with its parents, as photo programs write it: ``Animals|Dog``."""
        return LEVEL_MARK.join(self._complete(self._levels(word)))

    def synonyms(self, keyword: str) -> Sequence[str]:
        """Return the group of synonyms that a keyword's last level belongs to, if any."""
        return self._groups.get(last_name(keyword), ())

    def has_name(self, keyword: str) -> bool:
        """Return whether a keyword's last level occurs anywhere in the hierarchy."""
        return _key(self._levels(keyword)[-1:]) in self._places

    def keyword_today(self, keyword: str) -> str:
        """Return a stored keyword with its current parents, which may have changed since."""
        is_in_place = _key(self._levels(keyword)) in self._places or not self.has_name(keyword)
        return self.keyword(keyword if is_in_place else levels(keyword)[-1])

    def _levels(self, keyword: str) -> Path:
        return tuple(self._groups.get(normalise(name), [name])[0] for name in levels(keyword))

    def _complete(self, path: Path) -> Path:
        """Add the parents that a path leaves out, if it fits only one place in the hierarchy."""
        places = self._places.get(_key(path), [])
        return places[0][: -len(path)] + path if len(places) == 1 else path

    def _name(self, path: Path) -> str:
        is_shared = len(self._places.get(_key(path[-1:]), [])) > 1
        return LEVEL_MARK.join(self._complete(path)) if is_shared else path[-1]


def _key(path: Path) -> Path:
    return tuple(map(normalise, path))


def _lineage(path: Path) -> list[Path]:
    return [path[: depth + 1] for depth in range(len(path))]


def _endings(path: Path) -> list[Path]:
    return [path[start:] for start in range(len(path))]


def _is_among(path: Path, keys: set[Path]) -> bool:
    return not keys.isdisjoint(_endings(_key(path)))
