"""The picture encoders for networks that have no ONNX graph, and that only PyTorch can run."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
from PIL import Image

from annotate_dask.errors import InputError
from annotate_dask.features.fitted_constants import DINOV2_SMALL, SIGLIP2_BASE
from annotate_dask.features.language_features import LanguageFeatures
from annotate_dask.features.patch_features import (
    PATCH_STEP,
    PatchFeatures,
    long_side_for,
    resize_to_patches,
)
from annotate_dask.features.pytorch.checkpoint import (
    Checkpoint,
    Colour,
    read_config,
    reads_text,
    require_pytorch,
)
from annotate_dask.features.settings import FeatureSettings
from annotate_dask.numerics.arrays import Pixels
from annotate_dask.numerics.sharded import Sharded
from annotate_storage.records import Record

if TYPE_CHECKING:
    from annotate_dask.features.pytorch.runner import Tower

#: A network with larger patches gets half as many, or it would see pictures far larger than those
#: that it was trained on.
LARGEST_USUAL_PATCH = 16


@dataclass(frozen=True)
class AnyVisionFeatures(PatchFeatures, kind="any-vision"):
    """Any vision network that transformers knows, as a picture encoder.

    Attributes
    ----------
    patch_side : the side in pixels of what one patch token stands for.
    square_side : the one size that the network takes, or None if it takes any grid of patches.
    mean, deviation : how its pixels are normalised.
    """

    constants = DINOV2_SMALL

    patch_side: int
    square_side: int | None
    mean: Colour
    deviation: Colour

    @classmethod
    def check(cls, settings: FeatureSettings, *, hurried: bool = False) -> None:
        read_config(settings.dinov2_model)
        require_pytorch(settings.dinov2_model)
        Checkpoint.locate(settings.dinov2_model)

    @classmethod
    def prepare(cls, sample: Sharded[list[str]], settings: FeatureSettings) -> Self:
        from annotate_dask.features.pytorch import loading, towers

        checkpoint = Checkpoint.locate(settings.dinov2_model)
        with loading.explained(checkpoint.model, "cannot describe pictures"):
            geometry = towers.measure_geometry(loading.load_model(checkpoint))
        mean, deviation = checkpoint.normalisation
        return cls(
            working_size=settings.working_size,
            segment_scale=settings.segment_scale,
            model=checkpoint.model,
            revision=checkpoint.revision,
            precision=settings.dinov2_precision,
            halves_for_segments=settings.describing != "thorough",
            n_patches=settings.n_patches // (1 + (geometry.patch_side > LARGEST_USUAL_PATCH)),
            patch_step=PATCH_STEP,
            mean=mean,
            deviation=deviation,
            **geometry._asdict(),
        )

    @property
    def decode_size(self) -> int:
        if self.square_side:
            return max(self.working_size, 2 * self.square_side)
        return max(self.working_size, long_side_for(self.n_patches, self.patch_side))

    def network_input(self, rgb: Pixels) -> Pixels:
        if side := self.square_side:
            return np.asarray(Image.fromarray(rgb).resize((side, side), Image.Resampling.BICUBIC))
        return resize_to_patches(rgb, self.n_patches, self.patch_side)

    def write_weights(self, record: Record) -> None:
        Checkpoint.locate(self.model, self.revision).write(record)

    def tower(self, weights: Record) -> Tower:
        from annotate_dask.features.pytorch import runner, towers

        forward = partial(towers.patch_tokens, patch_side=self.patch_side)
        return runner.Tower(Checkpoint.stored(weights), forward, self.mean, self.deviation)


@dataclass(frozen=True)
class AnyLanguageFeatures(LanguageFeatures, kind="any-language"):
    """Any image-and-text network that transformers knows, such as CLIP, as a picture encoder.

    `mean` and `deviation` say how its pixels are normalised.
    """

    constants = SIGLIP2_BASE

    mean: Colour
    deviation: Colour

    @classmethod
    def check(cls, settings: FeatureSettings, *, hurried: bool = False) -> None:
        if not reads_text(read_config(model := settings.siglip2_model)):
            raise InputError(f"{model}: not an image-and-text network, such as SigLIP or CLIP")
        require_pytorch(model)
        Checkpoint.locate(model)

    @classmethod
    def prepare(cls, sample: Sharded[list[str]], settings: FeatureSettings) -> Self:
        import torch

        from annotate_dask.features.pytorch import loading, towers

        checkpoint = Checkpoint.locate(settings.siglip2_model)
        with loading.explained(checkpoint.model, "cannot compare pictures with texts"):
            model = loading.load_model(checkpoint)
            side = towers.native_side(model)
            towers.language_tokens(model, torch.zeros(1, 3, side, side))
        mean, deviation = checkpoint.normalisation
        return cls(
            working_size=settings.working_size,
            segment_scale=settings.segment_scale,
            model=checkpoint.model,
            revision=checkpoint.revision,
            precision=settings.siglip2_precision,
            side=side,
            mean=mean,
            deviation=deviation,
        )

    def write_weights(self, record: Record) -> None:
        Checkpoint.locate(self.model, self.revision).write(record)

    def write_text_encoder(self, record: Record) -> None:
        from annotate_dask.features.pytorch.text_encoder import AnyTextEncoder

        AnyTextEncoder.write(record, Checkpoint.locate(self.model, self.revision))

    def tower(self, weights: Record) -> Tower:
        from annotate_dask.features.pytorch import runner, towers

        stored = Checkpoint.stored(weights)
        return runner.Tower(stored, towers.language_tokens, self.mean, self.deviation)
