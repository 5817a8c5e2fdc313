"""How much a source and a store on S3 are asked, counted in front of a real S3 server."""

import os
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

import buckets
import harness
from annotate_app.cli import app
from annotate_app.notebook import Library
from annotate_app.web.guards import Access
from annotate_app.web.server import create_app
from annotate_dask.features import backbones
from annotate_dask.pipeline import scan_files
from annotate_dask.sources import photo_copies
from annotate_storage import Store, changes
from annotate_storage.decisions import DECISIONS
from annotate_storage.servers import s3
from annotate_storage.store import Damaged
from photo_files import bag, xmp

PHOTOS, STORE, N_PHOTOS = "s3://bucket/photos", "s3://bucket/store", 64


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    with buckets.bucket(tmp_path_factory.mktemp("bucket")) as bucket:
        yield bucket


@pytest.fixture(scope="module")
def first_run(bucket, scenes, tiny):
    """The traffic of the run that has made the store. Every second photo has a sidecar."""
    rows = harness.read_rows(scenes / "photos.csv")[:N_PHOTOS]
    files = {f"{PHOTOS}/{n:02}.jpg": (scenes / r["image"]).read_bytes() for n, r in enumerate(rows)}
    for n in range(0, N_PHOTOS, 2):
        files[f"{PHOTOS}/{n:02}.xmp"] = xmp(bag("dc:subject", *rows[n]["keywords"].split(";")))
    bucket.fs.pipe(files)
    with bucket.counting() as traffic:
        assert harness.run(PHOTOS, STORE, (), features=None, **tiny).run.described == N_PHOTOS
    return traffic


@pytest.fixture
def api(first_run):
    site = create_app(Store.open(STORE), Access(), None, None)
    with TestClient(site, "http://localhost/api") as client:
        yield client


@pytest.fixture
def clock(monkeypatch):
    """Setting `ahead` makes that many seconds pass for the readers of a store."""
    clock = SimpleNamespace(ahead=0, perf_counter=lambda: time.perf_counter() + clock.ahead)
    for name, value in {"time": clock, "_found": {}, "_answered_at": {}}.items():
        monkeypatch.setattr(changes, name, value)
    return clock


def for_files(traffic):
    return [one for one in traffic.requests if one.endswith((".jpg", ".xmp"))]


def hits(api, query):
    return api.get("/search", params={"q": query, "limit": 99}).raise_for_status().json()


def answer_elsewhere(picture, present, monkeypatch):
    """Decide as another process does, of whose writing this one knows nothing."""
    with monkeypatch.context() as patch:
        patch.setattr(changes, "_answered_at", {})
        word = harness.collection(STORE).words()
        DECISIONS.add(Store.open(STORE), [(picture, word.ids[word.find("sky")], "sky", present)])


def test_a_first_run_gets_each_file_once_and_keeps_no_copy(first_run):
    asked = for_files(first_run)
    assert len(asked) == len(set(asked)) == N_PHOTOS * 3 // 2
    assert all(request.startswith("GET") for request in asked)
    assert list(Path(os.environ["ANNOTATE_CACHE_DIR"], "photos").iterdir()) == []


def test_an_idle_night_asks_for_no_file(bucket, first_run, tiny):
    with bucket.counting() as traffic:
        assert harness.run(PHOTOS, STORE, (), features=None, **tiny).run.images == N_PHOTOS
    assert for_files(traffic) == []


def test_unchanged_files_that_a_table_names_are_not_asked_for(bucket, first_run, tmp_path):
    rows = [{"image": f"{PHOTOS}/{n:02}.jpg"} for n in range(20)]
    table = harness.write_rows(tmp_path / "some.csv", rows)
    with bucket.counting() as traffic:
        assert harness.taken_in("tag", table, STORE, index=False).run.images == 20
    assert for_files(traffic) == []


def test_an_outdated_copy_on_another_worker_is_not_described(
    bucket, first_run, scenes, monkeypatch
):
    bucket.fs.pipe_file(url := "s3://bucket/new/flat.png", (scenes / "flat.png").read_bytes())
    photo_copies.keep_copy(url, bucket.fs.cat_file(f"{PHOTOS}/00.jpg"))
    monkeypatch.setattr(scan_files, "keep_copy", lambda url, data: None)
    done = harness.taken_in("tag", url, STORE, index=False)
    assert done.run.described == 1
    assert done.catalogue.locate(done.files.picture).width.tolist() == [64]


