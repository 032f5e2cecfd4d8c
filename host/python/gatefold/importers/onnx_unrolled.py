"""Rolls up what PyTorch's default export makes of an nn.RNN: for each step, `h = f((h @ R + b) + (x @ W + c)[t])`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from gatefold.importers.onnx_constants import Constants, Scope

_SELECTIONS = ("Slice", "Squeeze", "Split", "Gather")


class _Affine(NamedTuple):
    source: str
    matrix: str
    bias: str


class _Direction(NamedTuple):
    layer: tuple[str, str, tuple[int, ...]]  #: Its input, activation and size
    reverse: bool
    weights: tuple[NDArray[Any], ...]  #: W, R and B


def _inputs(scope: Scope, name: str, *ops: str) -> list[str]:
    """Those of the node that makes a value, if it is one of these."""
    node = scope.get(name)
    return list(node.input) if isinstance(node, onnx.NodeProto) and node.op_type in ops else []


def _affine(scope: Scope, name: str) -> _Affine | None:
    product, bias = _inputs(scope, name, "Add") or (name, "")
    factors = _inputs(scope, product, "MatMul")
    return _Affine(factors[0], factors[1], bias) if factors else None


def _read(model: onnx.ModelProto, scope: Scope, steps: list[onnx.NodeProto]) -> _Direction | None:
    """None unless all steps have the same weights, and take the frames in order from a start that can be expressed."""
    first, *sums = (_inputs(scope, step.input[0], "Add") or ["", step.input[0]] for step in steps)
    projected = first[1]
    while selection := _inputs(scope, projected, *_SELECTIONS):
        projected = selection[0]
    of_input, of_states = _affine(scope, projected), [_affine(scope, terms[0]) for terms in sums]
    if of_input is None or of_states[0] is None or len({each and each[1:] for each in of_states}) > 1:
        return None
    constants = Constants(model, scope, {})
    w, r = constants.get(of_input.matrix), constants.get(of_states[0].matrix)
    if w is None or r is None or w.ndim != 2 or r.shape != (w.shape[1],) * 2:
        return None
    c, b = (constants.get(each.bias) if each.bias else np.zeros_like(r[0]) for each in (of_input, of_states[0]))
    if c is None or b is None or not c.shape == b.shape == r.shape[1:]:
        return None
    # The exporter folds a constant h0 into the first step, from which only zeros can be recovered.
    start = constants.get(first[0]) if first[0] else np.zeros_like(b)
    from_h0 = _affine(scope, first[0])
    if not (from_h0 and from_h0[1:] == of_states[0][1:] if start is None else (start == b).all()):
        return None

    probe = np.arange(len(steps) * 2 * len(b)).reshape(len(steps), 2, -1)
    selected = Constants(model, scope, {projected: probe})
    frames = [np.asarray(selected.get(terms[1])).tolist() for terms in (first, *sums)]
    if probe.tolist() not in (frames, frames[::-1]):
        return None
    layer = (of_input.source, steps[0].op_type, w.shape)
    return _Direction(layer, frames != probe.tolist(), (w.T, r.T, np.concatenate([c, b])))


def rolled_up(model: onnx.ModelProto, scope: Scope) -> Iterator[tuple[onnx.NodeProto, Scope]]:
    """An RNN node for each layer of the main graph, with a scope that holds its weights."""
    chains: dict[str, list[onnx.NodeProto]] = {}  # By their latest state
    for node in model.graph.node:
        if node.op_type in ("Tanh", "Relu"):
            terms = _inputs(scope, node.input[0], "Add")
            state = _affine(scope, terms[0]) if terms else None
            follows = state and state.source in chains and chains[state.source][0].op_type == node.op_type
            chains[node.output[0]] = [*(chains.pop(state.source) if state and follows else []), node]

    layers: list[list[_Direction]] = []
    for found in filter(None, (_read(model, scope, steps) for steps in chains.values() if len(steps) > 1)):
        if found.reverse and layers and [each[:2] for each in layers[-1]] == [(found.layer, False)]:
            layers[-1].append(found)
        else:
            layers.append([found])
    for layer in layers:
        source, activation, _ = layer[0].layer
        names = [f"{source}/{role}" for role in "WRB"]
        direction = "bidirectional" if len(layer) == 2 else "reverse" if layer[0].reverse else "forward"
        node = onnx.helper.make_node("RNN", [source, *names], [], direction=direction, activations=[activation] * 2)
        weights = (
            onnx.numpy_helper.from_array(np.stack(parts))
            for parts in zip(*(each.weights for each in layer), strict=True)
        )
        yield node, scope.new_child(dict(zip(names, weights, strict=True)))
