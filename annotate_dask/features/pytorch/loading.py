"""Building a transformers model from a checkpoint, without running any code that it names."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers

from annotate_dask.errors import InputError
from annotate_dask.features.pytorch.checkpoint import Checkpoint
from annotate_dask.features.weights import as_folder
from annotate_storage import StoreError

#: Weights may lack these parts of a model, which describing never uses.
_UNUSED_PARTS = ("pooler.", "mask_token", "num_batches_tracked")


def load_model(checkpoint: Checkpoint, *, for_texts: bool = False) -> Any:
    """Load a network in float32 on the processor, with its picture tower or else its text tower."""
    given = checkpoint.config
    family = given.get("model_type", "timm_wrapper" if "pretrained_cfg" in given else None)
    if not isinstance(family, str) or family not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"{checkpoint.model}: transformers {transformers.__version__} does not know the "
            f"architecture {family!r}, and a network's own code is never run"
        )
    with explained(checkpoint.model, "cannot be loaded"):
        config, prefix = transformers.CONFIG_MAPPING[family].from_dict(given), ""
        architecture = transformers.MODEL_MAPPING[type(config)]
        if isinstance(architecture, tuple):
            architecture = architecture[0]
        if family == "siglip" and not for_texts:  # Three quarters of its weights are for texts.
            architecture, config = transformers.SiglipVisionModel, config.vision_config
            prefix = "vision_model."
        model, report = architecture.from_pretrained(
            None,
            config=config,
            state_dict=_tensors(checkpoint, prefix),
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    # transformers fills such gaps with random numbers.
    for name, *_ in sorted(report["mismatched_keys"]):
        raise InputError(f"{checkpoint.model}: the tensor {name!r} does not fit its configuration")
    for name in sorted(report["missing_keys"]):
        if not any(part in name for part in _UNUSED_PARTS):
            raise InputError(f"{checkpoint.model}: its weights lack the tensor {name!r}")
    if hasattr(model, "text_model"):
        setattr(model, "vision_model" if for_texts else "text_model", None)
    return model.eval().requires_grad_(False)


def tokenizer_files(checkpoint: Checkpoint) -> dict[str, bytes]:
    """Find a network's tokenizer in its folder or on the hub, and return its files."""
    folder = as_folder(checkpoint.model)
    with explained(checkpoint.model, "has no tokenizer that can be loaded"):
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            folder or checkpoint.model,
            revision=None if folder else checkpoint.revision,
            trust_remote_code=False,
        )
        # Without its files, a tokenizer is made all the same, and knows no word.
        if tokenizer("red").input_ids == tokenizer("sea").input_ids:
            raise FileNotFoundError("its vocabulary is missing")
    with tempfile.TemporaryDirectory() as copy:
        tokenizer.save_pretrained(copy)
        return {path.name: path.read_bytes() for path in Path(copy).iterdir() if path.is_file()}


def load_tokenizer(model: str, files: Mapping[str, bytes]) -> Any:
    """Load a tokenizer from the result of `tokenizer_files`."""
    with tempfile.TemporaryDirectory() as copy, explained(model, "has a damaged tokenizer"):
        for name, content in files.items():
            Path(copy, Path(name).name).write_bytes(content)
        return transformers.AutoTokenizer.from_pretrained(copy, trust_remote_code=False)


@contextmanager
def explained(model: str, fault: str) -> Iterator[None]:
    """Silence transformers' reports, and turn its many kinds of error into one `InputError`."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except (InputError, StoreError, MemoryError):
        raise
    except Exception as error:
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise InputError(f"{model}: {fault} ({cause})") from error


def _tensors(checkpoint: Checkpoint, prefix: str) -> dict[str, Any]:
    """Read the tensors whose names start with `prefix`. Those of a file are mapped, not copied."""
    tensors: dict[str, Any] = {}
    for name, place in checkpoint.files.items():
        if name.endswith(".safetensors"):
            if checkpoint.record:
                tensors |= safetensors.torch.load(checkpoint.read(name))
            else:
                tensors |= safetensors.torch.load_file(place)
    return {name: tensor for name, tensor in tensors.items() if name.startswith(prefix)}
