"""The settings that shape a store's descriptors. They are a part of `annotate_dask.Settings`."""

from __future__ import annotations

import os
from pathlib import PurePath
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Describing = Literal["thorough", "balanced", "fast"]

#: The settings that shape the previews and segments, which all backbones of a store share.
FIXED_BY_SHARDS = ("working_size", "segment_scale", "describing")
#: The share of `dinov2_patches` that is left if `describing` is "fast".
FAST_SHARE_OF_PATCHES = 0.4
#: The settings that name a network's weights, and so may hold a local path.
NAMING_WEIGHTS = ("dinov2_model", "siglip2_model")
#: The settings that belong to one machine, and so are not remembered by a store.
PER_COMMAND = ("device", "runtime")


class FeatureSettings(BaseModel):
    """The settings for preparing backbones. `registry.KINDS` says which kind reads which."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seed: int = Field(0, ge=0, lt=2**31, description="The seed of every random choice.")
    describing: Describing = Field(
        "balanced",
        description="How much work the networks put into each picture. `fast` takes about half the "
        "time of `thorough`, for a small machine, but suggests keywords less well and finds small "
        "things much less well. It is chosen with a store's first run.",
    )
    working_size: int = Field(
        320,
        ge=32,
        le=1024,
        description="The length in pixels to which a picture's long side is reduced, for its "
        "preview and its segments.",
    )
    segment_scale: float = Field(
        150.0,
        gt=0,
        description="The scale k of Felzenszwalb's segmentation. Larger values give larger "
        "segments.",
    )
    sift_words: int = Field(
        1000,
        ge=2,
        le=4000,
        description="The number of visual words in the SIFT codebook of the `classic` features.",
    )
    hue_words: int = Field(
        100,
        ge=2,
        le=500,
        description="The number of visual words in the hue codebook of the `classic` features.",
    )
    dinov2_model: str = Field(
        "facebook/dinov2-small",
        description="The network that describes pictures and their patches: its name on the "
        "Hugging Face hub, or a folder. Any but DINOv2 small, base and large needs PyTorch.",
    )
    dinov2_precision: Literal["auto", "int8", "float32"] = Field(
        "auto",
        description="The number format in which that network computes. With `auto` or `int8`, ONNX "
        "Runtime uses `int8`, and a GPU half precision where that is safe.",
    )
    dinov2_patches: int = Field(
        320,
        ge=16,
        le=2048,
        description="About how many patches DINOv2 cuts a picture into. With `describing=fast`, it "
        "uses two fifths of this number.",
    )
    siglip2_model: str = Field(
        "google/siglip2-base-patch16-224",
        description="The image-and-text network: its name on the Hugging Face hub, or a folder. "
        "Any but SigLIP 2 of a fixed resolution needs PyTorch.",
    )
    siglip2_precision: Literal["auto", "int8", "float32"] = Field(
        "auto",
        description="The number format in which that network encodes pictures, as for "
        "`dinov2_precision`.",
    )
    device: Literal["auto", "cpu", "cuda", "mps"] = Field(
        "auto",
        description="Where the networks describe pictures, for this command only. `auto` takes a "
        "GPU if PyTorch can use one, and if there are enough pictures to repay its start.",
    )
    runtime: Literal["auto", "pytorch"] = Field(
        "auto",
        description="What runs the networks on the processor, for this command only. `auto` is "
        "ONNX Runtime wherever it can, since that is faster.",
    )

    @property
    def n_patches(self) -> int:
        """About how many patches a picture is cut into, given `describing`."""
        share = FAST_SHARE_OF_PATCHES if self.describing == "fast" else 1
        return max(16, round(share * self.dinov2_patches))


def without_path(weights: str) -> str:
    """Shorten a path of weights to its folder's name, and leave a name on the hub as it is."""
    is_hub_name = weights.count("/") == 1 and weights[0].isalnum() and not os.path.exists(weights)
    return weights if is_hub_name else PurePath(weights).name
