import os
import subprocess

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import gatefold
from gatefold import InvalidArgument


def answer(module, x, *states):
    with torch.no_grad():
        return module(torch.from_numpy(x), *states)


def test_steps_carry_some_callers_states(random):
    module, x = nn.GRU(8, 16), random(4, 2, 8)
    gru = gatefold.Gru([gatefold.CellWeights(*module.parameters())])
    states = np.zeros((1, 3, 16), np.float32)
    states[:, 1] = 7
    for frame in x:
        y, _ = gru.step(frame, states, h_n=states, state_rows=[2, 0])
    assert_allclose(y, answer(module, x)[0][-1], atol=1e-6)
    assert_array_equal(states[0], [y[1], [7] * 16, y[0]])
    with pytest.raises(InvalidArgument, match="h_n must be given"):
        gru.step(x[0], states, state_rows=[2, 0])


def test_repacking_changes_the_results(random):
    module, x = nn.GRU(8, 16), random(4, 2, 8)
    gru = gatefold.from_torch(nn.GRU(8, 16))
    gru.repack([gatefold.CellWeights(*module.parameters())])
    assert_allclose(gru(x)[0], answer(module, x)[0], atol=1e-6)
    with pytest.raises(InvalidArgument, match="out of date"):
        gru.save("never written")


def test_a_state_dict_loads_by_its_prefix(tmp_path, random):
    model, x = nn.ModuleDict({"rnn": nn.GRU(8, 16), "fc": nn.Linear(16, 2)}), random(4, 2, 8)
    safetensors.torch.save_file(model.state_dict(), tmp_path / "model")
    assert_allclose(
        gatefold.load_recurrent(tmp_path / "model", prefix="rnn.")(x)[0], answer(model["rnn"], x)[0], atol=1e-6
    )
    with pytest.raises(InvalidArgument, match=r"these prefixes hold one: 'rnn\.'"):
        gatefold.load_recurrent(tmp_path / "model")
    with pytest.raises(InvalidArgument, match="absent: cannot be opened"):
        gatefold.load_recurrent(tmp_path / "absent")
    with pytest.raises(InvalidArgument, match="cut short"):
        gatefold.load_recurrent((tmp_path / "model").read_bytes()[:-1])


def test_a_saved_layer_needs_no_options(tmp_path, random):
    module, x = nn.RNN(8, 16, nonlinearity="relu", batch_first=True), random(2, 4, 8)
    gatefold.from_torch(module).save(tmp_path / "layer")
    expected = answer(module, x)[0]
    assert_allclose(gatefold.load_recurrent(tmp_path / "layer")(x)[0], expected, atol=1e-6)

    safetensors.numpy.save_file({"x": x}, tmp_path / "x")
    subprocess.run(
        [os.environ.get("GATEFOLD_COMMAND", "gatefold"), "run", "rnn", "layer", "x", "-o", "y"],
        cwd=tmp_path,
        check=True,
    )
    assert_allclose(safetensors.numpy.load_file(tmp_path / "y")["y"], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("metadata", "options", "message"),
    [
        ({"gatefold.activation": "relu"}, {"activation": "tanh"}, "records gatefold.activation = relu, but an option"),
        ({"gatefold.activation": "gelu"}, {}, "gatefold.activation: 'gelu' is not one of"),
        ({"gatefold.clip": "1,5"}, {}, "'1,5' is not a finite number"),
        ({"gatefold.cell": "lstm"}, {}, "this layer is a GRU"),
        ({"gatefold.zoneout": "1"}, {}, "gatefold.zoneout = 1, which this version"),
    ],
)
def test_metadata_is_never_ignored(metadata, options, message):
    with pytest.raises(InvalidArgument, match=message):
        gatefold.load_recurrent(safetensors.torch.save(nn.GRU(8, 16).state_dict(), metadata), **options)


def test_from_torch_reads_cells_and_parametrized_weights(random):
    x, cell = random(2, 8), nn.GRUCell(8, 16)
    assert_allclose(gatefold.from_torch(cell).step(x)[0], answer(cell, x), atol=1e-6)
    module = nn.utils.parametrizations.weight_norm(nn.GRU(8, 16), "weight_hh_l0")
    module.parametrizations.weight_hh_l0.original0.data *= 2
    x = random(4, 2, 8)
    assert_allclose(gatefold.from_torch(module)(x)[0], answer(module, x)[0], atol=1e-6)


def test_from_torch_refuses_what_it_would_get_wrong():
    from torch.nn.utils import prune

    class Doubled(nn.GRU):
        def forward(self, x):
            return super().forward(2 * x)

    for module, message in [
        (Doubled(8, 16), "Doubled is not PyTorch's own"),
        (nn.ModuleDict({"encoder": nn.LSTM(8, 16)}), "one of its parts: encoder"),
        (prune.identity(nn.GRU(8, 16), "weight_hh_l0"), "prune.remove"),
    ]:
        with pytest.raises(InvalidArgument, match=message):
            gatefold.from_torch(module)
