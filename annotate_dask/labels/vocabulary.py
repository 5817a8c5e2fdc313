"""A store's words: their ids, names, synonyms and parents."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from functools import cached_property

from annotate_dask.keywords import LEVEL_MARK, distinct, last_name, levels, normalise
from annotate_dask.labels.thesaurus import Thesaurus
from annotate_dask.labels.word_edits import Edits
from annotate_dask.metadata.keyword_list import KeywordList, parse_entries
from annotate_dask.settings import Settings

#: In a longer list of `words`, a word without examples is encoded by its name alone. Its parent and
#: synonyms would add about a point of mAP, but take three times as long to encode.
LONG_LIST = 2000


class Vocabulary:
    """The words of a store: maps keywords to word ids, and ids to names and parents.

    A word's id is its first name, normalised. The id stays when the name or the parents change. In
    the methods, `word` is an id, and `keyword` or `name` is text as people write it.

    Parameters
    ----------
    given : how often the sources give each keyword.
    decided : by id, the keywords on which people have decided.
    known : by id, the keywords of the last run's words.
    edits : people's renames and merges. They apply on top of the hierarchy, which keeps the
        sources' own names.
    of_catalogues : the synonyms and containers that sources state, as entries of a keyword list.
    has_all : whether ignored words and containers count as words, so that search can find them.
    """

    def __init__(
        self,
        given: Mapping[str, int],
        decided: Mapping[str, str],
        known: Mapping[str, str],
        settings: Settings,
        edits: Edits | None = None,
        of_catalogues: Sequence[str] = (),
        *,
        has_all: bool = False,
    ) -> None:
        self.edits = edits = edits or Edits()
        self._one_of = settings.one_of
        self._old_names = {normalise(new): edits.keywords[w] for w, new in edits.names.items()}
        counts, decided = Counter[str](), {**edits.keywords, **decided}
        for keyword, n in given.items():
            counts[self._before_renaming(keyword)] += n
        listed = parse_entries((*settings.words, *of_catalogues))
        self._listed = listed = listed.renamed(self._before_renaming)
        rules = settings.synonyms, settings.ignore, listed
        self._thesaurus = Thesaurus(counts, *rules, has_all=has_all)
        # A decision keeps the parents that its word had, which must not give it a second place.
        named = list(map(self._before_renaming, decided.values()))
        if started := [keyword for keyword in named if not self._thesaurus.has_name(keyword)]:
            self._thesaurus = Thesaurus([*counts, *started], *rules, has_all=has_all)
        named += map(self._before_renaming, parse_entries(settings.words).keywords)
        self._stored = dict(known) | {word: k for word, k in decided.items() if word not in known}
        self._ids: dict[str, str] = {}
        for word, keyword in self._stored.items():
            today = self._thesaurus.keyword_today(keyword)
            # A word that has become another's synonym keeps its own id, in case that is undone.
            if last_name(today) == last_name(keyword):
                self._ids.setdefault(normalise(today), word)
                self._stored[word] = today

        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        first = dict.fromkeys(map(self._thesaurus.keyword_today, named), 0)
        for keyword, n in (first | dict(counts)).items():
            for name in self._thesaurus.words(keyword):
                spellings[self._id(name)][name] += n
        self._names = {w: max(sorted(own), key=own.__getitem__) for w, own in spellings.items()}
        unused = (w for w, own in spellings.items() if not own.total() and w not in decided)
        self._by_name_alone = set(unused if len(settings.words) > LONG_LIST else ())

    def lineage(self, keyword: str) -> tuple[str, ...]:
        """Return the ids of a keyword's parents and then its own, or none if it is ignored.

        A merged word is replaced by the word that it has joined.
        """
        own = self._unmerged_lineage(keyword)
        if self.edits.merged.keys().isdisjoint(own):
            return own
        targets = map(self.edits.after_merges, own)
        words = [w for target in targets for w in (*self._parents(target), target)]
        return tuple(reversed(dict.fromkeys(map(self.edits.after_merges, reversed(words)))))

    def id_of(self, keyword: str) -> str | None:
        """Return the id of a keyword's word, which may be a new one, or None if it is ignored.

        The keyword may be in any spelling, with or without parents, or a synonym.
        """
        return next(reversed(self.lineage(keyword)), None)

    def lineage_today(self, word: str, keyword: str) -> tuple[str, ...]:
        """Return the current `lineage` of a word that was stored with this id and keyword."""
        return self.lineage(self._thesaurus.keyword_today(self._stored.get(word, keyword)))

    def names(self, keyword: str) -> tuple[str, ...]:
        """Return the names of the words in a keyword's `lineage`, in their commonest spelling."""
        typed = {self._id(name): name for name in self._thesaurus.words(keyword)}
        return tuple(
            self.name_of(word) if word in self._names else typed.get(word, word)
            for word in self.lineage(keyword)
        )

    @property
    def ids(self) -> list[str]:
        """The ids of the current words, without those that have been merged into others."""
        return [word for word in self._names if self.edits.after_merges(word) == word]

    @property
    def restored(self) -> list[str]:
        """The ids of the words that are in use again, after a merge or "search only" was undone."""
        undone = self.edits.ever_retired - self.edits.search_only
        return [word for word in self.ids if word in undone]

    def has(self, word: str) -> bool:
        """Return whether the store has, or once had, a word with this id."""
        return word in self._names or word in self._stored

    def has_name(self, name: str) -> bool:
        """Return whether some word, anywhere in the hierarchy, has this name."""
        return self._thesaurus.has_name(self._before_renaming(name))

    def name_of(self, word: str) -> str:
        """Return a word's name: the one that a person gave it, or its commonest spelling."""
        return self.edits.names.get(word) or self._names.get(word, word)

    def stored_keyword(self, word: str) -> str:
        """Return the keyword stored with answers and edits of a word: with parents, not renamed."""
        return self._stored.get(word) or self._thesaurus.keyword(self._names.get(word, word))

    def keyword(self, name: str) -> str:
        """Return a word's current name with its parents, as photo programs write it."""
        path = levels(self.keyword_before_renaming(name))
        ids = (self._ids.get(normalise(LEVEL_MARK.join(path[: n + 1]))) for n in range(len(path)))
        names = (self.edits.names.get(word or "") for word in ids)
        return LEVEL_MARK.join(new or old for new, old in zip(names, path, strict=True))

    def keyword_before_renaming(self, name: str) -> str:
        """Return a word with its parents, by the names that they had before people renamed them."""
        return self._thesaurus.keyword(self._before_renaming(name))

    def merged_into(self, word: str | None) -> list[str]:
        """Return the names of the words that have been merged into this one."""
        return [
            self.name_of(w) for w in self.edits.merged if w != word == self.edits.after_merges(w)
        ]

    @cached_property
    def groups(self) -> list[tuple[str, ...]]:
        """The ids in each group of words of which a picture has at most one.

        The groups come from the setting `one_of` and from people's edits. A parent does not exclude
        its own child, so it is left out of a group that has both.
        """
        by_edits = defaultdict(list)
        for word, group in self.edits.groups.items():
            by_edits[group].append(self.lineage_today(word, self.edits.keywords[word]))
        by_setting = ([a for k in own for a in self.lineages_named(k)] for own in self._one_of)
        groups = {
            frozenset(own[-1] for own in lineages if own).difference(*(a[:-1] for a in lineages))
            for lineages in (*by_setting, *by_edits.values())
        }
        widest = (own for own in groups if len(own) > 1 and not any(own < g for g in groups))
        return sorted(tuple(sorted(own)) for own in widest)

    def rivals(self, word: str) -> set[str]:
        """Return the ids of the words that a picture cannot have together with this one."""
        return {other for group in self.groups if word in group for other in group} - {word}

    def lineages_named(self, pattern: str) -> list[tuple[str, ...]]:
        """Return a keyword's `lineage`, or for ``Birds|*`` that of every word under ``Birds``."""
        if last_name(pattern) != "*":
            return [self.lineage(pattern)]
        parent = self.id_of(LEVEL_MARK.join(levels(pattern)[:-1]))
        lineages = (self.lineage(self.stored_keyword(word)) for word in self.ids)
        return [own for own in lineages if parent in own[:-1] or len(levels(pattern)) == 1]

    def texts(self, name: str) -> tuple[str, ...]:
        """Return what the text encoder reads for a word: its description, or its `all_names`."""
        word = self.id_of(name) or ""
        if description := self.edits.descriptions.get(word):
            return (description,)
        is_brief = word in self._by_name_alone and len(levels(name)) == 1
        return (_as_text(name),) if is_brief else self.all_names(name)

    def all_names(self, name: str) -> tuple[str, ...]:
        """Return the names that a word goes by, its own first.

        The others are its synonyms, the names merged into it, and a form like ``Orange (Fruit)``.
        """
        *parents, own = levels(self.keyword(name))
        placed = [f"{own} ({parents[-1]})"] if parents else []
        merged = (levels(other)[-1] for other in self.merged_into(self.id_of(name)))
        texts = [own, *self._thesaurus.synonyms(name), *merged, *placed]
        return distinct(map(_as_text, texts))

    def as_list(self) -> KeywordList:
        """Return the words that can be suggested, under today's names, with their synonyms.

        The keywords of the setting `words` keep their order, and the others follow alphabetically.
        """
        of_list = [self.keyword(keyword) for keyword in self._listed.synonyms]
        names = (self.name_of(word) for word in self.ids if word not in self.edits.search_only)
        words = dict.fromkeys(sorted(map(self.keyword, names), key=normalise))
        containers = dict.fromkeys(map(self.keyword, self._listed.containers))

        def synonyms(keyword: str) -> tuple[str, ...]:
            merged = (levels(other)[-1] for other in self.merged_into(self.id_of(keyword)))
            others = self._thesaurus.synonyms(self._before_renaming(keyword))
            return distinct([levels(keyword)[-1], *others, *merged])[1:]

        ordered = (k for k in dict.fromkeys([*of_list, *words]) if k in words or k in containers)
        return KeywordList(list(words), list(containers), {k: synonyms(k) for k in ordered})

    def rows(self) -> list[tuple[str, str]]:
        """Return the id and keyword of each past and present word, for the table `schema.WORDS`."""
        new = {word: self._thesaurus.keyword(name) for word, name in self._names.items()}
        return [*self._stored.items(), *(row for row in new.items() if row[0] not in self._stored)]

    def unmerged_id(self, keyword: str) -> str | None:
        """Return a keyword's id as `id_of` does, but without following merges."""
        return next(reversed(self._unmerged_lineage(keyword)), None)

    def as_typed(self, keyword: str) -> tuple[str, str] | None:
        """Return the id and stored keyword of the very word typed, or None if it is ignored.

        Merges and synonyms are not followed, so an answer that is stored with these stays right
        when the merge is undone, or when the word is no longer a synonym.
        """
        if (word := self.unmerged_id(keyword)) is None:
            return None
        typed, usual = self._before_renaming(keyword), self.keyword_before_renaming(keyword)
        if last_name(typed) == last_name(usual):
            return word, self._stored.get(word, usual)
        for synonym, stored in self._stored.items():
            if last_name(stored) == last_name(typed) and self.unmerged_id(stored) == word:
                return synonym, stored
        return unused_id(levels(typed)[-1], self._stored), LEVEL_MARK.join(levels(typed))

    def _unmerged_lineage(self, keyword: str) -> tuple[str, ...]:
        return tuple(map(self._id, self._thesaurus.words(self._before_renaming(keyword))))

    def _parents(self, word: str) -> tuple[str, ...]:
        return self._unmerged_lineage(self.stored_keyword(word))[:-1]

    def _before_renaming(self, keyword: str) -> str:
        if not self._old_names or not levels(keyword):
            return keyword
        top, *rest = (self._old_names.get(normalise(name), name) for name in levels(keyword))
        return LEVEL_MARK.join([top, *(levels(name)[-1] for name in rest)])

    def _id(self, name: str) -> str:
        word = self._ids.get(normalise(self._thesaurus.keyword(name)))
        return unused_id(name, self._stored) if word is None else word


def _as_text(name: str) -> str:
    return name.replace("_", " ").strip() or name


def unused_id(name: str, taken: Container[str]) -> str:
    """Make the id of a new word: its normalised name, with "+" added until it is not `taken`."""
    word = normalise(name)
    while word in taken:
        word += "+"
    return word
