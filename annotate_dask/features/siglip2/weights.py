"""Where SigLIP's weights come from, and which of its architectures can be used."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

from annotate_dask.errors import InputError
from annotate_dask.features.weights import (
    CONFIG,
    TENSORS,
    Family,
    OtherArchitecture,
    is_plain_checkpoint,
)

TOKENIZER = "tokenizer.model"
#: The size of the first SigLIP's vocabulary, whose tokenizer works differently.
_FIRST_VOCABULARY = 32000
_OTHER_TOKENIZERS = "tokenizer.json", "spiece.model"
#: The tensors of a wider model, which only the giant one is, come in several files.
_WIDEST_IN_ONE_FILE = 1152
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
        if config.get("model_type") == "siglip" and _has_our_files(config, path.parent):
            towers = [
                [(_BASE | config[f"{name}_config"])[key] for key in _BASE]
                for name in ("vision", "text")
            ]
            if {tower[-1] for tower in towers} == {_BASE["hidden_act"]}:
                return Architecture(*(Tower(*tower[:-1]) for tower in towers))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not the configuration of a SigLIP model") from error
    raise OtherArchitecture(f"{path}: only SigLIP 2 of a fixed resolution has an ONNX graph")


def _has_our_files(config: dict[str, Any], folder: Path) -> bool:
    """Tell whether a SigLIP model comes as one file of tensors, and one for SentencePiece."""
    if folder.parent.name == "snapshots":  # The hub's cache has only what some program has fetched.
        vocabulary = config["text_config"].get("vocab_size", _FIRST_VOCABULARY)
        has_other_tokenizer = vocabulary == _FIRST_VOCABULARY
    else:
        has_other_tokenizer = any((folder / name).exists() for name in _OTHER_TOKENIZERS)
    if has_other_tokenizer and not (folder / TOKENIZER).exists():
        return False
    is_in_parts = config["vision_config"].get("hidden_size", 0) > _WIDEST_IN_ONE_FILE
    return not is_in_parts and is_plain_checkpoint(config, "SiglipModel")


SIGLIP2 = Family(
    "SigLIP 2",
    "google/siglip2-base-patch16-224",
    "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    _read_architecture,
    otherwise="dinov2",
    files=(CONFIG, TOKENIZER, TENSORS),
)
