import keras
import numpy as np
import pytest
from keras.layers import GRU, LSTM, Bidirectional, SimpleRNN
from numpy.testing import assert_allclose

import gatefold
from gatefold import InvalidArgument

OPTIONS = {"units": 16, "return_sequences": True, "bias_initializer": "random_normal"}


@pytest.mark.parametrize(
    "make",
    [
        lambda: GRU(**OPTIONS, use_bias=False),
        lambda: Bidirectional(GRU(**OPTIONS, reset_after=False, recurrent_activation="hard_sigmoid"), "sum"),
        lambda: LSTM(**OPTIONS, go_backwards=True),
        lambda: SimpleRNN(**OPTIONS, activation="relu"),
    ],
)
def test_a_saved_layer_gives_keras_s_answer(tmp_path, random, make):
    layer, x = make(), random(3, 5, 8)
    expected = layer(x).detach().numpy()
    gatefold.from_keras(layer).save(tmp_path / "layer")
    y = gatefold.load_recurrent(tmp_path / "layer")(x)[0]
    assert_allclose(y[:, ::-1] if getattr(layer, "go_backwards", False) else y, expected, atol=1e-6)


def test_a_mask_may_pad_on_the_left(random):
    layer, x, mask = GRU(**OPTIONS, zero_output_for_mask=True), random(2, 3, 8), np.array([[0, 1, 1], [1, 0, 1]], bool)
    expected = layer(x, mask=keras.ops.convert_to_tensor(mask)).detach().numpy()
    assert_allclose(gatefold.from_keras(layer)(x, mask=mask)[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: GRU(4, activation="softsign"), "activation is softsign"),
        (lambda: Bidirectional(GRU(4), "mul"), "merge_mode is mul"),
        (lambda: Bidirectional(GRU(4, go_backwards=True), backward_layer=GRU(4)), "go_backwards"),
        (lambda: Bidirectional(GRU(4), backward_layer=GRU(4, "relu", go_backwards=True)), "differ in activation"),
        (
            lambda: Bidirectional(GRU(4), backward_layer=GRU(4, use_bias=False, go_backwards=True)),
            "bias_reverse is missing",
        ),
        (lambda: keras.layers.Dense(4), "Dense is not"),
    ],
)
def test_what_it_cannot_express_is_refused(make, message):
    layer = make()
    layer.build((1, 1, 8))
    with pytest.raises(InvalidArgument, match=message):
        gatefold.from_keras(layer)


def test_a_layer_without_weights_is_refused():
    with pytest.raises(InvalidArgument, match="no weights yet"):
        gatefold.from_keras(GRU(4))
