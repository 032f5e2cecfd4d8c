"""Streams, arrays on their devices, and the copies between those and NumPy or PyTorch."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import sys
import weakref
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar, cast

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gatefold import _core
from gatefold._core import InvalidArgument

if TYPE_CHECKING:
    import pyopencl
    import torch


class AnyArray(Protocol):
    """A NumPy array, a PyTorch tensor on the CPU, a pyopencl array or an `Array`."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> object: ...


ArrayT = TypeVar("ArrayT", bound=AnyArray)
Operand: TypeAlias = AnyArray | ArrayLike
Type: TypeAlias = "str | type | np.dtype[Any] | torch.dtype"

_TYPES: dict[str, np.dtype[Any]] = {
    "f32": np.dtype(np.float32),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "i32": np.dtype(np.int32),
    "u8": np.dtype(np.uint8),
}
_FLOAT8 = np.dtype(ml_dtypes.float8_e4m3fn)
#: The values of C++'s DataType. 8-bit floats are packed from their bytes.
TYPE_NUMBERS = {dtype: number for number, dtype in enumerate(_TYPES.values())} | {_FLOAT8: 4}


@functools.cache
def device_type(dtype: Type) -> np.dtype[Any]:
    """What the device holds such values in. Takes the library's names, and NumPy's and PyTorch's types."""
    name = str(dtype).removeprefix("torch.")
    try:
        given = _TYPES[name] if name in _TYPES else np.dtype(dtype if isinstance(dtype, type | np.dtype) else name)
    except TypeError:
        given = None
    # NumPy's short codes count bytes, so "f8" would be float64.
    if given is None or (isinstance(dtype, str) and name not in (*_TYPES, given.name)):
        raise InvalidArgument(f"{dtype!r} is not a type such as 'f32', 'f16' or 'bf16'")
    given = given.newbyteorder("=")
    if given in TYPE_NUMBERS:
        return given
    if given == np.float64:
        return _TYPES["f32"]
    if given.kind in "biu":
        return _TYPES["i32"]
    raise InvalidArgument(f"the library has no type that holds {given}")


def _is_tensor(array: object) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def to_numpy(array: Operand) -> NDArray[Any]:
    """Shares the memory of an array or a tensor."""
    if hasattr(array, "base_data"):
        raise InvalidArgument("the array is on a device already")
    if not _is_tensor(array):
        return np.asarray(array)
    tensor = cast("torch.Tensor", array).detach()
    if not tensor.is_cpu:
        raise InvalidArgument(f"a tensor is on {tensor.device}; only CPU tensors can be copied")
    bits = {"torch.bfloat16": "int16", "torch.float8_e4m3fn": "uint8"}.get(str(tensor.dtype))
    if bits is None:
        return tensor.numpy()
    return tensor.view(getattr(sys.modules["torch"], bits)).numpy().view(device_type(tensor.dtype))


def _bytes_of(dense: NDArray[Any]) -> NDArray[np.uint8]:
    return dense.reshape(-1).view(np.uint8)


def _narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """Dense, in the device's type."""
    with np.errstate(over="ignore"):
        result = np.asarray(values, device_type(values.dtype), order="C")
    if values.dtype.itemsize >= 4 and values.dtype != result.dtype:
        lost = np.isinf(result) & np.isfinite(values) if values.dtype.kind == "f" else result != values
        if lost.any():
            raise InvalidArgument(f"an array holds {values[lost][0]}, which does not fit in {result.dtype}")
    return result


class Array:
    """A dense array on a stream's device, from `Stream.upload` or `Stream.empty`."""

    # The compiled module reads the same attributes of pyopencl's arrays.
    offset = 0
    events = ()

    def __init__(self, stream: Stream, buffer: _core.Buffer, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.stream = stream
        self.base_data = buffer
        self.shape = shape
        self.dtype = dtype
        self.strides = tuple(
            dtype.itemsize * math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape))
        )

    def get(self, out: AnyArray | None = None) -> NDArray[Any]:
        """Waits for its stream's earlier calls, and copies the array to the host: into `out`, or a new array."""
        host = np.empty(self.shape, self.dtype) if out is None else _writable(out)
        if host.shape != self.shape:
            raise InvalidArgument(f"out is {host.shape}, but the array is {self.shape}")
        if host.dtype == self.dtype and host.flags.c_contiguous:
            self.stream._native.read(self.base_data, _bytes_of(host))
        else:
            np.copyto(host, self.get())
        return host

    def __repr__(self) -> str:
        return f"gatefold.Array({self.shape}, {self.dtype}, on {self.stream.device!r})"


