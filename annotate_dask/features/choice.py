"""Reading `--features`, which names feature sets, or networks on the hub or in folders."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from annotate_dask.errors import InputError
from annotate_dask.features import registry
from annotate_dask.features.settings import FeatureSettings, without_path
from annotate_storage.feature_list import FeatureList

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class Choice(NamedTuple):
    """The kinds of backbone that were asked for, and the settings that name their weights."""

    feature_set: FeatureList
    settings: dict[str, str]


def read_choice(text: str) -> Choice:
    """Read a feature set's name, or one or two networks joined by a plus sign.

    The first network describes the pictures, and the second reads text, unless only the first can.
    An image-and-text network on its own does both. Each network's configuration may be downloaded.
    """
    if text in registry.FEATURES:
        return Choice(FeatureList.parse(text), {})
    names = [text] if os.path.isdir(os.path.expanduser(text)) else text.split("+")
    if len(names) > 2 or not all(map(_is_known, names)) or set(names) <= registry.KINDS.keys():
        raise InputError(
            f"unknown feature set {text!r}: choose from {', '.join(registry.FEATURES)}, or name "
            "one or two networks by their folders or as on the Hugging Face hub, such as "
            "facebook/dinov2-base+siglip2"
        )
    readers = [name for name in names if _reads_text(name)]
    if len(names) == 2 and not readers:
        raise InputError(f"--features {text}: one of two networks must read text, as CLIP does")
    vision = next((name for name in names if name not in readers), names[0])
    if vision == registry.NETWORK_KINDS[1]:
        raise InputError(f"--features {text}: {vision} cannot describe the pictures' patches")
    chosen = dict(zip(registry.NETWORK_KINDS, [vision, *readers[-1:]], strict=False))
    settings = {f"{kind}_model": _absolute(name) for kind, name in chosen.items() if name != kind}
    return Choice(FeatureList(tuple(chosen)), settings)


def other_networks(features: FeatureList, settings: Mapping[str, Any]) -> list[str]:
    """Return the names of those listed networks that `settings` put in place of the default."""
    names = (f"{kind}_model" for kind in features.by_kind if kind in registry.NETWORK_KINDS)
    usual = {name: FeatureSettings.model_fields[name].default for name in names}
    return [without_path(settings[n]) for n in usual if settings.get(n, usual[n]) != usual[n]]


def _is_known(name: str) -> bool:
    is_path = os.path.isabs(name) or name.startswith((".", "~")) or os.path.isdir(name)
    return name in registry.NETWORK_KINDS or is_path or bool(_HUB_NAME.fullmatch(name))


def _reads_text(name: str) -> bool:
    from annotate_dask.features.pytorch.checkpoint import read_config, reads_text

    if name in registry.NETWORK_KINDS:
        return registry.KINDS[name].text_encoder is not None
    return reads_text(read_config(name))


def _absolute(name: str) -> str:
    folder = os.path.expanduser(name)
    return os.path.abspath(folder) if os.path.isdir(folder) else name
