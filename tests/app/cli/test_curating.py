"""Teaching, tidying and checking, in a store of partial and untidy keywords."""

import json
import shutil
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import harness
import servers
from annotate_app.notebook import Library
from annotate_app.web.viewer import Viewer
from annotate_dask.review import audit
from annotate_dask.review.teach import Answer, decide
from searching import rank


@pytest.fixture(scope="module")
def archive(scenes, tiny, tmp_path_factory):
    """Its table, its store, and each image's true words. Nobody has listed `sea`."""
    folder, rng = tmp_path_factory.mktemp("archive"), np.random.default_rng(0)
    photos, answers = (harness.read_rows(scenes / name) for name in ("photos.csv", "answers.csv"))
    truth = {str(scenes / r["image"]): set(r["keywords"].split(";")) for r in [*photos, *answers]}
    rows = []
    for number, row in enumerate(row for row in photos if row["keywords"]):
        words = [w for w in row["keywords"].split(";") if w != "sea" and rng.random() < 0.75]
        words = ["trees" if word == "tree" and number % 2 else word for word in words]
        words += ["2019"] * (number % 4 == 0) + ["to print"] * (number % 7 == 0)
        rows.append({"image": scenes / row["image"], "keywords": ";".join(words)})
    rows += [{"image": scenes / row["image"], "keywords": ""} for row in answers]
    table = harness.write_rows(folder / "untidy.csv", rows)
    settings = tiny | {"keywording": "partial", "ignore": ["to print"]}
    harness.run(table, folder / "store", (), features="dinov2", **settings)
    return table, folder / "store", truth


@pytest.fixture
def store(archive, tmp_path):
    return shutil.copytree(archive[1], tmp_path / "store")


@pytest.fixture
def run_again(archive, store):
    return lambda: harness.run(archive[0], store, (), features=None)


def suggestions(store, **options):
    return Library(store).keywords(**options).query("origin == 'suggested'")


def found(store, query):
    return Library(store).search(query, limit=999)


