"""Prints what the calls of `overhead` cost from Python on pyopencl arrays, beside what they cost from C++.

As there, only enqueueing is timed, in short bursts. The `no rows` column repeats each call on arrays without rows. It
launches nothing, so it is all of Python's part and some of the library's, without the driver's noise.
"""

import argparse
import statistics
import subprocess
import time
from collections.abc import Callable

import numpy as np
import pyopencl
import pyopencl.array

import gatefold

ROUNDS, BURST, ROWS, WIDTH = 501, 16, 8, 64


def microseconds(stream: gatefold.Stream, call: Callable[[], object]) -> float:
    samples = []
    for _ in range(ROUNDS):
        call()  # The first call after a finish wakes the driver.
        start = time.perf_counter()
        for _ in range(BURST):
            call()
        samples.append((time.perf_counter() - start) / BURST * 1e6)
        stream.finish()
    return statistics.median(samples)


def make_calls(stream: gatefold.Stream, rows: int) -> dict[str, Callable[[], object]]:
    def zeros(*shape: int) -> pyopencl.array.Array:
        assert stream.queue is not None
        return pyopencl.array.to_device(stream.queue, np.zeros(shape, np.float32))

    terms = [zeros(rows, WIDTH) for _ in range(3)]
    x, y, square, state = zeros(rows, WIDTH), zeros(rows, WIDTH), zeros(WIDTH, WIDTH), zeros(1, rows, WIDTH)
    gru = gatefold.Gru([gatefold.CellWeights(zeros(3 * WIDTH, WIDTH), zeros(3 * WIDTH, WIDTH))], stream=stream)
    return {
        "sum": lambda: gatefold.sum(terms, y=y, stream=stream),
        "gemm": lambda: gatefold.gemm(x, square, d=y, stream=stream),
        "gru step": lambda: gru.step(x, state, y=y, h_n=state),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overhead", help="the built program, such as build/bin/overhead")
    table = subprocess.run([parser.parse_args().overhead], check=True, capture_output=True, text=True).stdout
    name = gatefold.default_stream().device
    device = next(
        each for platform in pyopencl.get_platforms() for each in platform.get_devices() if each.name.strip() == name
    )
    stream = gatefold.Stream(queue=pyopencl.CommandQueue(pyopencl.Context([device])))
    print(f"device: {name}\nmicroseconds a call, in f32\ncall          C++  Python  Python over  no rows")
    idle = make_calls(stream, 0)
    for title, call in make_calls(stream, ROWS).items():
        row = next(line for line in table.splitlines() if line.startswith(title))
        in_cpp, in_python = float(row.removeprefix(title).split()[3]), microseconds(stream, call)
        alone = microseconds(stream, idle[title])
        print(f"{title:9} {in_cpp:7.2f} {in_python:7.2f} {in_python - in_cpp:+12.2f} {alone:8.2f}")


if __name__ == "__main__":
    main()
