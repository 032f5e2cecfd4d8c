"""Finds an ONNX model's nodes, in subgraphs too, and the values that are known before it runs."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx.reference import ReferenceEvaluator

from gatefold._core import InvalidArgument

#: Where each value that a graph can see comes from. None stands for an input.
Scope: TypeAlias = ChainMap[str, onnx.NodeProto | onnx.TensorProto | None]

_RANDOM = ("Random", "Bernoulli", "Multinomial")


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def walk(graph: onnx.GraphProto, outer: Scope) -> Iterator[tuple[onnx.NodeProto, Scope]]:
    scope = outer.new_child({value.name: None for value in graph.input})
    scope.update({tensor.name: tensor for tensor in graph.initializer})
    scope.update({name: node for node in graph.node for name in node.output})
    for node in graph.node:
        yield node, scope
        for subgraph in _subgraphs(node):
            yield from walk(subgraph, scope)


def _needs(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and what its subgraphs take from outside."""
    names = list(node.input)
    for subgraph in _subgraphs(node):
        names += [name for inner, scope in walk(subgraph, ChainMap()) for name in inner.input if name not in scope]
    return [name for name in names if name]


class Constants:
    """Evaluates only the nodes that a value depends on, with the onnx package's own operators."""

    def __init__(self, model: onnx.ModelProto, scope: Scope, inputs: Mapping[str, ArrayLike]) -> None:
        self._opsets = {entry.domain: entry.version for entry in model.opset_import}
        self._scope = scope
        self._values: dict[str, NDArray[Any] | None] = {name: np.asarray(value) for name, value in inputs.items()}

    def get(self, name: str) -> NDArray[Any] | None:
        """None if the value is known only when the model runs."""
        # A stack of its own, since a state may depend on thousands of nodes.
        stack, begun = [name], set()
        while stack:
            current = stack[-1]
            source = self._scope.get(current)
            if current in self._values:
                stack.pop()
            elif not isinstance(source, onnx.NodeProto):
                self._values[current] = None if source is None else onnx.numpy_helper.to_array(source)
            elif current not in begun:
                begun.add(current)
                stack += [need for need in _needs(source) if need not in begun]
            else:
                self._evaluate(source)
        return self._values[name]

    def _evaluate(self, node: onnx.NodeProto) -> None:
        feeds = {name: self._values.get(name) for name in _needs(node)}
        outputs = [name for name in node.output if name]
        if node.op_type.startswith(_RANDOM) or any(value is None for value in feeds.values()):
            self._values.update(dict.fromkeys(outputs))
            return
        ports = [[onnx.ValueInfoProto(name=name) for name in names] for names in (feeds, outputs)]
        graph = onnx.helper.make_graph([node], "constant", ports[0], ports[1])
        try:
            results = ReferenceEvaluator(graph, opsets=self._opsets).run(None, feeds)
        except Exception as error:
            raise InvalidArgument(
                f"the {node.op_type} node that makes {outputs[0]} cannot be folded: {error}"
            ) from error
        self._values.update(zip(outputs, map(np.asarray, results), strict=True))
