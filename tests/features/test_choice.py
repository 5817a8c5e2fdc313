"""`--features` with the names of networks."""

import shutil

import pytest

import harness
from annotate_dask.errors import InputError
from annotate_dask.features.choice import read_choice
from annotate_dask.features.siglip2.weights import SIGLIP2


@pytest.mark.parametrize(
    ("text", "kinds", "named"),
    [
        ("classic", "classic", {}),
        ("{vision}", "dinov2", {"dinov2_model": "vision"}),
        ("{vision}+siglip2", "dinov2+siglip2", {"dinov2_model": "vision"}),
        ("{text}+dinov2", "dinov2+siglip2", {"siglip2_model": "text"}),
        ("{text}", "dinov2+siglip2", {"dinov2_model": "text", "siglip2_model": "text"}),
    ],
)
def test_each_network_takes_the_place_that_it_can_fill(text, kinds, named, tiny):
    folders = {"vision": tiny["dinov2_model"], "text": tiny["siglip2_model"]}
    choice = read_choice(text.format(**folders))
    assert str(choice.feature_set) == kinds
    assert choice.settings == {name: folders[own] for name, own in named.items()}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("siglip2", "unknown feature set"),
        ("classic+{vision}", "unknown feature set"),
        ("{vision}+", "unknown feature set"),
        ("{vision}+dinov2", "must read text"),
        ("{vision}/absent", "config.json: no such file"),
    ],
)
def test_a_wrong_choice_is_refused(text, message, tiny):
    with pytest.raises(InputError, match=message):
        read_choice(text.format(vision=tiny["dinov2_model"]))


@pytest.mark.parametrize(("parent", "has_graph"), [("snapshots", True), ("own", False)])
def test_a_tokenizer_that_another_program_has_cached_changes_nothing(
    parent, has_graph, tiny, tmp_path
):
    folder = shutil.copytree(tiny["siglip2_model"], tmp_path / parent / "weights")
    (folder / "tokenizer.model").rename(folder / "tokenizer.json")
    assert SIGLIP2.includes(str(folder)) == has_graph


def test_only_features_replaces_a_stores_network(scenes, tiny, tmp_path):
    def run(features, **settings):
        given = scenes / "few.csv", tmp_path / "store", ()
        return harness.run(*given, features=features, dinov2_patches=24, **settings)

    before = run(tiny["dinov2_model"])
    other = str(shutil.copytree(tiny["dinov2_model"], tmp_path / "other"))
    with pytest.raises(InputError, match="use a new store"):
        run(None, dinov2_model=other)
    after = run(other)
    assert after.run.described == before.run.described
    assert [backbone.model for backbone in after.snapshot.backbones] == ["other"]
    assert run(other).run.described == 0
    assert run(None).manifest.features == after.manifest.features
