"""The `words` command, which lists the vocabulary and changes its words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from annotate_app.cli import options, summaries
from annotate_app.cli.terminal import plain, say, show, show_json, show_table
from annotate_dask.errors import InputError
from annotate_dask.pipeline.shell import command_line
from annotate_dask.pipeline.summary import FAILED, GUESSED

if TYPE_CHECKING:
    from annotate_dask.review.unexplained import UnexplainedGroup
    from annotate_dask.review.word_proposals import Proposal
    from annotate_dask.review.word_reports import WordReport


EXAMPLES_SHOWN = 3
Pair = tuple[str, str] | None


def words(
    store: options.StoreLocation,
    merge: Annotated[
        Pair,
        Option(
            metavar="A B",
            help="Merge the word A into the word B, so that images with A count as having B.",
        ),
    ] = None,
    rename: Annotated[Pair, Option(metavar="A B", help="Rename the word A to B.")] = None,
    search_only: Annotated[
        list[str] | None,
        Option(
            metavar="WORD",
            help="Never suggest this word, but still let searches find it. Repeat the option "
            "for several words.",
        ),
    ] = None,
    threshold: Annotated[
        tuple[str, float] | None,
        Option(
            metavar="WORD P",
            help="Suggest WORD whenever its probability is at least P, a number between 0 and "
            "1. This replaces the limit that was chosen automatically.",
        ),
    ] = None,
    describe: Annotated[
        Pair,
        Option(
            metavar="WORD TEXT",
            help="Say in a sentence what WORD looks like. The language model reads that in place "
            "of the word's name.",
        ),
    ] = None,
    one_of: Annotated[
        list[str] | None,
        Option(
            metavar="WORD",
            help="Give a picture at most one of these words. Repeat the option for each of them.",
        ),
    ] = None,
    dismiss: Annotated[
        list[str] | None,
        Option(
            metavar="WORD",
            help="Turn down a proposal for good. Repeat the option for each of its words.",
        ),
    ] = None,
    undo: Annotated[
        str | None, Option(metavar="WORD", help="Undo the latest change to this word.")
    ] = None,
    unexplained: Annotated[
        bool,
        Option(
            "--unexplained",
            help="List the groups of similar images that no word explains, the largest first.",
        ),
    ] = False,
    as_json: options.Json = False,
) -> None:
    """List the store's words with proposals for tidying them, or change a word.

    A change applies only within the store. Your photos are not changed.
    """
    from annotate_dask.review import edit_words
    from annotate_dask.review.group_problems import group_problems
    from annotate_dask.review.unexplained import UnexplainedGroups
    from annotate_dask.review.word_proposals import propose
    from annotate_dask.review.word_reach import WordReach
    from annotate_dask.review.word_reports import list_words
    from annotate_dask.snapshot.collection import Collection
    from annotate_dask.snapshot.snapshot import Snapshot

    snapshot = Snapshot.open(store)
    changes: list[tuple[Any, Any]] = [
        (edit_words.merge, merge),
        (edit_words.rename, rename),
        (edit_words.make_search_only, search_only or None),
        (edit_words.set_threshold, threshold),
        (edit_words.describe, describe),
        (edit_words.make_exclusive, one_of or None),
        (edit_words.dismiss_proposal, dismiss or None),
        (edit_words.undo, None if undo is None else [undo]),
    ]
    if len(changes := [(change, given) for change, given in changes if given is not None]) > 1:
        raise InputError("make one kind of change at a time")
    for change, given in changes:
        changed = edit_words.name_of(snapshot, given[0]) if undo is None else None
        grouped = snapshot.labels().vocabulary.edits.groups
        say(change(snapshot, *given))
        if one_of:  # Undoing a word that had the group before would take back that earlier change.
            vocabulary = snapshot.labels().vocabulary
            changed = vocabulary.name_of(min(vocabulary.edits.groups.keys() - grouped))
        if changed and not (describe and not describe[1].strip()):
            back = command_line("words", "--store", store, "--undo", changed)
            say(f"To take it back: annotate {back}")
        if merge or rename or describe or undo:
            say("The next `annotate run` learns the words as they are now.")
    if one_of or merge or not changes:
        for problem in group_problems(snapshot):
            say(problem)
    if changes and not (as_json or unexplained):
        return
    reach = WordReach(collection := Collection(snapshot))
    if unexplained:
        groups = UnexplainedGroups(reach).find()
        if as_json:
            show_json(plain(groups))
        else:
            _show_groups(groups)
        return
    listed, proposals = list_words(collection, with_search_only=True), propose(snapshot)
    counts = reach.counts()
    if as_json:
        show_json({"words": plain(listed), "proposals": plain(proposals), "would_get": counts})
    else:
        _show_words(listed, counts)
        _show_proposals(proposals, store)


def _show_groups(groups: Sequence[UnexplainedGroup]) -> None:
    for group in groups:
        words = f", most with {', '.join(group.keywords)}" * bool(group.keywords)
        show(f"{'About ' * group.is_estimate}{group.size:,} similar images{words}, such as:")
        for image in group.images[:EXAMPLES_SHOWN]:
            show(f"  {image}")
    show(
        "To see them and give them a word, open Review on the web page."
        if groups
        else "No group of similar images lacks a word."
    )


def _show_words(listed: Sequence[WordReport], counts: Mapping[str, int]) -> None:
    rows = (
        [
            w.keyword,
            f"{w.examples:,}",
            f"{counts[w.keyword]:,}" if w.keyword in counts else "",
            "" if w.search_only else summaries.quality(w.quality),
            _remarks(w),
        ]
        for w in listed
    )
    if listed:
        show_table([["Word", "Examples", "Would get", "Quality", ""], *rows], "<>>><")
    else:
        show("The store has no words yet.")


def _remarks(word: WordReport) -> str:
    remarks = {
        "search only": word.search_only,
        "not trained": not word.trained and not word.search_only,
        FAILED: word.failed,
        GUESSED: word.guessed and not word.failed,
        f"threshold {word.threshold}": word.threshold,
        f"includes {', '.join(word.merged)}": word.merged,
        f"one of group {', '.join(map(str, word.groups))}": word.groups,
        f"described as “{word.description}”": word.description,
    }
    return "; ".join(remark for remark, holds in remarks.items() if holds)


def _show_proposals(proposals: Sequence[Proposal], store: str) -> None:
    show()
    show(
        "Proposals. Run those that you agree with:" if proposals else "There is nothing to propose."
    )
    for one in proposals:
        option = ["--merge", one.keyword, one.into] if one.into else ["--search-only", one.keyword]
        option = [part for word in one.words for part in ("--one-of", word)] or option
        show(f"  annotate {command_line('words', '--store', store, *option)}  # {one.reason}")
    if proposals:
        show("To turn one down for good, give each of its words to --dismiss.")
