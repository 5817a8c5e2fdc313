"""DINOv2 and SigLIP with a few small layers of random weights, in the folders that they come in."""

import io
import json
from typing import NamedTuple

import numpy as np
from safetensors.numpy import save_file
from sentencepiece import SentencePieceTrainer

from annotate_dask.features.fitted_constants import DINOV2_SMALL, SIGLIP2_BASE

CONSTANTS = {"dinov2": DINOV2_SMALL, "siglip2": SIGLIP2_BASE}
TOKENS, TEXT_LENGTH = 300, 16


class Sizes(NamedTuple):
    """`side` is SigLIP's input, in patches."""

    width: int = 32
    depth: int = 4
    hidden: int = 128
    side: int = 7

    @property
    def config(self):
        names = "hidden_size", "num_hidden_layers", "num_attention_heads"
        return dict(zip(names, (self.width, self.depth, 2), strict=True))


def write(folder, dinov2=None, siglip2=None):
    """Returns the settings that name them."""
    for name, fill, sizes in (("dinov2", _dinov2, dinov2), ("siglip2", _siglip, siglip2)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        tensors = _Tensors(sizes or Sizes())
        config = fill(tensors, folder / name)
        save_file(dict(tensors), folder / name / "model.safetensors")
        (folder / name / "config.json").write_text(json.dumps(config))
        # This spares each new store the measuring, and gives the tests the usual thresholds.
        (folder / name / "constants.json").write_text(CONSTANTS[name].model_dump_json())
    return {f"{name}_model": str(folder / name) for name in ("dinov2", "siglip2")} | {
        "dinov2_patches": 24
    }


class _Tensors(dict):
    def __init__(self, sizes):
        self.sizes = sizes

    def random(self, name, *shape, mean=0):
        rng = np.random.default_rng(len(self))
        self[name] = rng.normal(mean, np.prod(shape[1:] or 100) ** -0.5, shape).astype(np.float32)

    def linear(self, name, n_out=None, *n_in):
        n_out = n_out or self.sizes.width
        self.random(f"{name}.weight", n_out, *(n_in or [self.sizes.width]))
        self.random(f"{name}.bias", n_out)

    def norm(self, name):
        self.random(f"{name}.weight", self.sizes.width, mean=1)
        self.random(f"{name}.bias", self.sizes.width)

    def mlp(self, name):
        self.linear(f"{name}.mlp.fc1", self.sizes.hidden)
        self.linear(f"{name}.mlp.fc2", self.sizes.width, self.sizes.hidden)


def _dinov2(tensors, _):
    width, depth, *_ = tensors.sizes
    tensors.linear("embeddings.patch_embeddings.projection", width, 3, 14, 14)
    tensors.random("embeddings.position_embeddings", 1, 26, width)
    tensors.random("embeddings.cls_token", 1, 1, width)
    tensors.norm("layernorm")
    for block in (f"encoder.layer.{index}" for index in range(depth)):
        for role in ("attention.query", "attention.key", "attention.value", "output.dense"):
            tensors.linear(f"{block}.attention.{role}")
        tensors.mlp(block)
        for number in (1, 2):
            tensors.norm(f"{block}.norm{number}")
            tensors.random(f"{block}.layer_scale{number}.lambda1", width, mean=0.5)
    return tensors.sizes.config | {
        "model_type": "dinov2",
        "image_size": 70,
        "patch_size": 14,
        "hidden_act": "gelu",
        "layer_norm_eps": 1e-6,
    }


def _siglip(tensors, folder):
    width, depth, hidden, side = tensors.sizes
    for tower, n_positions in (("vision_model", side**2), ("text_model", TEXT_LENGTH)):
        tensors.random(f"{tower}.embeddings.position_embedding.weight", n_positions, width)
        for block in (f"{tower}.encoder.layers.{index}" for index in range(depth)):
            for role in ("q", "k", "v", "out"):
                tensors.linear(f"{block}.self_attn.{role}_proj")
            tensors.mlp(block)
            tensors.norm(f"{block}.layer_norm1")
            tensors.norm(f"{block}.layer_norm2")
    tensors.linear("vision_model.embeddings.patch_embedding", width, 3, 8, 8)
    tensors.random("vision_model.head.probe", 1, 1, width)
    tensors.random("vision_model.head.attention.in_proj_weight", 3 * width, width)
    tensors.random("vision_model.head.attention.in_proj_bias", 3 * width)
    tensors.linear("vision_model.head.attention.out_proj")
    tensors.mlp("vision_model.head")
    tensors.random("text_model.embeddings.token_embedding.weight", TOKENS, width)
    tensors.linear("text_model.head")
    for name in (
        "vision_model.post_layernorm",
        "vision_model.head.layernorm",
        "text_model.final_layer_norm",
    ):
        tensors.norm(name)
    for name in ("logit_scale", "logit_bias"):
        tensors.random(name, 1)

    SentencePieceTrainer.train(
        sentence_iterator=iter(["the red boat on the sea and a coat in the sun"] * 9),
        model_writer=(model := io.BytesIO()),
        **{"model_type": "bpe", "vocab_size": TOKENS, "hard_vocab_limit": False, "minloglevel": 2},
        **{"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3, "byte_fallback": True},
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    sizes = tensors.sizes.config | {"intermediate_size": hidden}
    texts = {"vocab_size": TOKENS, "max_position_embeddings": TEXT_LENGTH, "projection_size": width}
    pictures = {"image_size": 8 * side, "patch_size": 8}
    return {"model_type": "siglip", "text_config": sizes | texts, "vision_config": sizes | pictures}
