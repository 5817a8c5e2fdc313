"""Find DINOv2's weights, in a local folder or on the Hugging Face hub."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from annotate_dask.errors import InputError

DEFAULT_MODEL = "facebook/dinov2-small"
DEFAULT_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
PATCH_SIDE = 14

_CONFIG = "config.json"
_TENSORS = "model.safetensors"


@dataclass(frozen=True)
class Architecture:
    """The sizes of a network."""

    width: int
    n_blocks: int
    n_heads: int
    layer_norm_epsilon: float


@dataclass(frozen=True)
class Weights:
    """A folder that holds config.json and model.safetensors.

    Attributes
    ----------
    folder : Path
    revision : str
        The commit on the hub or, for a folder of the user's, a hash of the two files.
    """

    folder: Path
    revision: str

    @property
    def tensors_file(self) -> Path:
        return self.folder / _TENSORS

    def architecture(self) -> Architecture:
        return _read_architecture(self.folder / _CONFIG)


def locate_weights(name_or_folder: str = DEFAULT_MODEL, revision: str | None = None) -> Weights:
    """Find the weights of a hub model such as ``facebook/dinov2-base``, or of a local folder.

    A hub model is downloaded once; after that, no request is made. Given a `revision`, the result
    has those very weights, or `InputError` is raised.
    """
    folder = Path(name_or_folder).expanduser()
    if folder.exists() or folder.is_absolute() or name_or_folder.startswith("."):
        return _from_folder(folder.resolve(), revision)
    if name_or_folder == DEFAULT_MODEL:
        revision = revision or DEFAULT_REVISION
    return _from_hub(name_or_folder, revision)


def _from_folder(folder: Path, revision: str | None) -> Weights:
    digest = hashlib.sha256()
    for name in (_CONFIG, _TENSORS):
        try:
            with (folder / name).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(
                f"{folder / name}: {error.strerror}; a folder of DINOv2 weights holds "
                f"{_CONFIG} and {_TENSORS}"
            ) from error
    _read_architecture(folder / _CONFIG)
    weights = Weights(folder, digest.hexdigest()[:40])
    if revision not in (None, weights.revision):
        raise InputError(f"{folder}: these weights are revision {weights.revision}, not {revision}")
    return weights


def _from_hub(name: str, revision: str | None) -> Weights:
    # The configuration comes first, to refuse the wrong kind of model before a long download.
    config = _hub_file(name, _CONFIG, revision)
    _read_architecture(config)
    commit = config.parent.name
    _hub_file(name, _TENSORS, commit)
    return Weights(config.parent, commit)


def _hub_file(name: str, file: str, revision: str | None) -> Path:
    import huggingface_hub as hub

    try:
        cached = hub.try_to_load_from_cache(name, file, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        # Unlike a download, this request is not retried for minutes when there is no network.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, file, revision=revision), timeout=10)
        return Path(hub.hf_hub_download(name, file, revision=revision))
    except Exception as error:  # The errors' types vary with the hub's choice of HTTP library.
        raise InputError(
            f"{name}: cannot get {file} from the Hugging Face hub ({type(error).__name__}); "
            f"check the name and run once with a network, or name a folder that holds {_CONFIG} "
            f"and {_TENSORS}, or use --features classic"
        ) from error


def _read_architecture(path: Path) -> Architecture:
    try:
        config = json.loads(path.read_bytes())
        kind = (config["model_type"], config["patch_size"], config["hidden_act"])
        architecture = Architecture(
            width=int(config["hidden_size"]),
            n_blocks=int(config["num_hidden_layers"]),
            n_heads=int(config["num_attention_heads"]),
            layer_norm_epsilon=float(config["layer_norm_eps"]),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not the configuration of a DINOv2 model") from error
    # The giant model, the only one with SwiGLU, would also pass the 2 GB limit of an ONNX file.
    if kind != ("dinov2", PATCH_SIDE, "gelu") or config.get("use_swiglu_ffn"):
        raise InputError(
            f"{path}: only DINOv2 small, base and large, without registers, can be used"
        )
    return architecture
