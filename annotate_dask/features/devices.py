"""Choosing where a store's networks run, and sending pictures there."""

from __future__ import annotations

import os
import platform
import shutil
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from annotate_dask.cluster import gpus
from annotate_dask.cluster.base import Cluster
from annotate_dask.cluster.gpus import Gpu
from annotate_dask.errors import InputError
from annotate_dask.features.backbones import Backbone
from annotate_dask.features.network import Tokens
from annotate_dask.features.pytorch.checkpoint import INSTALL, has_pytorch
from annotate_dask.features.settings import FeatureSettings
from annotate_dask.numerics.arrays import Pixels

#: In the time that PyTorch takes to start on a GPU, a core describes about this many pictures.
PICTURES_PER_START = 50
#: The files by which Linux offers a GPU for computing: NVIDIA's, and AMD's for ROCm.
_DRIVER_FILES = "/dev/nvidiactl", "/dev/kfd"


@dataclass(frozen=True)
class Device:
    """Where a task runs the networks: on one of the `gpus`, or on its own core if there are none.

    On a core, a network runs in ONNX Runtime if it has a graph, unless it `insists_on_pytorch`.
    `why_no_gpu` is a clause, for a machine that has a GPU which is not used.
    """

    gpus: tuple[Gpu, ...] = ()
    insists_on_pytorch: bool = False
    why_no_gpu: str = ""

    @property
    def title(self) -> str:
        """The device in words, such as "the processor"."""
        if len(self.gpus) > 1:
            return f"{len(self.gpus)} GPUs ({', '.join(sorted({gpu.title for gpu in self.gpus}))})"
        return f"the GPU ({self.gpus[0].title})" if self.gpus else "the processor"

    @property
    def announcement(self) -> str:
        """A sentence that tells the user where the networks run, and why not on a GPU."""
        reason = f", and not on the GPU: {self.why_no_gpu}" if self.why_no_gpu else ""
        return f"Analysing the pictures on {self.title}{reason}."

    def submit(self, backbone: Backbone, inputs: list[Pixels]) -> Future[list[Tokens]]:
        """Start a backbone's network on some inputs. On a core, it has ended when this returns."""
        if self.gpus:
            return gpus.submit(self.gpus, _run, inputs, backbone)
        done: Future[list[Tokens]] = Future()
        done.set_result(backbone.network("cpu" if self.insists_on_pytorch else None)(inputs))
        return done


PROCESSOR = Device()


@contextmanager
def choose_device(
    cluster: Cluster, networks: Sequence[Backbone], settings: FeatureSettings, n_pictures: int
) -> Iterator[Device]:
    """Give the device on which to describe `n_pictures`. Any GPUs are owned within the context.

    Raises `InputError` if the settings name a device that cannot be used.
    """
    insists, is_auto = settings.runtime == "pytorch", settings.device == "auto"
    if settings.device == "cpu":
        yield Device((), insists)
        return
    hosts = gpus.hosts_with_gpus(cluster, seems_to_have_gpu if is_auto else _anywhere)
    is_quick = not insists and not any(backbone.needs_pytorch for backbone in networks)
    if is_auto and not hosts:
        yield Device((), insists)
    elif is_auto and is_quick and n_pictures < PICTURES_PER_START * cluster.n_slots:
        yield Device(why_no_gpu="so few pictures are done sooner than it starts")
    else:
        with ExitStack() as stack:
            try:
                device = stack.enter_context(_on_gpus(cluster, hosts, networks, settings.device))
            except InputError as error:
                if not is_auto:
                    raise InputError(f"device={settings.device} cannot be used: {error}") from None
                device = Device((), insists, str(error))
            yield device


def seems_to_have_gpu() -> bool:
    """Tell, without importing PyTorch, whether this machine has a GPU of NVIDIA, AMD or Apple."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    return bool(shutil.which("nvidia-smi")) or any(map(os.path.exists, _DRIVER_FILES))


def usable_gpus(asked: str) -> dict[str, str]:
    """Return this machine's GPUs, as titles by name, or raise `InputError` with the reason."""
    if not has_pytorch():
        raise InputError(f"PyTorch is not installed. It comes with {INSTALL}")
    try:
        from annotate_dask.features.pytorch import runner
    except (ImportError, OSError) as error:
        raise InputError(f"PyTorch cannot be loaded ({error})") from error
    usual = "mps" if sys.platform == "darwin" else "cuda"
    return runner.usable_gpus(usual if asked == "auto" else asked)


@contextmanager
def _on_gpus(
    cluster: Cluster, hosts: list[gpus.Host], networks: Sequence[Backbone], asked: str
) -> Iterator[Device]:
    if not hosts:
        raise InputError("the cluster has no workers yet")
    with gpus.owning(cluster, hosts, partial(usable_gpus, asked)) as owned:
        for backbone in networks:
            gpus.check_each(cluster, owned, _load, backbone)
        yield Device(owned)


def _anywhere() -> bool:
    return True


def _load(_: list[Pixels], gpu: str, backbone: Backbone) -> list[Tokens]:
    try:
        backbone.network(gpu)
    except RuntimeError as error:  # Usually the GPU's memory is too small, or in other use.
        raise InputError(str(error).strip().splitlines()[0]) from error
    return []


def _run(inputs: list[Pixels], gpu: str, backbone: Backbone) -> list[Tokens]:
    return backbone.network(gpu)(inputs)
