"""Descriptions of the public surface, from which a later release may drop nothing."""

import inspect
import json
import tomllib
from importlib import import_module

import httpx
from typer.main import get_command
from typer.testing import CliRunner

from annotate_app.cli import app

PYTHON_NAMES = {
    "annotate_dask": (
        *("RSTM", "TranslationModel", "RelevanceModel", "TagProp"),
        *("Settings", "InputError"),
    ),
    "annotate_flows": (
        "run",
        "train",
        "tag",
        "evaluate",
        "restore",
        "move_source",
        "forget_source",
    ),
    "annotate_app.notebook": ("Library", "Regions"),
    "annotate_storage": ("StoreError",),
}
PAGES = ("/", "/review", "/vocabulary", "/check", "/duplicates", "/export")


def commands():
    """Each command's options by flag, and its arguments by position."""
    group = get_command(app)
    return {name: _inputs(command) for name, command in {"": group, **group.commands}.items()}


def help_of(command, flag):
    return next(p.help for p in get_command(app).commands[command].params if flag in p.opts)


def settings():
    """What `annotate settings` lists, with the defaults. Those without one are comments."""
    text = CliRunner().invoke(app, ["settings"], catch_exceptions=False).stdout
    unset = [line[2:-2] for line in text.splitlines() if line.endswith(" =")]
    return dict.fromkeys(unset) | tomllib.loads(text)


def routes(url):
    """Each route's parameters, body and answer, from the server's own description."""
    with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
        api = client.get("/api/openapi.json").raise_for_status().json()
        found = {f"GET {page}": 200 for page in PAGES if client.get(page).status_code == 200}
    shapes = api["components"]["schemas"]
    for path, methods in api["paths"].items():
        for method, route in methods.items():
            status, answer = next(iter(route["responses"].items()))
            found[f"{method.upper()} {path}"] = {
                "inputs": {
                    p["name"]: {"required": p["required"], "default": p["schema"].get("default")}
                    for p in route.get("parameters", ())
                },
                "body": _fields(route.get("requestBody", {}), shapes),
                status: _fields(answer, shapes),
            }
    return found


def python_names():
    found = {}
    for module, names in PYTHON_NAMES.items():
        for name in names:
            if value := getattr(import_module(module), name, None):
                describe = _class if inspect.isclass(value) else _function
                found[f"{module}.{name}"] = describe(value)
    return found


def _inputs(command):
    inputs = {}
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    for p in command.params:
        facts = {
            "required": p.required,
            "default": json.loads(json.dumps(p.default, default=str)),
            "many": p.multiple or p.nargs == -1,
        }
        if p in arguments:
            inputs[f"argument {arguments.index(p) + 1}"] = facts
        else:
            facts |= {"flag": p.is_flag} | ({"variable": p.envvar} if p.envvar else {})
            inputs |= dict.fromkeys([*p.opts, *p.secondary_opts], facts)
    return {"inputs": inputs}


def _fields(node, shapes):
    """The names of the JSON fields under a node of the description, nested as they are."""
    if "$ref" in node:
        return _fields(shapes[node["$ref"].rpartition("/")[2]], shapes)
    if "properties" in node:
        return {name: _fields(field, shapes) for name, field in node["properties"].items()}
    inner = [node[key] for key in ("content", "application/json", "schema", "items") if key in node]
    parts = (_fields(part, shapes) for part in (*inner, *node.get("anyOf", ())))
    return {name: field for part in parts for name, field in part.items()}


def _function(function):
    inputs = {}
    for position, p in enumerate(inspect.signature(function).parameters.values()):
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            inputs["*" if p.kind is p.VAR_POSITIONAL else "**"] = {"required": False}
        elif not p.name.startswith("_"):
            facts = {"required": True} if p.default is p.empty else _optional(p.default)
            inputs[p.name] = facts | ({} if p.kind is p.KEYWORD_ONLY else {"position": position})
    return {"inputs": inputs}


def _optional(default):
    return {"required": False, "default": repr(default)}


def _class(cls):
    bases = [base for base in cls.__mro__[:-1] if not _is_ours(base)]
    public = (base.__name__ for base in bases if not base.__name__.startswith("_"))
    facts = {"bases": dict.fromkeys(public, True)}
    if issubclass(cls, Exception):
        return facts
    methods = inspect.getmembers(cls, inspect.isroutine)
    own = {name: _function(m) for name, m in methods if _is_ours(m) and not name.startswith("_")}
    return facts | _function(cls) | {"methods": own}


def _is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("annotate_")
