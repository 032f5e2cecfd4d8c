"""Timings as `gatefold bench --json` and the peers print them, and ratios between the two."""

import json
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

DTYPES = ("f32", "f16", "bf16")

# Keeps one weak spot of the peers from deciding a mean.
GEMM_RATIO_CAP = 4.0


@dataclass(frozen=True)
class Result:
    name: str
    op: str
    dtype: str
    device: str
    microseconds: float
    peer: str = ""  # Empty for Gatefold's own.
    method: str = ""

    @property
    def problem(self) -> tuple[str, str, str]:
        return self.op, self.dtype, self.name


@dataclass(frozen=True)
class Comparison:
    ours: Result
    peers: list[Result]  # Fastest first.

    def ratio(self, rank: int = 0) -> float:
        return self.peers[rank].microseconds / self.ours.microseconds


def parse(text: str, source: str) -> list[Result]:
    """Reads a JSON list of results. Entries without a time are left out."""
    try:
        return [
            Result(
                **{key: entry[key] for key in ("name", "op", "dtype", "device")},
                microseconds=float(entry["microseconds"]),
                peer=entry.get("peer", ""),
                method=entry.get("method", ""),
            )
            for entry in json.loads(text)
            if entry["microseconds"]
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{source}: not a list of results ({error!r})") from error


def load(paths: Iterable[Path]) -> list[Result]:
    return [result for path in paths for result in parse(path.read_text(), str(path))]


def compare(results: Sequence[Result]) -> list[Comparison]:
    """Pairs each of Gatefold's results with the peers'. A later result replaces an earlier one."""
    latest = {(result.peer, result.problem): result for result in results}.values()
    peers = sorted((result for result in latest if result.peer), key=lambda peer: peer.microseconds)
    return [
        Comparison(ours, [peer for peer in peers if peer.problem == ours.problem]) for ours in latest if not ours.peer
    ]


def mean_ratio(comparisons: Iterable[Comparison]) -> float:
    """The geometric mean over comparisons that all have a peer."""
    return statistics.geometric_mean(
        min(row.ratio(), GEMM_RATIO_CAP) if row.ours.op == "gemm" else row.ratio() for row in comparisons
    )


def dtype_list(text: str) -> list[str]:
    """An argparse type: comma-separated data types."""
    dtypes = text.split(",")
    if not set(dtypes) <= set(DTYPES):
        raise ValueError(text)
    return dtypes
