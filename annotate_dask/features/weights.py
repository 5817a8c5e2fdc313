"""Finding a network's weights, in a local folder or on the Hugging Face hub."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from annotate_dask.errors import InputError, WeightsOutOfReach
from annotate_dask.features import hub_download

A = TypeVar("A")

CONFIG = "config.json"
TENSORS = "model.safetensors"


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

    `read_config` reads the architecture from `config.json`, and refuses a model of another family.
    `otherwise` is the value of `--features` to suggest when the weights cannot be downloaded.
    """

    title: str
    default_model: str
    default_revision: str
    read_config: Callable[[Path], A]
    otherwise: str
    files: tuple[str, ...] = (CONFIG, TENSORS)

    def locate(
        self, name_or_folder: str = "", revision: str | None = None, *, hurried: bool = False
    ) -> Weights[A]:
        """Find weights in a folder or on the hub, by default those of `default_model`.

        A hub model is downloaded once; after that, no request is made. Given a `revision`, the
        result has those very weights, or `InputError` is raised. A caller that can do without the
        weights passes `hurried`, to give up sooner on a hub that does not answer.
        """
        name = name_or_folder or self.default_model
        folder = Path(name).expanduser()
        if folder.exists() or folder.is_absolute() or name.startswith("."):
            return self._from_folder(folder.resolve(), revision)
        revision = revision or (self.default_revision if name == self.default_model else None)
        # The configuration comes first, to refuse the wrong kind of model before a long download.
        config = self._hub_file(name, CONFIG, revision, hurried)
        weights = Weights(config.parent, config.parent.name, self.read_config(config))
        for file in self.files:
            self._hub_file(name, file, weights.revision, hurried)
        return weights

    def _from_folder(self, folder: Path, revision: str | None) -> Weights[A]:
        digest = hashlib.sha256()
        for name in self.files:
            try:
                with (folder / name).open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            except OSError as error:
                raise InputError(
                    f"{folder / name}: {error.strerror}; a folder of {self.title} weights holds "
                    f"{' and '.join(self.files)}"
                ) from error
        found = digest.hexdigest()[:40]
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
