"""What a run takes in, keeps and reports."""

import shutil

import pytest
from PIL import Image

import harness
from annotate_dask.errors import InputError
from annotate_dask.pipeline import index, stages
from annotate_dask.pipeline.request import CommandArguments
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.snapshot.status import status
from annotate_storage import Store
from annotate_storage.decisions import DECISIONS, Decision
from searching import rank


@pytest.fixture
def rows(scenes, tmp_path):
    """Eight labelled photos in a folder of this test's own."""
    rows = harness.read_rows(scenes / "few.csv")[:8]
    for i, row in enumerate(rows):
        row["image"] = shutil.copy(scenes / row["image"], tmp_path / f"{i}.jpg").name
    return rows


@pytest.fixture
def run(tmp_path):
    def run(rows, name="list.csv", **settings):
        return harness.run(harness.write_rows(tmp_path / name, rows), tmp_path / "s", **settings)

    return run


def found(job, query):
    return [hit.image for hit in rank(harness.collection(job.store), query, 1000)]


def test_unreadable_files_are_named_and_the_run_goes_on(rows, run, tmp_path):
    (tmp_path / "text.jpg").write_text("not a picture")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "0.jpg").read_bytes()[:3000])
    bad = [{"image": name, "keywords": "ghost"} for name in ("text.jpg", "cut.jpg", "gone.jpg")]
    facts = status(run(rows + bad).snapshot)
    assert (facts["images"], facts["labelled"], facts["last_run"]["described"]) == (8, 8, 8)
    reasons = {file["image"]: file["reason"] for file in facts["skipped"]}
    assert list(reasons) == ["text.jpg", "cut.jpg", "gone.jpg"]
    assert reasons["gone.jpg"] == "no such file"
    assert all(reasons.values())
    assert "ghost" not in facts["vocabulary"]


def test_a_second_run_describes_and_trains_nothing(rows, run):
    first, second = run(rows), run(rows)
    assert (first.run.described, len(first.run.trained)) == (8, 1)
    assert (second.run.described, second.run.trained) == (0, [])
    assert second.manifest.index == first.manifest.index


def test_renamed_and_duplicated_files_are_one_picture_with_merged_keywords(rows, run, tmp_path):
    run(rows)
    (tmp_path / "0.jpg").rename(tmp_path / "moved.jpg")
    shutil.copy(tmp_path / "moved.jpg", tmp_path / "copy.jpg")
    changed = [
        {"image": "moved.jpg", "keywords": "One"},
        {"image": "copy.jpg", "keywords": "two;ONE"},
    ]
    job = run(changed + rows[1:])
    examples = harness.training_set(job)
    pictures, labels, words = examples.pictures, examples.labels, examples.words
    assert (job.run.described, job.run.images, len(pictures)) == (0, 9, 8)
    merged = labels.present[[pictures.picture.tolist().index(job.files.picture[0])]]
    assert [words.names[word].lower() for word in merged.indices] == ["one", "two"]
    assert sorted(found(job, "two")[:2]) == ["copy.jpg", "moved.jpg"]


def test_a_changed_file_is_described_again(rows, run, tmp_path):
    run(rows)
    Image.open(tmp_path / "3.jpg").rotate(180).save(tmp_path / "3.jpg")
    assert run(rows).run.described == 1


def test_each_source_owns_its_images(rows, run):
    run(rows[:4], "a.csv")
    run(rows[4:], "b.csv")
    job = run(rows[:2], "a.csv")
    assert job.run.removed == 2
    assert sorted(found(job, "sky")) == [f"{i}.jpg" for i in (0, 1, 4, 5, 6, 7)]
    assert len(harness.training_set(job).pictures) == 6


def test_a_source_whose_files_have_all_gone_removes_nothing(rows, run, tmp_path):
    before = run(rows).manifest
    for row in rows:
        (tmp_path / row["image"]).unlink()
    with pytest.raises(InputError, match=r"list\.csv: no image can be read \(0\.jpg: no such file"):
        run(rows)
    assert Store.open(tmp_path / "s").manifest() == before


def test_without_keywords_it_describes_and_says_how_to_add_some(rows, run):
    job = run([{"image": row["image"]} for row in rows])
    assert (job.run.described, job.manifest.models) == (8, {})
    assert "CSV" in job.run.notes[0]
    assert run(rows).run.described == 0


