"""Replaces every expert block of a Granite model by gatefold.ExpertLayer, and compares the greedy tokens.

It needs `pip install torch transformers`, downloads 2.7 GB, and holds the model in f32, which takes 5.3 GB.
"""

import argparse
import sys

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer

import gatefold


class Experts(nn.Module):
    """The router and the experts of one block, on the device."""

    def __init__(self, block: nn.Module, top_k: int) -> None:
        super().__init__()
        # Granite's softmax over the chosen logits is the softmax over all of them, renormalised.
        router = gatefold.Router(block.get_parameter("router.weight"), top_k)
        self.layer = gatefold.ExpertLayer(
            block.get_parameter("experts.gate_up_proj"), block.get_parameter("experts.down_proj"), router
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x.flatten(0, 1)).view_as(x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="ibm-granite/granite-3.1-1b-a400m-instruct", help="a name or a folder")
    parser.add_argument("--prompt", default="Why is the sky blue?")
    parser.add_argument("--tokens", type=int, default=20)
    options = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    chat = [{"role": "user", "content": options.prompt}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True, return_tensors="pt")

    def generate(title: str) -> tuple[Tensor, Tensor]:
        result = model.generate(
            **prompt, max_new_tokens=options.tokens, do_sample=False, output_logits=True, return_dict_in_generate=True
        )
        tokens = result.sequences[0, prompt["input_ids"].shape[1] :]
        print(f"{title}: {len(tokens)} tokens, {tokenizer.decode(tokens)!r}")
        return tokens, torch.stack(result.logits)

    expected, expected_logits = generate("PyTorch")
    for layer in model.model.layers:
        layer.block_sparse_moe = Experts(layer.block_sparse_moe, model.config.num_experts_per_tok)
    tokens, logits = generate(f"Gatefold, in {len(model.model.layers)} blocks on {gatefold.default_stream().device}")
    if not torch.equal(tokens, expected):
        sys.exit("The tokens differ.")
    print(f"The tokens are the same, and the logits differ by {(logits - expected_logits).abs().max():.1e} at most.")


if __name__ == "__main__":
    main()
