import numpy as np
import pytest
from numpy.testing import assert_allclose

import gatefold
from gatefold import InvalidArgument


def swiglu(values):
    gate, up = np.split(values, 2, -1)
    return gate / (1 + np.exp(-gate)) * up


def test_gemm(random):
    a, b, c, bias = random(3, 8), random(8, 4), random(3, 4), random(4)
    d = gatefold.gemm(a, b, c=c, alpha=2, beta=-1, bias=bias, activation="relu")
    assert_allclose(d, np.maximum(2 * a @ b - c + bias, 0), atol=1e-6)
    with pytest.raises(InvalidArgument, match="activation: 'swish' is not one of"):
        gatefold.gemm(a, b, activation="swish")
    with pytest.raises(InvalidArgument, match=r"a is \[8\], but must be an array \[M, K\]"):
        gatefold.gemm(a[0], b)


def test_ragged_gemm_keeps_the_rows_that_it_does_not_write(random):
    a, b, d = random(2, 8), random(2, 8, 4), np.full((4, 4), 7, np.float32)
    gatefold.ragged_gemm(a, b, [1, 3], d=d, gather=np.array([1, 0, 1]), scatter=[3, 0, 2], row_scale=[2.0, 3.0, 4.0])
    assert_allclose(d, [3 * a[0] @ b[1], [7] * 4, 4 * a[1] @ b[1], 2 * a[1] @ b[0]], atol=1e-6)
    with pytest.raises(InvalidArgument, match="d must be given"):
        gatefold.ragged_gemm(a, b, [1, 2], scatter=[1, 0])


def test_listed_gemm(random):
    a, b = [random(3, 8), random(1, 4)], [random(8, 4), random(4, 8)]
    for left, right, d in zip(a, b, gatefold.listed_gemm(a, b, alpha=2), strict=True):
        assert_allclose(d, 2 * left @ right, atol=1e-6)
    with pytest.raises(InvalidArgument, match="a has 2 groups"):
        gatefold.listed_gemm(a, b[:1])


def test_depth_gemm():
    d = gatefold.depth_gemm(np.array([[1.0, 2, 3]]), np.array([[4.0], [5], [6]]), np.array([2, 2, 3]))
    assert d.tolist() == [[[14]], [[0]], [[18]]]


def test_packed_weights_are_filled_in_parts(random):
    integers = (random(2, 4, 32) * 200).astype(np.int8)
    scales = random(2, 4, 1).astype(np.float16)
    blocks = np.concatenate([scales.view(np.uint8), integers.view(np.uint8)], -1)
    packed = gatefold.PackedMatrix(gatefold.StoredMatrix(blocks[:1], "q8_0"), groups=2)
    packed.fill(1, gatefold.StoredMatrix(blocks[1:], "q8_0"))
    assert packed.shape == (2, 32, 4)
    a, weights = random(3, 32), integers * scales.astype(np.float64)
    assert_allclose(
        gatefold.ragged_gemm(a, packed, [1, 3]), [weights[g] @ a[i] for i, g in enumerate([0, 1, 1])], atol=1e-4
    )
    with pytest.raises(InvalidArgument, match="format: 'q3' is not one of"):
        gatefold.PackedMatrix(gatefold.StoredMatrix(blocks, "q3"))


def test_expert_layer(random):
    x, gate_up, down, router = random(5, 16), random(4, 32, 16), random(4, 16, 16), random(4, 16)
    scores = np.exp(x @ router.T)
    ids = np.argsort(-scores)[:, :2]
    weights = np.take_along_axis(scores, ids, 1)
    weights /= weights.sum(1, keepdims=True)
    expected = np.einsum("tk,tkhi,tki->th", weights, down[ids], swiglu(np.einsum("tkih,th->tki", gate_up[ids], x)))
    assert_allclose(
        gatefold.ExpertLayer(gate_up, down, gatefold.Router(router, 2, scale=3))(x), 3 * expected, atol=1e-5
    )

    gate, up = np.split(gate_up, 2, 1)
    in_parts = gatefold.ExpertLayer((gate[:1], up[:1]), down[:1], experts=4)
    in_parts.fill(1, (gate[1:], up[1:]), down[1:])
    assert_allclose(in_parts(x, ids, weights), expected, atol=1e-5)