def test_a_failed_run_leaves_the_last_in_service_and_its_shards_for_the_next(
    rows, run, monkeypatch
):
    before = run(rows[:4])
    with monkeypatch.context() as patch:
        patch.setattr(index, "build_index", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run(rows)
    assert before.store.manifest() == before.manifest
    assert len(found(before, "sky")) == 4
    after = run(rows)
    assert (after.run.described, len(found(after, "sky"))) == (0, 8)


def test_the_store_remembers_settings_and_refuses_other_descriptors(rows, run):
    run(rows, vocabulary=["SKY", "sea"], image_neighbours=3)
    job = run(rows)
    assert (status(job.snapshot)["vocabulary"], job.request.settings.image_neighbours) == (
        ["sea", "sky"],
        3,
    )
    assert len(status(run(rows, vocabulary=None).snapshot)["vocabulary"]) > 5
    with pytest.raises(InputError, match="made with sift_words=48"):
        run(rows, sift_words=64)


def test_a_single_answer_settles_one_word_and_a_list_all(rows, run):
    job = run([row | {"keywords": own} for row, own in zip(rows, ["cow", "", ""], strict=False)])
    a, b, c = job.files.picture
    DECISIONS.add(job.store, [Decision(b, "dog", "dog", True), Decision(c, "cow", "cow", False)])
    examples = harness.training_set(job)
    pictures, labels, words = examples.pictures, examples.labels, examples.words
    present, known = labels[pictures.picture.searchsorted([a, b, c])].dense()
    assert words.names == ["cow", "dog"]
    assert (present * 1 + known - 1).tolist() == [[1, 0], [-1, 1], [0, -1]]


def test_a_store_on_another_file_system(rows, tmp_path):
    source = harness.write_rows(tmp_path / "list.csv", rows)
    remote = harness.run(source, f"memory://{tmp_path.name}/store")
    local = harness.run(source, tmp_path / "odd [name]::here")
    assert found(remote, "sea") == found(local, "sea")


def test_a_plain_run_keeps_the_default_model_up_to_date(rows, run):
    run(rows, models=["auto"])
    rows[0]["keywords"] += ";zebra"
    assert "auto, is out of date" in run(rows, models=["rstm"]).run.notes[-1]
    job = run(rows, models=[])
    assert [version.partition("-")[0] for version in job.run.trained] == ["auto"]
    assert found(job, "zebra")[0] == "0.jpg"


def test_a_file_of_two_sources_is_indexed_as_it_was_last_seen(rows, run, tmp_path):
    run(rows)
    Image.open(tmp_path / "3.jpg").rotate(180).save(tmp_path / "3.jpg")
    job = run([{"image": "3.jpg"}], "other.csv")
    hits = [hit for hit in rank(harness.collection(job.store), "sky", 99) if hit.image == "3.jpg"]
    assert [hit.picture for hit in hits] == job.files.picture.tolist()


def test_how_to_read_a_table_is_remembered_for_that_table_alone(rows, run):
    run([row | {"keywords": "red cow"} for row in rows[:4]], keyword_separator=" ")
    job = run([row | {"keywords": "red cow"} for row in rows[:4]])
    assert status(job.snapshot)["vocabulary"] == ["cow", "red"]
    assert "Every image with keywords has cow, red" in job.run.notes[0]
    job = run([row | {"keywords": "polar bear"} for row in rows[4:]], "other.csv")
    assert status(job.snapshot)["vocabulary"] == ["cow", "polar bear", "red"]


def test_tagging_while_a_file_is_away_keeps_its_keywords(rows, run, tmp_path):
    run(rows)
    (tmp_path / "0.jpg").rename(tmp_path / "away")
    harness.tag(tmp_path / "list.csv", tmp_path / "s")
    (tmp_path / "away").rename(tmp_path / "0.jpg")
    harness.tag(tmp_path / "list.csv", tmp_path / "s")
    assert status(Snapshot.open(tmp_path / "s"))["labelled"] == 8


def test_train_fails_if_no_image_with_keywords_can_be_read(rows, run, tmp_path):
    run([{"image": "0.jpg"}])
    table = [{"image": "0.jpg", "keywords": ""}, {"image": "gone.jpg", "keywords": "cow"}]
    source = harness.write_rows(tmp_path / "t.csv", table)
    with pytest.raises(InputError, match="no image with a keyword to learn can be read"):
        harness.carry_out(CommandArguments("train", str(source), str(tmp_path / "s")), stages.learn)
