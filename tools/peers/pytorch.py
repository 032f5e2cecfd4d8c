#!/usr/bin/env python3
"""Times PyTorch and Humming on Gatefold problem files and prints a JSON list."""

# Each problem has a process of its own, so that a fault or a hang loses only that problem. The processes of a batch
# compile side by side, and are then timed one at a time.

import argparse
import dataclasses
import functools
import importlib.util
import json
import multiprocessing
import os
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # No pool of compilers inside each process.

import torch
from torch import Tensor

import humming_experts
import results
from results import Result

CALLS, ROUNDS = 10, 7
SAMPLING_SECONDS = 0.02  # Short calls get more rounds, until this has passed.
TORCH_DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}

Problem = dict[str, Any]
Call = Callable[[], object]


@dataclasses.dataclass(frozen=True)
class Method:
    peer: str  # Each peer's fastest method is reported.
    name: str
    call: Call
    runs: int = 1  # Of the problem, in one call. It divides CALLS.


def random(dtype: torch.dtype, *shape: int, scale: float = 1.0) -> Tensor:
    return torch.empty(shape, dtype=dtype).uniform_(-scale, scale)


def grouped_mm_methods(a: Tensor, b: Tensor, c: Tensor | None, rows: Sequence[int]) -> list[Method]:
    offsets = torch.tensor(rows).cumsum(0).int()

    def multiply() -> Tensor:
        d = torch._grouped_mm(a, b, offsets)
        return d if c is None else d.add_(c)

    return [Method("PyTorch", "torch._grouped_mm", multiply)]


def weight_gradient_methods(problem: Problem, dtype: torch.dtype) -> list[Method]:
    rows, n, k = problem["rows"], problem["n"], problem["k"]
    dy, a = random(dtype, sum(rows), n), random(dtype, sum(rows), k)
    c = random(dtype, len(rows), n, k) if problem.get("c") else None
    return grouped_mm_methods(dy.mT, a, c, rows)


def gemm_methods(problem: Problem, dtype: torch.dtype) -> list[Method]:
    if problem.get("weight_gradient"):
        return weight_gradient_methods(problem, dtype)
    rows, n, k = problem["rows"], problem["n"], problem["k"]
    a = random(dtype, sum(rows), k)
    b_is_kn = problem.get("b_layout") == "kn"
    b = random(dtype, len(rows), k, n) if b_is_kn else random(dtype, len(rows), n, k).mT
    c = random(dtype, sum(rows), n) if problem.get("c") else None
    return grouped_mm_methods(a, b, c, rows)


def sum_methods(problem: Problem, dtype: torch.dtype) -> list[Method]:
    inputs = [random(dtype, problem["elements"]) for _ in range(problem["inputs"])]
    y = torch.empty_like(inputs[0])

    def chain() -> Tensor:
        if len(inputs) == 1:
            return y.copy_(inputs[0])
        return functools.reduce(lambda total, x: torch.add(total, x, out=y), inputs)

    def add_all(*terms: Tensor) -> Tensor:
        return sum(terms[1:], terms[0]) if len(terms) > 1 else terms[0].clone()

    compiled = torch.compile(add_all, fullgraph=True, dynamic=False)
    return [Method("torch.add", "chain", chain), Method("torch.compile", "fused", lambda: compiled(*inputs))]


