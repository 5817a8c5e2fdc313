"""What all routes that add a step to the history share: who takes it, and storing it only once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, Header, HTTPException, Response

from annotate_app.web.routes.parameters import Server
from annotate_dask.errors import InputError
from annotate_storage.journal import STEP_ID, Journal, is_undo_or_redo, signed

#: The status of the reply to a request that has been stored before.
ALREADY_STORED = 208


@dataclass
class Signing:
    """The optional headers of a request that stores what a person did.

    Attributes
    ----------
    idempotency_key : an id that the client has made up, which becomes that of the step.
    annotate_by : the person's name, percent-encoded.
    annotate_store : the id of the store that the request is meant for.
    """

    server: Server
    response: Response
    idempotency_key: Annotated[str | None, Header(pattern=f"^{STEP_ID}$")] = None
    annotate_by: Annotated[str, Header(max_length=1000)] = ""
    annotate_store: Annotated[str, Header()] = ""

    @contextmanager
    def step(self, *journals: Journal) -> Iterator[None]:
        """Let the block write to one of the `journals`, unless this request has done so before."""
        server, key = self.server, self.idempotency_key
        if self.annotate_store and self.annotate_store != server.collection().snapshot.manifest.id:
            raise InputError("the server at this address now shows another store")
        with server.deciding, signed(unquote(self.annotate_by), key) as signature:
            for rows in (journal.rows(server.store) for journal in journals if key):
                if len(own := rows[rows.step == key]):
                    headers = _undoable(not is_undo_or_redo(own).any())
                    raise HTTPException(ALREADY_STORED, "this has been stored before", headers)
            yield
        self.response.headers.update(_undoable(bool(signature.steps)))


def _undoable(is_a_step: bool) -> dict[str, str]:
    """Make the header that says whether the request has left a step that can be undone."""
    return {"Annotate-Undoable": "true" if is_a_step else "false"}


Signed = Annotated[Signing, Depends()]
