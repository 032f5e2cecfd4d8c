"""`torch.nn`'s GRU, LSTM and RNN, computed on an OpenCL device. Tensors and parameters stay on the CPU.

The device is that of `gatefold.default_stream()`, unless a module's `stream` is set.
"""

# ruff: noqa: ANN401 (PyTorch leaves a function's context untyped)
from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.utils.rnn import PackedSequence

from gatefold._core import InvalidArgument
from gatefold.arrays import Stream, stream_or
from gatefold.recurrent import CellWeights, Gru, Lstm, Recurrent, Rnn

__all__ = ["GRU", "LSTM", "RNN"]

_NO_EXPORT = "gatefold.torch cannot be traced, scripted or exported; load the state_dict into torch.nn's module"


def _cells(module: nn.RNNBase, flat: Sequence[Tensor | None]) -> list[CellWeights]:
    """From tensors in the order of the module's parameters."""
    roles = ["input", "recurrent", *["bias", "recurrent_bias"] * module.bias, *["projection"] * (module.proj_size > 0)]
    starts = range(0, len(flat), len(roles))
    return [CellWeights(**dict(zip(roles, flat[start:], strict=False))) for start in starts]


@dataclass
class _Packed:
    layer: Recurrent
    weights: list[Tensor]  #: Copies, since a change through `.data` or NumPy leaves no other trace.

    def holds(self, weights: Sequence[Tensor], stream: Stream) -> bool:
        pairs = zip(self.weights, weights, strict=True)
        return self.layer.stream is stream and all(a.dtype == b.dtype and torch.equal(a, b) for a, b in pairs)


# Kept apart from the modules, which may be copied and pickled. The inner key is a range of layers.
_packed: weakref.WeakKeyDictionary[nn.Module, dict[range, _Packed]] = weakref.WeakKeyDictionary()


