"""Sending a large file, or the part of it that a video player asks for, from a disk or a server."""

import re
from collections.abc import Iterator

from fastapi.responses import Response, StreamingResponse

from annotate_dask.io.files import open_file

#: The most that is read at once. A player that asks for more gets this much, and asks again.
BYTES_AT_ONCE = 1 << 22
_RANGE = re.compile(r"bytes=(\d{1,18})-(\d{0,18})|bytes=-(\d{1,18})")


def file_response(url: str, wanted: str | None, media_type: str) -> Response:
    """Answer a request for the file at `url`, whose header ``Range`` is `wanted`."""
    with open_file(url) as file:
        size = file.size
    headers = {"Accept-Ranges": "bytes"}
    if not (match := _RANGE.fullmatch(wanted or "")):
        headers["Content-Length"] = str(size)
        return StreamingResponse(_parts(url, size), 200, headers, media_type)
    start = int(match[1]) if match[1] else max(size - int(match[3]), 0)
    stop = min(int(match[2] or size) + 1, size, start + BYTES_AT_ONCE)
    if start >= stop:
        return Response(status_code=416, headers={"Content-Range": f"bytes */{size}"})
    headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
    return Response(_part(url, start, stop), 206, headers, media_type)


def _parts(url: str, size: int) -> Iterator[bytes]:
    # Each part may be read on another thread, and a server's connection belongs to one.
    for start in range(0, size, BYTES_AT_ONCE):
        yield _part(url, start, min(start + BYTES_AT_ONCE, size))


def _part(url: str, start: int, stop: int) -> bytes:
    with open_file(url) as file:
        return file.part(start, stop - start)
