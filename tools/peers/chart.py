#!/usr/bin/env python3
"""Draws Gatefold's GRU speed relative to the best peer's as an SVG bar chart, from saved results."""

import argparse
import math
from collections.abc import Sequence
from html import escape
from pathlib import Path

import results
from results import Comparison

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 640, 140, 50, 62, 28
ROW, BAR = 22, 15
MAX_TICKS = 8


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(content)}</text>'


def draw(rows: Sequence[Comparison]) -> str:
    ours = rows[0].ours
    peers = " or ".join(sorted({row.peers[0].peer for row in rows}))
    title = f"GRU in {ours.dtype}: speed relative to {peers}"
    limit = math.ceil(max(row.ratio() for row in rows))
    scale = (WIDTH - LEFT - RIGHT) / limit
    bottom = TOP + ROW * len(rows)
    height = bottom + BOTTOM

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" '
        'font-family="sans-serif" font-size="12" fill="#222">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
        text(12, 24, title, 'font-size="15" font-weight="bold"'),
        text(12, 43, f"{ours.device}. Geometric mean {results.mean_ratio(rows):.2f}x; longer is faster."),
    ]
    for tick in range(0, limit + 1, math.ceil(limit / MAX_TICKS)):
        x = LEFT + tick * scale
        parts.append(f'<path d="M{x:.1f} {TOP - 4}V{bottom}" stroke="#e2e2e2"/>')
        parts.append(text(x, bottom + 16, f"{tick}x", 'text-anchor="middle"'))
    for index, row in enumerate(rows):
        y, length = TOP + index * ROW, row.ratio() * scale
        parts.append(text(LEFT - 8, y + BAR - 3, row.ours.name, 'text-anchor="end"'))
        parts.append(f'<rect x="{LEFT}" y="{y}" width="{length:.1f}" height="{BAR}" fill="#3b7dc4"/>')
        parts.append(text(LEFT + length + 5, y + BAR - 3, f"{row.ratio():.2f}"))
    parts.append(f'<path d="M{LEFT + scale:.1f} {TOP - 4}V{bottom}" stroke="#222" stroke-dasharray="3 3"/>')
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="saved results of Gatefold and of the peers")
    parser.add_argument("--dtype", choices=results.DTYPES, default="bf16", help="default %(default)s")
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    try:
        comparisons = results.compare(results.load(args.files))
        rows = [row for row in comparisons if row.ours.op == "gru" and row.ours.dtype == args.dtype and row.peers]
        if not rows:
            raise ValueError(f"no {args.dtype} GRU has a result from both Gatefold and a peer")
        args.output.write_text(draw(rows))
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