class _Pass(torch.autograd.Function):
    """A training pass. It keeps its layer, so the weights may change before `backward`."""

    @staticmethod
    def forward(
        ctx: Any,
        module: nn.RNNBase,
        layer: Recurrent,
        lengths: Tensor | None,
        x: Tensor,
        h0: Tensor | None,
        c0: Tensor | None,
        *weights: Tensor,
    ) -> tuple[Tensor, ...]:
        ctx.set_materialize_grads(False)
        ctx.module, ctx.layer, ctx.lengths = module, layer, lengths
        ctx.x, ctx.workspace = layer.stream.upload(x), layer.workspace(x.shape[0], x.shape[1])
        ctx.shapes = [None if each is None else each.shape for each in (x, h0, c0, *weights)]
        ctx.dtype = x.dtype
        outputs = layer.run(ctx.x, h0, c0, lengths=lengths, workspace=ctx.workspace)
        types = (x.dtype, torch.float32, torch.float32)
        results = tuple(
            torch.empty(each.shape, dtype=dtype, device="cpu") for each, dtype in zip(outputs, types, strict=False)
        )
        for output, result in zip(outputs, results, strict=True):
            output.get(result)
        return results

    @staticmethod
    def backward(ctx: Any, *given: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise InvalidArgument("gatefold.torch has no second derivatives, so create_graph=True is not supported")
        results = [
            torch.empty(shape, dtype=ctx.dtype if index == 0 else torch.float32, device="cpu") if needed else None
            for index, (shape, needed) in enumerate(zip(ctx.shapes, ctx.needs_input_grad[3:], strict=True))
        ]
        ctx.layer.backward(
            ctx.x,
            ctx.workspace,
            lengths=ctx.lengths,
            **dict(zip(("dy", "dh_n", "dc_n"), given, strict=False)),
            dx=results[0],
            dh0=results[1],
            dc0=results[2],
            weights=_cells(ctx.module, results[3:]),
        )
        return None, None, None, *results


def _pad(packed: PackedSequence) -> tuple[Tensor, Tensor]:
    """The steps as [T, N, I], longest row first, and which of them are there."""
    present = torch.arange(int(packed.batch_sizes[0])) < packed.batch_sizes[:, None]
    return packed.data.new_zeros(*present.shape, packed.data.shape[1]).index_put((present,), packed.data), present


class _OnDevice(nn.RNNBase):
    stream: Stream | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in nn.RNNBase.__getstate__(self).items() if name != "stream"}

    def __prepare_scriptable__(self) -> None:
        raise InvalidArgument(_NO_EXPORT)

    @property
    def _dtype(self) -> torch.dtype:
        return cast(Tensor, self._flat_weights[0]).dtype

    def _pack(self, layers: range, weights: Sequence[Tensor]) -> Recurrent:
        stream = stream_or(self.stream)
        known = _packed.setdefault(self, {})
        if layers not in known or not known[layers].holds(weights, stream):
            layer = {"GRU": Gru, "LSTM": Lstm}.get(self.mode, Rnn)(
                _cells(self, weights),
                dtype=weights[0].dtype,
                direction="bidirectional" if self.bidirectional else "forward",
                activation="relu" if self.mode == "RNN_RELU" else "tanh",
                stream=stream,
            )
            known[layers] = _Packed(layer, [weight.detach().clone() for weight in weights])
        return known[layers].layer

    def _run_stack(self, x: Tensor, states: Sequence[Tensor], lengths: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        """On time-major data. Dropout cuts the stack into single layers."""
        together = 1 if self.training and self.dropout > 0 else self.num_layers
        each, directions = len(self._flat_weights) // self.num_layers, 1 + self.bidirectional
        finals = []
        for first in range(0, self.num_layers, together):
            last = first + together
            weights = cast(list[Tensor], self._flat_weights[first * each : last * each])
            layer = self._pack(range(first, last), weights)
            own = [state[first * directions : last * directions] for state in states]
            h0, c0, *_ = *own, None, None
            if first > 0:
                x = nn.functional.dropout(x, self.dropout)
            if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (x, *own, *weights)):
                x, *final = cast(Any, _Pass).apply(self, layer, lengths, x, h0, c0, *weights)
            else:
                x, *final = layer.run(x, h0, c0, lengths=lengths)
            finals.append(final)
        return x, [torch.cat(parts).to(x.dtype) for parts in zip(*finals, strict=True)]

    def _check(self, x: Tensor, states: Sequence[Tensor], batch_sizes: Tensor | None) -> None:
        if torch._C._is_tracing() or torch.compiler.is_exporting():
            raise InvalidArgument(_NO_EXPORT)
        if torch._C._are_functorch_transforms_active():
            raise InvalidArgument("gatefold.torch does not support vmap, grad and torch.func's other transforms")
        self._update_flat_weights()
        for tensor in (x, *states, *cast(list[Tensor], self._flat_weights)):
            if not tensor.is_cpu:
                raise InvalidArgument(f"gatefold.torch takes CPU tensors and parameters, not ones on {tensor.device}")
            if forward_ad.unpack_dual(tensor).tangent is not None:
                raise InvalidArgument("gatefold.torch has no forward-mode derivatives")
            if tensor.dtype not in (torch.float32, torch.float16, torch.bfloat16):
                raise InvalidArgument(f"gatefold.torch computes in float32, float16 or bfloat16, not in {tensor.dtype}")
        if states:
            self.check_forward_args(x, cast(Tensor, states if self.mode == "LSTM" else states[0]), batch_sizes)
        else:
            self.check_input(x, batch_sizes)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _forward(
        self, input: Tensor | PackedSequence, states: Sequence[Tensor]
    ) -> tuple[Tensor | PackedSequence, list[Tensor]]:
        if isinstance(input, PackedSequence):
            self._check(input.data, states, input.batch_sizes)
            x, present = _pad(input)
            initial = [nn.RNNBase.permute_hidden(self, state, input.sorted_indices) for state in states]
            y, finals = self._run_stack(x.to(self._dtype), initial, present.sum(0))
            output = PackedSequence(y[present], input.batch_sizes, input.sorted_indices, input.unsorted_indices)
            return output, [nn.RNNBase.permute_hidden(self, state, input.unsorted_indices) for state in finals]
        if input.dim() == 2:
            batch_axis = 0 if self.batch_first else 1
            batched, finals = self._forward(input.unsqueeze(batch_axis), [state.unsqueeze(1) for state in states])
            return cast(Tensor, batched).squeeze(batch_axis), [state.squeeze(1) for state in finals]
        self._check(input, states, None)
        x = input.to(self._dtype)  # They differ only under autocast.
        y, finals = self._run_stack(x.transpose(0, 1) if self.batch_first else x, states, None)
        return y.transpose(0, 1) if self.batch_first else y, finals


class GRU(_OnDevice, nn.GRU):
    """As `torch.nn.GRU`."""

    def forward(self, input: Tensor | PackedSequence, hx: Tensor | None = None) -> tuple[Any, Tensor]:
        y, (h_n,) = self._forward(input, [] if hx is None else [hx])
        return y, h_n


class LSTM(_OnDevice, nn.LSTM):
    """As `torch.nn.LSTM`."""

    def forward(
        self, input: Tensor | PackedSequence, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Any, tuple[Tensor, Tensor]]:
        y, (h_n, c_n) = self._forward(input, [] if hx is None else [hx[0], hx[1]])
        return y, (h_n, c_n)


class RNN(_OnDevice, nn.RNN):
    """As `torch.nn.RNN`."""

    def forward(self, input: Tensor | PackedSequence, hx: Tensor | None = None) -> tuple[Any, Tensor]:
        y, (h_n,) = self._forward(input, [] if hx is None else [hx])
        return y, h_n
