"""Reads PyTorch's recurrent modules."""

import torch
from torch import nn

import gatefold.torch
from gatefold._core import InvalidArgument
from gatefold.arrays import to_numpy
from gatefold.importers.layer import Description

_CELLS: dict[str, tuple[type[nn.Module], ...]] = {
    "gru": (nn.GRU, nn.GRUCell, gatefold.torch.GRU),
    "lstm": (nn.LSTM, nn.LSTMCell, gatefold.torch.LSTM),
    "rnn": (nn.RNN, nn.RNNCell, gatefold.torch.RNN),
}


def read(module: nn.Module) -> Description:
    # A subclass with a forward of its own may compute anything.
    forward = getattr(type(module), "forward", None)
    cell = next((name for name, kinds in _CELLS.items() if any(forward is kind.forward for kind in kinds)), None)
    if cell is None or not isinstance(module, nn.RNNBase | nn.RNNCellBase):
        inside = module.named_modules() if isinstance(module, nn.Module) else ()
        layers = [name for name, part in inside if name and isinstance(part, nn.RNNBase | nn.RNNCellBase)]
        hint = f"; give one of its parts: {', '.join(layers)}" if layers else ""
        raise InvalidArgument(f"{type(module).__name__} is not PyTorch's own GRU, LSTM or RNN, nor one's cell{hint}")
    if module._forward_pre_hooks or module._forward_hooks:
        raise InvalidArgument(
            "the module has forward hooks, which would be left out; make pruning and weight norm permanent with "
            "prune.remove or remove_weight_norm, and remove other hooks"
        )

    if isinstance(module, nn.RNNBase):
        names = module._flat_weights_names
    else:
        names = ["weight_ih", "weight_hh", *(["bias_ih", "bias_hh"] if module.bias else [])]
    with torch.no_grad():  # The attribute of a parametrized weight is its present value.
        tensors = {name: to_numpy(getattr(module, name).cpu()) for name in names}
    activation = getattr(module, "nonlinearity", "tanh")
    return Description(
        tensors, {"cell": cell, "batch_first": getattr(module, "batch_first", False), "activation": activation}
    )
