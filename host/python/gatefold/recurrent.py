"""Recurrent layers, for T steps, N batch rows, input width I, hidden size H, L layers and D directions."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from gatefold import _core
from gatefold._core import InvalidArgument
from gatefold.arrays import AnyArray, Array, ArrayT, Operand, Stream, Type, device_type, shape_of, stream_or


@dataclass(frozen=True, eq=False)
class CellWeights:
    """One layer and direction, or its gradients, in the shapes and gate order of a framework."""

    input: AnyArray | None
    recurrent: AnyArray | None
    bias: AnyArray | None = None
    recurrent_bias: AnyArray | None = None
    peepholes: AnyArray | None = None
    projection: AnyArray | None = None


class Recurrent:
    """Packed weights: a `Gru`, an `Lstm`, an `Rnn`, or a layer from a checkpoint or a model.

    Each output is written into the array that is given for it, or else into a new one like `x`. New states are f32.
    """

    def __init__(self, native: _core.Layer, dtype: Type, stream: Stream) -> None:
        self._native = native
        self.stream = stream
        self.dtype = device_type(dtype)
        self.cell = native.cell
        self.batch_first = native.batch_first
        self.input_size = native.input_size
        self.hidden_size = native.hidden_size
        self.state_size = native.state_size  #: The width of h: that of an LSTM's projection, or else H
        self.output_size = native.output_size
        self.layers = native.layers
        self.directions = native.directions
        #: What stands for `h0`, `c0` or `lengths` in a call that gives none: the constants of an imported model.
        self.defaults: dict[str, AnyArray] = {}

    def _new_states(
        self, x: ArrayT, batch: int, h_n: ArrayT | None, c_n: ArrayT | None, state_rows: Operand | None, stream: Stream
    ) -> tuple[ArrayT, ...]:
        def state(name: str, given: ArrayT | None, width: int) -> ArrayT:
            if given is None and state_rows is not None:
                raise InvalidArgument(f"state_rows writes some rows of {name}, so {name} must be given")
            shape = (self.layers * self.directions, batch, width)
            return stream._result_like(x, shape, "f32") if given is None else given

        if self.cell != "lstm":
            return (state("h_n", h_n, self.state_size),)
        return state("h_n", h_n, self.state_size), state("c_n", c_n, self.hidden_size)

    def _outputs(
        self,
        x: ArrayT,
        axes: str,
        y: ArrayT | None,
        h_n: ArrayT | None,
        c_n: ArrayT | None,
        state_rows: Operand | None,
        stream: Stream,
    ) -> tuple[ArrayT, ...]:
        if self.cell != "lstm" and c_n is not None:
            raise InvalidArgument("c_n is given, but only an LSTM has that state")
        if y is not None and h_n is not None and (c_n is not None or self.cell != "lstm"):
            return (y, h_n) if c_n is None else (y, h_n, c_n)
        shape = shape_of("x", x, axes)
        if y is None:
            y = stream._result_like(x, (*shape[:-1], self.output_size), self.dtype)
        return y, *self._new_states(x, shape[axes.index("N")], h_n, c_n, state_rows, stream)

    def run(
        self,
        x: ArrayT,
        h0: Operand | None = None,
        c0: Operand | None = None,
        *,
        lengths: Operand | None = None,
        mask: Operand | None = None,
        resets: Operand | None = None,
        attention: Operand | None = None,
        state_rows: Operand | None = None,
        y: ArrayT | None = None,
        h_n: ArrayT | None = None,
        c_n: ArrayT | None = None,
        workspace: AnyArray | None = None,
        stream: Stream | None = None,
    ) -> tuple[ArrayT, ...]:
        """Returns `y`, `h_n` and, for an LSTM, `c_n`. `x` is [T, N, I], or [N, T, I] if the layer is `batch_first`.

        With a `workspace` it is a training pass, which `backward` may follow.
        """
        stream = stream_or(stream, self.stream)
        outputs = self._outputs(x, "NTI" if self.batch_first else "TNI", y, h_n, c_n, state_rows, stream)
        self._native.run(
            stream,
            x=x,
            y=outputs[0],
            h_n=outputs[1],
            c_n=outputs[2] if self.cell == "lstm" else None,
            h0=self.defaults.get("h0") if h0 is None else h0,
            c0=self.defaults.get("c0") if c0 is None else c0,
            lengths=self.defaults.get("lengths") if lengths is None else lengths,
            mask=mask,
            resets=resets,
            attention=attention,
            state_rows=state_rows,
            workspace=workspace,
        )
        return outputs

    __call__ = run

    def step(
        self,
        x: ArrayT,
        h0: Operand | None = None,
        c0: Operand | None = None,
        *,
        mask: Operand | None = None,
        resets: Operand | None = None,
        attention: Operand | None = None,
        state_rows: Operand | None = None,
        y: ArrayT | None = None,
        h_n: ArrayT | None = None,
        c_n: ArrayT | None = None,
        stream: Stream | None = None,
    ) -> tuple[ArrayT, ...]:
        """`run` without the time axis: `x` is [N, I]."""
        stream = stream_or(stream, self.stream)
        outputs = self._outputs(x, "NI", y, h_n, c_n, state_rows, stream)
        self._native.step(
            stream,
            x=x,
            y=outputs[0],
            h_n=outputs[1],
            c_n=outputs[2] if self.cell == "lstm" else None,
            h0=self.defaults.get("h0") if h0 is None else h0,
            c0=self.defaults.get("c0") if c0 is None else c0,
            mask=mask,
            resets=resets,
            attention=attention,
            state_rows=state_rows,
        )
        return outputs

    def workspace(self, steps: int, batch: int) -> Array:
        """Device memory for what a training pass keeps."""
        return self.stream.empty((steps, batch, self._native.workspace_width), self.dtype)

    def backward(
        self,
        x: AnyArray,
        workspace: AnyArray,
        *,
        lengths: Operand | None = None,
        mask: Operand | None = None,
        resets: Operand | None = None,
        state_rows: Operand | None = None,
        dy: Operand | None = None,
        dh_n: Operand | None = None,
        dc_n: Operand | None = None,
        dx: AnyArray | None = None,
        dh0: AnyArray | None = None,
        dc0: AnyArray | None = None,
        weights: Sequence[CellWeights] = (),
        accumulate: bool = False,
        stream: Stream | None = None,
    ) -> None:
        """Follows a training pass on the same inputs, and writes those of `dx`, `dh0`, `dc0` and `weights` it is given.

        An absent `dy`, `dh_n` or `dc_n` is zero. The weights' gradients are f32, and `accumulate` adds to them.
        """
        self._native.backward(
            stream_or(stream, self.stream),
            x=x,
            workspace=workspace,
            lengths=self.defaults.get("lengths") if lengths is None else lengths,
            mask=mask,
            resets=resets,
            state_rows=state_rows,
            dy=dy,
            dh_n=dh_n,
            dc_n=dc_n,
            dx=dx,
            dh0=dh0,
            dc0=dc0,
            weights=weights,
            accumulate=accumulate,
        )

    def repack(self, weights: Sequence[CellWeights], *, stream: Stream | None = None) -> None:
        """Takes new values for weights of the same shapes."""
        self._native.repack(stream_or(stream, self.stream), weights=weights)


class _FromWeights(Recurrent):
    _cell: ClassVar[str]

    def __init__(
        self,
        weights: Sequence[CellWeights],
        *,
        dtype: Type = "f32",
        layout: Literal["pytorch", "onnx", "keras", "onednn"] = "pytorch",
        direction: Literal["forward", "reverse", "bidirectional"] = "forward",
        merge: Literal["concat", "sum"] = "concat",
        batch_first: bool = False,
        linear_before_reset: bool | None = None,
        gate_activation: str = "sigmoid",
        activation: str = "tanh",
        clip: float | None = None,
        stream: Stream | None = None,
    ) -> None:
        """`weights` has an entry for each layer and direction, layer by layer, forward first.

        An activation is `sigmoid`, `tanh`, `relu` or `hard_sigmoid:SLOPE`.
        """
        stream = stream_or(stream)
        native = _core.Layer.make(
            stream,
            cell=self._cell,
            weights=weights,
            dtype=device_type(dtype),
            layout=layout,
            direction=direction,
            merge=merge,
            batch_first=batch_first,
            linear_before_reset=linear_before_reset,
            gate_activation=gate_activation,
            activation=activation,
            clip=clip,
        )
        super().__init__(native, dtype, stream)


class Gru(_FromWeights):
    _cell = "gru"


class Lstm(_FromWeights):
    _cell = "lstm"


class Rnn(_FromWeights):
    _cell = "rnn"


def load_recurrent(
    checkpoint: str | os.PathLike[str] | bytes,
    *,
    prefix: str = "",
    dtype: Type = "f32",
    batch_first: bool | None = None,
    reverse: bool | None = None,
    merge: Literal["concat", "sum"] | None = None,
    linear_before_reset: bool | None = None,
    gate_activation: str | None = None,
    activation: str | None = None,
    clip: float | None = None,
    stream: Stream | None = None,
) -> Recurrent:
    """A layer from a safetensors file, or from its contents. The options are for what the file does not record."""
    stream = stream_or(stream)
    native = _core.Layer.load(
        stream,
        os.fspath(checkpoint),
        prefix=prefix,
        dtype=device_type(dtype),
        batch_first=batch_first,
        reverse=reverse,
        merge=merge,
        linear_before_reset=linear_before_reset,
        gate_activation=gate_activation,
        activation=activation,
        clip=clip,
    )
    return Recurrent(native, dtype, stream)