def experts_methods(problem: Problem, dtype: torch.dtype) -> list[Method]:
    experts, tokens, top_k = problem["experts"], problem["tokens"], problem["top_k"]
    hidden, intermediate = problem["hidden"], problem["intermediate"]
    x = random(dtype, tokens, hidden)
    gate_up = random(dtype, experts, 2 * intermediate, hidden, scale=hidden**-0.5)
    down = random(dtype, experts, hidden, intermediate, scale=intermediate**-0.5)
    weights = random(dtype, tokens, top_k)
    # Each call of a round has a routing of its own, so that the weights do not stay in the cache.
    routings = [torch.rand(tokens, experts).topk(top_k).indices for _ in range(CALLS)]
    if "weights" in problem:
        layers = humming_experts.layers(x, gate_up, down, weights, routings, problem["weights"])
        return [Method("Humming", mode, call, CALLS) for mode, call in layers.items()]

    def sorted_tables(ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        order = ids.flatten().argsort(stable=True)
        return order // top_k, order.argsort(), torch.bincount(ids.flatten(), minlength=experts).cumsum(0).int()

    def expert_outputs(token_of_row: Tensor, row_of_choice: Tensor, offsets: Tensor) -> Tensor:
        gate, value = torch._grouped_mm(x.index_select(0, token_of_row), gate_up.mT, offsets).chunk(2, dim=-1)
        rows = torch._grouped_mm(torch.nn.functional.silu(gate) * value, down.mT, offsets)
        return rows.index_select(0, row_of_choice).view(tokens, top_k, hidden)

    def scale_and_sum(*tables: Tensor) -> Tensor:
        return (expert_outputs(*tables) * weights.unsqueeze(-1)).sum(1)

    def combine_by_bmm(*tables: Tensor) -> Tensor:
        return torch.bmm(weights.unsqueeze(1), expert_outputs(*tables))

    all_tables = [sorted_tables(ids) for ids in routings]

    def in_turn(peer: str, name: str, layer: Callable[..., Tensor]) -> Method:
        def run() -> None:
            for tables in all_tables:
                layer(*tables)

        return Method(peer, name, run, CALLS)

    return [
        in_turn("PyTorch", "scale and sum", scale_and_sum),
        in_turn("PyTorch", "bmm over the top k", combine_by_bmm),
        in_turn("torch.compile", "scale and sum", torch.compile(scale_and_sum, fullgraph=True, dynamic=False)),
    ]


def training_methods(problem: Problem, dtype: torch.dtype) -> list[Method]:
    """A forward pass, and the gradients of x, the initial states and the weights."""
    options = {"proj_size": problem["projection"]} if "projection" in problem else {}
    if problem["op"] == "rnn" and problem.get("activation") == "relu":
        options["nonlinearity"] = "relu"
    layers, directions = problem.get("layers", 1), problem.get("directions", 1)
    module = getattr(torch.nn, problem["op"].upper())(
        problem["input"], problem["hidden"], layers, bidirectional=directions == 2, dtype=dtype, **options
    )
    module.flatten_parameters()
    steps, batch, width = problem["steps"], problem["batch"], module.proj_size or module.hidden_size
    widths = [width, problem["hidden"]] if problem["op"] == "lstm" else [width]
    x = random(dtype, steps, batch, problem["input"]).requires_grad_()
    states = [random(dtype, layers * directions, batch, size).requires_grad_() for size in widths]
    output_gradients = [random(dtype, steps, batch, directions * width), *(random(dtype, *s.shape) for s in states)]
    leaves = [x, *states, *module.parameters()]

    def step() -> object:
        with torch.enable_grad():
            y, final = module(x, tuple(states) if len(states) == 2 else states[0])
            return torch.autograd.grad([y, *final] if len(states) == 2 else [y, final], leaves, output_gradients)

    return [Method("PyTorch", f"nn.{type(module).__name__}", step)]


METHODS = {"gemm": gemm_methods, "sum": sum_methods, "experts": experts_methods}
METHODS.update(dict.fromkeys(("gru", "lstm", "rnn"), training_methods))


def applies(problem: Problem, dtype: str) -> bool:
    if problem["op"] == "gemm":  # torch._grouped_mm has no form for groups that differ in more than their rows.
        return "groups" not in problem and "weights" not in problem and problem.get("activation", "none") == "none"
    if problem["op"] != "experts":
        return problem["op"] == "sum" or bool(problem.get("backward"))
    if problem.get("router") or problem.get("activation", "swiglu") != "swiglu":
        return False
    return "weights" not in problem or (
        problem["weights"] in humming_experts.WEIGHT_CONFIGS
        and dtype != "f32"
        and importlib.util.find_spec("humming") is not None
    )


def median_microseconds(call: Call, runs: int, finish: Call) -> float:
    def time_round() -> float:
        start = time.perf_counter()
        for _ in range(CALLS // runs):
            call()
        finish()
        return (time.perf_counter() - start) / CALLS * 1e6

    time_round()
    rounds: list[float] = []
    deadline = time.perf_counter() + SAMPLING_SECONDS
    while len(rounds) < ROUNDS or time.perf_counter() < deadline:
        rounds.append(time_round())
    return statistics.median(rounds)


def capture(call: Call) -> Call:
    """Returns the replay of a CUDA graph of `call`."""
    # A call that waits for the device cannot be captured. This finds out without leaving a broken capture behind.
    torch.cuda.set_sync_debug_mode("error")
    try:
        call()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    replay: Call = graph.replay
    return replay


@dataclasses.dataclass(frozen=True)
class Case:
    problem: Problem
    dtype: str

    def log(self, message: str) -> None:
        print(f"{self.problem['name']} {self.dtype}: {message}", file=sys.stderr, flush=True)

    @contextmanager
    def surviving(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.log(f"{what}: {type(error).__name__}: {str(error)[:400]}")


def work(case: Case, device: torch.device, supervisor: Connection) -> None:
    """Warms up, sends None, waits for its turn, then sends a `Result` for each method."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Keeps a library's messages out of the JSON.
    torch.set_grad_enabled(False)
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    on_gpu = device.type == "cuda"
    if on_gpu:
        torch.cuda.set_device(device.index or 0)
    device_name = torch.cuda.get_device_name() if on_gpu else str(device)
    finish: Call = torch.cuda.synchronize if on_gpu else lambda: None

    with device:
        methods = METHODS[case.problem["op"]](case.problem, TORCH_DTYPES[case.dtype])
    warm = []
    for method in methods:
        with case.surviving(f"{method.peer}, {method.name}"):
            method.call()
            finish()
            warm.append(method)
    supervisor.send(None)
    supervisor.recv()

    # All eager times are sent before the first capture, which is the likelier to fail.
    for mode in ("eager", "graph") if on_gpu else ("eager",):
        for method in warm:
            name = f"{method.name}, {mode}"
            with case.surviving(f"{method.peer}, {name}"):
                us = median_microseconds(capture(method.call) if mode == "graph" else method.call, method.runs, finish)
                case.log(f"{method.peer}, {name}: {us:.1f} us")
                problem = case.problem
                supervisor.send(Result(problem["name"], problem["op"], case.dtype, device_name, us, method.peer, name))
    supervisor.send(None)


class Worker:
    def __init__(self, case: Case, device: torch.device) -> None:
        self.case = case
        # Forking saves an import of torch. It is safe because this process never touches CUDA.
        context = multiprocessing.get_context("fork")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=work, args=(case, device, far_end))
        self.process.start()
        far_end.close()

    def receive(self, deadline: float) -> Result | None:
        """Returns None at the end of a phase, and when the worker has died or hung."""
        try:
            if self.pipe.poll(max(deadline - time.monotonic(), 0)):
                message: Result | None = self.pipe.recv()
                return message
            self.case.log("timed out")
        except (EOFError, OSError):
            self.case.log("the worker ended early")
        self.stop()
        return None

    def measure(self, timeout: float) -> Iterator[Result]:
        if not self.process.is_alive():
            return
        with suppress(BrokenPipeError):
            self.pipe.send(None)
        while result := self.receive(time.monotonic() + timeout):
            yield result

    def stop(self) -> None:
        self.process.kill()
        self.process.join()


def run_batch(cases: Sequence[Case], args: argparse.Namespace) -> Iterator[Result]:
    workers = [Worker(case, args.device) for case in cases]
    try:
        deadline = time.monotonic() + args.warm_up_timeout
        for worker in workers:
            worker.receive(deadline)
        for worker in workers:
            yield from worker.measure(args.timeout)
    finally:
        for worker in workers:
            worker.stop()


def read_cases(args: argparse.Namespace) -> list[Case]:
    return [
        Case(problem, dtype)
        for file in args.files
        for problem in json.loads(file.read_text())
        if problem["op"] in args.op and (args.only is None or problem["name"] in args.only)
        for dtype in args.dtype
        if applies(problem, dtype)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="problem files")
    parser.add_argument("--dtype", type=results.dtype_list, default=["f32"], help="comma-separated (default f32)")
    parser.add_argument("--op", nargs="+", choices=METHODS, default=list(METHODS), help="default: all")
    parser.add_argument("--only", type=lambda text: text.split(","), help="run only the problems with these names")
    parser.add_argument("--device", type=torch.device, default="cuda", help="a torch device (default %(default)s)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="problems on the device at once")
    parser.add_argument("--timeout", type=float, default=20, help="seconds for timing a method (default %(default)s)")
    parser.add_argument("--warm-up-timeout", type=float, default=120, help="seconds for a batch (default %(default)s)")
    args = parser.parse_args()
    if args.jobs < 1:
        parser.error(f"--jobs is {args.jobs}, less than 1")
    try:
        cases = read_cases(args)
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"cannot read the problems: {error!r}")

    best: dict[tuple[str, tuple[str, str, str]], Result] = {}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        for first in range(0, len(cases), args.jobs):
            for result in run_batch(cases[first : first + args.jobs], args):
                key = result.peer, result.problem
                best[key] = min(result, best.get(key, result), key=lambda timed: timed.microseconds)
    print(json.dumps([dataclasses.asdict(result) for result in best.values()], indent=2))
    return int(len({problem for _, problem in best}) < len(cases))


if __name__ == "__main__":
    sys.exit(main())
