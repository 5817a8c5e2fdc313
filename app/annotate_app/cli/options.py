"""The options that several commands share."""

from __future__ import annotations

import os
import tomllib
from typing import Annotated, Any

from typer import Argument, Option

from annotate_dask.annotators.registry import MODELS
from annotate_dask.errors import InputError
from annotate_dask.features.registry import FEATURES
from annotate_storage.passwords import in_json, take_password

_COMPUTE = "Compute and settings"


def _store_at(typed: str) -> str:
    """Let a folder of photos that `annotate open` knows stand for its store."""
    path = os.path.expanduser(typed)
    if not os.path.isdir(path) or os.path.exists(os.path.join(path, "annotate-store.json")):
        return typed
    from annotate_app.folder_stores import known_store
    from annotate_dask.sources.listing import source_location

    return str(known_store(source_location(typed)) or typed)


Source = Annotated[
    str,
    Argument(
        metavar="SOURCE",
        help="The images to read: a folder, one image, a photo program's catalogue, "
        "a table with the columns `image` and `keywords`, or a dataset's tar or Parquet shards.",
    ),
]
StoreLocation = Annotated[
    str,
    Option(
        "--store",
        envvar="ANNOTATE_STORE",
        callback=_store_at,
        help="The store: the folder or URL where annotate-dask keeps what it has learned "
        "about your images. After `annotate open FOLDER`, that folder will do too.",
    ),
]
Model = Annotated[
    str | None,
    Option(
        "--model",
        help="The name of the model to use, if the store has trained several. Without it, "
        "the store's default model is used.",
    ),
]
Models = Annotated[
    list[str] | None,
    Option(
        "--model",
        help="The model, or learning method, to use. Most people need only `auto`. Repeat "
        f"the option to use several. The choices are {', '.join(MODELS)}.",
    ),
]
Features = Annotated[
    str | None,
    Option(
        help=f"How pictures are analysed: one of {', '.join(FEATURES)}. A new store uses "
        "the first, unless you choose another. You can also name one or two networks, on the "
        "Hugging Face hub or in folders, as NAME+NAME. If you choose other features for an "
        "existing store, its pictures are analysed again."
    ),
]
Words = Annotated[
    str | None,
    Option(
        metavar="FILE",
        help="A text file with one word on each line, or a keyword list from Lightroom. These "
        "words are suggested from their meaning alone, even if no image has them as a keyword yet.",
    ),
]
RebuildCodebooks = Annotated[
    bool,
    Option(
        "--rebuild-codebooks",
        help="Only for a store with `classic` features: learn its codebooks, the typical "
        "patterns by which it compares pictures, from the collection as it is now. "
        "Every picture is then analysed again.",
    ),
]
Verify = Annotated[
    bool,
    Option(
        "--verify",
        help="Check everything that the store uses for damage, and rebuild what is damaged.",
    ),
]
Top = Annotated[
    str | None,
    Option(
        metavar="N|all",
        help="Suggest at most N words for each image, or every word with `all`. Unless you "
        "also give `--precision`, this includes unlikely words.",
    ),
]
Precision = Annotated[
    float | None,
    Option(
        help="The share of all suggested words that should be right, between 0 and 1. A "
        "higher value gives fewer but surer words. Without this option and `--top`, "
        "the store's `precision` setting applies, which is 0.8 unless you have "
        "changed it."
    ),
]
Limit = Annotated[int, Option(min=1, help="The largest number of results to list.")]
Json = Annotated[
    bool, Option("--json", help="Print the result as JSON, for another program to read.")
]
Workers = Annotated[
    int | None,
    Option(
        min=1,
        help="How many processes share the work on this computer. The default is one for "
        "each processor core.",
        rich_help_panel=_COMPUTE,
    ),
]
Scheduler = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        help="Do the work on an existing Dask cluster, whose scheduler has this address, "
        "instead of starting one on this computer.",
        rich_help_panel=_COMPUTE,
    ),
]
Config = Annotated[
    str | None,
    Option(
        metavar="FILE.toml",
        help="Read settings from this file. `annotate settings` prints a file to start from.",
        rich_help_panel=_COMPUTE,
    ),
]
Assignments = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Give one setting a value. Repeat the option for several settings. `annotate "
        "settings` lists them all.",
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
    """Return the words of a Lightroom keyword list, or of a file that has one on each line."""
    from annotate_dask.metadata.keyword_list import read_keyword_list

    return read_keyword_list(path)
