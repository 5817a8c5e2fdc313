"""Tokens and sign-in cookies, shared by the web page, the Dask dashboard and the Prefect server.

A link carries the server's token. A browser that opens the link is given a cookie in its place.
"""

from __future__ import annotations

import hashlib
import hmac
import re
import secrets
import socket
import struct
import sys
from typing import NamedTuple
from urllib.parse import urlencode

#: An IP address and a port.
Address = tuple[str, int]

# From Linux's headers netlink.h, sock_diag.h, inet_diag.h and tcp_states.h.
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, _TCP_ESTABLISHED = 4, 20, 1, 1
_ANY = 0xFFFFFFFF
_DIAG_REPLY = struct.Struct("=4xH10x xB62xI")  # The message's type, the socket's state, its user.


def new_token() -> str:
    """Make a secret that cannot be guessed, and that needs no quoting in a link or a shell."""
    return secrets.token_hex(24)


def with_token(url: str, token: str) -> str:
    """Return the link that signs a browser in and then shows `url`."""
    return f"{url}{'&' if '?' in url else '?'}{urlencode({'token': token})}"


def without_token(link: str) -> str:
    """Remove from a link the token that `with_token` has added."""
    return re.sub(r"[?&]token=[^&]*$", "", link)


def is_same_secret(offered: str | None, expected: str) -> bool:
    """Compare two secrets in a time that reveals nothing about the expected one."""
    return hmac.compare_digest(_digest(offered), _digest(expected)) if offered else False


def is_from_another_site(origin: str | None, host: str) -> bool:
    """Tell from a request's Origin and Host headers whether another site's page has sent it."""
    own = f"http://{host.lower()}", f"https://{host.lower()}"
    return origin is not None and origin.lower() not in own


class Cookie(NamedTuple):
    """The name and value of an HTTP cookie."""

    name: str
    value: str


def sign_in_cookie(token: str, host: str, user: int | None) -> Cookie:
    """Return the cookie that stands for `token` at `host`, which includes the port.

    Browsers send a host's cookies to all of its ports. So each port has a name of its own, and
    the value depends on the connecting `user`: the cookie is of no use to another user of this
    machine whose server receives it.
    """
    value = hmac.new(_digest(token).encode(), str(user).encode(), "sha256").hexdigest()
    return Cookie(f"annotate-{_digest(host.lower())[:8]}", value)


def connecting_user(client: Address, server: Address) -> int | None:
    """Return the id of the user who holds the client's end of a TCP connection.

    The result is None if the client is on another machine, and on systems other than Linux.
    """
    if sys.platform != "linux":
        return None
    family = socket.AF_INET6 if ":" in client[0] else socket.AF_INET
    try:
        hosts = [socket.inet_pton(family, address[0]) for address in (client, server)]
        query = (
            struct.pack("=BB2xI", family, socket.IPPROTO_TCP, _ANY)
            + struct.pack("!HH16s16s", client[1], server[1], *hosts)
            + struct.pack("=4xII", _ANY, _ANY)
        )
        header = struct.pack("=IHH8x", 16 + len(query), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST)
        # /proc/net/tcp has the same facts, but reading it takes milliseconds for every request.
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(header + query)
            kind, state, user = _DIAG_REPLY.unpack_from(kernel.recv(1024))
    except (OSError, struct.error):
        return None
    # A socket that is closing is reported as root's, whoever opened it.
    return user if (kind, state) == (_SOCK_DIAG_BY_FAMILY, _TCP_ESTABLISHED) else None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
