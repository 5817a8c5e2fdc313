"""While the page trains, its owner gets everywhere with one click, and another user nowhere."""

import re
import shutil
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from playwright.sync_api import expect

import other_user
import servers
from browsing import button, link, wait_until

A_START_MS = 300_000
# A worker's only thread is kept busy, so the run stays under way until the server is stopped.
STALL = """
import threading

def dask_setup(worker):
    worker.executor.submit(threading.Event().wait)
"""


@pytest.fixture(scope="module")
def training(browser, trained, environment, tmp_path_factory):
    """A default `serve` whose Train has been pressed, with all its files in `folder`."""
    folder = tmp_path_factory.mktemp("training")
    for name in ("temporary", "prefect"):
        (folder / name).mkdir(mode=0o755)
    (folder / "stall.py").write_text(STALL)
    variables = environment | {
        "TMPDIR": str(folder / "temporary"),
        "PREFECT_HOME": str(folder / "prefect"),
        "DASK_DISTRIBUTED__WORKER__PRELOAD": repr([str(folder / "stall.py")]),
    }
    store = shutil.copytree(trained, folder / "store")
    with (
        servers.serving(store, "--workers", 1, environment=variables, needs_token=True) as server,
        browser.new_context() as context,
    ):
        # Prefect's page asks other sites for news and fonts.
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
        (page := context.new_page()).goto(server.link)
        picture = page.request.get(f"{server.url}/api/pictures").json()[0]["picture"]
        decision = {"picture": picture, "keyword": "to be learned", "present": True}
        page.request.post(f"{server.url}/api/decisions", data={"decisions": [decision]})
        button(page, "Train 1 answer").click(timeout=A_START_MS)
        links = {
            name: link(page, name).get_attribute("href", timeout=A_START_MS)
            for name in ("Dask dashboard", "Prefect")
        }
        yield SimpleNamespace(server=server, page=page, folder=folder, links=links)


def follow(page, name):
    with page.context.expect_page() as opened:
        link(page, name).click()
    return opened.value


def test_no_port_lets_another_user_in(training):
    ports = other_user.listening_ports(training.server.pid)
    # The page, Prefect, the dashboard, the scheduler, a nanny and a worker.
    assert len(ports) >= 6
    assert other_user.ways_in(ports) == []


def test_the_link_opens_a_live_dashboard(training):
    dashboard, frames = follow(training.page, "Dask dashboard"), []
    expect(dashboard).to_have_title(re.compile("Dask: Status"))
    assert "token" not in dashboard.url
    dashboard.on("websocket", lambda one: one.on("framereceived", lambda text: frames.append(text)))
    dashboard.reload()
    wait_until(dashboard, lambda: any("PULL-DOC-REPLY" in str(frame) for frame in frames))
    dashboard.close()
    # The dashboard's cookie has not replaced that of the page, which is on the same host.
    assert training.page.request.get(f"{training.server.url}/api/run").ok


def test_the_link_opens_the_run_in_prefect(training):
    prefect = follow(training.page, "Prefect")
    expect(prefect.get_by_text("annotate-run").first).to_be_visible()
    assert "/runs/flow-run/" in prefect.url
    assert "token" not in prefect.url
    prefect.close()


@pytest.mark.parametrize("name", ["page", "Dask dashboard", "Prefect"])
def test_one_token_opens_no_other_server(training, name):
    links = training.links | {"page": training.server.link}
    own = urlsplit(links.pop(name))
    path = {"page": "/api/run", "Dask dashboard": "/health", "Prefect": "/api/admin/version"}[name]
    for other in links.values():
        assert other_user.status_of(own.port, f"{path}?{urlsplit(other).query}") == 401


@pytest.mark.skipif(not other_user.CAN_SWITCH, reason="needs a second user")
@pytest.mark.parametrize(("name", "path"), [("page", "/api/run"), ("Dask dashboard", "/health")])
def test_a_cookie_that_reaches_another_users_port_is_of_no_use_to_them(training, name, path):
    address = httpx.URL(training.links.get(name, training.server.link))
    with httpx.Client() as owner:
        owner.get(address)
        signed_in = owner.get(address.copy_with(raw_path=path.encode()))
    assert signed_in.status_code == 200
    cookie = {"Cookie": signed_in.request.headers["Cookie"]}
    assert other_user.status_of(address.port, path, cookie) == 401


def test_the_dashboard_refuses_the_page_of_another_port(training):
    headers = {"Origin": training.server.url}
    assert httpx.get(training.links["Dask dashboard"], headers=headers).status_code == 403


def test_no_token_is_on_a_command_line(training):
    links = training.server.link, *training.links.values()
    tokens = [parse_qs(urlsplit(one).query)["token"][0] for one in links]
    lines = [" ".join(one.cmdline()) for one in other_user.family_of(training.server.pid)]
    assert [line for line in lines if any(token in line for token in tokens)] == []


def test_another_user_can_read_no_export_scratch_folder_or_database(training):
    folder, api = training.folder, f"{training.server.url}/api"
    training.page.request.post(f"{api}/export", data={"format": "csv"})
    exported = servers.eventually(lambda: list(folder.glob("temporary/*/latest/keywords.csv")))
    (scratch,) = folder.glob("temporary/**/dask-scratch-space")
    assert other_user.can_read(folder / "stall.py", folder)
    for path in (*exported, scratch, folder / "prefect/prefect.db"):
        assert not other_user.can_read(path, folder), path
