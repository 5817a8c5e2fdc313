"""The routes that list and change the vocabulary, and list doubtful keywords."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter

from annotate_app.web import schemas
from annotate_app.web.routes.parameters import Limit, Server
from annotate_app.web.routes.signing import Signed
from annotate_app.web.server_state import ServerState
from annotate_dask.errors import InputError
from annotate_dask.review import edit_words
from annotate_dask.review.audit import audit, count_doubts, unchecked_words
from annotate_dask.review.group_problems import group_problems
from annotate_dask.review.word_reports import list_words
from annotate_storage.decisions import WORD_EDITS

router = APIRouter(prefix="/api")


@router.get("/words", response_model=list[schemas.Word])
def words(server: Server, search_only: bool = False) -> Any:
    """List the store's words. With `search_only`, include those that are never suggested."""
    return list_words(server.collection(), with_search_only=search_only)


@router.get("/words/name")
def word_name(server: Server, word: schemas.Keyword) -> str:
    """Return the name of the word that was typed. An unknown one is refused, with the nearest."""
    known = server.collection().searchable_words()
    return known.names[known.find(word)]


@router.get("/words/counts")
def word_counts(server: Server, word: schemas.Keyword | None = None) -> dict[str, int]:
    """Count the images that each word, or one `word`, would get from people and by suggestion."""
    return server.viewer().reach.counts(None if word is None else [word])


@router.get("/words/unexplained", response_model=list[schemas.UnexplainedGroup])
def unexplained(server: Server) -> Any:
    """List the groups of similar images that no word explains, the largest first."""
    return server.viewer().unexplained.find()


@router.get("/words/proposals", response_model=list[schemas.Proposal])
def proposals(server: Server) -> Any:
    """Propose words to merge, to put in a group, or to make search-only."""
    return server.proposals()


@router.get("/words/problems")
def problems(server: Server) -> list[str]:
    """List what is wrong with the groups of exclusive words, such as pictures that have two."""
    return group_problems(server.collection().snapshot)


@router.post("/words/changes")
def change_word(server: Server, signing: Signed, change: schemas.WordChange) -> schemas.Done:
    """Change a word, or undo its latest change, like `annotate words`."""
    edits: dict[str, tuple[Callable[..., str], list[Any]]] = {
        "merge": (edit_words.merge, [change.to]),
        "rename": (edit_words.rename, [change.to]),
        "search_only": (edit_words.make_search_only, []),
        "threshold": (edit_words.set_threshold, [change.threshold]),
        "describe": (edit_words.describe, [change.description]),
        "one_of": (edit_words.make_exclusive, list(change.words)),
        "dismiss": (edit_words.dismiss_proposal, list(change.words)),
        "undo": (edit_words.undo, []),
    }
    edit, arguments = edits[change.action]
    if None in arguments:
        raise InputError(
            "merge and rename need `to`, threshold needs `threshold`, and describe `description`"
        )
    with signing.step(WORD_EDITS):
        return schemas.Done(outcome=edit(server.collection().snapshot, change.keyword, *arguments))


@router.get("/doubts", response_model=list[schemas.Doubt])
def doubts(server: Server, limit: Limit = 24) -> Any:
    """List the training keywords that are probably wrong or missing, like `annotate audit`."""
    return audit(server.collection().snapshot, limit=limit) if _can_doubt(server) else []


@router.get("/doubts/count")
def doubts_in_all(server: Server) -> int:
    """Count the training keywords that are probably wrong or missing."""
    return count_doubts(server.collection().snapshot) if _can_doubt(server) else 0


@router.get("/doubts/unchecked")
def unchecked(server: Server) -> dict[str, str]:
    """List the words that could not be checked for wrong keywords, each with the reason."""
    snapshot = server.collection().snapshot
    return unchecked_words(snapshot) if snapshot.default_model else {}


def _can_doubt(server: ServerState) -> bool:
    snapshot = server.collection().snapshot
    return bool(snapshot.default_model) and not snapshot.manifest.is_model
