"""Matrix products and sums.

Each function writes its result into the output that it is given, or else into a new array like its first argument.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from gatefold import _core
from gatefold._core import InvalidArgument
from gatefold.arrays import AnyArray, ArrayT, Operand, Stream, shape_of, stream_or
from gatefold.packed import PackedMatrix

Activation: TypeAlias = Literal["none", "relu", "sigmoid", "tanh", "gelu", "silu", "swiglu", "clamped_swiglu"]


def _columns(b: AnyArray | PackedMatrix, axes: str, activation: Activation) -> int:
    columns = b.shape[-1] if isinstance(b, PackedMatrix) else shape_of("b", b, axes)[-1]
    return columns // 2 if activation in ("swiglu", "clamped_swiglu") else columns


def _split(
    b: AnyArray | PackedMatrix, stream: Stream | None
) -> tuple[AnyArray | None, _core.PackedMatrix | None, Stream]:
    if isinstance(b, PackedMatrix):
        return None, b._native, stream_or(stream, b.stream)
    return b, None, stream_or(stream)


def gemm(
    a: ArrayT,
    b: AnyArray | PackedMatrix,
    *,
    c: AnyArray | None = None,
    d: ArrayT | None = None,
    alpha: float = 1,
    beta: float = 1,
    bias: Operand | None = None,
    activation: Activation = "none",
    clamp: tuple[float, float] | None = None,
    stream: Stream | None = None,
) -> ArrayT:
    """`d = activation(alpha * a @ b + beta * c + bias)`. `clamp` is the limit and slope of `clamped_swiglu`."""
    dense, packed, stream = _split(b, stream)
    if d is None:
        d = stream._result_like(
            a, (shape_of("a", a, "MK")[0], _columns(b, "KN", activation)), getattr(c, "dtype", None)
        )
    _core.gemm(
        stream,
        a=a,
        b=dense,
        packed_b=packed,
        c=c,
        d=d,
        alpha=alpha,
        beta=beta,
        bias=bias,
        activation=activation,
        clamp=clamp,
    )
    return d


def ragged_gemm(
    a: ArrayT,
    b: AnyArray | PackedMatrix,
    offsets: Operand | None,
    *,
    c: AnyArray | None = None,
    d: ArrayT | None = None,
    alpha: float = 1,
    beta: float = 1,
    bias: Operand | None = None,
    activation: Activation = "none",
    clamp: tuple[float, float] | None = None,
    gather: AnyArray | None = None,
    scatter: Operand | None = None,
    row_scale: Operand | None = None,
    stream: Stream | None = None,
) -> ArrayT:
    """`d = row_scale * activation(alpha * a @ b[g] + beta * c + bias[g])`, where group g's rows end at `offsets[g]`."""
    dense, packed, stream = _split(b, stream)
    if d is None:
        if scatter is not None:
            raise InvalidArgument("scatter writes some rows of d, so d must be given")
        rows = shape_of("a", a, "MK")[0] if gather is None else shape_of("gather", gather, "M")[0]
        d = stream._result_like(a, (rows, _columns(b, "GKN", activation)), getattr(c, "dtype", None))
    _core.ragged_gemm(
        stream,
        a=a,
        b=dense,
        packed_b=packed,
        offsets=offsets,
        c=c,
        d=d,
        alpha=alpha,
        beta=beta,
        bias=bias,
        activation=activation,
        clamp=clamp,
        gather=gather,
        scatter=scatter,
        row_scale=row_scale,
    )
    return d


def listed_gemm(
    a: Sequence[ArrayT],
    b: Sequence[AnyArray],
    *,
    c: Sequence[AnyArray | None] | None = None,
    d: Sequence[ArrayT] | None = None,
    alpha: float = 1,
    beta: float = 1,
    stream: Stream | None = None,
) -> list[ArrayT]:
    """`d[i] = alpha * a[i] @ b[i] + beta * c[i]`, for products of any sizes."""
    stream = stream_or(stream)
    c = [None] * len(a) if c is None else c
    if any(len(each) != len(a) for each in (b, c, a if d is None else d)):
        raise InvalidArgument(f"a has {len(a)} groups, and b, c and d must have as many")
    if d is None:
        d = [
            stream._result_like(
                left, (shape_of("a", left, "MK")[0], _columns(right, "KN", "none")), getattr(added, "dtype", None)
            )
            for left, right, added in zip(a, b, c, strict=True)
        ]
    _core.listed_gemm(
        stream, [{"a": a[i], "b": b[i], "c": c[i], "d": d[i], "alpha": alpha, "beta": beta} for i in range(len(a))]
    )
    return list(d)


def depth_gemm(
    a: ArrayT,
    b: AnyArray,
    offsets: AnyArray,
    *,
    c: AnyArray | None = None,
    d: ArrayT | None = None,
    alpha: float = 1,
    beta: float = 1,
    stream: Stream | None = None,
) -> ArrayT:
    """`d[g] = alpha * a[:, k] @ b[k, :] + beta * c[g]`, where group g's range k of the depth ends at `offsets[g]`."""
    stream = stream_or(stream)
    if d is None:
        shape = (*shape_of("offsets", offsets, "G"), shape_of("a", a, "MK")[0], _columns(b, "KN", "none"))
        d = stream._result_like(a, shape, getattr(c, "dtype", None))
    _core.depth_gemm(stream, a=a, b=b, offsets=offsets, c=c, d=d, alpha=alpha, beta=beta)
    return d


def sum(
    inputs: Sequence[ArrayT], scales: Sequence[float] = (), *, y: ArrayT | None = None, stream: Stream | None = None
) -> ArrayT:
    """`y = scales[0] * inputs[0] + scales[1] * inputs[1] + ...`, added in f32. Without scales, each is one."""
    stream = stream_or(stream)
    if y is None:
        if len(inputs) == 0 or not hasattr(inputs[0], "shape"):
            raise InvalidArgument("inputs must hold at least one array")
        y = stream._result_like(inputs[0], inputs[0].shape)
    _core.sum(stream, inputs=inputs, scales=scales, y=y)
    return y
