"""`Library`, the Python interface to a store, for notebooks and scripts."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from contextlib import nullcontext
from functools import wraps
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_app.launching import launch
from annotate_app.notebook_images import (
    ImageLike,
    Regions,
    heat_of,
    keywords_of,
    regions_of,
    shortlists_of,
)
from annotate_app.notebook_shapes import find_shape, shape_table
from annotate_dask.cluster.progress import Progress
from annotate_dask.errors import InputError
from annotate_dask.export import arrays, originals, tables
from annotate_dask.export.formats import XMP
from annotate_dask.export.options import ExportOptions
from annotate_dask.export.results import Results
from annotate_dask.metadata.outcomes import Outcome
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.review import (
    answers_damaged,
    answers_load,
    answers_save,
    audit,
    edit_shapes,
    edit_words,
    history,
    spot_check,
    teach,
)
from annotate_dask.review.unexplained import UnexplainedGroup, UnexplainedGroups
from annotate_dask.review.word_proposals import Proposal, propose
from annotate_dask.review.word_reach import WordReach
from annotate_dask.review.word_reports import WordReport, list_words
from annotate_dask.search.duplicates import Group, find_duplicates
from annotate_dask.search.ranking import Ranking, similarity_to
from annotate_dask.snapshot.collection import Collection, Hit
from annotate_dask.snapshot.corrections import Correction, list_corrections
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import Store
from annotate_storage.changes import one_look
from annotate_storage.journal import signed
from annotate_storage.lock import reading
from annotate_storage.schema import Run
from annotate_storage.tables import frame

if TYPE_CHECKING:
    from annotate_dask.pipeline.dry_run import Estimate

__all__ = ["Library", "Regions"]

Method = TypeVar("Method", bound=Callable[..., Any])


def _long_read(method: Method) -> Method:
    """Decorate a method that reads the whole store, so that no run frees a record meanwhile."""

    @wraps(method)
    def claimed(library: Library, *args: Any, **options: Any) -> Any:
        with reading(Store.open(library._location), "export"):
            return method(library, *args, **options)

    return cast(Method, claimed)


def _step(method: Method) -> Method:
    """Decorate a method that adds to the history, so that it signs and remembers its steps."""

    @wraps(method)
    def signing(library: Library, *args: Any, **options: Any) -> Any:
        with signed(library._by) as signature:
            result = method(library, *args, **options)
        library._steps += signature.steps
        return result

    return cast(Method, signing)


class Library:
    """A store or an exported model, at a path or URL. `run` makes the store if there is none.

    Only `run` starts Prefect and a cluster. Bad input raises a `ValueError` of one line. `by` is
    the name under which the `history` lists the answers and changes that are made here.
    """

    def __init__(self, store: str | os.PathLike[str], by: str | None = None) -> None:
        self._location, self._by = Store.at(store).location, by
        self._opened: Collection | None = None
        self._steps: list[str] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Library, (self._location, self._by)

    def __repr__(self) -> str:
        return f"Library({self._location!r})"

    def run(
        self,
        source: str | os.PathLike[str],
        *,
        models: Sequence[str] = (),
        features: str | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        **settings: Any,
    ) -> Run:
        """Do what `annotate run` does. `settings` are those of `annotate_dask.Settings`.

        The result counts the `images`, and those `labelled` and `described`. It lists the files
        `skipped`, and has the `notes` that the command would print.
        """
        asked: dict[str, Any] = {
            "source": os.fspath(source),
            "store": self._location,
            "models": [models] if isinstance(models, str) else list(models),
            "features": features,
            "settings": settings,
        }
        done: Run = launch("run", workers, scheduler, **asked)
        return done

    def estimate(
        self,
        source: str | os.PathLike[str],
        *,
        features: str | None = None,
        workers: int | None = None,
        **settings: Any,
    ) -> Estimate:
        """Say what `run` would have to do and what it would cost, as `annotate run --dry-run` does.

        Nothing is written or downloaded.
        """
        from annotate_dask.pipeline.dry_run import estimate_run
        from annotate_dask.pipeline.request import CommandArguments

        asked = CommandArguments("run", os.fspath(source), self._location, None, features, settings)
        return estimate_run(asked, workers)

    def tag(
        self,
        image: ImageLike,
        *,
        top: int | Literal["all"] | None = None,
        precision: float | None = None,
        model: str | None = None,
    ) -> pd.DataFrame:
        """One image's words, best first, in the columns `keyword` and `score`.

        Parameters
        ----------
        image : path, URL, PIL image, or array of shape (height, width) or (height, width, 3 or 4)
            An array is grey, RGB or RGBA: floats from 0 to 1, uint16, or integers up to 255.
        top : int or "all", optional
            Give this many words, however unlikely.
        precision : float, optional
            Give only words of which this share is right. Without `top`, the store's setting.
        model : str, optional
            Another of the store's models.
        """
        return self.tag_many([image], top=top, precision=precision, model=model).drop(
            columns="number"
        )

    def tag_many(
        self,
        images: Iterable[ImageLike],
        *,
        top: int | Literal["all"] | None = None,
        precision: float | None = None,
        model: str | None = None,
    ) -> pd.DataFrame:
        """Tag several images, as `tag` does one, on all cores.

        The result has one more column, `number`, with each image's position in `images`, from 0.
        """
        if isinstance(images, str | os.PathLike):
            raise InputError(f"{images}: give a list of images, or one image to `tag`")
        is_short = isinstance(images, Sized) and len(images) == 1
        with nullcontext() if is_short else reading(Store.open(self._location), "tag"):
            rows = keywords_of(self._collection, images, Choice(top, precision), model)
            table = pd.DataFrame(rows, columns=["number", "keyword", "score"])
        return table.astype({"number": int, "keyword": str, "score": float})

    def shortlist(
        self, image: ImageLike, *, limit: int = 5, model: str | None = None
    ) -> pd.DataFrame:
        """Rank the words that exclude each other for one image, which is given as for `tag`.

        The columns are `group`, `keyword` and `score`. Each group has its best `limit` words.
        """
        if limit < 1:
            raise InputError(f"limit={limit}: give a number from 1 up")
        lists = enumerate(shortlists_of(self._collection, image, limit, model), 1)
        rows = [(group, word.keyword, word.score) for group, own in lists for word in own]
        return pd.DataFrame(rows, columns=["group", "keyword", "score"])

    def regions(
        self, image: ImageLike, *, model: str | None = None, keywords: Sequence[str] | None = None
    ) -> Regions:
        """Find where the words are in one image, which is given as for `tag`.

        If you know all its `keywords`, those take the place of the model's.
        """
        keywords = [keywords] if isinstance(keywords, str) else keywords
        return regions_of(self._collection, image, model, keywords)

    def heat_map(
        self, image: ImageLike, text: str, *, model: str | None = None
    ) -> NDArray[np.float32]:
        """Return how strongly each pixel shows `text`, assuming that the image shows it at all.

        The result has the shape (height, width). `text` is one of the store's words or, if the
        store's features include language, any text.
        """
        return heat_of(self._collection, image, text, model)

    @one_look()
    def search(
        self,
        query: str = "",
        *,
        limit: int | None = 20,
        like: str | os.PathLike[str] | None = None,
        relevant: bool = False,
        collapse: bool = False,
    ) -> pd.DataFrame:
        """Return the best images for a query, in the columns `image`, `score`, `path`, `relevant`.

        For a video, the column `time` has the second of its best moment.

        The query is as for `annotate search`, and `like` is an image's file or its name in the
        store. With `relevant`, only the images that are relevant to the query are listed. With
        `collapse`, only the best of each burst or set of copies is. The table's `attrs` have the
        `count` of relevant images, how the query was `understood`, and any `hints`. A `limit` of
        None lists all hits.
        """
        if limit is not None and limit < 1:
            raise InputError(f"limit={limit}: give a number from 1 up")
        collection = self._collection
        similarity = similarity_to(collection, os.fspath(like)) if like else None
        found = Ranking(collection, query, similarity=similarity)
        hits = found.hits(limit or len(collection.files) + 1, relevant=relevant, collapse=collapse)
        table = pd.DataFrame(hits, columns=Hit._fields).drop(columns=["picture", "human"])
        table["time"] = table["time"].astype(float)
        table.attrs = {
            "count": found.count,
            "understood": str(found.query),
            "hints": found.query.hints,
        }
        return table

    def copy_to(self, folder: str | os.PathLike[str], query: str) -> originals.Copied:
        """Copy the relevant hits of a query into a folder, like `annotate search --copy-to`.

        The result has the `paths` of the copies, and the images `skipped` as unreadable.
        """
        urls = Ranking(self._collection, query).relevant_urls()
        return originals.copy_images(urls, os.fspath(folder))

    @_long_read
    def keywords(
        self,
        *,
        query: str | None = None,
        top: int | Literal["all"] | None = None,
        precision: float | None = None,
        model: str | None = None,
    ) -> pd.DataFrame:
        """Return a row for each keyword of each image in the store, or of a `query`'s hits.

        The columns are `image`, `keyword`, `score`, `origin` and `path`. `origin` is "human",
        "confirmed" or "suggested". `top` and `precision` limit the suggestions, as in `tag`.
        """
        only = None if query is None else Ranking(self._collection, query).relevant_urls()
        if only == []:
            return frame(tables.SCHEMA, [])
        results = Results(self._snapshot, Choice(top, precision), model=model, only=only)
        return frame(tables.SCHEMA, tables.rows(results))

    @_long_read
    def export(
        self,
        format: str,
        out: str | os.PathLike[str] | None = None,
        *,
        top: int | Literal["all"] | None = None,
        precision: float | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Do what `annotate export` does. Without `out`, the format "xmp" writes beside the photos.

        `options` are the command's: `query`, `source`, `model`, `image_url`, and for "xmp" also
        `dry_run`, `remove`, `sidecar_names`, `embed` and `forget_refusals`.

        For "xmp", the result has a row for each file, with its `action` and the keywords `added`
        and `removed`. Its `attrs` have the `notes` that the command would print.
        """
        target = None if out is None else os.path.expanduser(out)
        asked = ExportOptions(format, Choice(top, precision), target, **options)
        if asked.format != XMP and not target:
            raise InputError(f"the format {asked.format} needs `out`, the file to write")
        notes: list[str] = []
        outcomes = list(asked.carry_out(self._snapshot, Progress(), notes.append))
        if outcomes and all(one.action == "skipped" for one in outcomes):
            raise InputError(f"no sidecar could be written: {outcomes[0].reason}")
        table = pd.DataFrame(outcomes, columns=Outcome._fields)
        table.attrs = {"notes": notes}
        return table

    @_long_read
    def scores(self, *, model: str | None = None) -> pd.DataFrame:
        """Return the model's probability of each word (column) in each image (row, by path)."""
        words, read = arrays.score_reader(self._snapshot, model)
        return arrays.as_frame(self._snapshot, read, words)

    @_long_read
    def embeddings(self, kind: arrays.Kind = "embedding") -> pd.DataFrame:
        """Return a vector for each image, indexed by path.

        `kind` names one of the columns that `annotate export --format embeddings` writes.
        """
        readers = arrays.vector_readers(self._snapshot)
        if kind not in readers:
            raise InputError(f"kind={kind!r}: this store has {', '.join(readers)}")
        return arrays.as_frame(self._snapshot, readers[kind])

    def audit(self, *, limit: int = 50, model: str | None = None) -> pd.DataFrame:
        """List the training keywords that are probably wrong or missing, like `annotate audit`.

        The table's `attrs` have the words that are `unchecked`, each with the reason.
        """
        doubts = audit.audit(self._snapshot, model=model, limit=limit)
        table = pd.DataFrame(doubts, columns=audit.Doubt._fields)
        table.attrs = {"unchecked": audit.unchecked_words(self._snapshot, model=model)}
        return table

    @_long_read
    def duplicates(self) -> pd.DataFrame:
        """Return a row for each group of copies or burst, as in `annotate duplicates --json`."""
        return pd.DataFrame(find_duplicates(self._snapshot), columns=Group._fields)

    def words(self) -> pd.DataFrame:
        """Return a row for each word, with its examples and quality, as in `annotate words`."""
        found = list_words(self._collection, with_search_only=True)
        return pd.DataFrame(found, columns=WordReport._fields)

    def word_proposals(self) -> pd.DataFrame:
        """Propose merges, groups of exclusive `words` and search-only words, with a `reason`."""
        return pd.DataFrame(propose(self._snapshot), columns=Proposal._fields)

    @_step
    def dismiss_proposal(self, *words: str) -> None:
        """Turn down the proposal on exactly these words, so that it is not made again."""
        edit_words.dismiss_proposal(self._snapshot, *words)

    @_long_read
    def word_counts(self) -> pd.Series:
        """Return by keyword how many images it would get, from people and by suggestion."""
        counts = pd.Series(WordReach(self._collection).counts(), dtype=int, name="images")
        return counts.rename_axis("keyword").sort_values(ascending=False, kind="stable")

    @_long_read
    def unexplained_groups(self) -> pd.DataFrame:
        """Return a row for each group of similar images that no word explains, the largest first.

        `size` is its number of images, and `images` and `paths` list the most typical ones.
        """
        groups = UnexplainedGroups(WordReach(self._collection)).find()
        return pd.DataFrame(groups, columns=UnexplainedGroup._fields)

    def corrections(self) -> pd.DataFrame:
        """Return a row for each `keyword` that was refused here, but that an `image` still has.

        No export removes a person's keyword, so these have to be removed in the photo program.
        """
        return pd.DataFrame(list_corrections(self._snapshot), columns=Correction._fields)

    @_step
    def merge_word(self, word: str, into: str) -> None:
        """Merge the keyword `word` into the keyword `into`, in the store only and in no photo."""
        edit_words.merge(self._snapshot, word, into)

    @_step
    def rename_word(self, word: str, name: str) -> None:
        """Rename a keyword to a `name` that no other has. The old name still finds it."""
        edit_words.rename(self._snapshot, word, name)

    @_step
    def make_search_only(self, *words: str) -> None:
        """Stop suggesting these words. A search still finds the images that have them."""
        edit_words.make_search_only(self._snapshot, *words)

    @_step
    def set_threshold(self, word: str, threshold: float) -> None:
        """Suggest a word wherever its probability reaches `threshold`, whatever the precision."""
        edit_words.set_threshold(self._snapshot, word, threshold)

    @_step
    def describe_word(self, word: str, text: str) -> None:
        """Say what a word looks like. From the next `run`, that is read in place of its name."""
        edit_words.describe(self._snapshot, word, text)

    @_step
    def make_exclusive(self, *words: str) -> None:
        """Give a picture at most one of these words, as the setting `one_of` does."""
        edit_words.make_exclusive(self._snapshot, *words)

    def undo_word(self, word: str) -> None:
        """Undo the latest change to a keyword, such as a merge or a new name."""
        with signed(self._by):
            edit_words.undo(self._snapshot, word)

    def questions(self, keyword: str, *, limit: int = 12) -> pd.DataFrame:
        """List the images whose answers would teach most about a word, which may be a new one.

        The columns are `image`, `score` and `path`.
        """
        if limit < 1:
            raise InputError(f"limit={limit}: give a number from 1 up")
        hits = teach.ask(self._collection, keyword, limit).pictures
        return pd.DataFrame(hits, columns=Hit._fields)[["image", "score", "path"]]

    @_step
    def answer(
        self,
        images: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
        keyword: str,
        present: bool | None = True,
    ) -> None:
        """Say whether one or more of the store's images show a word, which may be a new one.

        `present` is True for yes, False for no, and None to withdraw the answers. They are stored
        all together or not at all, and hold at once. The next `run` learns from them.
        """
        if present is not None and not isinstance(present, bool | np.bool_):
            raise InputError(f"present={present!r}: give True, False or None")
        collection, said = self._collection, None if present is None else bool(present)
        names = [images] if isinstance(images, str | os.PathLike) else images
        pictures = [collection.picture_named(os.fspath(name)) for name in names]
        if pictures and not said:  # A video lacks a word only if all of its frames do.
            files = collection.files.to_pandas()
            pictures = list(files.picture[files.url.isin(files.url[files.picture.isin(pictures)])])
        if answers := [teach.Answer(picture, keyword, said) for picture in dict.fromkeys(pictures)]:
            teach.decide(collection, answers)

    def history(self, *, limit: int | None = None, by: str | None = None) -> pd.DataFrame:
        """List all that people did in the store, the latest step first, indexed by the steps' ids.

        Each has its `time`, its author `by`, a `summary`, and whether it is `undone`.
        """
        steps = history.read_history(self._snapshot, limit, by=by).steps
        return pd.DataFrame(steps, columns=history.Step._fields).set_index("id")

    def undo(self, *steps: str) -> None:
        """Undo steps of the `history`, or else the latest standing one that this object took."""
        if not steps:
            own = history.find_steps(self._snapshot, self._steps)
            if not (steps := tuple(step.id for step in own if not step.undone)[-1:]):
                raise InputError("nothing was done here that could be undone: name a step's id")
        with signed(self._by):
            history.undo(self._snapshot, steps)

    def redo(self, step: str, *more: str) -> None:
        """Bring back steps of the `history` that were undone."""
        with signed(self._by):
            history.redo(self._snapshot, [step, *more])

    def shapes(self, image: str | os.PathLike[str] | None = None) -> pd.DataFrame:
        """Return a row for each of people's boxes, outlines, masks and spots, in one image or all.

        `x`, `y`, `width` and `height` are its box, in pixels of the upright image. `origin` is
        "source" or "drawn". `complete` says that the image shows no more of the `keyword`.
        """
        return shape_table(self._collection, None if image is None else os.fspath(image))

    def shape_mask(self, image: str | os.PathLike[str], id: str) -> NDArray[np.bool_]:
        """Return the pixels of one of `shapes`, with the image's height and width."""
        return find_shape(self._collection, os.fspath(image), id).mask()

    @_step
    def add_shape(
        self,
        image: str | os.PathLike[str],
        keyword: str,
        *,
        box: Sequence[float] | None = None,
        outline: Sequence[Sequence[float]] | None = None,
        spot: Sequence[float] | None = None,
        mask: NDArray[np.bool_] | None = None,
        present: bool = True,
        id: str | None = None,
    ) -> str:
        """Say where a word is in one of the store's images, and return the shape's id.

        Give a `box` (x, y, width, height), an `outline` (polygons of x1, y1, x2, y2, …), a `spot`
        (x, y) or a boolean `mask`. With `present=False`, the word is not there. With the `id` of
        one of `shapes`, that one is replaced.
        """
        collection = self._collection
        picture = collection.picture_named(os.fspath(image))
        where: dict[str, Any] = {"box": box, "outline": outline, "spot": spot, "mask": mask}
        shape = edit_shapes.new_shape(collection, picture, keyword, present=present, id=id, **where)
        edit_shapes.save_shapes(collection, [shape])
        return shape.id

    @_step
    def delete_shape(self, image: str | os.PathLike[str], id: str) -> None:
        """Delete one of `shapes`, in the store only and in no source's file."""
        shape = find_shape(self._collection, os.fspath(image), id)
        edit_shapes.save_shapes(self._collection, deleted=[(shape.picture, id)])

    @_step
    def mark_complete(
        self, image: str | os.PathLike[str], keyword: str, complete: bool = True
    ) -> None:
        """Say whether an image's shapes of a word cover all that it shows of that word."""
        picture = self._collection.picture_named(os.fspath(image))
        edit_shapes.save_shapes(self._collection, complete={(picture, keyword): complete})

    def draw_check(self, size: int = 100, *, word: str | None = None) -> pd.DataFrame:
        """Draw random questions for a spot check of all words, or of one `word`.

        Each row asks whether the `image` shows the `keyword`, and the index has the questions' ids.
        Questions that are still open from an earlier draw come first.
        """
        questions = spot_check.draw(self._collection, size, word)
        return pd.DataFrame(questions, columns=spot_check.Question._fields).set_index("question")

    @_step
    def answer_check(
        self, answers: Mapping[str, bool | None] | pd.Series
    ) -> list[spot_check.Report]:
        """Store answers to `draw_check` by question id, and return the new `check_reports`.

        An answer is True or False, or None to withdraw an earlier one.
        """
        given = {question: None if pd.isna(said) else said for question, said in answers.items()}
        for question in (q for q, said in given.items() if said not in (True, False, None)):
            raise InputError(f"{question} has the answer {given[question]!r}: give True or False")
        spot_check.answer(
            self._collection, {q: a if a is None else bool(a) for q, a in given.items()}
        )
        return self.check_reports()

    def check_reports(self) -> list[spot_check.Report]:
        """Return the precision and recall of the suggestions, as each spot check measured them.

        `before` has them without the check's correction of the thresholds, and `now` with it.
        """
        return spot_check.reports(self._collection)

    def save_answers(self, file: str | os.PathLike[str]) -> answers_save.Saved:
        """Write all decisions, spot checks, changes of words and drawn shapes to a backup file.

        The result counts them, and lists what was `unreadable` in a damaged store.
        """
        return answers_save.save_answers(self._location, os.fspath(file))

    def load_answers(self, file: str | os.PathLike[str]) -> answers_load.Loaded:
        """Add the answers from a file of `save_answers` to the store, all of them or none.

        Where the file and the store answer the same question, the later answer stands.
        """
        return answers_load.load_answers(self._location, os.fspath(file))

    def set_aside_damaged_answers(self) -> list[answers_damaged.SetAside]:
        """Move the store's damaged files of answers aside, so that it can be used again.

        Returns, for each file, where it is now kept and what is lost with it.
        """
        return answers_damaged.set_aside_damaged(self._location)

    @property
    def _collection(self) -> Collection:
        if not (self._opened and self._opened.snapshot.is_current()):
            self._opened = Collection(Snapshot.open(self._location))
        return self._opened

    @property
    def _snapshot(self) -> Snapshot:
        return self._collection.snapshot