def assert_one_probability(store, word):
    collection = harness.collection(store)
    hits = [hit for hit in rank(collection, word, 999) if not hit.human and hit.score > 0.15]
    exported = suggestions(store, top="all").query("keyword == @word").set_index("path").score
    viewer = Viewer(collection)
    assert len(hits) > 3
    for hit in hits[:: len(hits) // 3]:
        shown = {one.keyword: one.score for one in viewer.facts(hit.picture).suggested}
        assert [shown[word], exported[hit.path]] == pytest.approx([hit.score] * 2, abs=2e-3)


def test_a_word_is_after_training_what_it_was_in_review(archive, store, run_again, annotate):
    files = harness.collection(store).files.to_pandas()
    has_sea = files.url.map(lambda url: "sea" in archive[2][url])
    answers = [Answer(picture, "item 1", True) for picture in files.picture[has_sea][:6]]
    wrong = rank(harness.collection(store), "grass", 999)[30].picture
    decide(harness.collection(store), [*answers, Answer(wrong, "grass", False)])
    before = harness.indexed_scores(store)["item 1"]
    for _ in range(2):
        assert_one_probability(store, "item 1")
        assert_one_probability(store, "grass")
        done = run_again()
    assert not done.run.trained
    pd.testing.assert_series_equal(harness.indexed_scores(store)["item 1"], before, atol=0.02)
    assert ["item", "1", "6", "unknown", "unknown", "taught"] in [
        line.split()[:6] for line in annotate("status", "--store", store)[1].splitlines()
    ]
    assert "(taught by single answers): item 1" in annotate("audit", "--store", store)[1]


def test_words_proposes_and_changes_nothing(store, annotate):
    for _ in range(2):
        listed = json.loads(annotate("words", "--store", store, "--json")[1])
        proposed = {frozenset((p["keyword"], p["into"])) for p in listed["proposals"]}
        assert proposed >= {frozenset(("tree", "trees")), frozenset(("2019", None))}
        assert [w["keyword"] for w in listed["words"] if w["search_only"]] == ["to print"]
    assert "--search-only 2019" in annotate("words", "--store", store)[1]


def test_a_merge_holds_at_once_and_after_a_run_and_can_be_undone(store, run_again, annotate):
    def examples():
        return Library(store).words().set_index("keyword").examples.filter(like="tree").to_dict()

    decide(
        harness.collection(store),
        [Answer(rank(harness.collection(store), "-trees -tree", 1)[0].picture, "trees", True)],
    )
    apart = examples()
    for _ in range(2):
        assert annotate("words", "--store", store, "--merge", "trees", "tree")[0] == 0
        assert examples() == {"tree": sum(apart.values())}
        assert found(store, "trees").equals(found(store, "tree"))
        assert "trees" not in set(Library(store).keywords(top="all").keyword)
        assert not run_again().run.held_back
    annotate("words", "--store", store, "--undo", "trees")
    assert examples() == apart
    assert len(found(store, "trees")) == 96


def test_a_renamed_word_keeps_its_decisions_there_and_back(archive, store, run_again):
    library, picture = Library(store), rank(harness.collection(store), "grass", 1)[0]
    library.rename_word("grass", "lawn")
    decide(harness.collection(store), [Answer(picture.picture, "lawn", False)])
    run_again()
    for name, gone in (("lawn", "grass"), ("grass", "lawn")):
        for names in (library.words().keyword, library.tag(picture.path, top="all").keyword):
            assert {name, gone} & set(names) == {name}
        assert found(store, name).set_index("path").score[picture.path] == 0
        if name == "lawn":
            library.undo_word("lawn")


def test_search_only_and_ignored_words_find_their_photos_alone(archive, store, run_again):
    rows = harness.read_rows(archive[0])
    Library(store).make_search_only("2019", "sky")
    for _ in range(2):
        for word in ("2019", "sky", "to print"):
            having = {row["image"] for row in rows if word in row["keywords"].split(";")}
            assert set(found(store, word).path) == having
            assert len(found(store, f'-"{word}"')) == 96 - len(having)
        assert not {"2019", "sky"} & set(suggestions(store, top="all").keyword)
        done = run_again()
    assert "sky" not in done.snapshot.model().card.vocabulary


def test_a_word_that_fails_is_not_suggested_until_it_gets_a_threshold(store):
    library = Library(store)
    assert library.words().set_index("keyword").failed["2019"]
    assert "2019" not in set(suggestions(store, precision=0.01).keyword)
    library.set_threshold("2019", 0.05)
    everything = suggestions(store, top="all").query("keyword == '2019'")
    assert 0 < (everything.score >= 0.05).sum() == (suggestions(store).keyword == "2019").sum()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("words --merge tre tree", "unknown word 'tre'; the nearest known: tree"),
        ("words --rename tree SKY", "SKY is a word already"),
        ("words --rename tree a|b", "without parents"),
        ("words --threshold tree 50", "between 0 and 1"),
        ("words --search-only sky --search-only nothing", "unknown word 'nothing'"),
        ("words --undo tree", "tree has no change to undo"),
        ("words --undo tree --search-only sky", "one kind of change"),
        ("check --draw c.txt", "must end in .csv"),
        ("check --draw c.csv --size 0", "from 1 to 500"),
        ("check --draw c.csv --word nothing", "unknown word"),
        ("check --answers none.csv", "none.csv: no such file"),
        ("answers", "give one of --save"),
        ("answers --save a.json --load b.json", "give one of --save"),
        ("answers --load none.json", "none.json: no such file"),
        ("answers --save .", "it is a folder"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(archive, annotate, options, cause):
    status, _, error = annotate(*options.split(), "--store", archive[1])
    assert (status, cause in error) == (2, True), error
    assert not {"word-edits", "checks"} & {path.name for path in archive[1].iterdir()}


def test_a_spot_check_on_paper(archive, store, run_again, annotate):
    def check(*options):
        return annotate("check", "--store", store, *options)

    assert "estimated" in annotate("status", "--store", store)[1]
    check("--draw", "c.csv", "--size", "60")
    first = Path("c.csv").read_bytes()
    check("--draw", "c.csv", "--size", "60")
    assert Path("c.csv").read_bytes() == first
    with Image.open("c.jpg") as sheet:
        assert sheet.width > 1000

    # This person finds nearly every suggestion wrong, and sorts the table.
    rows = pd.read_csv("c.csv", dtype=str).assign(answer=["Yes"] * 6 + ["no"] * 53 + [""])
    rows.sort_values("keyword").to_csv("c.csv", sep=";", index=False)
    assert "not stored yet" in check("--draw", "c.csv")[2]
    before = suggestions(store)
    for _ in range(2):
        (report,) = json.loads(check("--answers", "c.csv", "--json")[1])
        assert report["answers"] == 59
        assert report["before"]["precision"]["high"] < 0.5
    assert len(suggestions(store)) < len(before) / 2
    keywords = Library(store).keywords(top="all").merge(rows, on=["image", "keyword"])
    assert keywords.dropna().groupby("answer").origin.unique().map(list).to_dict().keys() <= {
        "Yes",
        "",
    }
    assert set(keywords.origin[keywords.answer == "Yes"]) == {"confirmed"}
    assert not run_again().run.trained
    assert "corrected by a spot check" in annotate("status", "--store", store)[1]

    check("--draw", "d.csv", "--size", "5")
    assert set(pd.read_csv("d.csv").question) & set(rows.question) == {rows.question.iloc[-1]}
    rows.assign(answer="maybe").to_csv("c.csv")
    assert "c.csv: row 2 has the answer 'maybe'" in check("--answers", "c.csv")[2]


def test_a_check_of_one_word_moves_that_word_alone(store):
    library = Library(store)
    before = suggestions(store).keyword.value_counts()
    questions = library.draw_check(25, word="sand")
    (report,) = library.answer_check(dict.fromkeys(questions.index, False))
    assert (report.keyword, set(questions.keyword)) == ("sand", {"sand"})
    assert suggestions(store).keyword.value_counts().to_dict() == before.drop("sand").to_dict()
    assert library.answer_check(dict.fromkeys(questions.index)) == []
    assert suggestions(store).keyword.value_counts().equals(before)


def test_a_damaged_file_of_answers_is_set_aside_and_restored(store, tmp_path, annotate):
    picture = rank(harness.collection(store), "grass", 1)[0].picture
    decide(harness.collection(store), [Answer(picture, "grass", False)])
    Library(store).rename_word("grass", "lawn")
    assert "Saved 1 decision," in annotate("answers", "--store", store, "--save", "good.json")[2]
    damaged = shutil.copytree(store, tmp_path / "damaged")
    (file,) = (damaged / "decisions").iterdir()
    file.write_bytes(file.read_bytes()[:-1])

    def answers(*options):
        status, _, said = annotate("answers", "--store", damaged, *options)
        assert status == 0, said
        return said

    assert "annotate answers --set-aside" in annotate("words", "--store", damaged)[2]
    said = answers("--save", "rest.json")
    assert "0 decisions, 0 spot check questions and 1 word change" in said
    assert file.name in said
    assert "may be lost" in answers("--set-aside")
    assert annotate("words", "--store", damaged)[0] == 0
    assert "Loaded 1 decision," in answers("--load", "good.json")
    assert Library(damaged).keywords().equals(Library(store).keywords())


def test_the_api_tidies_and_checks(store):
    with (
        servers.serving(store) as server,
        httpx.Client(base_url=f"{server.url}/api", timeout=120) as api,
    ):
        change = {"action": "search_only", "keyword": "2019"}
        assert (
            change.items()
            <= next(p for p in api.get("/words/proposals").json() if not p["into"]).items()
        )
        assert api.post("/words/changes", json=change).status_code == 200
        assert api.post("/words/changes", json=change | {"action": "merge"}).status_code == 400
        assert "2019" not in {word["keyword"] for word in api.get("/words").json()}
        questions = api.post("/checks/questions", json={"size": 5}).json()
        answers = {question["question"]: True for question in questions}
        assert (
            api.post("/checks/answers", json={"answers": answers | {"q1": True}}).status_code == 400
        )
        assert api.get("/checks").json() == []
        (report,) = api.post("/checks/answers", json={"answers": answers}).json()
        assert (report["answers"], report["change"]) == (5, 1)

        saved = api.get("/answers/file").content
        (file,) = (store / "word-edits").iterdir()
        file.rename(store / "word-edits" / "cut.parquet").write_bytes(b"PAR1")
        assert api.get("/words").status_code == 503
        assert api.post("/answers/set-aside").json()[0]["file"] == "word-edits/cut.parquet"
        assert api.post("/answers/file", content=saved[:-5]).status_code == 400
        assert api.post("/answers/file", content=saved).json()["word_changes"] == 1
        assert "2019" not in {word["keyword"] for word in api.get("/words").json()}


def test_audit_blames_the_copy_that_gave_the_wrong_word(
    scenes, tiny, tmp_path, annotate, monkeypatch
):
    monkeypatch.setattr(audit, "WRONG_UNDER", 0.6)
    rows = [
        row | {"image": scenes / row["image"]} for row in harness.read_rows(scenes / "photos.csv")
    ]
    rows = [row for row in rows if row["keywords"]][:40]
    dry = [row for row in rows if "sea" not in row["keywords"]][:2]
    copies = [shutil.copy(row["image"], tmp_path / f"{n}.jpg") for n, row in enumerate(dry)]
    first, last = ({"image": copy, "keywords": "sea"} for copy in copies)
    harness.run(
        harness.write_rows(tmp_path / "t.csv", [first, *rows, last]),
        tmp_path / "s",
        (),
        features="dinov2",
        **tiny,
    )
    doubts = json.loads(annotate("audit", "--store", tmp_path / "s", "--json")[1])
    blamed = {d["image"] for d in doubts if (d["keyword"], d["problem"]) == ("sea", "wrong")}
    assert blamed >= set(map(str, copies))


def test_a_step_of_the_history_is_undone_by_its_id(store, annotate):
    Library(store, by="Ana").rename_word("sand", "Beach")
    step, *_ = annotate("answers", "--store", store, "--history")[1].split()
    line = annotate("answers", "--store", store, "--undo", step)[1]
    assert line.endswith("Ana: Renamed “sand” to “Beach”. (undone)\n")
    assert "sand" in set(Library(store).words().keyword)
