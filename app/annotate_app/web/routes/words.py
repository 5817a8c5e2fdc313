"""The vocabulary, and doubts about its keywords."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter

from annotate_app.web import shapes
from annotate_app.web.routes.parameters import Here, Limit
from annotate_app.web.site import Site
from annotate_dask.errors import InputError
from annotate_dask.review import edit_words
from annotate_dask.review.audit import audit, count_doubts, unchecked_words
from annotate_dask.review.words import list_words

router = APIRouter(prefix="/api")


@router.get("/words", response_model=list[shapes.Word])
def words(site: Here, search_only: bool = False) -> Any:
    """With `search_only`, also the words that are never suggested."""
    return list_words(site.collection(), with_search_only=search_only)


@router.get("/words/proposals", response_model=list[shapes.Proposal])
def proposals(site: Here) -> Any:
    return site.proposals()


@router.post("/words/changes")
def change_word(site: Here, change: shapes.WordChange) -> shapes.Done:
    """As `annotate words` with an option."""
    edits: dict[str, tuple[Callable[..., str], list[Any]]] = {
        "merge": (edit_words.merge, [change.to]),
        "rename": (edit_words.rename, [change.to]),
        "search_only": (edit_words.make_search_only, []),
        "threshold": (edit_words.set_threshold, [change.threshold]),
        "undo": (edit_words.undo, []),
    }
    edit, arguments = edits[change.action]
    if None in arguments:
        raise InputError("merge and rename need `to`, and threshold needs `threshold`")
    with site.deciding:
        return shapes.Done(outcome=edit(site.collection().snapshot, change.keyword, *arguments))


@router.get("/doubts", response_model=list[shapes.Doubt])
def doubts(site: Here, limit: Limit = 24) -> Any:
    """As `annotate audit`."""
    return audit(site.collection().snapshot, limit=limit) if _can_doubt(site) else []


@router.get("/doubts/count")
def doubts_in_all(site: Here) -> int:
    return count_doubts(site.collection().snapshot) if _can_doubt(site) else 0


@router.get("/doubts/unchecked")
def unchecked(site: Here) -> dict[str, str]:
    """The words in which no wrong keyword could be found, each with the reason."""
    snapshot = site.collection().snapshot
    return unchecked_words(snapshot) if snapshot.default_model else {}


def _can_doubt(site: Site) -> bool:
    snapshot = site.collection().snapshot
    return bool(snapshot.default_model) and not snapshot.manifest.is_model
