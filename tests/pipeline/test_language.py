"""The default features end to end: on tiny random networks, and on the real ones if at hand."""

import json
import os
import shutil
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import harness
from annotate_app.cli import app
from annotate_app.notebook import Library
from annotate_dask.annotators import word_texts
from annotate_dask.cluster.base import Cluster
from annotate_dask.errors import InputError, WeightsOutOfReach
from annotate_dask.features import backbones
from annotate_dask.features.dinov2.picture_encoder import Dinov2Features
from annotate_dask.features.siglip2 import text_encoder
from annotate_dask.features.siglip2.weights import SIGLIP2
from annotate_dask.features.weights import Family
from annotate_dask.pipeline import clean
from annotate_dask.review.audit import audit
from annotate_dask.review.teach import Answer, ask, decide
from annotate_dask.snapshot import thresholds
from annotate_dask.snapshot.status import status
from photo_files import exiftool


@pytest.fixture
def run(scenes, tiny, tmp_path):
    def run(source=scenes / "few.csv", store="store", features=None, models=(), **settings):
        return harness.run(source, tmp_path / store, models, features=features, **tiny | settings)

    return run


@pytest.fixture
def bare(scenes, tmp_path):
    rows = harness.read_rows(scenes / "few.csv")[:6]
    return harness.write_rows(tmp_path / "bare.csv", [{"image": scenes / r["image"]} for r in rows])


def test_a_new_store_has_language_and_no_task_needs_the_text_tower(run, scenes):
    done = run()
    assert done.manifest.feature_set == "dinov2+siglip2"
    library = Library(done.store.location)
    assert library.search("a red coat, sea").attrs["understood"] == "text “a red coat” and sea"
    backbones._kept_text_encoder.cache_clear()
    with patch.object(text_encoder, "TextEncoder", None):
        assert len(harness.tag(scenes / "answers.csv", done.store.location, top=1)) > 9
        assert len(library.search("sea -sun"))
    assert run(verify=True).run.trained == []


def test_one_shard_and_many_give_the_same_scores(run):
    class ThreeSlots(Cluster):
        n_slots = 3

    one, many = run(), run(store="cut", cluster=ThreeSlots(), shard_size=4)
    np.testing.assert_allclose(*(harness.probabilities(d, "auto") for d in (one, many)), atol=1e-3)


def spy_on_dinov2():
    return patch.object(
        Dinov2Features, "columns", autospec=True, side_effect=Dinov2Features.columns
    )


def test_a_store_gains_language_in_place_and_may_drop_it_again(run):
    with spy_on_dinov2() as network:
        before = run(features="dinov2")
    assert network.called
    library = Library(before.store.location)
    with pytest.raises(InputError, match="unknown word 'coat'"):
        library.search("coat")
    assert run().manifest.feature_set == "dinov2"
    with pytest.raises(InputError, match=r"--features dinov2\+siglip2"):
        run(words=["zebra"])
    with spy_on_dinov2() as network:
        after = run(features="dinov2+siglip2")
        assert after.manifest.features.names[:-1] == before.manifest.features.names
        assert len(library.search("coat", limit=99)) == 20
        assert run(features="dinov2").run.described == 0
    assert not network.called
    clean.clean_store(before.store, 1)
    assert before.store.children("descriptors") == list(before.manifest.features.names)


def test_without_its_weights_a_new_store_starts_with_dinov2(scenes, tiny, tmp_path):
    def start(features=None, **settings):
        dinov2 = {name: value for name, value in tiny.items() if name.startswith("dinov2")}
        return harness.run(
            scenes / "few.csv", tmp_path, (), features=features, **dinov2, **settings
        )

    with patch.object(Family, "_hub_file", side_effect=WeightsOutOfReach("no network")):
        for asked in ({"features": "dinov2+siglip2"}, {"words": ["cow"]}):
            with pytest.raises(InputError, match="no network"):
                start(**asked)
        done = start()
    assert done.manifest.feature_set == "dinov2"
    assert "no network. Each run tries to add language" in done.run.notes[0]


