"""A folder with videos, through runs, search, exports and the web server."""

import json
import shutil
from collections import Counter

import pytest
from fastapi.testclient import TestClient

import harness
from annotate_app.notebook import Library
from annotate_app.web.guards import Access
from annotate_app.web.server import create_app
from annotate_dask.images.frame_ids import milliseconds
from annotate_dask.pipeline import relocate, scan_files, stages
from annotate_dask.pipeline.request import CommandArguments
from annotate_dask.pipeline.summary import summary_lines
from annotate_dask.review.teach import Answer, decide
from annotate_dask.search.duplicates import find_duplicates
from annotate_dask.snapshot.status import status
from annotate_dask.sources.pictures import frames_of
from annotate_storage import Store
from photo_files import bag, xmp
from videos import scene, write_video

WORDS = ["cat", "dog", "fox"]
SCENES = [scene(seed) for seed in range(6)]


@pytest.fixture(scope="module")
def original(tmp_path_factory, tiny):
    """Each of the first three scenes is a word, with six photos. The videos come in a later run."""
    folder = tmp_path_factory.mktemp("videos") / "photos"
    (folder / "clips").mkdir(parents=True)
    for n in range(18):
        SCENES[n % 3].crop((n // 3, 0, 90 + n // 3, 64)).save(folder / f"{n}.jpg")
        (folder / f"{n}.xmp").write_bytes(xmp(bag("dc:subject", WORDS[n % 3])))
    run(folder, tiny)
    write_video(folder / "clips/tour.mp4", SCENES[:3])
    shutil.copy(folder / "clips/tour.mp4", folder / "clips/tour copy.MP4")
    dated = {"keywords": "owl", "creation_time": "2019-06-02T12:00:00Z"}
    write_video(folder / "owl.mkv", SCENES[3:5], tags=dated)
    write_video(folder / "0.MOV", SCENES[:1], 3)  # a Live Photo
    write_video(folder / "1.mp4", SCENES[5:], 8)  # too long to be one
    (folder / "1.mp4.xmp").write_bytes(xmp(bag("dc:subject", "yak")))
    (folder / "broken.mp4").write_bytes((folder / "1.mp4").read_bytes()[:-900])
    for name in ("a.pdf", "b.PDF", "lost.xmp", "README", ".DS_Store"):
        (folder / name).touch()
    return folder, run(folder, tiny)


def run(folder, tiny):
    return harness.run(
        folder, folder.parent / "store", ["auto"], features="dinov2", keywording="complete", **tiny
    )


@pytest.fixture
def store(original, tmp_path):
    return shutil.copytree(original[0].parent / "store", tmp_path / "store")


def test_a_run_counts_a_video_once_and_says_what_it_passed_over(original):
    done = original[1]
    assert (done.run.images, done.run.videos, done.run.labelled) == (22, 4, 20)
    assert done.run.described == 3 + 2 + 1
    assert [file.image for file in done.run.skipped] == ["broken.mp4"]
    kinds = {".pdf": 2, ".xmp": 1, "Live Photo clip": 1, "hidden": 1, "no extension": 1}
    assert done.run.passed_over == kinds
    lines = list(summary_lines(done.run, done.store))
    assert lines[1].startswith("18 photos and 4 videos, ")
    assert lines[2].startswith("Files and folders passed over: .pdf (2), .xmp (1), ")
    report = status(done.snapshot)
    assert (report["images"], report["videos"], report["indexed"]) == (22, 4, 22)
    assert report["last_run"]["passed_over"] == kinds


def test_a_videos_keywords_are_learned_with_its_frames_in_one_series(original):
    done = original[1]
    learned = harness.learned(done)
    assert (learned["owl.mkv"], learned["1.mp4"], learned["1.jpg"]) == ({"owl"}, {"yak"}, {"dog"})
    frames = done.files[done.files.image == "owl.mkv"]
    assert (len(frames), frames.series.nunique(dropna=False)) == (2, 1)
    assert frames.series.notna().all()


def test_a_search_lists_a_video_once_at_the_moment_that_matches(store):
    library = Library(store)
    for number, word in enumerate(WORDS):
        hits = library.search(word, limit=None)
        assert len(hits) == hits.path.nunique() == 22
        assert hits.set_index("image").time["clips/tour.mp4"] // 2 == number
        assert hits.time.isna().sum() == 18
    assert library.search("date:2019").image.tolist() == ["owl.mkv"]
    assert library.search("folder:clips").attrs["count"] == 2


def test_only_a_videos_exact_copy_is_its_duplicate(original):
    groups = find_duplicates(original[1].snapshot)
    with_videos = [g for g in groups if not all(image.endswith(".jpg") for image in g.images)]
    assert [(g.kind, g.images) for g in with_videos] == [
        ("exact", ["clips/tour copy.MP4", "clips/tour.mp4"])
    ]


def test_tag_and_evaluate_give_a_video_the_best_of_its_frames(original, store, tmp_path):
    video = original[0] / "clips/tour.mp4"
    (tagged,) = harness.tag(video, store, index=False, top=3, boxes=True)
    times = {own["keyword"]: own["time"] // 2 for own in tagged.to_json()["keywords"]}
    assert times == {"cat": 0, "dog": 1, "fox": 2}
    assert len(harness.tag(video, store, index=False, top=2)[0].keywords) == 2

    in_notebook = Library(store).tag(video, top=3)
    assert in_notebook.keyword.tolist() == tagged.keywords

    table = harness.write_rows(tmp_path / "t.csv", [{"image": video, "keywords": "cat;dog;fox"}])
    asked = CommandArguments("evaluate", str(table), str(store))
    (result,) = harness.carry_out(asked, stages.evaluate_source).results
    assert sorted(result.probabilities[0])[-3:] == pytest.approx(sorted(tagged.scores))


def test_exports_have_a_video_once_with_the_answers_on_any_frame(original, store, export):
    frames = sorted(frames_of(str(original[0] / "clips/tour.mp4")), key=milliseconds)
    answers = [Answer(frames[1], "dog", False), Answer(frames[2], "fox", True)]
    decide(harness.collection(store), answers)
    lines = list(map(json.loads, export(store, "jsonl", "--top", "all").stdout.splitlines()))
    assert Counter(line["image"] for line in lines).most_common(1)[0][1] == 1
    (tour,) = (line["keywords"] for line in lines if line["image"] == "clips/tour.mp4")
    origins = [(own["keyword"], own["origin"]) for own in tour if own["keyword"] in WORDS]
    assert origins == [("fox", "confirmed"), ("cat", "suggested")]

    result = export(store, "coco")
    assert len(json.loads(result.stdout)["images"]) == 18
    assert "Videos left out: 4" in result.stderr


def test_a_video_gets_a_sidecar_and_outlasts_a_move_and_a_missing_disk(
    original, tiny, tmp_path, export, monkeypatch
):
    shutil.copytree(original[0].parent, tmp_path / "moved")
    folder, store = tmp_path / "moved/photos", tmp_path / "moved/store"
    harness.amend(store, relocate.move, str(original[0]), str(folder))
    before = (folder / "clips/tour.mp4").read_bytes()
    export(store, "xmp", "--top", 3)
    assert (folder / "clips/tour.mp4").read_bytes() == before
    assert all(word in (folder / "clips/tour.mp4.xmp").read_text() for word in WORDS)
    assert "owl" in (folder / "owl.mkv.xmp").read_text()
    assert not (folder / "0.MOV.xmp").exists()

    (folder / "broken.mp4").unlink()
    for path in (folder / "clips").iterdir():
        path.unlink()
    monkeypatch.setattr(scan_files, "frames_of", None)  # Unchanged videos are not opened.
    again = run(folder, tiny)
    assert (again.run.images, again.run.described, again.run.removed) == (22, 0, 0)
    assert (again.files.image == "clips/tour.mp4").sum() == 3
    assert harness.learned(again) == harness.learned(original[1])


def test_the_server_sends_the_parts_of_a_video_that_a_player_asks_for(original, store):
    data = (original[0] / "clips/tour.mp4").read_bytes()
    site = create_app(Store.open(store), Access(), None, None)
    with TestClient(site, "http://localhost/api") as client:
        hit = client.get("/search", params={"q": "fox folder:clips"}).json()[0]
        facts = client.get(picture := f"/pictures/{hit['picture']}").json()
        assert facts["time"] == hit["time"] == facts["moments"][2]["time"]
        assert len(client.get("/pictures", params={"limit": 99}).json()) == 22

        def part(wanted):
            return client.get(f"{picture}/video", headers={"Range": f"bytes={wanted}"})

        assert client.get(f"{picture}/video").content == data
        assert [part(own).content for own in ("5-9", "5-", "-4")] == [
            data[5:10],
            data[5:],
            data[-4:],
        ]
        assert part("5-9").headers["content-range"] == f"bytes 5-9/{len(data)}"
        assert part(f"{len(data)}-").status_code == 416
        photo = client.get("/search", params={"q": "fox"}).json()[0]
        assert client.get(f"/pictures/{photo['picture']}/video").status_code == 404
