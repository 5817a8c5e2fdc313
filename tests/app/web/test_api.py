"""The JSON API, its guards, and what becomes of decisions."""

import json
import re
import shutil
import threading
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

import harness
import servers
from annotate_app.notebook import Library
from annotate_storage.lock import writing


def client_of(server):
    return httpx.Client(base_url=f"{server.url}/api", timeout=120)


def decide(api, picture, keyword, present):
    decisions = [{"picture": picture, "keyword": keyword, "present": present}]
    return api.post("/decisions", json={"decisions": decisions})


def hits(api, query, **options):
    return api.get("/search", params={"q": query, "limit": 1000, **options}).json()


@pytest.fixture(scope="module")
def shared(trained, tmp_path_factory):
    """For the tests that change nothing."""
    store = shutil.copytree(trained, tmp_path_factory.mktemp("served") / "store")
    with servers.serving(store) as server, client_of(server) as api:
        api.store = store
        yield api


@pytest.mark.parametrize("query", ["sea", "sky -sun", '"boat" SEA'])
def test_the_api_ranks_as_the_command_does(shared, environment, query):
    search = "annotate", "search", query, "--store", shared.store, "--limit", 1000, "--json"
    expected = json.loads(servers.command(environment, *search).stdout)
    assert hits(shared, query) == expected
    assert hits(shared, query, limit=5, offset=3) == expected[3:8]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/search?q=baot", 400, "the nearest known: boat"),
        ("/search", 400, "the query is empty"),
        ("/search?q=sea&limit=1001", 422, "limit: "),
        ("/search?q=sea&limit=0", 422, "limit: "),
        (f"/search?q={'a' * 1001}", 422, "q: "),
        (f"/search?like={'0' * 32}", 404, "no picture"),
        (f"/pictures/{'0' * 32}/large", 404, "no picture"),
        ("/pictures/photos.csv/large", 422, "picture: "),
        ("/questions?word=%00", 400, "control characters"),
    ],
)
def test_bad_requests_get_one_line(shared, path, status, cause):
    response = shared.get(path)
    assert response.status_code == status
    assert cause in response.json()["detail"]


@pytest.mark.parametrize(
    "headers",
    [{"Host": "photos.example"}, {"Origin": "https://photos.example"}, {"Origin": "null"}],
)
def test_foreign_hosts_and_origins_are_refused(shared, headers):
    assert shared.get("/words", headers=headers).status_code == 403
    assert shared.post("/run", headers=headers).status_code == 403


def test_an_upload_is_tagged_and_leaves_no_trace(shared, scenes):
    before = sorted(shared.store.rglob("*"))
    tagged = shared.post("/tag", content=(scenes / "flat.png").read_bytes()).json()
    assert tagged["suggested"][0]["keyword"] == "sky"
    assert tagged["regions"]["sky"].startswith("data:image/png")
    assert "not an image" in shared.post("/tag", content=b"text").json()["detail"]
    assert shared.post("/decisions", content=bytes(1_000_001)).status_code == 413
    assert sorted(shared.store.rglob("*")) == before


def test_a_batch_with_one_bad_decision_stores_none(shared):
    good = {"picture": hits(shared, "sea")[0]["picture"], "keyword": "sea", "present": False}
    response = shared.post("/decisions", json={"decisions": [good, good | {"picture": "0" * 32}]})
    assert response.status_code == 400
    assert harness.decisions(shared.store).empty


def test_the_docs_list_every_route(shared):
    page = (Path(__file__).parents[3] / "docs/reference/api.md").read_text()
    paths = shared.get("/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert set(re.findall(r"^\| `((?:GET|POST) /api/[^`?]*)", page, re.MULTILINE)) == routes


def test_decisions_outlast_renaming_and_a_concurrent_run(serve, scenes, tmp_path):
    rows = harness.read_rows(scenes / "few.csv")[:12]
    for i, row in enumerate(rows):
        row["image"] = shutil.copy(scenes / row["image"], tmp_path / f"{i}.jpg").name
    rows[0]["keywords"], rows[1]["keywords"] = "", "sky;wrong"
    source, store = harness.write_rows(tmp_path / "list.csv", rows), tmp_path / "store"
    first = harness.run(source, store)
    ids = dict(zip(first.files.image, first.files.picture, strict=True))
    with client_of(serve(store)) as api:
        with writing(first.store, "run"):
            decide(api, ids["0.jpg"], "Zebra", True)
            decide(api, ids["1.jpg"], "WRONG", False)
            assert "is locked" in api.post("/run").json()["detail"]
        assert (hits(api, "zebra")[0]["image"], hits(api, "wrong")[-1]["image"]) == (
            "0.jpg",
            "1.jpg",
        )
        rows[0]["image"] = (tmp_path / "0.jpg").rename(tmp_path / "moved.jpg").name
        second = harness.run(harness.write_rows(source, rows), store)
        assert api.get("/overview").json()["model"] == second.run.trained[0]
        assert hits(api, "zebra", origin="human")[0]["image"] == "moved.jpg"
        words = {word["keyword"]: word for word in api.get("/words").json()}
    assert (words["Zebra"]["trained"], words["Zebra"]["examples"], "wrong" in words) == (
        True,
        1,
        False,
    )
    stated = Library(store).keywords().query("origin != 'suggested'").set_index("image")
    assert stated.loc["moved.jpg", ["keyword", "origin"]].tolist() == ["Zebra", "confirmed"]
    assert stated.keyword["1.jpg"] == "sky"


def test_killing_the_server_loses_no_confirmed_decision(serve, store):
    server, confirmed = serve(store), set()

    def review(word):
        with client_of(server) as api, suppress(httpx.TransportError):
            for hit in api.get("/pictures?limit=96").json():
                decide(api, hit["picture"], word, True).raise_for_status()
                confirmed.add((hit["picture"], word))

    people = [threading.Thread(target=review, args=[word]) for word in ("one", "two", "three")]
    for person in people:
        person.start()
    # Enough for the files of decisions to have been merged twice.
    servers.eventually(lambda: len(confirmed) > 70)
    server.kill()
    for person in people:
        person.join()
    stored = harness.decisions(store)
    assert len(confirmed) < 3 * 96
    assert confirmed <= set(zip(stored.picture, stored.key, strict=True))