def test_words_alone_and_then_with_examples(run, bare, scenes):
    done = run(bare, words=["Animals|Zebra", "sea"])
    library, facts = Library(done.store.location), status(done.snapshot)
    assert facts["language_only"] == facts["vocabulary"] == ["sea", "Zebra"]
    assert set(library.tag(scenes / "flat.png", top="all").keyword) == {"sea", "Zebra"}
    assert set(library.regions(scenes / "flat.png").areas().keyword) <= {"sea", "Zebra"}
    assert (len(library.keywords(top=1)), audit(done.snapshot), run(bare).run.trained) == (
        6,
        [],
        [],
    )
    with pytest.raises(InputError, match="tagprop needs images with keywords"):
        run(bare, models=["tagprop"])

    decide(harness.collection(done.store), [Answer(done.files.picture[0], "zebra", False)])
    assert status(run(bare).snapshot)["language_only"] == ["sea", "Zebra"]
    done = run(models=["auto", "tagprop"])
    assert status(done.snapshot)["language_only"] == ["Zebra"]
    assert "Zebra" not in done.snapshot.model("tagprop").card.vocabulary
    assert np.isfinite(harness.probabilities(done, "auto")).all()
    assert "Zebra" not in status(run(words=None).snapshot)["vocabulary"]


def test_a_words_parents_and_synonyms_inform_its_text(run, bare):
    done = run(bare, words=["Animals|polar_bear"], synonyms=[["polar_bear", "Eisbär"]])
    vocabulary = done.snapshot.labels().vocabulary
    assert vocabulary.texts("polar_bear") == ("polar bear", "Eisbär", "polar bear (Animals)")
    assert len(run(bare, synonyms=None).run.trained) == 1


def test_a_store_encodes_each_text_once_and_forgets_those_of_departed_words(
    run, bare, tmp_path, monkeypatch
):
    (words := tmp_path / "words.txt").write_text("[WHAT]\n\tzebra\n\t\t{quagga}\n\tsea\n")
    encoded, encode = [], text_encoder.TextEncoder.vectors

    def until_killed(encoder, texts):
        if "quagga" in encoded and not is_resumed:
            raise KeyboardInterrupt
        encoded.extend(texts)
        return encode(encoder, texts)

    monkeypatch.setattr(word_texts, "TEXTS_PER_TASK", 4)
    monkeypatch.setattr(text_encoder.TextEncoder, "vectors", until_killed)
    is_resumed = False
    with pytest.raises(KeyboardInterrupt):
        run(bare, words_file=words)
    is_resumed = True
    monkeypatch.setattr(word_texts, "TEXTS_PER_TASK", 99)
    assert status(run(bare, words_file=words).snapshot)["vocabulary"] == ["sea", "zebra"]
    done = run(bare, words=["sea", "Highland cow"])
    assert sorted(set(encoded)) == sorted(encoded)

    # Among very many specific names without examples, each needs better odds to be suggested.
    collection = harness.collection(done.store)
    usual = thresholds.usual_thresholds(collection, collection.model, 0.8)
    monkeypatch.setattr(thresholds, "MANY_WORDS", 0)
    is_raised = thresholds.usual_thresholds(collection, collection.model, 0.8) > usual
    assert is_raised.tolist() == [True, False]

    def stored_texts():
        return "".join(path.read_text() for path in tmp_path.glob("store/**/texts/*/zarr.json"))

    assert "quagga" in stored_texts()
    clean.clean_store(done.store, 1)
    assert "quagga" not in stored_texts()
    assert "cow" in stored_texts()


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    """Real photos and networks. Half have a keyword, and the bicycles' is a pet name."""
    data, folder = harness.shared_data("msrc21"), tmp_path_factory.mktemp("farm")
    harness.real_weights(SIGLIP2)
    rows = harness.read_rows(data / "all.csv")
    (folder / "photos").mkdir()
    for word in ("cow", "sheep", "car", "bicycle", "boat"):
        images = [row["image"] for row in rows if word in row["keywords"].split(";")]
        for number, image in enumerate(images[::3][:6]):
            path = folder / f"photos/{word} {number}.jpg"
            Image.open(data / image).save(path, quality=95)
            keyword = {"bicycle": "Bella", "boat": ""}.get(word, word) * (number < 3)
            exiftool(
                "-overwrite_original",
                f"-XMP:Subject={keyword}",
                f"-DateTimeOriginal={2018 + number % 2}:05:05 12:00:00",
                path,
            )
    harness.run(
        folder / "photos", folder / "store", (), features=None, working_size=320, words=["Schiff"]
    )
    return folder / "store"


