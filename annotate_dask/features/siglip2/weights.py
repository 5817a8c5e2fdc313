"""Where SigLIP's weights come from, and which of its architectures can be used."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from annotate_dask.errors import InputError
from annotate_dask.features.weights import CONFIG, TENSORS, Family

TOKENIZER = "tokenizer.model"
# A configuration names only what differs from the base model's.
_BASE = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "layer_norm_eps": 1e-6,
    "hidden_act": "gelu_pytorch_tanh",
}


class Tower(NamedTuple):
    """The sizes of one of SigLIP's two transformers."""

    width: int
    n_blocks: int
    n_heads: int
    layer_norm_epsilon: float


class Architecture(NamedTuple):
    """The sizes of SigLIP's vision transformer and text transformer."""

    vision: Tower
    text: Tower


def _read_architecture(path: Path) -> Architecture:
    try:
        config = json.loads(path.read_bytes())
        towers = [
            [(_BASE | config[f"{name}_config"])[key] for key in _BASE]
            for name in ("vision", "text")
        ]
        is_known = config["model_type"] == "siglip" and {t[-1] for t in towers} == {
            _BASE["hidden_act"]
        }
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not the configuration of a SigLIP model") from error
    if not is_known:
        raise InputError(f"{path}: only SigLIP models of a fixed resolution can be used")
    return Architecture(*(Tower(*tower[:-1]) for tower in towers))


SIGLIP2 = Family(
    "SigLIP 2",
    "google/siglip2-base-patch16-224",
    "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    _read_architecture,
    otherwise="dinov2",
    files=(CONFIG, TOKENIZER, TENSORS),
)
