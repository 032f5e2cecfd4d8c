"""Reads Keras's recurrent layers, of Keras 3 or 2, on any of its back ends."""

import sys
from typing import Any

import numpy as np

from gatefold._core import InvalidArgument
from gatefold.importers.layer import Description

_CELLS = {"GRU": "gru", "LSTM": "lstm", "SimpleRNN": "rnn"}


def _package(layer: object) -> str:
    return type(layer).__module__.partition(".")[0]


def _kind(layer: object) -> str:
    """The name of one of Keras's own classes. A subclass may compute anything."""
    return type(layer).__name__ if _package(layer) in ("keras", "tf_keras") else ""


def _activation(layer: object, config: dict[str, Any], key: str) -> str:
    name = config[key]
    if name in ("sigmoid", "tanh", "relu"):
        return str(name)
    if name == "hard_sigmoid":
        keras_2 = sys.modules[_package(layer)].__version__.startswith("2.")
        return f"hard_sigmoid:{0.2 if keras_2 else 1 / 6}"
    raise InvalidArgument(f"the layer's {key} is {name}, not sigmoid, tanh, relu or hard_sigmoid")


def _read_direction(layer: Any) -> Description:  # noqa: ANN401 (Keras has no types)
    cell = _CELLS.get(_kind(layer))
    if cell is None:
        raise InvalidArgument(
            f"{type(layer).__name__} is not Keras's own GRU, LSTM or SimpleRNN, nor a Bidirectional of one"
        )
    if not layer.cell.built:
        raise InvalidArgument(f"{layer.name} has no weights yet: build it or call it first")
    config = layer.get_config()
    options: dict[str, str | bool | float] = {
        "cell": cell,
        "batch_first": not config.get("time_major", False),
        "reverse": bool(config["go_backwards"]),
        "activation": _activation(layer, config, "activation"),
    }
    if cell != "rnn":
        options["gate_activation"] = _activation(layer, config, "recurrent_activation")
    if cell == "gru":
        options["linear_before_reset"] = bool(config["reset_after"])
    names = ["kernel", "recurrent_kernel", *(["bias"] if config["use_bias"] else [])]
    return Description({name: np.asarray(getattr(layer.cell, name).numpy()) for name in names}, options)


def read(layer: Any) -> Description:  # noqa: ANN401
    if _kind(layer) != "Bidirectional":
        return _read_direction(layer)
    if layer.merge_mode not in ("concat", "sum"):
        raise InvalidArgument(f"the layer's merge_mode is {layer.merge_mode}, not concat or sum")
    forward, backward = _read_direction(layer.forward_layer), _read_direction(layer.backward_layer)
    if forward.options.pop("reverse"):
        raise InvalidArgument("the forward layer of a Bidirectional has go_backwards set")
    for key, value in forward.options.items():
        if backward.options.get(key) != value:
            raise InvalidArgument(f"the two directions differ in {key}; import each layer by itself")
    tensors = forward.tensors | {f"{name}_reverse": values for name, values in backward.tensors.items()}
    return Description(tensors, forward.options | {"merge": layer.merge_mode})