def _writable(array: AnyArray) -> NDArray[Any]:
    host = to_numpy(array) if isinstance(array, np.ndarray) or _is_tensor(array) else None
    if host is None or not host.flags.writeable:
        raise InvalidArgument(f"an output must be a writable array or tensor, which this {type(array).__name__} is not")
    return host


def _drain(native: _core.Stream) -> None:
    with contextlib.suppress(_core.DeviceError):
        native.finish()


class Stream:
    """A command queue on one device. Its calls run one after another, from any thread.

    `device` is an index, `gpu`, `cpu` or part of a name; by default `GATEFOLD_DEVICE`, or the strongest GPU, or a CPU.
    A pyopencl `queue` is used instead of a new one. A stream may run the layers of the one that it `shares` with.
    """

    def __init__(
        self, device: str | int = "", *, queue: pyopencl.CommandQueue | None = None, shares: Stream | None = None
    ) -> None:
        if queue is None and shares is None:
            if not isinstance(device, str | int):
                raise InvalidArgument(
                    f"device is {device!r}, not a string or an index; a pyopencl queue goes in queue="
                )
            self._native = _core.Stream.open(str(device))
        elif device != "":
            raise InvalidArgument("a queue or a stream to share with has its device already")
        elif queue is not None and not isinstance(queue, getattr(sys.modules.get("pyopencl"), "CommandQueue", ())):
            raise InvalidArgument(f"queue is {queue!r}, not a pyopencl.CommandQueue")
        else:
            self._native = _core.Stream.adopt(queue, shares._native if shares else None)
        self.queue = queue
        self.device = self._native.device
        # A driver that is still compiling may crash as the process exits.
        weakref.finalize(self, _drain, self._native)

    def finish(self) -> None:
        """Waits for everything on the queue."""
        self._native.finish()

    def upload(self, values: Operand) -> Array:
        """A copy on the device. float64 becomes float32, and booleans and integers other than uint8 become int32."""
        dense = _narrowed(to_numpy(values))
        return Array(self, self._native.buffer(dense.nbytes, _bytes_of(dense)), dense.shape, dense.dtype)

    def empty(self, shape: tuple[int, ...], dtype: Type = "f32") -> Array:
        """Uninitialised memory on the device."""
        held = device_type(dtype)
        if min(shape, default=0) < 0:
            raise InvalidArgument(f"the shape {shape} has a negative size")
        return Array(self, self._native.buffer(math.prod(shape) * held.itemsize, None), tuple(shape), held)

    def _stand_in(self, output: AnyArray, keeps: bool) -> Array:
        """Where the compiled module has a call write what belongs in a host array."""
        host = _writable(output)
        return self.upload(host) if keeps else self.empty(host.shape, host.dtype)

    def _result_like(self, model: ArrayT, shape: tuple[int, ...], dtype: Type | None = None) -> ArrayT:
        """A new array of the same kind as `model`, and by default of its type."""
        held = device_type(cast(Type, model.dtype) if dtype is None else dtype)
        result: object
        if isinstance(model, Array):
            result = self.empty(shape, held)
        elif hasattr(model, "base_data"):
            source = cast(Any, model)
            result = type(source)(self.queue or source.context, shape, held, allocator=source.allocator)
        elif _is_tensor(model):
            result = sys.modules["torch"].empty(shape, dtype=getattr(sys.modules["torch"], held.name), device="cpu")
        else:
            result = np.empty(shape, held)
        return cast(ArrayT, result)


@functools.cache
def default_stream() -> Stream:
    """The stream of every call that names none."""
    return Stream()


def stream_or(given: Stream | None, own: Stream | None = None) -> Stream:
    """The stream that a call names, or else its layer's, or else the default one."""
    if given is None:
        return own or default_stream()
    if not isinstance(given, Stream):
        raise InvalidArgument(f"stream is {given!r}, not a gatefold.Stream")
    return given


def shape_of(name: str, array: object, axes: str) -> tuple[int, ...]:
    """Refuses an array that does not have one axis for each letter of `axes`."""
    shape: tuple[int, ...] | None = getattr(array, "shape", None)
    if shape is None or len(shape) != len(axes):
        found = f"a {type(array).__name__}" if shape is None else str(list(shape))
        raise InvalidArgument(f"{name} is {found}, but must be an array [{', '.join(axes)}]")
    return shape


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_core.note_fork)
