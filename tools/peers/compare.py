#!/usr/bin/env python3
"""Prints Markdown tables of Gatefold's times against its peers', measured now or loaded from saved JSON."""

import argparse
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import results
from results import Comparison, Result

PEERS = ("cudnn", "cublas", "pytorch", "clblast", "onednn", "ggml")


def is_cpu(device: str) -> bool:
    return re.search(r"cpu|pthread|xeon|epyc|processor|core\(tm\)", device, re.IGNORECASE) is not None


def peers_for(device: str) -> list[str]:
    """The peers that run on the device with this OpenCL name."""
    if "nvidia" in device.lower():
        return ["cudnn", "cublas", "pytorch", "clblast", "ggml"]
    return ["clblast", "onednn", "ggml"] if is_cpu(device) else ["clblast", "ggml"]


class Runner:
    def __init__(self, files: Sequence[Path], save: Path | None) -> None:
        self.files = files
        self.save = save
        self.failed = False

    def run(self, label: str, command: Sequence[str | Path], options: Sequence[str]) -> list[Result]:
        """Keeps whatever the command printed, even when it fails."""
        done = subprocess.run([*command, *self.files, *options], stdout=subprocess.PIPE, text=True, check=False)
        if done.returncode != 0:
            print(f"{label}: exit status {done.returncode}", file=sys.stderr)
            self.failed = True
        try:
            found = results.parse(done.stdout, label)
        except ValueError as error:
            print(error, file=sys.stderr)
            self.failed = True
            return []
        if self.save and found:
            self.save.mkdir(parents=True, exist_ok=True)
            stem = "+".join(file.stem for file in self.files)
            (self.save / f"{stem}.{label}.json").write_text(done.stdout)
        return found


def measure(runner: Runner, args: argparse.Namespace) -> list[Result]:
    found: list[Result] = []
    device_option = ["--device", args.device] if args.device else []
    for dtype in args.dtype:
        options = ["--dtype", dtype, "--json", *device_option]
        found += runner.run(f"gatefold.{dtype}", [args.gatefold, "bench"], options)
    if not found:
        return []

    device = found[0].device
    for peer in peers_for(device) if args.peers is None else args.peers:
        program: Path = args.build / f"peer-{peer}"
        if peer != "pytorch" and not program.exists():
            print(f"{peer}: skipped, since {program} does not exist", file=sys.stderr)
            continue
        command = [Path(sys.executable), Path(__file__).with_name("pytorch.py")] if peer == "pytorch" else [program]
        options = ["--dtype", ",".join(args.dtype)]
        if peer not in ("pytorch", "onednn"):
            options += ["--device", "CPU" if peer == "ggml" and is_cpu(device) else device]
        found += runner.run(f"{peer}.{'+'.join(args.dtype)}", command, options)
    return found


def format_time(microseconds: float) -> str:
    return f"{microseconds:.{1 if microseconds < 100 else 0}f}"


def format_row(row: Comparison) -> list[str]:
    cells = [row.ours.name, format_time(row.ours.microseconds)]
    if not row.peers:
        return [*cells, "none", "", "", ""]
    best = row.peers[0]
    others = ", ".join(f"{row.peers[rank].peer} {row.ratio(rank):.2f}" for rank in range(1, len(row.peers)))
    return [*cells, f"{best.peer}: {best.method}", format_time(best.microseconds), f"{row.ratio():.2f}", others]


def format_table(rows: Sequence[Comparison]) -> str:
    """`rows` share an operation, a type and a device."""
    first = rows[0].ours
    title = f"{first.op}, {first.dtype}, on {first.device}"
    if other_devices := sorted({peer.device for row in rows for peer in row.peers} - {first.device}):
        title += f" (peers on {', '.join(other_devices)})"
    table = [
        ["Problem", "Gatefold, µs", "Best peer", "Its time, µs", "Ratio", "Other peers' ratios"],
        ["---", "--:", "---", "--:", "--:", "---"],
        *map(format_row, rows),
    ]
    if matched := [row for row in rows if row.peers]:
        cap = f", each at most {results.GEMM_RATIO_CAP:g}" if first.op == "gemm" else ""
        table.append([f"Geometric mean of {len(matched)}{cap}", "", "", "", f"{results.mean_ratio(matched):.2f}", ""])
    if not any(len(row.peers) > 1 for row in rows):
        table = [cells[:-1] for cells in table]
    return "\n".join([f"### {title}", "", *(f"| {' | '.join(cells)} |" for cells in table)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="problem files to measure")
    parser.add_argument("--dtype", type=results.dtype_list, default=["f32"], help="comma-separated (default f32)")
    parser.add_argument("--device", help="passed to gatefold; the peers follow its choice")
    parser.add_argument("--gatefold", default="build/bin/gatefold", help="default %(default)s")
    parser.add_argument("--build", type=Path, default="build-peers", help="the peers' folder (default %(default)s)")
    parser.add_argument("--peers", nargs="*", choices=PEERS, help="default: those that run on the device")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="keep each program's JSON here")
    parser.add_argument("--load", nargs="+", type=Path, default=[], metavar="JSON", help="saved results to include")
    args = parser.parse_args()
    if not args.files and not args.load:
        parser.error("give problem files, or saved results with --load")

    runner = Runner(args.files, args.save)
    try:
        found = results.load(args.load) + (measure(runner, args) if args.files else [])
    except (OSError, ValueError) as error:
        parser.error(str(error))

    tables: dict[tuple[str, str, str], list[Comparison]] = defaultdict(list)
    for row in results.compare(found):
        tables[row.ours.op, row.ours.dtype, row.ours.device].append(row)
    if not tables:
        print("no result is Gatefold's, so there is nothing to compare", file=sys.stderr)
        return 1
    print("\n\n".join(map(format_table, tables.values())))
    return int(runner.failed)


if __name__ == "__main__":
    sys.exit(main())
