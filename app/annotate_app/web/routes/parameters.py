"""The parameter types that several routes share."""

from typing import Annotated

from fastapi import Depends, Query, Request

from annotate_app.web.schemas import PictureId
from annotate_app.web.server_state import ServerState
from annotate_dask.search.query import LONGEST_QUERY


async def _server_state(request: Request) -> ServerState:
    return request.app.state.server


Server = Annotated[ServerState, Depends(_server_state)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Few = Annotated[int, Query(ge=1, le=100)]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Pictures = Annotated[tuple[PictureId, ...], Query(max_length=200)]
Text = Annotated[str, Query(max_length=LONGEST_QUERY)]
