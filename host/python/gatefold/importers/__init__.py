"""Recurrent layers from other frameworks' models. Each framework is imported only when its function is called."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from gatefold.arrays import Stream, Type
from gatefold.importers.layer import ImportedLayer

if TYPE_CHECKING:
    import onnx
    import torch


def from_torch(module: torch.nn.Module, *, dtype: Type = "f32", stream: Stream | None = None) -> ImportedLayer:
    """From an `nn.GRU`, `nn.LSTM` or `nn.RNN`, or one of their cells, as it computes in evaluation mode."""
    from gatefold.importers.torch_module import read

    return ImportedLayer(read(module), dtype, stream)


def from_onnx(
    model: onnx.ModelProto | str | os.PathLike[str],
    node: str | int | None = None,
    *,
    inputs: Mapping[str, ArrayLike] | None = None,
    dtype: Type = "f32",
    stream: Stream | None = None,
) -> ImportedLayer:
    """From one GRU, LSTM or RNN node, without the graph around it.

    If there are several, `node` is a name or an index among them. `inputs` are values for the graph's inputs, where
    the weights depend on those.
    """
    from gatefold.importers.onnx_node import read

    return ImportedLayer(read(model, node, inputs or {}), dtype, stream)


def from_keras(layer: object, *, dtype: Type = "f32", stream: Stream | None = None) -> ImportedLayer:
    """From a built `GRU`, `LSTM` or `SimpleRNN`, or a `Bidirectional` of one, as it computes outside training."""
    from gatefold.importers.keras_layer import read

    return ImportedLayer(read(layer), dtype, stream)
