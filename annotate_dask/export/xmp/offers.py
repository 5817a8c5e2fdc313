"""Turning a store's results for a photo into an `Offer`: the keywords to write to its files."""

from __future__ import annotations

from annotate_dask.export.results import Result, Results
from annotate_dask.export.xmp.photo_finder import PhotoFinder
from annotate_dask.keywords import LEVEL_MARK, last_name, levels, names_in, normalise
from annotate_dask.metadata.keywords_to_write import fit_to_photo
from annotate_dask.metadata.merge import Offer
from annotate_dask.metadata.photo_files import PhotoFiles
from annotate_dask.sources.tables.table import CONFIRMED, SUGGESTED


class Offers:
    """Makes the `Offer` of keywords for each photo of one export.

    `left_out` counts, by the photo's url, the suggestions that are not offered because someone has
    deleted them from its files before.
    """

    def __init__(self, results: Results, finder: PhotoFinder) -> None:
        self.left_out: dict[str, int] = {}
        self._vocabulary, self._finder = results.words.vocabulary, finder
        self._own_keywords, answers = results.own_keywords, results.labels.query("time > 0")
        names = map(results.words.name_of, answers.word)
        #: For each answered picture and word, whether the answer was given directly. It is False
        #: for a parent that an answer only implies.
        self._decided = dict(
            zip(zip(answers.picture, names, strict=True), answers.decided, strict=True)
        )

    def make(self, result: Result, found: PhotoFiles, *, heed_refusals: bool = True) -> Offer:
        """Return the keywords to write to the photo with this `result`, whose files are `found`.

        Unless `heed_refusals`, suggestions that someone has deleted from the files are offered
        again.
        """

        def answers(word: str) -> list[bool]:
            asked = ((picture, word) for picture in result.pictures)
            return [self._decided[own] for own in asked if own in self._decided]

        def words(origin: str) -> list[str]:
            return [keyword.keyword for keyword in result.keywords if keyword.origin == origin]

        def mark(word: str) -> str:
            where = found.store if answers(word) else "elsewhere"
            return where + LEVEL_MARK + self._keyword(word)

        wanted = Offer(
            suggested=list(map(self._keyword, words(SUGGESTED))),
            confirmed=[mark(w) for w in words(CONFIRMED) if any(answers(w) or [True])],
            listed=self._listed(result.url, found),
            of_other_copies=self._of_other_copies(result),
            heeds_refusals=heed_refusals,
        )
        offer = fit_to_photo(wanted, found, result.rejected)
        refused = set(map(last_name, wanted.suggested)) & set(offer.declined)
        self.left_out[result.url] = len(refused)
        return offer

    def _keyword(self, word: str) -> str:
        """Return a word with its parents, as in ``Animals|Dog``, leaving out the ignored parents.

        A parent stays if it is part of the word's name, as in ``Fruit|Orange``.
        """
        path = levels(self._vocabulary.keyword(word))
        n_parents = len(path) - len(levels(word))
        return LEVEL_MARK.join(
            name
            for depth, name in enumerate(path)
            if depth >= n_parents or self._vocabulary.lineage(LEVEL_MARK.join(path[: depth + 1]))
        )

    def _of_other_copies(self, result: Result) -> set[str]:
        """Return the normalised keywords that the sources give other files of the same picture.

        The result is empty if a table, folder name or text file may give this file keywords too.
        """
        others = self._own_keywords.of_other_copies(result.url, result.place.picture)
        is_clear = others and self._finder.reads_only_metadata(result.url)
        return names_in(others if is_clear else ())

    def _listed(self, url: str, found: PhotoFiles) -> list[str]:
        """Return the photo's keywords that came from elsewhere than its metadata, as from a table.

        Keywords that the last run found in its images or sidecars are left out, because a person
        may have deleted them there since.
        """
        then = (self._finder.at_last_run(path).metadata for path in found.metadata)
        in_files = {normalise(k) for f in then for k in f.keywords if k not in (f.copies or ())}
        return [k for k in self._own_keywords.listed(url) if normalise(k) not in in_files]
