"""Recurrent layers, grouped GEMM, expert layers and sums on any OpenCL device."""

from importlib.metadata import version

from gatefold._core import DeviceError, Error, InvalidArgument, devices
from gatefold.arrays import Array, Stream, default_stream
from gatefold.experts import ExpertLayer, Router
from gatefold.importers import from_keras, from_onnx, from_torch
from gatefold.importers.layer import ImportedLayer
from gatefold.packed import PackedMatrix, StoredMatrix
from gatefold.products import depth_gemm, gemm, listed_gemm, ragged_gemm, sum
from gatefold.recurrent import CellWeights, Gru, Lstm, Recurrent, Rnn, load_recurrent

__version__ = version("gatefold")

__all__ = [
    "Array",
    "CellWeights",
    "DeviceError",
    "Error",
    "ExpertLayer",
    "Gru",
    "ImportedLayer",
    "InvalidArgument",
    "Lstm",
    "PackedMatrix",
    "Recurrent",
    "Rnn",
    "Router",
    "StoredMatrix",
    "Stream",
    "default_stream",
    "depth_gemm",
    "devices",
    "from_keras",
    "from_onnx",
    "from_torch",
    "gemm",
    "listed_gemm",
    "load_recurrent",
    "ragged_gemm",
    "sum",
]
