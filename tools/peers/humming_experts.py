"""The expert layer on Humming, vLLM's CUDA kernels for quantised experts. `pytorch.py` times it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

WEIGHT_CONFIGS = {
    "int4": {"dtype": "int4", "group_size": 128},
    "fp8": {"dtype": "float8e4m3", "group_size": 128},
    "mxfp4": {"dtype": "float4e2m1", "group_size": 32, "scale_dtype": "float8e8m0"},
}
MODES = ("grouped_contiguous", "indexed")


def quantised(weights: Tensor, weight_format: str) -> Any:  # noqa: ANN401
    """A `HummingLayer` of weights that are [E, N, K]."""
    from humming.layer import HummingLayer

    experts, n, k = weights.shape
    layer = HummingLayer(
        shape_n=n,
        shape_k=k,
        num_experts=experts,
        weight_config=dict(WEIGHT_CONFIGS[weight_format]),
        torch_dtype=weights.dtype,
        pad_n_to_multiple=256,
        pad_k_to_multiple=128,
    ).cuda()
    layer.load_from_unquantized(weights)
    layer.transform()
    return layer


def layers(
    x: Tensor, gate_up: Tensor, down: Tensor, weights: Tensor, routings: Sequence[Tensor], weight_format: str
) -> dict[str, Callable[[], object]]:
    """For each of Humming's modes, a call that runs the layer once on each routing, from tables that are made ahead."""
    from humming.testing.data import generate_moe_tensors
    from humming.tune import get_heuristics_config

    first, second = quantised(gate_up, weight_format), quantised(down, weight_format)
    experts, hidden, intermediate = down.shape
    tokens, top_k = weights.shape

    def plain_swiglu(both: Tensor) -> Tensor:
        return torch.nn.functional.silu(both[:, :intermediate]) * both[:, intermediate:]

    def plain_combine(rows: Tensor, row_of_choice: Tensor | None) -> Tensor:
        terms = rows if row_of_choice is None else rows[row_of_choice]
        return (terms.view(tokens, top_k, hidden) * weights.unsqueeze(-1)).sum(1)

    swiglu, combine = torch.compile(plain_swiglu, dynamic=False), torch.compile(plain_combine, dynamic=False)

    def prepare(ids: Tensor, mode: str) -> Callable[[], object]:
        def tables(layer: Any) -> dict[str, Any]:  # noqa: ANN401
            config = get_heuristics_config(layer.humming_config, shape_m=tokens * top_k, gemm_type=mode)
            made = generate_moe_tensors(ids.int(), experts, mode, config["block_shape"][0])[1:]
            names = ("expert_layout", "sorted_ids", "expert_ids", "num_tokens_padded")
            return dict(zip(names, made, strict=True), compute_config={"gemm_type": mode}, tuning_config=config)

        up_tables, down_tables = tables(first), tables(second)
        if mode == "indexed":
            return lambda: combine(second(swiglu(first(x, top_k=top_k, **up_tables)), **down_tables), None)
        order = ids.flatten().argsort()
        token_of_row, row_of_choice = order // top_k, order.argsort()
        return lambda: combine(second(swiglu(first(x[token_of_row], **up_tables)), **down_tables), row_of_choice)

    def in_turn(mode: str) -> Callable[[], object]:
        calls: list[Callable[[], object]] = []

        def run() -> None:
            if not calls:  # Not earlier, so that a mode that fails costs the other nothing.
                calls.extend([prepare(ids, mode) for ids in routings])
            for call in calls:
                call()

        return run

    return {mode: in_turn(mode) for mode in MODES}
