"""Stores of formats 1 and 2, which kept a password that was in a URL.

Such a store is read as if it had never had the password, which moves to the user's own file. The
next command that writes stores it that way, and `clean` then removes the old catalogues.
"""

from __future__ import annotations

from contextlib import suppress

import pandas as pd

from annotate_storage import passwords, runs
from annotate_storage.catalogue import Catalogue
from annotate_storage.schema import Manifest
from annotate_storage.store import Damaged, Store

#: The catalogue's columns that may hold a URL, and those that tell a table's rows apart.
_COLUMNS = {
    "files": (["source", "url", "image", "problem"], ["source", "url"]),
    "keyword_files": (["source", "url"], ["source", "url"]),
    "given": (["source", "image"], ["source", "picture", "keyword", "origin", "image"]),
}
#: Every URL with a password matches this, and few other texts do.
_MAY_HAVE_PASSWORD = r"://[^/]*:.*@"


def manifest_without_passwords(manifest: Manifest) -> Manifest:
    """Remove the passwords from a manifest. Sources that differ only in theirs become one."""
    if "@" not in manifest.model_dump_json():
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


def catalogue_without_passwords(catalogue: Catalogue) -> Catalogue:
    """Remove the passwords from a catalogue's tables, so that the next write replaces them."""
    files = catalogue.files
    if not any(_changes(files[column]) for column in _COLUMNS["files"][0]):
        return catalogue
    tables = {}
    for name, (columns, identity) in _COLUMNS.items():
        table = _without_passwords(getattr(catalogue, name), columns)
        tables[name] = table.drop_duplicates(identity, keep="last", ignore_index=True)
    return catalogue.replace(**tables)


def erase_passwords_from_runs(store: Store) -> None:
    """Rewrite the records of runs that show a password in their source, notes or errors."""
    for path in (f"{runs.FOLDER}/{name}" for name in store.children(runs.FOLDER)):
        with suppress(Damaged):
            stored = store.read_json(path)
            if (cleaned := passwords.in_json(stored, passwords.hide_passwords)) != stored:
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
    """Map each text of a column that holds a password to the same text without it."""
    suspects = column[column.str.contains(_MAY_HAVE_PASSWORD, na=False)].unique()
    return {text: cleaned for text in suspects if (cleaned := _move_password(text)) != text}
