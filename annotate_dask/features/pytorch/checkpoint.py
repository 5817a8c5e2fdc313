"""The files of any network that transformers knows: in a folder, on the hub, or in a store."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from annotate_dask.errors import InputError, WeightsOutOfReach
from annotate_dask.features import hub_download
from annotate_dask.features.settings import without_path
from annotate_dask.features.weights import CONFIG, TENSORS, Weights, as_folder, hash_files
from annotate_storage.records import Record

PREPROCESSOR = "preprocessor_config.json"
#: The file that lists the parts of weights that come in several files.
TENSOR_INDEX = f"{TENSORS}.index.json"
INSTALL = 'the extra `torch`, as in `pip install ".[torch]"`'

Colour = tuple[float, ...]
#: The usual means and deviations by which pixels from 0 to 1 are normalised.
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HALVES = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
_CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
#: What a family of networks takes if its files do not say. All others take `IMAGENET`.
_USUAL = {"clip": _CLIP, "siglip": HALVES, "vit": HALVES, "beit": HALVES}
#: The configuration of a network that takes pictures has one of these keys.
_SIGNS_OF_VISION = {"vision_config", "image_size", "num_channels", "patch_size", "pretrained_cfg"}
#: A configuration can name code to fetch and run under these keys. Its private keys can too, or
#: may hold a local path.
_KEYS_FOR_CODE = ("auto_map", "attn_implementation", "experts_implementation", "custom_pipelines")


def has_pytorch() -> bool:
    """Tell whether PyTorch and transformers are installed, without importing them."""
    return all(map(find_spec, ("torch", "transformers")))


def require_pytorch(model: str, purpose: str = "run") -> None:
    """Raise `InputError` unless PyTorch, which the network `model` needs, is installed."""
    if not has_pytorch():
        raise InputError(
            f"the network {without_path(model)} needs PyTorch to {purpose}, and this machine "
            f"lacks it: install {INSTALL}"
        )


@dataclass(frozen=True)
class Checkpoint:
    """A network's configuration and weights, which are JSON and safetensors files only.

    `files` maps each file's name to its path, or to the name of its array in `record`.
    """

    model: str
    revision: str
    files: Mapping[str, Any]
    record: Record | None = None

    @classmethod
    def of(cls, model: str, weights: Weights[Any]) -> Checkpoint:
        """Return the checkpoint of weights that a `Family` has located."""
        return cls(model, weights.revision, {n: weights.folder / n for n in (CONFIG, TENSORS)})

    @classmethod
    def stored(cls, record: Record) -> Checkpoint:
        """Return the checkpoint that `write` has put in a record."""
        return cls(record.facts["model"], record.facts["revision"], record.facts["files"], record)

    @classmethod
    def locate(cls, model: str, revision: str | None = None) -> Checkpoint:
        """Find a network in a folder, or download it once from the hub."""
        config = _file(model, CONFIG, revision)
        check_config(model, _read_json(config))
        folder = as_folder(model)
        commit = None if folder else config.parent.name
        files = {CONFIG: config} | _tensor_files(model, commit)
        if preprocessor := _optional_file(model, PREPROCESSOR, commit):
            files[PREPROCESSOR] = preprocessor
        found = commit or hash_files(files.values())
        if folder and revision not in (None, found):
            raise InputError(f"{folder}: these weights are revision {found}, not {revision}")
        return cls(model, found, files)

    def write(self, record: Record) -> None:
        """Copy the files into a record, so that the store needs no other weights from then on."""
        if record.is_complete():
            return
        arrays = {name: f"file-{number}" for number, name in enumerate(self.files)}
        for name, array in arrays.items():
            content = json.dumps(self.config).encode() if name == CONFIG else self.read(name)
            record.write_array(array, np.frombuffer(content, np.uint8), quick=True)
        origin = {"model": without_path(self.model), "revision": self.revision}
        record.complete(origin | {"files": arrays, "arrays": list(arrays.values())})

    def read(self, name: str) -> bytes:
        """Read one of the files."""
        place = self.files[name]
        return self.record.read(place).tobytes() if self.record else bytes(place.read_bytes())

    @property
    def config(self) -> dict[str, Any]:
        """The content of `config.json`, without any keys that name code or paths."""
        return _without_code(json.loads(self.read(CONFIG)))

    @property
    def normalisation(self) -> tuple[Colour, Colour]:
        """The mean and deviation of each colour channel, as the network was trained with them."""
        config = self.config
        stated = _read_json(self.files[PREPROCESSOR]) if PREPROCESSOR in self.files else {}
        if stated.get("do_normalize") is False:
            return (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)
        of_timm = config.get("pretrained_cfg") or {}
        usual = _USUAL.get(str(config.get("model_type")).removesuffix("_vision_model"), IMAGENET)
        mean = stated.get("image_mean") or of_timm.get("mean") or usual[0]
        deviation = stated.get("image_std") or of_timm.get("std") or usual[1]
        try:
            return _colour(mean), _colour(deviation)
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.model}: its pixels' mean and deviation are not RGB") from error


def read_config(model: str) -> dict[str, Any]:
    """Read a network's `config.json`, without downloading its weights."""
    return check_config(model, _read_json(_file(model, CONFIG, None)))


