"""Files on a web server that asks for a password."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

from fsspec.implementations.http import HTTPFileSystem

from annotate_storage import passwords


class WebServer(HTTPFileSystem):
    """fsspec's HTTP file system, with the known password added only as each request is sent.

    The password thus stays out of the URLs that error messages name.
    """

    def encode_url(self, url: str) -> Any:
        encoded, password = super().encode_url(url), passwords.password_for(passwords.login_of(url))
        return encoded.with_password(unquote(password)) if password else encoded

    async def _info(self, url: str, **options: Any) -> Any:
        with _logging_in(url):
            return await super()._info(url, **options)

    async def _cat_file(self, url: str, *arguments: Any, **options: Any) -> Any:
        with _logging_in(url):
            return await super()._cat_file(url, *arguments, **options)


@contextmanager
def _logging_in(url: str) -> Iterator[None]:
    """Save the password if the request succeeds, and raise `LoginError` if it is refused.

    fsspec would report the refusal as a missing file.
    """
    login = passwords.login_of(passwords.split_password(url)[0])
    try:
        yield
    except Exception as error:
        if getattr(error.__cause__ or error, "status", None) == HTTPStatus.UNAUTHORIZED:
            raise passwords.refusal(login) from None
        raise
    passwords.save_password(login)
