"""Reading the vectors of whole pictures and of their patches out of transformers' models.

A tower takes a model and normalised pixels of shape (n, 3, height, width). It returns the fields of
`Tokens`, each with a first axis for the pictures.
"""

from __future__ import annotations

import inspect
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

#: The descriptor `look` is the class token of this many blocks before the last.
BLOCKS_EARLIER = 3
#: The input's side for a network whose configuration names none, such as a convolutional one.
USUAL_SIDE = 224
#: A network counts as taking any size if it gives the right output for these grids of patches.
_TRIAL_GRIDS = (7, 11), (1, 24)


class Geometry(NamedTuple):
    """How a vision network cuts up a picture. `square_side` is None if it takes any size."""

    width: int
    patch_side: int
    square_side: int | None


def patch_tokens(model: Any, pixels: Tensor, patch_side: int) -> tuple[Tensor, Tensor]:
    """Run a vision transformer or a convolutional network, for `PatchFeatures`.

    Without a class token, the patches' maximum and mean stand for the whole picture.
    """
    vision = _vision_part(model)
    output = _run(vision, pixels, output_hidden_states=True)
    last, others = output.last_hidden_state, None
    if last.ndim == 4:
        patches = last.permute(0, 2, 3, 1)
    else:
        grid = pixels.shape[2] // patch_side, pixels.shape[3] // patch_side
        others, patches = last.tensor_split([last.shape[1] - math.prod(grid)], dim=1)
        patches = patches.unflatten(1, grid)
    if others is None or not others.shape[1]:
        return torch.stack([patches.amax((1, 2)), patches.mean((1, 2))], dim=1), patches
    states = output.hidden_states or [last]
    earlier = states[max(len(states) - 1 - BLOCKS_EARLIER, 0)][:, 0]
    # The class token comes first, and any registers, which are of no use, after it.
    subject = others[:, 0]
    if norm := getattr(vision, "post_layernorm", None):  # CLIP's output comes before its last norm.
        return norm(torch.stack([earlier, subject], dim=1)), norm(patches)
    norm = getattr(vision, "layernorm", None) or getattr(vision, "norm", None)
    look = subject if earlier.shape != subject.shape else norm(earlier) if norm else earlier
    return torch.stack([look, subject], dim=1), patches


def language_tokens(model: Any, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Run the picture tower of an image-and-text network, for `LanguageFeatures`.

    In SigLIP and CLIP, each patch's value passes through the same last layers as the pooled value,
    so that it too can be compared with texts (MaskCLIP: Zhou et al., 2022). With other networks,
    the whole picture is the only patch.
    """
    vision, family = _vision_part(model), model.config.model_type
    if family == "siglip_vision_model":
        output, head = _run(vision, pixels), vision.head
        joint = head.attention.in_proj_weight, head.attention.in_proj_bias
        values = torch.nn.functional.linear(
            output.last_hidden_state, *(p.chunk(3)[2] for p in joint)
        )
        values = head.attention.out_proj(values)
        whole, patches = output.pooler_output, values + head.mlp(head.layernorm(values))
    elif family == "clip":
        output, block = _run(vision, pixels, output_hidden_states=True), vision.encoder.layers[-1]
        values = block.self_attn.v_proj(block.layer_norm1(output.hidden_states[-2][:, 1:]))
        patches = model.visual_projection(vision.post_layernorm(block.self_attn.out_proj(values)))
        whole = model.visual_projection(output.pooler_output)
    else:
        whole = model.get_image_features(pixel_values=pixels).pooler_output
        patches = whole[:, None]
    return whole[:, None], patches.unflatten(1, (math.isqrt(patches.shape[1]), -1))


def native_side(model: Any) -> int:
    """Return the side in pixels of the square pictures on which a network was trained."""
    config = _vision_part(model).config
    of_timm = (getattr(config, "pretrained_cfg", None) or {}).get("input_size")
    side = getattr(config, "image_size", None) or of_timm or USUAL_SIDE
    return int(side if isinstance(side, int) else side[-1])


@torch.inference_mode()
def measure_geometry(model: Any) -> Geometry:
    """Try a vision network on some pictures, to find its patches' size and the sizes it takes."""
    vision, side = _vision_part(model), native_side(model)

    def output_for(height: int, width: int) -> Tensor:
        noise = torch.randn(1, 3, height, width, generator=torch.Generator().manual_seed(0))
        last = _run(vision, noise).last_hidden_state
        return last.flatten(2).transpose(1, 2) if last.ndim == 4 else last

    _, n_tokens, width = (first := output_for(side, side)).shape
    # A masked autoencoder, for one, drops and shuffles patches.
    if not torch.allclose(first, output_for(side, side), atol=1e-3):
        raise ValueError("its output is partly random")
    across = math.isqrt(n_tokens)
    patch_side, n_others = side // across, n_tokens - across**2
    try:  # These come last, since a wrong size leaves Swin unable to run again.
        takes_any_size = all(
            output_for(rows * patch_side, columns * patch_side).shape[1]
            == n_others + rows * columns
            for rows, columns in _TRIAL_GRIDS
        )
    except (RuntimeError, ValueError, AssertionError):
        takes_any_size = False
    return Geometry(width, patch_side, None if takes_any_size else side)


def _vision_part(model: Any) -> Any:
    return getattr(model, "vision_model", model)


def _run(vision: Any, pixels: Tensor, **options: bool) -> Any:
    if "interpolate_pos_encoding" in inspect.signature(vision.forward).parameters:
        options["interpolate_pos_encoding"] = True
    return vision(pixel_values=pixels, **options)
