"""An S3 file system that waits out a server's stall or restart, and gives up in a stated time.

On their own, s3fs and botocore each retry the other's retries, for a quarter of an hour in all, and
no timeout covers an upload that the server has stopped taking.
"""

from __future__ import annotations

import asyncio
import time
from bisect import bisect_right
from collections.abc import Collection, Iterator
from typing import Any

from aiobotocore.config import AioConfig
from botocore import UNSIGNED, exceptions
from s3fs import S3FileSystem

from annotate_storage.passwords import hide_passwords
from annotate_storage.silence import Silence

#: When a request has taken this long, a second one finds out whether the server answers at all.
SECONDS_TO_ANSWER = 4.0
#: A page of a listing costs about as much as asking for this many files one by one.
FILES_PER_PAGE = 8
_NO_ANSWER = (
    exceptions.ConnectionClosedError,
    exceptions.ConnectTimeoutError,
    exceptions.EndpointConnectionError,
    exceptions.ReadTimeoutError,
)


class S3Server(S3FileSystem):
    """s3fs's file system, whose requests raise `GaveUp` once the server has long been silent."""

    async def _cat_file(self, path: str, *args: Any, **options: Any) -> Any:
        # To fetch a large object in parts, s3fs would first ask for the size of every object.
        if hasattr(self, "_cat_file_concurrent"):
            options["max_concurrency"] = 1
        return await super()._cat_file(path, *args, **options)

    def infos(self, folder: str, names: Collection[str]) -> Iterator[dict[str, Any]]:
        """List those parts of a folder that have the files `names`, as long as that pays.

        A few photos among a public dataset's millions are quicker to ask for one by one.
        """
        bucket, path, _ = self.split_path(folder)
        prefix = f"{path.rstrip('/')}/" if path else ""
        keys, n_done = sorted(prefix + name for name in names), 0
        while n_done < len(keys):
            place = {"Bucket": bucket, "Prefix": prefix, "StartAfter": keys[n_done][:-1]}
            page = self.call_s3("list_objects_v2", Delimiter="/", **place)
            found = page.get("Contents", [])
            for own in found:
                yield own | {"name": own["Key"], "size": own["Size"], "type": "file"}
            if not (found and page.get("IsTruncated")):
                return
            n_before, n_done = n_done, bisect_right(keys, found[-1]["Key"])
            if n_done - n_before < FILES_PER_PAGE:
                return

    async def set_session(self, *args: Any, **options: Any) -> Any:
        client = await super().set_session(*args, **options)
        # Every request passes through this method, including those for the pages of a listing.
        if not isinstance(client._make_api_call, _PatientSender):
            client._make_api_call = _PatientSender(client, self.session)
        return client


class _PatientSender:
    """Sends a botocore client's requests, and sends them again while its server is away."""

    def __init__(self, client: Any, session: Any) -> None:
        self._send, self._client_facts, self._session = client._make_api_call, client.meta, session
        self._silence = Silence.of(f"the S3 server at {hide_passwords(client.meta.endpoint_url)}")
        self._probe: asyncio.Task[bool] | None = None

    async def __call__(self, operation: str, parameters: dict[str, Any]) -> Any:
        started = time.monotonic()
        while True:
            request = asyncio.create_task(self._send(operation, dict(parameters)))
            try:
                await self._wait_for(request, parameters.get("Bucket"))
            finally:
                if not request.cancel() and not request.cancelled():
                    request.exception()  # Otherwise asyncio logs it as an error that nobody saw.
            error = request.exception()
            if error is None or isinstance(error, exceptions.ClientError):
                self._silence.ends()
            if not (isinstance(error, _NO_ANSWER) and self._silence.has_answered):
                return request.result()
            self._silence.goes_on(time.monotonic() - started)
            await asyncio.sleep(1)

    async def _wait_for(self, request: asyncio.Task[Any], bucket: str | None) -> None:
        """Wait for as long as the server answers at all, since a large transfer may be slow."""
        while not (await asyncio.wait([request], timeout=SECONDS_TO_ANSWER))[0]:
            if self._probe is None or self._probe.done():
                self._probe = asyncio.create_task(self._server_answers(bucket))
            probe = self._probe
            await asyncio.wait([request, probe], return_when=asyncio.FIRST_COMPLETED)
            if request.done():
                return
            if probe.result():
                self._silence.ends()
            else:
                self._silence.goes_on(SECONDS_TO_ANSWER)

    async def _server_answers(self, bucket: str | None) -> bool:
        """Send a small request on a connection of its own. A refusal is an answer too."""
        facts = self._client_facts
        config = AioConfig(
            signature_version=UNSIGNED, retries={"max_attempts": 0}, proxies=facts.config.proxies
        )
        try:
            async with self._session.create_client(
                "s3", facts.region_name, endpoint_url=facts.endpoint_url, config=config
            ) as client:
                small = client.head_bucket(Bucket=bucket) if bucket else client.list_buckets()
                await asyncio.wait_for(small, SECONDS_TO_ANSWER)
        except (exceptions.ClientError, exceptions.SSLError):
            pass
        except (TimeoutError, exceptions.BotoCoreError):
            return False
        return True
