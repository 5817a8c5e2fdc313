"""The `settings` command, which lists every setting with its default."""

from __future__ import annotations


def settings() -> None:
    """List every setting with its meaning and its default value.

    Give a setting with `--set`, or save this list as a file, edit it, and give it with `--config`.
    """
    import json

    from annotate_dask.settings import Settings

    for name, field in Settings.model_fields.items():
        value = f"# {name} =" if field.default is None else f"{name} = {json.dumps(field.default)}"
        print(f"# {field.description}\n{value}\n")
