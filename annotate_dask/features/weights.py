"""Finding a network's weights, in a local folder or on the Hugging Face hub."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from annotate_dask.errors import InputError, WeightsOutOfReach
from annotate_dask.features import hub_download

A = TypeVar("A")

CONFIG = "config.json"
TENSORS = "model.safetensors"


class OtherArchitecture(InputError):
    """A network is not one of those for which a `Family` can build an ONNX graph."""


@dataclass(frozen=True)
class Weights(Generic[A]):
    """A network's weights on the local disk, with the architecture that their config describes.

    `revision` is the commit on the hub or, for a user's own folder, a hash of its files.
    """

    folder: Path
    revision: str
    architecture: A

    @property
    def tensors_file(self) -> Path:
        return self.folder / TENSORS


@dataclass(frozen=True)
class Family(Generic[A]):
    """A family of networks, such as DINOv2 in its several sizes, and how to find their weights.

    `read_config` reads the architecture from `config.json`, and raises `OtherArchitecture` for a
    model of another family.
    `otherwise` is the value of `--features` to suggest when the weights cannot be downloaded.
    """

    title: str
    default_model: str
    default_revision: str
    read_config: Callable[[Path], A]
    otherwise: str
    files: tuple[str, ...] = (CONFIG, TENSORS)

    def includes(self, name: str, *, hurried: bool = False) -> bool:
        """Tell from its configuration whether a network belongs to this family."""
        name = name or self.default_model
        if folder := as_folder(name):
            config = folder / CONFIG
        else:
            revision = self.default_revision if name == self.default_model else None
            config = self._hub_file(name, CONFIG, revision, hurried)
        try:
            self.read_config(config)
        except OtherArchitecture:
            return False
        except OSError:  # `locate` says what a folder must hold.
            pass
        return True

    def locate(
        self, name_or_folder: str = "", revision: str | None = None, *, hurried: bool = False
    ) -> Weights[A]:
        """Find weights in a folder or on the hub, by default those of `default_model`.

        A hub model is downloaded once; after that, no request is made. Given a `revision`, the
        result has those very weights, or `InputError` is raised. A caller that can do without the
        weights passes `hurried`, to give up sooner on a hub that does not answer.
        """
        name = name_or_folder or self.default_model
        if folder := as_folder(name):
            return self._from_folder(folder, revision)
        revision = revision or (self.default_revision if name == self.default_model else None)
        # The configuration comes first, to refuse the wrong kind of model before a long download.
        config = self._hub_file(name, CONFIG, revision, hurried)
        weights = Weights(config.parent, config.parent.name, self.read_config(config))
        for file in self.files:
            self._hub_file(name, file, weights.revision, hurried)
        return weights

    def _from_folder(self, folder: Path, revision: str | None) -> Weights[A]:
        try:
            found = hash_files(folder / name for name in self.files)
        except OSError as error:
            raise InputError(
                f"{error.filename}: {error.strerror}; a folder of {self.title} weights holds "
                f"{' and '.join(self.files)}"
            ) from error
        if revision not in (None, found):
            raise InputError(f"{folder}: these weights are revision {found}, not {revision}")
        return Weights(folder, found, self.read_config(folder / CONFIG))

    def _hub_file(self, name: str, file: str, revision: str | None, hurried: bool) -> Path:
        try:
            return hub_download.fetch(name, file, revision, hurried=hurried)
        except hub_download.HubError as error:
            raise WeightsOutOfReach(
                f"{name}: cannot get {file}: {error}. Try again later, or name a folder that holds "
                f"{' and '.join(self.files)}, or use --features {self.otherwise}"
            ) from error


def as_folder(name: str) -> Path | None:
    """Return the folder that a network's name stands for, or None if it is a name on the hub."""
    folder = Path(name).expanduser()
    is_path = folder.exists() or folder.is_absolute() or name.startswith(".")
    return folder.resolve() if is_path else None


def hash_files(paths: Iterable[Path]) -> str:
    """Hash the content of a folder's files, into the revision of the weights that they hold."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


def is_plain_checkpoint(config: dict[str, Any], architecture: str) -> bool:
    """Tell whether NumPy can read a model's tensors, by the names that they have without a head."""
    is_bare = (config.get("architectures") or [architecture]) == [architecture]
    return is_bare and "bfloat16" not in (config.get("dtype"), config.get("torch_dtype"))
