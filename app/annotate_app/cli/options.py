"""The options that several commands share."""

from __future__ import annotations

import tomllib
from typing import Annotated, Any

from typer import Argument, Option

from annotate_dask.annotators.registry import MODELS
from annotate_dask.errors import InputError
from annotate_dask.features.registry import FEATURES
from annotate_storage.passwords import in_json, take_password

_COMPUTE = "Compute and settings"

Source = Annotated[
    str,
    Argument(
        metavar="SOURCE",
        help="A folder of images, one image, or a table with `image` and `keywords` columns.",
    ),
]
StoreLocation = Annotated[
    str,
    Option(
        "--store", envvar="ANNOTATE_STORE", help="The folder or URL that keeps what is learned."
    ),
]
Model = Annotated[str | None, Option("--model", help="Another of the store's models.")]
Models = Annotated[
    list[str] | None, Option("--model", help=f"May be repeated. One of {', '.join(MODELS)}.")
]
Features = Annotated[
    str | None,
    Option(help=f"{', '.join(FEATURES)}. The first is a new store's; an old one changes in place."),
]
Words = Annotated[
    str | None,
    Option(metavar="FILE", help="Words to suggest even without an example, one a line."),
]
RebuildCodebooks = Annotated[
    bool,
    Option(
        "--rebuild-codebooks",
        help="Learn `classic`'s codebooks from today's collection, and describe all of it again.",
    ),
]
Verify = Annotated[
    bool, Option("--verify", help="Read the whole store, and make again what is damaged.")
]
Limit = Annotated[int, Option(min=1, help="The most to list.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Workers = Annotated[
    int | None,
    Option(min=1, help="Local workers; by default one for each core.", rich_help_panel=_COMPUTE),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Use this Dask cluster.", rich_help_panel=_COMPUTE)
]
Config = Annotated[
    str | None, Option(metavar="FILE.toml", help="Settings in a file.", rich_help_panel=_COMPUTE)
]
Assignments = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="One setting; `annotate settings` lists them.",
        rich_help_panel=_COMPUTE,
    ),
]


def read_settings(config: str | None, assignments: list[str] | None) -> dict[str, Any]:
    """Return the settings of the TOML file `config`, overridden by the `assignments` of --set."""
    settings: dict[str, Any] = {}
    if config:
        try:
            settings = tomllib.loads(read_text(config))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{config}: {error}") from None
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: write KEY=VALUE")
        settings[key.strip()] = _value(key, value)
    return dict(in_json(settings, take_password))


def read_text(path: str) -> str:
    """Return the text of a file that an option names, or raise an `InputError` that names it."""
    from annotate_dask.io.files import naming, read_bytes
    from annotate_dask.io.text import decode_text

    with naming(path):
        return decode_text(read_bytes(path), has_setting=False)


def _value(key: str, text: str) -> Any:
    """Parse the value of --set: a list as TOML, and an empty text as None, which unsets.

    Any other text stays as it is, for `Settings` to convert.
    """
    if not text.startswith("["):
        return text or None
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        raise InputError(f'--set {key}={text}: write a list as ["one", "two"]') from None


def read_words(path: str) -> list[str]:
    """Return the words of a file that has one on each line. An empty file is an error."""
    words = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    if not words:
        raise InputError(f"{path} lists no words")
    return words
