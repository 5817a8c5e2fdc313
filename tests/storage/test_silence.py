"""An S3 server that stalls or restarts is waited for, and given up on in the stated time."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from annotate_storage import Store, silence
from annotate_storage.servers import s3
from annotate_storage.silence import GaveUp, server_waits


class Bucket(BaseHTTPRequestHandler):
    """It has no files. While its server is not `awake`, it does not even read an upload."""

    def answer(self):
        self.server.awake.wait(60)
        time.sleep(self.server.delay * (self.command == "PUT"))
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200 if self.command == "PUT" else 404)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_HEAD = do_GET = do_PUT = answer

    def handle_expect_100(self):
        return self.server.awake.wait(60) and super().handle_expect_100()

    def log_message(self, *_):
        pass

    protocol_version = "HTTP/1.1"


@pytest.fixture
def server(monkeypatch):
    """The server, whose `store` has had an answer."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.awake, server.delay, server.handle_error = threading.Event(), 0, lambda *_: None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED"):
            monkeypatch.setenv(name, "true")
        monkeypatch.setattr(s3, "SECONDS_TO_ANSWER", 0.4)
        monkeypatch.setattr(silence, "_of_servers", {})
        s3.S3Server.clear_instance_cache()
        server.awake.set()
        server.store = Store("s3://bucket/store")
        server.store.write_bytes("first", b"")
        yield server
        server.awake.set()
        server.shutdown()
        s3.S3Server.clear_instance_cache()


@pytest.mark.parametrize("request_", ["upload", "listing"])
def test_a_stalled_server_is_named_and_given_up_on(server, monkeypatch, request_):
    monkeypatch.setenv(silence.VARIABLE, "1")
    server.awake.clear()
    store = server.store
    with pytest.raises(GaveUp, match=f"waiting 1 seconds for the S3 server at {server.url}$"):
        store.write_bytes("a", bytes(20 << 20)) if request_ == "upload" else store.children("a")


def test_a_stall_that_ends_in_time_is_noticed_and_does_no_harm(server):
    server.awake.clear()

    def wake_once_noticed():
        while not server_waits() and not server.awake.wait(0.05):
            pass
        server.awake.set()

    threading.Thread(target=wake_once_noticed).start()
    server.store.write_bytes("a", b"content")
    assert server_waits() == []


def test_a_slow_upload_may_outlast_the_patience(server, monkeypatch):
    monkeypatch.setenv(silence.VARIABLE, "1.5")
    server.delay = 2.5
    server.store.write_bytes("a", b"content")


@pytest.mark.parametrize("text", ["soon", "0", "nan"])
def test_a_bad_time_to_wait_is_named(monkeypatch, text):
    monkeypatch.setenv(silence.VARIABLE, text)
    with pytest.raises(OSError, match=f"ANNOTATE_WAIT_SECONDS is '{text}'"):
        silence.patience()
