"""Say what is wrong with a store's groups of words that exclude each other."""

from __future__ import annotations

from annotate_dask.labels.rivals import conflicts
from annotate_dask.labels.word_list import WordList
from annotate_dask.search.spelling import Speller
from annotate_dask.snapshot.snapshot import Snapshot

#: A message names at most this many pictures.
MOST_NAMED = 3


def group_problems(snapshot: Snapshot) -> list[str]:
    """Return a message for each fault of the setting `one_of`, and one for conflicting keywords."""
    return [*_faults_of_setting(snapshot), *_conflicts(snapshot)]


def _faults_of_setting(snapshot: Snapshot) -> list[str]:
    vocabulary, faults = snapshot.labels().vocabulary, []
    words = WordList([], [], vocabulary).extended(
        vocabulary.ids if snapshot.settings.one_of else ()
    )
    for names in snapshot.settings.one_of:
        named = {name: vocabulary.lineages_named(name) for name in names}
        parents = {word for own in named.values() for lineage in own for word in lineage[:-1]}
        for name, lineages in named.items():
            if not any(own and own[-1] in words.numbers for own in lineages):
                near = Speller(words, None).near(name)
                hint = f" Did you mean {words.names[near[0]]}?" if near else ""
                faults.append(f"The setting one_of names {name}, which no picture has.{hint}")
            elif len(lineages) == 1 and lineages[0][-1] in parents:
                faults.append(
                    f"{name} is a parent of a word in its one_of list, so it is left out."
                )
    return faults


def _conflicts(snapshot: Snapshot) -> list[str]:
    labels, vocabulary = snapshot.labels(), snapshot.labels().vocabulary
    if not vocabulary.groups or (found := conflicts(labels.rows, vocabulary.groups)).empty:
        return []
    files = snapshot.catalogue.files_showing(found.picture).drop_duplicates("picture")
    named = []
    for file in files.head(MOST_NAMED).itertuples():
        words = sorted(map(vocabulary.name_of, found.word[found.picture == file.picture]))
        named.append(f"{file.image} ({' and '.join(words)})")
    more = f" and {len(files) - len(named):,} more" * (len(files) > len(named))
    have = "1 picture has" if len(files) == 1 else f"{len(files):,} pictures have"
    return [
        f"{have} keywords that exclude each other: {', '.join(named)}{more}. They all stay until "
        "you correct the source, or pick one on the web page."
    ]
