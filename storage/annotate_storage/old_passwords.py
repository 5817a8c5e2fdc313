"""Stores of formats 1 and 2, which kept a password that was in a URL.

Such a store is read as if it had never had the password, which moves to the user's own file. The
next command that writes stores it that way, and `clean` then removes the old catalogues.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from annotate_storage import passwords
from annotate_storage.schema import Manifest

if TYPE_CHECKING:
    from annotate_storage.catalogue import Catalogue
    from annotate_storage.store import Store

LAST_FORMAT = 2
#: The catalogue's columns that may hold a URL, and those that tell a table's rows apart.
_COLUMNS = {
    "files": (["source", "url", "image", "problem"], ["source", "url"]),
    "keyword_files": (["source", "url"], ["source", "url"]),
    "given": (["source", "image"], ["source", "picture", "keyword", "origin", "image"]),
}
#: Every URL with a password matches this, and few other texts do.
_MAY_HAVE_PASSWORD = r"://[^/]*:.*@"


def manifest_without_passwords(manifest: Manifest) -> Manifest:
    """Two sources that differ only in their passwords become one."""
    if manifest.format > LAST_FORMAT or "@" not in manifest.model_dump_json():
        return manifest
    stored = manifest.model_dump()
    # A source's id may hold an earlier password than its location does.
    for facts in manifest.sources.values():
        _move_password(facts.location)
    # Where two become one, the later stays, so those that are learned from go last.
    stored["sources"] = dict(sorted(stored["sources"].items(), key=lambda one: one[1]["learned"]))
    cleaned = Manifest.model_validate(passwords.in_json(stored, _move_password))
    ids = (passwords.split_password(source)[0] for source in manifest.sources)
    return cleaned.model_copy(update={"sources": {one: cleaned.sources[one] for one in ids}})


def catalogue_without_passwords(catalogue: Catalogue, manifest: Manifest) -> Catalogue:
    """The tables that held a password count as changed, so the next write replaces their parts."""
    if manifest.format > LAST_FORMAT:
        return catalogue
    files = catalogue.files
    if not any(_changes(files[column]) for column in _COLUMNS["files"][0]):
        return catalogue
    tables = {}
    for name, (columns, identity) in _COLUMNS.items():
        table = _without_passwords(getattr(catalogue, name), columns)
        tables[name] = table.drop_duplicates(identity, keep="last", ignore_index=True)
    return catalogue.replace(**tables)


def index_files_without_passwords(files: pa.Table) -> pa.Table:
    """An index of format 1 has its own list of files, which search shows."""
    for name in ("image", "url"):
        cleaned = _without_passwords(files.select([name]).to_pandas(), [name])[name]
        field = files.schema.field(name)
        column = pa.array(cleaned).cast(field.type)
        files = files.set_column(files.schema.get_field_index(name), field, column)
    return files


def run_without_passwords(stored: Any) -> Any:
    """A run's record names its source, and so may its notes, its error and its skipped files."""
    return passwords.in_json(stored, passwords.hide_passwords)


def erase_passwords_from_runs(store: Store, manifest: Manifest) -> None:
    """Rewrite the records of runs that hold a password, before `manifest` gets a later format."""
    from annotate_storage import runs
    from annotate_storage.store import Damaged

    if manifest.format > LAST_FORMAT:
        return
    for path in (f"{runs.FOLDER}/{name}" for name in store.children(runs.FOLDER)):
        with suppress(Damaged):
            stored = store.read_json(path)
            if (cleaned := run_without_passwords(stored)) != stored:
                cleaned.pop("checksum", None)
                store.write_json(path, cleaned)


def _move_password(text: str) -> str:
    """Return `text` without passwords. That of a URL is saved, unless a newer one is known."""
    url, password = passwords.split_password(text)
    if password and not passwords.password_for(passwords.login_of(url)):
        passwords.take_password(text)
    return url if password else passwords.hide_passwords(text)


def _without_passwords(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    for name in columns:
        if changes := _changes(table[name]):
            table = table.assign(**{name: table[name].map(changes).fillna(table[name])})
    return table


def _changes(column: pd.Series) -> dict[str, str]:
    """The texts of a column that hold a password, each with what it becomes."""
    suspects = column[column.str.contains(_MAY_HAVE_PASSWORD, na=False)].unique()
    return {text: cleaned for text in suspects if (cleaned := _move_password(text)) != text}
