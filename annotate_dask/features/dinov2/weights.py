"""Where DINOv2's weights come from, and which of its architectures can be used."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from annotate_dask.errors import InputError
from annotate_dask.features.weights import Family, OtherArchitecture, is_plain_checkpoint

PATCH_SIDE = 14


@dataclass(frozen=True)
class Architecture:
    """The sizes of a DINOv2 transformer, as its `config.json` gives them."""

    width: int
    n_blocks: int
    n_heads: int
    layer_norm_epsilon: float


def _read_architecture(path: Path) -> Architecture:
    try:
        config = json.loads(path.read_bytes())
        kind = [config.get(key) for key in ("model_type", "patch_size", "hidden_act")]
        # The giant model, the only one with SwiGLU, would also pass the 2 GB limit of an ONNX file.
        is_known = kind == ["dinov2", PATCH_SIDE, "gelu"] and not config.get("use_swiglu_ffn")
        if is_known and is_plain_checkpoint(config, "Dinov2Model"):
            return Architecture(
                width=int(config["hidden_size"]),
                n_blocks=int(config["num_hidden_layers"]),
                n_heads=int(config["num_attention_heads"]),
                layer_norm_epsilon=float(config["layer_norm_eps"]),
            )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not the configuration of a DINOv2 model") from error
    raise OtherArchitecture(f"{path}: only DINOv2 small, base and large have an ONNX graph")


DINOV2 = Family(
    "DINOv2",
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    _read_architecture,
    otherwise="classic",
)
