"""Many large uploads at once take turns, and those that cannot are told so."""

import asyncio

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


def test_large_uploads_are_read_one_at_a_time_and_only_so_many_wait():
    answers, most_at_once = statuses([body() for _ in range(110)])
    assert most_at_once == 1
    assert answers == [200] * 101 + [429] * 9


def test_an_upload_that_stalls_loses_its_turn(monkeypatch):
    monkeypatch.setattr(upload_queue, "SECONDS_TO_SEND", 0.5)
    assert statuses([body(600), body()])[0] == [408, 200]
