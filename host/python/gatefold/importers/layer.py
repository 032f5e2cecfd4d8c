"""What every importer gives. It runs from the very checkpoint that it saves, which the library reads."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from gatefold._core import InvalidArgument
from gatefold.arrays import AnyArray, Stream, Type
from gatefold.recurrent import CellWeights, Recurrent, load_recurrent


@dataclass
class Description:
    tensors: dict[str, NDArray[Any]]  #: By the names that their framework gives them
    options: dict[str, str | bool | float]  #: By the keys of a checkpoint's metadata
    defaults: dict[str, AnyArray] = field(default_factory=dict)


class ImportedLayer(Recurrent):
    """A layer that can save its weights and options."""

    def __init__(self, description: Description, dtype: Type, stream: Stream | None) -> None:
        self._tensors = {name: np.array(values, order="C") for name, values in description.tensors.items()}
        self._metadata = {
            f"gatefold.{key}": str(int(value) if isinstance(value, bool) else value)
            for key, value in description.options.items()
        }
        loaded = load_recurrent(safetensors.numpy.save(self._tensors, self._metadata), dtype=dtype, stream=stream)
        super().__init__(loaded._native, dtype, loaded.stream)
        self.defaults = description.defaults

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a safetensors checkpoint, which `load_recurrent` and `gatefold run` take without options."""
        if not self._tensors:
            raise InvalidArgument("the layer was repacked, so the weights that it would save are out of date")
        if self.defaults:
            raise InvalidArgument(
                f"the model has constants for {' and '.join(self.defaults)}, which a layer's checkpoint cannot hold; "
                "take them out of layer.defaults, and pass them to each call"
            )
        safetensors.numpy.save_file(self._tensors, os.fspath(path), self._metadata)

    def repack(self, weights: Sequence[CellWeights], *, stream: Stream | None = None) -> None:
        super().repack(weights, stream=stream)
        self._tensors = {}
