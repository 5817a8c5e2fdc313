"""Packed datasets for tests, and a folder served by S3's protocol that counts its requests."""

import io
import json
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq

from annotate_storage.servers.s3 import S3Server


def write_tar(path, files):
    """`files` has the content of each name, or is a list of such pairs. A dict becomes JSON."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w" if path.suffix == ".tar" else "w:gz") as archive:
        for name, content in files.items() if isinstance(files, dict) else files:
            text = json.dumps(content) if isinstance(content, dict | list) else content
            data, header = text.encode() if isinstance(text, str) else text, tarfile.TarInfo(name)
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return path


def write_parquet(path, rows, features=None, **options):
    """`features` is Hugging Face's description of the columns."""
    path.parent.mkdir(parents=True, exist_ok=True)
    metadata = features and {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.Table.from_pylist(rows).replace_schema_metadata(metadata), path, **options)
    return path


def class_label(*names):
    return {"names": names, "_type": "ClassLabel"}


class _Bucket(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        address = urlsplit(self.path)
        file = self.server.folder / unquote(address.path).removeprefix("/bucket").lstrip("/")
        if address.query:
            return self._answer(200, self._listing(parse_qs(address.query).get("prefix", [""])[0]))
        if not file.is_file():
            return self._answer(404, b"<Error><Code>NoSuchKey</Code></Error>")
        data = file.read_bytes()
        first, _, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
        part = data[int(first) : int(last) + 1 if last else None]
        return self._answer(206 if last else 200, part, f'"{hash(data)}"')

    do_HEAD = do_GET

    def _listing(self, prefix):
        folder = self.server.folder / prefix
        items = [
            f"<CommonPrefixes><Prefix>{prefix}{one.name}/</Prefix></CommonPrefixes>"
            if one.is_dir()
            else f"<Contents><Key>{prefix}{one.name}</Key><Size>1</Size></Contents>"
            for one in (sorted(folder.iterdir()) if folder.is_dir() else ())
        ]
        count = f"<KeyCount>{len(items)}</KeyCount>"
        return f"<ListBucketResult>{count}{''.join(items)}</ListBucketResult>".encode()

    def _answer(self, status, body, tag='""'):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", tag)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def as_a_bucket(folder, monkeypatch):
    """Serve a folder as ``s3://bucket``, and provide the list of the requests that it gets."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Bucket) as server:
        server.folder, server.requests = folder, []
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "test")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        S3Server.clear_instance_cache()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.requests
        finally:
            server.shutdown()
            S3Server.clear_instance_cache()
