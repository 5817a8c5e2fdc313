"""Who gets in, and from where."""

import http.server
import json
import re
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from select import select

import httpx
import pytest
import trustme
from playwright.sync_api import expect

import harness
import servers
from browsing import QUESTIONS, ask, button, link, stored, wait_until


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--no-token --host=0.0.0.0", "leave out --no-token"),
        ("--no-token --allow-host=photos.example", "leave out --no-token"),
        ("--no-token --token=secret", "not both"),
        ("--token=", "the token is empty"),
    ],
)
def test_unsafe_or_unclear_options_are_refused(environment, archive, options, cause):
    arguments = "annotate", "serve", "--store", archive, *options.split()
    assert cause in servers.command(environment, *arguments, status=2).stderr


@contextmanager
def tls_proxy(name, behind):
    """Its port, on loopback. It passes each connection on to the address `behind`."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert(name).configure_cert(context)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with (
                suppress(OSError),
                context.wrap_socket(self.request, server_side=True) as outer,
                socket.create_connection((behind.host, behind.port)) as inner,
            ):
                others = {outer: inner, inner: outer}
                while data := (ready := select(others, [], [])[0][0]).recv(65536):
                    others[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy.server_address[1]
        finally:
            proxy.shutdown()


@harness.thorough
def test_two_servers_with_tokens_on_another_address_and_behind_tls(new_page, serve, site, scenes):
    options = site.store, "--host", "127.0.0.2", "--token"
    first = serve(*options, "one", "--allow-host", "photos.localhost", needs_token=True)
    second = serve(*options, "two", "--read-only", needs_token=True)
    with pytest.raises(httpx.ConnectError):
        httpx.get(first.url.replace("127.0.0.2", "127.0.0.1"))
    page = new_page(ignore_https_errors=True)
    page.may_fail = True
    page.goto(f"{first.url}/?q=sea&token=one&origin=human")
    assert page.url == f"{first.url}/?q=sea&origin=human"

    page.goto(f"{second.url}/vocabulary?sort=word")
    for token in ("one", "two"):
        page.get_by_label("Token").fill(token)
        button(page, "Sign in").click()
        expect(page.get_by_role("alert")).to_have_count(int(token == "one"))
    expect(page.locator("header")).to_contain_text("Read-only")
    assert page.url == f"{second.url}/vocabulary?sort=word"
    expect(page.get_by_role("button", name=re.compile("Train|Edit|Add"))).to_have_count(0)
    with httpx.Client(base_url=f"{second.url}/api", timeout=60) as api:
        assert api.get("/words").status_code == api.get("/words?token=one").status_code == 401
        api.headers["Authorization"] = "Bearer two"
        assert {api.post(path).status_code for path in ("/decisions", "/run", "/export")} == {403}
        assert api.post("/tag", content=(scenes / "flat.png").read_bytes()).status_code == 200
    page.goto(first.url)
    expect(link(page, "Review")).to_be_visible()

    with tls_proxy("photos.localhost", httpx.URL(first.url)) as port, page.context:
        assert page.goto(f"https://other.localhost:{port}/?token=one").status == 403
        page.goto(f"https://photos.localhost:{port}/review?word=sea&token=one")
        expect(page.locator(QUESTIONS).first).to_be_focused()
        page.keyboard.press("y")
        wait_until(page, lambda: stored(site.store))
        assert page.url == f"https://photos.localhost:{port}/review?word=sea"


def test_another_site_can_decide_nothing(page, site):
    decision = {"picture": ask(site, "pictures")[0]["picture"], "keyword": "x", "present": True}

    class Blank(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Blank) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}")
        other.shutdown()
    page.evaluate(
        "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body}).catch(() => {})",
        [f"{site.url}/api/decisions", json.dumps({"decisions": [decision]})],
    )
    assert not stored(site.store)
    # The browser tells of the refusal in the console of that other site.
    assert page.faults
    page.faults.clear()
