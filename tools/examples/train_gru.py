"""Trains one small model twice from the same weights: with torch.nn.GRU, and with gatefold.torch.GRU.

The task is to add the two marked numbers of a sequence of any length. It fails if the two losses part ways.
"""

import argparse

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

import gatefold.torch

STEPS, BATCH, HIDDEN = 20, 32, 32


class Adder(nn.Module):
    def __init__(self, gru: type[nn.GRU]) -> None:
        super().__init__()
        self.gru = gru(2, HIDDEN)
        self.head = nn.Linear(HIDDEN, 1)

    def forward(self, x: PackedSequence) -> Tensor:
        _, h_n = self.gru(x)
        total: Tensor = self.head(h_n[0])
        return total.squeeze(1)


def make_batch() -> tuple[PackedSequence, Tensor]:
    lengths = torch.randint(2, STEPS + 1, (BATCH,))
    numbers = torch.rand(STEPS, BATCH)
    places = torch.multinomial((torch.arange(STEPS) < lengths[:, None]).float(), 2)
    marks = torch.zeros(BATCH, STEPS).scatter(1, places, 1).T
    x = pack_padded_sequence(torch.stack([numbers, marks], 2), lengths, enforce_sorted=False)
    return x, (numbers * marks).sum(0)


def train(gru: type[nn.GRU], updates: int) -> Tensor:
    """Returns each update's loss."""
    torch.manual_seed(0)
    model = Adder(gru)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    losses = []
    for _ in range(updates):
        x, target = make_batch()
        loss = nn.functional.mse_loss(model(x), target)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=200)
    updates = parser.parse_args().updates
    theirs, ours = train(nn.GRU, updates), train(gatefold.torch.GRU, updates)
    print(f"device: {gatefold.default_stream().device}\nupdate   torch.nn   gatefold")
    for update in sorted({*range(0, updates, 20), updates - 1}):
        print(f"{update:6} {theirs[update]:10.6f} {ours[update]:10.6f}")
    print(f"largest relative difference: {((ours - theirs).abs() / theirs).max():.1e}")
    torch.testing.assert_close(ours, theirs, rtol=1e-2, atol=0)


if __name__ == "__main__":
    main()
