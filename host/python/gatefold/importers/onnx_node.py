"""Reads an ONNX model's GRU, LSTM or RNN node."""

import os
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from numpy.typing import ArrayLike

from gatefold._core import InvalidArgument
from gatefold.importers.layer import Description
from gatefold.importers.onnx_constants import Constants, Scope, walk
from gatefold.importers.onnx_unrolled import rolled_up

_ACTIVATIONS = {"GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"], "RNN": ["tanh"]}
_INPUTS = ("X", "W", "R", "B", "lengths", "h0", "c0", "P")
_DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}


def _find(model: onnx.ModelProto, wanted: str | int | None) -> tuple[onnx.NodeProto, Scope]:
    nodes = list(walk(model.graph, ChainMap()))
    found = [(node, scope) for node, scope in nodes if node.op_type in _ACTIVATIONS and node.domain in ("", "ai.onnx")]
    found += rolled_up(model, nodes[0][1]) if nodes else []
    if not found:
        raise InvalidArgument(
            "the model has no GRU, LSTM or RNN node. Quantisers replace them. PyTorch unrolls an nn.RNN, which loses "
            "weights if it has one step or a constant h0; export that with dynamo=False, or use from_torch"
        )
    matches = [each for index, each in enumerate(found) if wanted in (None, index, each[0].name)]
    if len(matches) != 1:
        choices = ", ".join(f"{index} or {node.name!r} ({node.op_type})" for index, (node, _) in enumerate(found))
        raise InvalidArgument(f"node is {wanted!r}, but must choose one of the model's recurrent nodes: {choices}")
    return matches[0]


def _take_activations(op: str, attributes: dict[str, Any], directions: int) -> dict[str, str]:
    count = len(_ACTIVATIONS[op])
    given = [name.decode() for name in attributes.pop("activations", [])] or _ACTIVATIONS[op] * directions
    # The functions that have parameters take them from these lists in turn.
    alphas, betas = iter(attributes.pop("activation_alpha", [])), iter(attributes.pop("activation_beta", []))
    words = []
    for name in given:
        if name.lower() in ("sigmoid", "tanh", "relu"):
            words.append(name.lower())
        elif name.lower() != "hardsigmoid":
            raise InvalidArgument(f"the activation {name} is not Sigmoid, Tanh, Relu or HardSigmoid")
        elif (beta := next(betas, 0.5)) != 0.5:
            raise InvalidArgument(f"a HardSigmoid's activation_beta is {beta}, not 0.5")
        else:
            words.append(f"hard_sigmoid:{next(alphas, 0.2)}")
    # The specification's default for an RNN has two entries, whatever its direction.
    if len(words) != count * directions and (op, len(words)) != ("RNN", 2):
        raise InvalidArgument(f"activations has {len(words)} entries, not {count * directions}")
    if directions == 2 and words[:count] != words[count:]:
        raise InvalidArgument(f"the two directions have different activations: {', '.join(words)}")
    if op == "LSTM" and words[1] != words[2]:
        raise InvalidArgument(f"an LSTM's second and third activations differ: {words[1]} and {words[2]}")
    return {"activation": words[0]} if op == "RNN" else {"gate_activation": words[0], "activation": words[1]}


def _take_options(op: str, attributes: dict[str, Any], shape: tuple[int, ...]) -> dict[str, str | bool | float]:
    """`shape` is that of R."""
    direction = attributes.pop("direction", b"forward").decode()
    if len(shape) != 3 or _DIRECTIONS.get(direction) != shape[0] or attributes.pop("hidden_size", shape[2]) != shape[2]:
        raise InvalidArgument(f"R is {list(shape)}, which does not suit the node's direction or hidden_size")
    if attributes.pop("input_forget", 0):
        raise InvalidArgument("input_forget is set, but the library's LSTM has no coupled gates")
    options: dict[str, str | bool | float] = {
        "cell": op.lower(),
        "batch_first": bool(attributes.pop("layout", 0)),
        "reverse": direction == "reverse",
        **_take_activations(op, attributes, shape[0]),
    }
    if op == "GRU":
        options["linear_before_reset"] = bool(attributes.pop("linear_before_reset", 0))
    if "clip" in attributes:
        options["clip"] = attributes.pop("clip")
    attributes.pop("output_sequence", None)  # Before opset 7, whether Y is written.
    if attributes:
        raise InvalidArgument(f"the node has unknown attributes: {', '.join(attributes)}")
    return options


def _open(path: str | os.PathLike[str]) -> onnx.ModelProto:
    try:
        return onnx.load(path)
    except DecodeError as error:
        raise InvalidArgument(f"{os.fspath(path)} is not an ONNX model: {error}") from error


def read(
    source: onnx.ModelProto | str | os.PathLike[str], wanted: str | int | None, inputs: Mapping[str, ArrayLike]
) -> Description:
    model = source if isinstance(source, onnx.ModelProto) else _open(source)
    if unknown := inputs.keys() - {value.name for value in model.graph.input}:
        raise InvalidArgument(f"the graph has no input named {', '.join(sorted(unknown))}")
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    node, scope = _find(model, wanted)
    constants = Constants(model, scope, inputs)
    names = {role: name for role, name in zip(_INPUTS, node.input, strict=False) if name}

    tensors = {}
    for role in ("W", "R", "B", "P"):
        if role in "BP" and role not in names:
            continue
        values = constants.get(names.get(role, ""))
        if values is None:
            raise InvalidArgument(
                f"the node's {role} is not constant; give the graph's inputs that it depends on in inputs="
            )
        tensors[role] = values
    attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
    description = Description(tensors, _take_options(node.op_type, attributes, tensors["R"].shape))

    for role in ("lengths", "h0", "c0"):
        values = constants.get(names[role]) if role in names else None
        if values is None or (role != "lengths" and not values.any()):
            continue
        # With layout=1 ONNX's states are [N, D, H].
        swaps = description.options["batch_first"] and values.ndim == 3
        description.defaults[role] = values.swapaxes(0, 1) if swaps else values
    return description