def reads_text(config: Mapping[str, Any]) -> bool:
    """Tell whether a configuration is that of an image-and-text network, such as CLIP."""
    return {"text_config", "vision_config"} <= config.keys()


def check_config(model: str, config: dict[str, Any]) -> dict[str, Any]:
    """Return a network's configuration, or raise `InputError` if it cannot describe pictures."""
    if not _SIGNS_OF_VISION & config.keys() or config.get("is_encoder_decoder"):
        raise InputError(f"{model}: not a network that turns pictures into vectors")
    if config.get("quantization_config"):
        raise InputError(f"{model}: quantised weights cannot be used, so name the original ones")
    return config


def _without_code(config: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _without_code(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if not key.startswith("_") and key not in _KEYS_FOR_CODE
    }


def _colour(values: Any) -> Colour:
    return tuple(np.broadcast_to(np.asarray(values, float), 3).tolist())


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path}: not JSON ({error})") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: not a JSON object")
    return content


def _tensor_files(model: str, commit: str | None) -> dict[str, Path]:
    if index := _cached_or_local(model, TENSOR_INDEX, commit):
        return _listed_files(model, index, commit)
    if single := _optional_file(model, TENSORS, commit):
        return {TENSORS: single}
    if index := _optional_file(model, TENSOR_INDEX, commit):
        return _listed_files(model, index, commit)
    raise InputError(
        f"{model}: has no {TENSORS}. Weights in other formats are not read, since they can hold "
        "code"
    )


def _listed_files(model: str, index: Path, commit: str | None) -> dict[str, Path]:
    listed = _read_json(index).get("weight_map")
    names = sorted(set(map(str, listed.values()))) if isinstance(listed, dict) else []
    if not names or any(Path(n).name != n or not n.endswith(".safetensors") for n in names):
        raise InputError(f"{index}: does not list safetensors files of its own folder")
    return {name: _file(model, name, commit) for name in names}


def _cached_or_local(model: str, name: str, commit: str | None) -> Path | None:
    if folder := as_folder(model):
        return folder / name if (folder / name).is_file() else None
    return hub_download.cached(model, name, commit)


def _file(model: str, name: str, commit: str | None) -> Path:
    if found := _optional_file(model, name, commit):
        return found
    if folder := as_folder(model):
        raise InputError(
            f"{folder / name}: no such file; a network's folder holds {CONFIG} and {TENSORS}"
        )
    raise WeightsOutOfReach(f"{model}: no such folder, and the Hugging Face hub has no such {name}")


def _optional_file(model: str, name: str, commit: str | None) -> Path | None:
    if as_folder(model):
        return _cached_or_local(model, name, commit)
    try:
        return hub_download.fetch(model, name, commit)
    except hub_download.HubError as error:
        if error.is_absent:
            return None
        raise WeightsOutOfReach(
            f"{model}: cannot get {name}: {error}. Try again later, or name a folder with its files"
        ) from error
