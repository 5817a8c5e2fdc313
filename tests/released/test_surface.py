"""All that docs/compatibility.md names is still there, and takes what it took."""

import re
from contextlib import nullcontext

import pytest

import servers
from released import surface
from released.archive import recorded, unpack
from released.corrections import without_withdrawn_methods
from released.matching import assert_matches

RELEASES = [recorded("surface", format) for format in (1, 2, 3)]


def assert_holds(found, released):
    """Nothing is gone or changed, and no new input is required."""
    assert_matches(found, without_demands(released), tolerance=0)
    assert not list(newly_required(found, released))


def without_demands(released):
    """An input that was required may become optional, which breaks no caller."""
    return {
        key: without_demands(value) if isinstance(value, dict) else value
        for key, value in released.items()
        if key != "required" or value is not True
    }


def newly_required(found, released):
    for key, value in found.items():
        if isinstance(value, dict) and key in released:
            yield from (f"{key}: {name}" for name in newly_required(value, released[key]))
        elif isinstance(value, dict) and value.get("required") is True:
            yield key


def test_commands_keep_their_arguments_and_options():
    found = surface.commands()
    for release in RELEASES:
        assert_holds(found, release["commands"])


def test_models_and_feature_sets_keep_their_names():
    for option, names in (pair for release in RELEASES for pair in release["names"].items()):
        assert set(names) <= set(re.findall(r"[\w+-]+", surface.help_of("run", option)))


def test_settings_keep_their_names_and_defaults():
    for release in RELEASES:
        assert_holds(surface.settings(), release["settings"])


def test_routes_keep_their_inputs_and_fields(tmp_path):
    with servers.serving(unpack(tmp_path) / "untrained") as server:
        found = surface.routes(server.url)
    for release in RELEASES:
        assert_holds(found, release["routes"])


def test_python_names_keep_their_arguments_and_methods():
    for release in RELEASES:
        assert_holds(surface.python_names(), without_withdrawn_methods(release["python"]))


@pytest.mark.parametrize(
    ("inputs", "holds"),
    [
        ({"a": {"required": False, "default": 1}, "b": {"required": False}}, True),
        ({"a": {"required": False, "default": 1}, "b": {"required": True}}, False),
        ({"a": {"required": False, "default": 2}}, False),
        ({}, False),
    ],
)
def test_only_optional_additions_are_let_through(inputs, holds):
    released = {"inputs": {"a": {"required": False, "default": 1}}}
    with nullcontext() if holds else pytest.raises(AssertionError):
        assert_holds({"inputs": inputs}, released)
