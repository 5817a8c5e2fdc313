"""Taking large uploads a few at a time, so that many at once cannot fill the server's memory."""

from __future__ import annotations

import asyncio
import gc

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

#: How many bytes of uploads are held at once. The others wait unread, in their connections.
MOST_BYTES_HELD = 100_000_000
#: A smaller request never waits.
SMALL_BYTES = 1_000_000
MOST_WAITING = 100
#: An upload that stalls for this long loses its turn.
SECONDS_TO_SEND = 20


class UploadQueue:
    """ASGI middleware that lets large requests in only while their bodies fit in the memory."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._n_held, self._n_waiting = app, 0, 0
        self._n_uncollected = 0
        # Only the first in the queue waits for room, so that small uploads never starve it.
        self._queue, self._freed = asyncio.Lock(), asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_in_time() -> Message:
            try:
                return await asyncio.wait_for(receive(), SECONDS_TO_SEND)
            except TimeoutError:
                raise HTTPException(408, f"the upload stalled for {SECONDS_TO_SEND} s") from None

        is_post = scope.get("method") == "POST"
        size = int(Headers(scope=scope).get("content-length", 0)) if is_post else 0
        if size <= SMALL_BYTES:
            await self._app(scope, receive, send)
        elif self._n_waiting >= MOST_WAITING:
            reason = f"over the limit of {MOST_WAITING} waiting uploads: send it again shortly"
            await JSONResponse({"detail": reason}, 429, {"Retry-After": "5"})(scope, receive, send)
        else:
            await self._wait_for_room(size)
            try:
                await self._app(scope, receive_in_time, send)
            finally:
                self._leave(size)

    def _leave(self, size: int) -> None:
        self._n_held -= size
        self._n_uncollected += size
        # An error's traceback holds the body in a cycle, and few objects are made meanwhile.
        if self._n_uncollected > MOST_BYTES_HELD:
            self._n_uncollected = 0
            gc.collect()
        self._freed.set()

    async def _wait_for_room(self, size: int) -> None:
        self._n_waiting += 1
        try:
            async with self._queue:
                while self._n_held and self._n_held + size > MOST_BYTES_HELD:
                    self._freed.clear()
                    await self._freed.wait()
                self._n_held += size
        finally:
            self._n_waiting -= 1
