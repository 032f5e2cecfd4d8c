"""The mixture-of-experts layer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from gatefold import _core
from gatefold.arrays import AnyArray, ArrayT, Operand, Stream, shape_of, stream_or
from gatefold.packed import StoredMatrix, as_stored

Matrices: TypeAlias = StoredMatrix | AnyArray


@dataclass(frozen=True, eq=False)
class Router:
    """Chooses each token's `top_k` experts by the scores of `x @ weights.T + bias`."""

    weights: AnyArray  #: [E, H]
    top_k: int
    bias: AnyArray | None = None
    choice_bias: AnyArray | None = None  #: Added to the scores for the choice, but not for the weights
    scoring: Literal["softmax", "sigmoid"] = "softmax"
    renormalise: bool = True
    groups: int = 1
    top_groups: int = 1
    scale: float = 1


def _matrices(gate_up: Matrices | tuple[Matrices, Matrices], down: Matrices) -> dict[str, StoredMatrix | None]:
    if isinstance(gate_up, tuple):
        return {"gate": as_stored(gate_up[0]), "up": as_stored(gate_up[1]), "down": as_stored(down)}
    return {"gate_up": as_stored(gate_up), "down": as_stored(down)}


class ExpertLayer:
    """`y = sum over a token's experts e of weight * (down[e] @ activation(gate_up[e] @ x + bias) + down_bias[e])`

    `gate_up` is [E, 2 I, H], or a pair of [E, I, H], and `down` is [E, H, I]. With `experts` there is room for so many.
    """

    def __init__(
        self,
        gate_up: Matrices | tuple[Matrices, Matrices],
        down: Matrices,
        router: Router | None = None,
        *,
        gate_up_bias: AnyArray | None = None,
        down_bias: AnyArray | None = None,
        interleaved: bool = False,
        activation: Literal["swiglu", "clamped_swiglu"] = "swiglu",
        clamp: tuple[float, float] | None = None,
        experts: int | None = None,
        stream: Stream | None = None,
    ) -> None:
        self.stream = stream_or(stream)
        self._interleaved = interleaved
        self._native = _core.ExpertLayer.make(
            self.stream,
            **_matrices(gate_up, down),
            router=router,
            gate_up_bias=gate_up_bias,
            down_bias=down_bias,
            interleaved=interleaved,
            activation=activation,
            clamp=clamp,
            experts=experts,
        )
        self.nbytes = self._native.bytes

    def fill(
        self,
        first_expert: int,
        gate_up: Matrices | tuple[Matrices, Matrices],
        down: Matrices,
        *,
        gate_up_bias: AnyArray | None = None,
        down_bias: AnyArray | None = None,
    ) -> None:
        """Packs more experts, from `first_expert` on."""
        self._native.fill(
            self.stream,
            first_expert,
            **_matrices(gate_up, down),
            gate_up_bias=gate_up_bias,
            down_bias=down_bias,
            interleaved=self._interleaved,
        )

    def run(
        self,
        x: ArrayT,
        expert_ids: Operand | None = None,
        weights: Operand | None = None,
        *,
        y: ArrayT | None = None,
        stream: Stream | None = None,
    ) -> ArrayT:
        """`x` is [tokens, H]. `expert_ids` and `weights`, both [tokens, top_k], replace the router's choices."""
        stream = stream_or(stream, self.stream)
        if y is None:
            y = stream._result_like(x, shape_of("x", x, "TH"))
        self._native.run(stream, x=x, y=y, expert_ids=expert_ids, weights=weights)
        return y

    __call__ = run