@pytest.mark.parametrize(
    ("query", "kinds", "count"),
    [
        ("cow OR sheep", {"cow", "sheep"}, 12),
        ("car date:2019", {"car"}, 3),
        ("Kuh", {"cow"}, 6),
        ("Schiff", {"boat"}, 6),
        ("Bella", {"bicycle"}, 6),
        ("Bella outside", {"bicycle"}, 6),
    ],
)
def test_the_search_box_finds_the_right_photos(farm, query, kinds, count):
    done = CliRunner().invoke(app, ["search", query, "--store", str(farm), "--json"])
    found = [hit["image"].split()[0] in kinds for hit in json.loads(done.stdout)[:count]]
    assert sum(found) >= 0.8 * count


def test_nonsense_has_no_likely_hits_and_real_text_keeps_its_own(farm):
    library = Library(farm)
    counts = [library.search(text).attrs["count"] for text in ("asdfgh", "xkcvq", "blorfin zap")]
    assert counts == [0, 0, 0]
    found = library.search("Fahrrad", relevant=True)
    assert found.image.str.startswith("bicycle").sum() >= 5


def test_a_misspelling_finds_its_word_and_a_real_word_stays(farm):
    library = Library(farm)
    understood = [library.search(text).attrs["understood"] for text in ("cwo", "shee", "sheet")]
    assert understood == ["cow", "sheep", "text “sheet”"]
    assert library.search("sheet").attrs["hints"] == ["For sheet, did you mean sheep?"]


def test_names_are_trusted_as_far_as_they_tell(farm):
    words = harness.collection(farm).model.card.words
    assert {w.keyword: round(w.trust) for w in words} == {
        "Bella": 0,
        "Schiff": 1,
        "car": 1,
        "cow": 1,
        "sheep": 1,
    }


def test_review_starts_a_new_word_from_its_text(farm, tmp_path):
    collection = harness.collection(
        shutil.copytree(farm, tmp_path / "store", copy_function=os.link)
    )
    asked = ask(collection, "Schaf", 4).pictures
    assert {hit.image.split()[0] for hit in asked} == {"sheep"}
    decide(collection, [Answer(asked[0].picture, "Schaf", True)])
    assert set(Library(tmp_path / "store").search("Schaf", limit=5).image.str[:5]) == {"sheep"}


def test_a_word_and_free_text_light_the_animal_and_not_the_grass(farm):
    data, library = harness.shared_data("msrc21"), Library(farm)
    row = next(r for r in harness.read_rows(data / "test.csv") if r["keywords"] == "grass;cow")
    with Image.open(data / row["mask"]) as file:
        mask, classes = np.asarray(file), ["", *(data / "classes.txt").read_text().splitlines()]
    cow, grass = (mask == classes.index(word) for word in ("cow", "grass"))
    regions, by_text = (
        library.regions(data / row["image"]),
        library.heat_map(data / row["image"], "eine Kuh"),
    )
    for lit in (regions.mask("cow"), by_text > 0.5):
        assert lit[cow].mean() > 0.7
        assert lit[grass].mean() < 0.2
    assert not library.regions(np.full((240, 320, 3), 200, np.uint8)).labels.any()
