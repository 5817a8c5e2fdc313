"""Many large uploads at once take turns, and those that cannot are told so."""

import asyncio
import gc
import weakref

import httpx
from fastapi import FastAPI, Request

from annotate_app.web import upload_queue

LARGE = 99_000_000


def statuses(bodies):
    """Post bodies that claim to be large. Also return the most that were read at one time."""
    app, reading, counts = FastAPI(), [], [0]

    @app.post("/")
    async def read(request: Request):
        reading.append(request)
        try:
            await request.body()
            counts.append(len(reading))
        finally:
            reading.remove(request)

    async def post_all():
        transport = httpx.ASGITransport(upload_queue.UploadQueue(app))
        headers = {"Content-Length": str(LARGE)}
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await asyncio.gather(
                *(client.post("/", content=b, headers=headers) for b in bodies)
            )

    return [answer.status_code for answer in asyncio.run(post_all())], max(counts)


async def body(seconds=0.001):
    await asyncio.sleep(seconds)
    yield b"a photo"


def test_large_uploads_are_read_one_at_a_time_and_only_so_many_wait(monkeypatch):
    monkeypatch.setattr(gc, "collect", lambda: None)  # It would take most of the test's time.
    answers, most_at_once = statuses([body() for _ in range(110)])
    assert most_at_once == 1
    assert answers == [200] * 101 + [429] * 9


def test_an_upload_that_stalls_loses_its_turn(monkeypatch):
    monkeypatch.setattr(upload_queue, "SECONDS_TO_SEND", 0.5)
    assert statuses([body(600), body()])[0] == [408, 200]


def test_what_a_failed_upload_has_left_in_a_cycle_is_freed():
    left = []

    async def app(scope, receive, send):
        def holder():
            return holder

        left.append(weakref.ref(holder))

    queue = upload_queue.UploadQueue(app)
    scope = {"method": "POST", "headers": [(b"content-length", b"%d" % LARGE)]}
    gc.disable()
    try:
        for _ in range(2):
            asyncio.run(queue(scope, None, None))
    finally:
        gc.enable()
    assert left[0]() is None
