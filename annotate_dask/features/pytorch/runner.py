"""Running a network in PyTorch: picture by picture on a core, and in batches on a GPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from toolz import groupby, partition_all
from torch import Tensor

from annotate_dask.errors import InputError
from annotate_dask.features.network import Tokens
from annotate_dask.features.pytorch.checkpoint import Checkpoint, Colour
from annotate_dask.features.pytorch.loading import load_model
from annotate_dask.numerics.arrays import Pixels, unit_rows

#: The most pictures in a batch. It is halved whenever the GPU's memory runs out.
LARGEST_BATCH = {"cuda": 128, "mps": 32}
#: Half precision is used if the first pictures' vectors have this cosine with those in float32.
LEAST_COSINE = 0.995


class Tower(NamedTuple):
    """How to run a network: its weights, a function from `towers`, and how to scale pixels."""

    checkpoint: Checkpoint
    forward: Callable[[Any, Tensor], tuple[Tensor, Tensor]]
    mean: Colour
    deviation: Colour


class Runner:
    """Runs a `Tower` on a `device` such as "cpu", "cuda:0" or "mps".

    With `may_use_half`, it computes in float16 for as long as that proves safe: the first pictures
    must come out as in float32, and no number may ever overflow.
    """

    def __init__(self, tower: Tower, device: str, *, may_use_half: bool) -> None:
        self._tower, self._device = tower, torch.device(device)
        self._batch_size = LARGEST_BATCH.get(self._device.type, 1)
        self._mean, self._deviation = (
            255 * torch.tensor(values, device=device).view(3, 1, 1)
            for values in (tower.mean, tower.deviation)
        )
        self._is_half_untried = may_use_half
        # cuDNN's attention compiles a kernel for each new shape, and photos have many shapes.
        torch.backends.cuda.enable_cudnn_sdp(False)
        self._load()

    def __call__(self, inputs: Sequence[Pixels]) -> list[Tokens]:
        """Run the network on RGB pictures of any of the sizes that it takes."""
        if inputs and self._is_half_untried:
            self._try_half(inputs[:2])
        while True:
            try:
                if (tokens := self._run(inputs)) is not None:
                    return tokens
            except RuntimeError as error:
                if self._batch_size == 1 or "out of memory" not in str(error):
                    raise
                self._batch_size //= 2
                continue
            if self.dtype == torch.float32:
                raise InputError(f"{self._tower.checkpoint.model}: its output is not finite")
            self._load()

    def _load(self) -> None:
        self._model: Any = None  # Free the GPU's memory first.
        self._model, self.dtype = load_model(self._tower.checkpoint).to(self._device), torch.float32

    def _try_half(self, inputs: Sequence[Pixels]) -> None:
        exact = self._run(inputs)
        self._model, self.dtype = self._model.half(), torch.float16
        self._is_half_untried = False
        try:
            rounded = self._run(inputs)
        except RuntimeError:  # Some operation has no kernel for float16.
            rounded = None
        if not (exact and rounded and min(map(_cosine, exact, rounded)) >= LEAST_COSINE):
            self._load()

    @torch.inference_mode()
    def _run(self, inputs: Sequence[Pixels]) -> list[Tokens] | None:
        """Return each picture's tokens, or None if a number has overflowed."""
        by_shape = groupby(lambda row: inputs[row].shape, range(len(inputs))).values()
        batches = [rows for alike in by_shape for rows in partition_all(self._batch_size, alike)]
        # All batches are queued before any result is read, so that the GPU never waits between.
        outputs = [self._queue([inputs[row] for row in rows]) for rows in batches]
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        found: dict[int, Tokens] = {}
        for rows, (whole, patches, is_finite) in zip(batches, outputs, strict=True):
            if not is_finite:
                return None
            found |= zip(rows, map(Tokens, whole.numpy(), patches.numpy()), strict=True)
        return [found[row] for row in range(len(inputs))]

    def _queue(self, pictures: Sequence[Pixels]) -> list[Tensor]:
        is_cuda = self._device.type == "cuda"
        batch = torch.empty(
            len(pictures), *pictures[0].shape, dtype=torch.uint8, pin_memory=is_cuda
        )
        np.stack(pictures, out=batch.numpy())
        pixels = batch.to(self._device, non_blocking=is_cuda).permute(0, 3, 1, 2)
        pixels = ((pixels - self._mean) / self._deviation).to(self.dtype)
        whole, patches = (own.float() for own in self._tower.forward(self._model, pixels))
        peaks = patches.abs().amax(-1, keepdim=True)
        is_finite = peaks.isfinite().all() & whole.isfinite().all()
        if self.dtype == torch.float16:  # The patches travel to another worker.
            patches = (patches * (127 / peaks.clamp_min(1e-12))).round().to(torch.int8)
        outputs = whole.contiguous(), patches.contiguous(), is_finite
        return [own.to("cpu", non_blocking=is_cuda) for own in outputs]


def usable_gpus(kind: str) -> dict[str, str]:
    """Return the GPUs of a `kind`, "cuda" or "mps", as their makers' names by PyTorch's names.

    Raises `InputError` with the reason, as a clause, if there is none that can do a sum.
    """
    if not getattr(torch.backends, kind).is_built():
        raise InputError(f"PyTorch {torch.__version__} was built without {kind.upper()}")
    if not (torch.cuda if kind == "cuda" else torch.backends.mps).is_available():
        raise InputError(f"PyTorch finds no {kind.upper()} device with a driver that it can use")
    try:
        names = {"mps": "Apple GPU"}
        if kind == "cuda":
            numbers = range(torch.cuda.device_count())
            names = {f"cuda:{n}": torch.cuda.get_device_name(n) for n in numbers}
        torch.ones(2, device=next(iter(names))).sum().item()
    except RuntimeError as error:
        raise InputError(f"the GPU fails ({str(error).strip().splitlines()[0]})") from error
    return names


def _cosine(first: Tokens, second: Tokens) -> float:
    """Return the lower of two mean cosines: that of the whole picture, and that of its patches."""
    pairs = zip(first, second, strict=True)
    return min(float(np.vecdot(unit_rows(a), unit_rows(b)).mean()) for a, b in pairs)
