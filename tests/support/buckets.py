"""A real S3 server on loopback, behind a relay that counts what passes through."""

import os
import re
import secrets
import select
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import pytest

import servers
from annotate_storage.filesystems import filesystem_of

_REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1\.1\r\n")


@dataclass
class Traffic:
    """Each request as text, such as "GET /bucket/a.jpg", and the bytes of all answers."""

    requests: list = field(default_factory=list)
    n_bytes: int = 0

    def naming(self, part):
        return [request for request in self.requests if part in request]


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.target) as server:
            for end in (server, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for sender in select.select([self.request, server], [], [])[0]:
                    if not (data := sender.recv(1 << 20)):
                        return
                    if sender is server:
                        self.server.traffic.n_bytes += len(data)
                    elif request := _REQUEST.match(data):
                        self.server.traffic.requests.append(b" ".join(request.groups()).decode())
                    (self.request if sender is server else server).sendall(data)


class Bucket(socketserver.ThreadingTCPServer):
    """The relay to ``s3://bucket``."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.traffic = ("127.0.0.1", int(port)), Traffic()

    @property
    def fs(self):
        return filesystem_of("s3://bucket")

    @contextmanager
    def counting(self):
        self.traffic = Traffic()
        yield self.traffic
        self.traffic = Traffic()


@contextmanager
def bucket(folder):
    """Serve ``s3://bucket`` with SeaweedFS, to this process and those that it starts."""
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, servers.free_ports(len(names)), strict=True))
    options = [
        *(f"-dir={folder}", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0"),
        *("-master.telemetry=false", "-master.raftHashicorp", "-master.volumeSizeLimitMB=256"),
        *("-volume.max=0", *(f"-{name}={port}" for name, port in ports.items())),
    ]
    with pytest.MonkeyPatch.context() as patch, Bucket(ports["s3.port"]) as relay:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{relay.server_address[1]}")
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", secrets.token_hex(16))
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with servers.running(servers.program("weed"), "server", *options, **quiet) as weed:
            relay.fs.clear_instance_cache()
            try:
                servers.eventually(lambda: _takes_files(relay))
                yield relay
            finally:
                relay.fs.clear_instance_cache()
                relay.shutdown()
                weed.kill()


def _takes_files(relay):
    with suppress(OSError):
        socket.create_connection(relay.target).close()
        relay.fs.makedirs("bucket", exist_ok=True)
        relay.fs.pipe_file("bucket/.ready", b"yes")
        return True
    return False
