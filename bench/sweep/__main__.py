"""Runs searches of seeded random shapes, types and data, verifies each, times it beside its best
f32 peer, and prints them worst first. Times are what a synchronised Python call takes."""

import argparse
import contextlib
import functools
import os
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import rowfold

from ..harness import Array, report, timing, verify
from ..harness.data import Data
from ..harness.machine import limit_peers, why_no_gpu
from . import peers, problems
from .problems import Problem

# Contenders that take longer than this together are timed once.
REPEAT_BELOW_SECONDS = {"cpu": 0.3, "cuda": 0.03}
TURN_SECONDS = {"cpu": 0.01, "cuda": 0.001}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cpu", "cuda"], help="default: the GPU, if there is one")
    add("--seed", type=int, default=1)
    add("--count", type=int, default=200, help="of problems")
    add("--seconds", type=float, default=float("inf"), help="start no problem after so long")
    add("--only", type=int, nargs="+", metavar="N", help="these problems, with all their peers")
    add("--scale", type=float, default=1, help="multiplies the limits on work and memory")
    add("--worst", type=int, help="print only so many rows")
    add("--flashlib", action="store_true", help="a peer that compiles for seconds at each shape")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for rowfold and peers")
    add("--json", type=Path, help="also save the rows here, after each problem")
    arguments = parser.parse_args()
    if not arguments.scale >= 1e-5:
        parser.error("--scale must be at least 1e-5")
    return arguments


def our_side(
    problem: Problem, a: Array, b: Array, cutoff: float | None, settings: rowfold.Settings
) -> tuple[Callable[[], Any], Callable[[Any], None]]:
    """rowfold's call, and the check of its result."""
    operands = a, None if problem.self_join else b
    if cutoff is None:
        return (
            lambda: rowfold.nearest(*operands, problem.k, problem.metric, **settings),
            lambda found: verify.nearest(found, *operands, problem.metric, in_place=True),
        )
    return (
        lambda: rowfold.pairs(*operands, problem.metric, cutoff=cutoff, **settings),
        lambda found: verify.matches(
            found, *operands, problem.metric, cutoff=cutoff, in_place=True
        ),
    )


def measure(problem: Problem, arguments: argparse.Namespace) -> list[report.Row]:
    """A row for the best peer, or with `--only` for each."""
    device, threads = arguments.device, arguments.threads
    data, limits = Data(device, None), problems.limits_for(device, arguments.scale)
    a, b = problems.inputs(problem, data)
    cutoff = problems.cutoff_for(problem, a, b, limits, device) if problem.by_cutoff else None
    ours, check = our_side(problem, a, b, cutoff, {"device": device, "threads": threads})
    result = ours()
    engine = rowfold.statistics().engine
    check(result)
    del result

    base = data.cast(b, "float32")
    queries = base if problem.self_join else data.cast(a, "float32")
    search = peers.Search(queries, base, problem.metric, problem.k + problem.self_join, cutoff)
    if device == "cpu":
        offered = peers.on_cpu(problem, search, threads)
    else:
        offered = peers.on_gpu(problem, search, limits, arguments.flashlib)
    runs = {}
    for name, run in offered.items():
        with contextlib.suppress(Exception):  # it is not installed, or cannot take this shape
            run()
            runs[name] = run

    clock = timing.clock_for(device, wall_clock=True)
    clock = clock._replace(turn_seconds=TURN_SECONDS[device], patience_seconds=0)
    contenders = [ours, *runs.values()]
    times = timing.medians(clock, contenders, quick=True)
    if arguments.only or sum(times) < REPEAT_BELOW_SECONDS[device]:
        times = timing.medians(clock, contenders, quick=False)
    row = functools.partial(row_for, problem, device, seconds=times[0], engine=engine)
    ranked = sorted(zip(times[1:], runs, strict=True))[: None if arguments.only else 1]
    return [row(peer=name, peer_seconds=taken) for taken, name in ranked] or [row(note="no peer")]


def row_for(problem: Problem, device: str, **fields: Any) -> report.Row:
    return report.Row(f"{device}_sweep", f"{problem.number}: {problem}", device, **fields)


def summary(rows: list[report.Row]) -> str:
    best: dict[str, float] = {}
    for row in rows:
        if row.ratio:
            best.setdefault(row.work, row.ratio)
    ratios, failed = sorted(best.values()), sum(row.note.startswith("FAILED") for row in rows)
    text = f"{len({row.work for row in rows})} problems, {failed} failed."
    if not ratios:
        return text
    shares = (
        f"{sum(ratio >= least for ratio in ratios) / len(ratios):.1%} at {least} or better"
        for least in (1, 0.5, 0.2)
    )
    return f"{text} {', '.join(shares)}. The median ratio is {ratios[len(ratios) // 2]:.2f}."


def main() -> int:
    arguments = parse_arguments()
    reason = None if arguments.device == "cpu" else why_no_gpu()
    if reason and arguments.device == "cuda":
        sys.exit(reason)
    device = arguments.device = arguments.device or ("cpu" if reason else "cuda")
    limit_peers(arguments.threads)
    warnings.filterwarnings("ignore", "Sparse")  # PyTorch's, that CSR is new
    machine = report.hardware(device, arguments.threads)
    limits = problems.limits_for(device, arguments.scale)
    deadline = time.monotonic() + arguments.seconds

    rows: list[report.Row] = []
    with contextlib.suppress(KeyboardInterrupt):
        for number in arguments.only or range(1, arguments.count + 1):
            if time.monotonic() > deadline:
                break
            problem = problems.draw(device, arguments.seed, number, limits)
            try:
                rows += measure(problem, arguments)
            except Exception as error:
                note = " ".join(f"FAILED: {type(error).__name__} {error}".split())
                rows.append(row_for(problem, device, note=note))
            if arguments.json:
                report.save(arguments.json, {device: machine}, rows, quick=False)

    rows.sort(key=lambda row: row.ratio or (float("inf") if row.seconds else 0))
    print(f"### Sweep with seed {arguments.seed}: {machine}\n\n{report.HEADER}")
    print(*(row.markdown() for row in rows[: arguments.worst]), "", summary(rows), sep="\n")
    return int(any(row.seconds is None for row in rows))


if __name__ == "__main__":
    sys.exit(main())