def test_a_few_files_among_many_do_not_cost_a_whole_listing(bucket, first_run, monkeypatch):
    call = s3.S3Server.call_s3
    monkeypatch.setattr(s3.S3Server, "call_s3", lambda *a, **k: call(*a, **k, MaxKeys=15))
    dense, sparse = ([f"{n:02}.jpg" for n in range(0, N_PHOTOS, step)] for step in (1, 16))
    assert {f"photos/{name}" for name in dense} <= {
        i["name"] for i in bucket.fs.infos(PHOTOS, dense)
    }
    assert len(list(bucket.fs.infos(PHOTOS, sparse))) == 15


def test_a_warm_search_takes_one_request(bucket, api):
    library = Library(STORE)
    for search in (lambda query: hits(api, query), library.search):
        search("sea, a red coat")
        for query in ("sea, a red coat", "sky -sun tree", "a blue hat"):
            with bucket.counting() as traffic:
                assert len(search(query))
            assert len(traffic.requests) == 1


def test_a_decision_takes_a_few_requests_and_shows_at_once(bucket, api):
    picture = hits(api, "sea")[0]["picture"]
    for present in (False, True):
        before = api.get("/pulse").json()["revision"]
        decisions = [{"picture": picture, "keyword": "sea", "present": present}]
        with bucket.counting() as traffic:
            api.post("/decisions", json={"decisions": decisions}).raise_for_status()
        assert api.get("/pulse").json()["revision"] != before
    assert len(traffic.requests) <= 15


def test_60_thumbnails_read_little_more_than_they_show(bucket, api):
    pictures = [hit["picture"] for hit in api.get("/pictures", params={"limit": 60}).json()]
    with bucket.counting() as traffic:
        shown = {one: api.get(f"/pictures/{one}/thumbnail").content for one in pictures}
    assert len(shown) == 60
    assert traffic.n_bytes <= min(3e6, 2 * sum(map(len, shown.values())))
    batch = harness.collection(STORE).snapshot.batch(pictures)
    assert shown == dict(zip(batch.pictures, map(bytes, batch.column("preview")), strict=True))


def test_a_damaged_thumbnail_is_noticed(bucket, first_run):
    collection = harness.collection(STORE)
    batch = collection.snapshot.batch(collection.files["picture"].to_pylist()[:1])
    path = f"{STORE}/shards/{batch.places[0].shard}/preview/c.0"
    intact = bucket.fs.cat_file(path)
    for damaged in (intact[::-1], b""):
        bucket.fs.pipe_file(path, damaged)
        with pytest.raises(Damaged, match="preview"):
            batch.column("preview")
    bucket.fs.pipe_file(path, intact)


def test_an_idle_tab_asks_little_and_still_sees_others_answers(bucket, clock, api, monkeypatch):
    picture, before = hits(api, "sky")[0]["picture"], api.get("/pulse").json()["revision"]
    with bucket.counting() as traffic:
        for _ in range(120):  # The page asks once a second.
            clock.ahead += 1
            assert api.get("/pulse").json()["revision"] == before
    assert 30 * len(traffic.requests) < 2000

    answer_elsewhere(picture, False, monkeypatch)
    clock.ahead += 5
    assert (after := api.get("/pulse").json()["revision"]) != before
    # A writer that is killed before it has left its mark is noticed later.
    monkeypatch.setattr("annotate_storage.journal.note_answers", lambda store: None)
    answer_elsewhere(picture, True, monkeypatch)
    clock.ahead += changes.TRUSTED_SECONDS + 1
    assert api.get("/pulse").json()["revision"] != after


def test_a_search_sees_others_answers_at_once(api, monkeypatch):
    picture = hits(api, "sky")[1]["picture"]
    answer_elsewhere(picture, False, monkeypatch)
    assert picture not in [hit["picture"] for hit in hits(api, "sky") if hit["relevant"]]


def test_the_text_encoder_is_downloaded_once_unless_it_changes(bucket, first_run):
    def downloads():
        backbones._kept_text_encoder.cache_clear()
        with bucket.counting() as traffic:
            done = CliRunner().invoke(app, ["search", "a green door", "--store", STORE])
        return done, [one for one in traffic.naming("/text/") if "/c." in one]

    downloads()
    done, fetched = downloads()
    assert done.exit_code == 0
    assert fetched == []

    (path,) = bucket.fs.glob(f"{STORE}/features/*/text/graph/c.0")
    intact = bucket.fs.cat_file(path)
    bucket.fs.pipe_file(path, intact[::-1])
    assert isinstance(downloads()[0].exception, Damaged)
    bucket.fs.pipe_file(path, intact)
    assert downloads()[0].exit_code == 0
