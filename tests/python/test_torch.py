import copy
import pickle
import runpy
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils.rnn import pack_padded_sequence
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import gatefold.torch
from gatefold import InvalidArgument

STACK = {"num_layers": 2, "bidirectional": True}


def twins(name, **options):
    theirs, ours = (getattr(package, name)(8, 16, **options) for package in (nn, gatefold.torch))
    ours.load_state_dict(theirs.state_dict())
    return theirs, ours


def outcome(module, x, states=(), lengths=None, losses=slice(None)):
    """The outputs, and the gradients of the inputs and parameters for a random loss."""
    torch.manual_seed(1)
    given = x if lengths is None else pack_padded_sequence(x, lengths, module.batch_first, enforce_sorted=False)
    y, final = module(given, tuple(states) if len(states) == 2 else states[0] if states else None)
    outputs = [y if lengths is None else y.data, *tree_leaves(final)]
    loss = sum((output * torch.rand(output.shape)).sum() for output in outputs[losses])
    trained = [each for each in (x, *states, *module.parameters()) if each.requires_grad]
    return y, final, torch.autograd.grad(loss, trained)


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(
    ("name", "options", "states", "lengths"),
    [
        ("GRU", STACK, [(4, 3, 16)], None),
        ("GRU", STACK, [(4, 3, 16)], [2, 5, 1]),
        ("LSTM", {"proj_size": 4, "bias": False}, [(1, 3, 4), (1, 3, 16)], [2, 5, 1]),
        ("RNN", {"nonlinearity": "relu", "batch_first": True}, [], None),
    ],
)
def test_outputs_and_gradients_are_torch_s(name, options, states, lengths):
    theirs, ours = twins(name, **options)
    arguments = leaf(3, 5, 8) if ours.batch_first else leaf(5, 3, 8), [leaf(*shape) for shape in states], lengths
    assert_close(outcome(ours, *arguments), outcome(theirs, *arguments))
    assert_close(outcome(ours, *arguments, slice(-1, None)), outcome(theirs, *arguments, slice(-1, None)))


def test_unbatched_input_and_frozen_parameters():
    theirs, ours = twins("GRU", batch_first=True)
    for module in (theirs, ours):
        module.weight_ih_l0.requires_grad_(False)
    arguments = torch.randn(5, 8), [leaf(1, 16)]
    assert_close(outcome(ours, *arguments), outcome(theirs, *arguments))


def test_bfloat16_follows_float32():
    theirs, ours = twins("GRU", dtype=torch.bfloat16)
    x = torch.randn(5, 3, 8, dtype=torch.bfloat16, requires_grad=True)
    results = tree_leaves(outcome(ours, x))
    for result, expected in zip(results, tree_leaves(outcome(theirs.float(), x.float())), strict=True):
        assert result.dtype == torch.bfloat16
        assert_close(result.float(), expected, rtol=0, atol=2**-6 * expected.abs().max().item())


def test_a_parametrization_is_trained_through():
    theirs, ours = (nn.utils.parametrizations.weight_norm(module, "weight_hh_l0") for module in twins("GRU"))
    x = leaf(5, 3, 8)
    assert_close(outcome(ours, x), outcome(theirs, x))


def test_dropout_lies_between_the_layers_in_training_only():
    theirs, ours = twins("GRU", dropout=0.5, **STACK)
    x = leaf(5, 3, 8)
    assert_close(outcome(ours, x), outcome(theirs, x))
    with torch.no_grad():
        assert_close(ours.eval()(x), theirs.eval()(x))


def test_torch_compile_leaves_the_layer_alone():
    theirs, ours = twins("GRU")
    x = leaf(5, 3, 8)
    assert_close(outcome(torch.compile(ours, backend="eager"), x), outcome(theirs, x))


def test_every_change_of_the_weights_is_seen():
    theirs, ours = twins("GRU")
    x = torch.randn(5, 3, 8)
    with torch.no_grad():
        ours(x)
        for module in (theirs, ours):
            module.weight_hh_l0.data[0, 0] += 1
        ours.stream = gatefold.default_stream()
        for module in (ours, copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))):
            assert_close(module(x), theirs(x))


def test_two_passes_share_one_backward():
    x = torch.randn(5, 3, 8)
    gradients = []
    for module in twins("GRU"):
        loss = module(x.flip(0), module(x)[1])[0].sum()
        loss.backward(retain_graph=True)
        loss.backward()
        gradients.append([parameter.grad / 2 for parameter in module.parameters()])
    assert_close(*gradients)


@pytest.mark.filterwarnings("ignore")
def test_what_it_cannot_do_is_refused_by_name():
    gru, x = gatefold.torch.GRU(8, 16), leaf(5, 3, 8)
    with pytest.raises(InvalidArgument, match="create_graph"):
        torch.autograd.grad(gru(x)[0].sum(), x, create_graph=True)
    with pytest.raises(InvalidArgument, match="cannot be traced"):
        torch.jit.trace(gru, x)
    with pytest.raises(InvalidArgument, match="scripted"):
        torch.jit.script(nn.Sequential(gru))
    with pytest.raises(InvalidArgument, match="vmap"):
        torch.vmap(gru)(x[None])
    with pytest.raises(InvalidArgument, match="forward-mode"), torch.no_grad(), forward_ad.dual_level():
        gru(forward_ad.make_dual(x, x))
    with pytest.raises(InvalidArgument, match="on meta"):
        gru(x.to("meta"))
    with pytest.raises(RuntimeError, match=r"Expected hidden size \(1, 3, 16\)"):
        gru(x, torch.zeros(1, 2, 16))
    with pytest.raises(InvalidArgument, match="float64"):
        gru.double()(x.double())


def test_the_example_s_loss_follows_torch_s():
    example = runpy.run_path(str(Path(__file__).parents[2] / "tools/examples/train_gru.py"))
    theirs, ours = (example["train"](gru, 30) for gru in (nn.GRU, gatefold.torch.GRU))
    assert_close(ours, theirs, rtol=1e-3, atol=0)
    assert ours[-1] < ours[0] / 2
