"""What another user of this machine can get from the servers and files of a test.

Where the tests run as root, the attempts are made as `nobody`. Elsewhere they are made as the same
user without the secrets, and a file's modes decide whether another user could read it.
"""

import encodings.idna  # noqa: F401  # `nobody` may be unable to import it later.
import http.client
import json
import os
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil

HOST, NOBODY = "127.0.0.1", 65534
CAN_SWITCH = hasattr(os, "geteuid") and os.geteuid() == 0
DASK_PAGES = "/status", "/health", "/metrics", "/sitemap.json", "/json/identity.json"
PAGES = *DASK_PAGES, "/api/admin/settings", "/api/pictures", "/api/run"
WEBSOCKETS = "/eventstream", "/api/events/out", "/api/events/in"
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "A" * 22 + "==",
}


def family_of(pid):
    """A process that the test has started, and its descendants."""
    return [process := psutil.Process(pid), *process.children(recursive=True)]


def listening_ports(pid):
    ports = set()
    for process in family_of(pid):
        with suppress(psutil.NoSuchProcess):
            sockets = process.net_connections("tcp")
            ports |= {one.laddr.port for one in sockets if one.status == psutil.CONN_LISTEN}
    return sorted(ports)


def ways_in(ports):
    """Each Dask endpoint, page or websocket on these ports that lets the other user in."""
    return _as_other_user(_ways_in, ports)


def status_of(port, path, headers=None):
    """The HTTP status that the other user gets."""
    return _as_other_user(_status_of, port, path, headers or {})


def can_read(path, above):
    """Whether the other user could read `path` if all folders from `above` upwards were open."""
    if not CAN_SWITCH:
        folders = [one for one in path.parents if above in one.parents]
        return all(one.stat().st_mode & 0o001 for one in folders) and path.stat().st_mode & 0o004
    above.chmod(0o755)
    return _as_other_user(_can_read, str(path.relative_to(above)), cwd=above)


def _as_other_user(function, *arguments, cwd=None):
    command = sys.executable, __file__, function.__name__, json.dumps(arguments)
    return json.loads(subprocess.check_output(command, cwd=cwd, timeout=120))


def _can_read(path):
    return os.access(path, os.R_OK)


def _status_of(port, path, headers):
    with (
        suppress(OSError, http.client.HTTPException),
        closing(http.client.HTTPConnection(HOST, port, timeout=20)) as connection,
    ):
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status


def _is_greeted_by_dask(port, with_tls):
    """A Dask server speaks first to a client that it has accepted."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with (
        suppress(OSError),
        socket.create_connection((HOST, port), timeout=2) as plain,
        context.wrap_socket(plain) if with_tls else plain as connection,
    ):
        return b"pickle-protocol" in connection.recv(4096)


def _ways_in(ports):
    def through(port):
        if _is_greeted_by_dask(port, False) or _is_greeted_by_dask(port, True):
            return [f"{port}: Dask"]
        pages = [path for path in PAGES if _status_of(port, path, {"Accept": "text/plain"}) == 200]
        sockets = [path for path in WEBSOCKETS if _status_of(port, path, UPGRADE) == 101]
        return [f"{port}: {path}" for path in pages + sockets]

    with ThreadPoolExecutor(len(ports)) as pool:
        return [way for ways in pool.map(through, ports) for way in ways]


if __name__ == "__main__":
    # Only now, after the imports: the interpreter may be in a folder that `nobody` cannot read.
    if CAN_SWITCH:
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
