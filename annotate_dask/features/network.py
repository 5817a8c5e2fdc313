"""The interface of a picture encoder that runs a pretrained network, on either runtime."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from numpy.typing import NDArray

from annotate_dask.features.base import FeatureSet, Segmented
from annotate_dask.numerics.arrays import Float32s, Pixels
from annotate_storage.records import Record
from annotate_storage.shards import Columns

if TYPE_CHECKING:
    from annotate_dask.features.pytorch.runner import Tower


class Tokens(NamedTuple):
    """A network's output for one picture. Only the vectors' directions count, not their lengths.

    Attributes
    ----------
    whole : (n_vectors, width) float32, the vectors that stand for the whole picture.
    patches : (rows, columns, width), a vector for each patch. From half precision, it is int8.
    """

    whole: Float32s
    patches: NDArray[Any]


#: A loaded network, which takes the results of `NetworkFeatures.network_input`.
Network = Callable[[Sequence[Pixels]], list[Tokens]]


@dataclass(frozen=True)
class NetworkFeatures(FeatureSet):
    """An encoder in three steps: resizing a picture, running a network, and making the columns.

    The first and last step are the same for both runtimes, and always run on the processor.

    Attributes
    ----------
    model : the network's name on the Hugging Face hub, or its folder.
    revision : its commit on the hub, or a hash of the folder's files.
    precision : "float32" if the user has asked for that. Otherwise a runtime may use fewer bits.
    """

    #: Whether the record holds an ONNX graph. If not, the network needs PyTorch.
    has_graph: ClassVar[bool] = False

    model: str
    revision: str
    precision: str

    @abstractmethod
    def network_input(self, rgb: Pixels) -> Pixels:
        """Resize a picture to what the network takes."""

    def run_graph(self, inputs: Sequence[Pixels]) -> list[Tokens]:
        """Run the network's ONNX graph on one core. Check `has_graph` first."""
        raise NotImplementedError

    @abstractmethod
    def tower(self, weights: Record) -> Tower:
        """Say how PyTorch runs the network. `weights` is the record from `write_weights`."""

    def write_weights(self, record: Record) -> None:
        """Store the weights for PyTorch in `record`, unless the network has an ONNX graph."""

    @abstractmethod
    def columns(self, tokens: Tokens, picture: Segmented) -> Columns:
        """Turn the network's output for a picture into the columns that a shard stores."""

    def embed(self, photos: Sequence[Pixels]) -> list[Tokens]:
        """Run the ONNX graph on photos of any size."""
        return self.run_graph(list(map(self.network_input, photos)))

    def descriptors(self, pictures: Sequence[Segmented]) -> list[Columns]:
        return list(map(self.columns, self.embed([one.rgb for one in pictures]), pictures))
