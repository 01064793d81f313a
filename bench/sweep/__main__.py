"""Runs problems of seeded random shapes, types and data, verifies each, times it beside its best
peer, and prints them worst first. Times are what a synchronised Python call takes."""

import argparse
import contextlib
import functools
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import rowfold

from ..harness import Array, report, timing, verify
from ..harness.data import Data
from ..harness.machine import limit_peers, why_no_gpu
from . import arrays, peers, problems
from .arrays import Task
from .problems import Problem

# Contenders that take longer than this together are timed once.
REPEAT_BELOW_SECONDS = {"cpu": 0.3, "cuda": 0.03}
TURN_SECONDS = {"cpu": 0.01, "cuda": 0.001}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cpu", "cuda"], help="default: the GPU, if there is one")
    add(
        "--of",
        choices=["searches", "arrays"],
        help="the second is keys, prefix sums, axes, products and k-means (default: both)",
    )
    add("--seed", type=int, default=1)
    add("--count", type=int, default=200, help="of problems of each family")
    add(
        "--seconds",
        type=float,
        default=float("inf"),
        help="start no problem of a family after so long",
    )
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


def search_task(number: int, arguments: argparse.Namespace) -> Task:
    device, threads = arguments.device, arguments.threads
    data, limits = Data(device, None), problems.limits_for(device, arguments.scale)
    problem = problems.draw(device, arguments.seed, number, limits)
    a, b = problems.inputs(problem, data)
    cutoff = problems.cutoff_for(problem, a, b, limits, device) if problem.by_cutoff else None
    ours, check = our_side(problem, a, b, cutoff, {"device": device, "threads": threads})
    base = data.cast(b, "float32")
    queries = base if problem.self_join else data.cast(a, "float32")
    search = peers.Search(queries, base, problem.metric, problem.k + problem.self_join, cutoff)
    if device == "cpu":
        return Task(str(problem), ours, check, peers.on_cpu(problem, search, threads))
    return Task(
        str(problem), ours, check, peers.on_gpu(problem, search, limits, arguments.flashlib)
    )


def array_task(number: int, arguments: argparse.Namespace) -> Task:
    device, limits = arguments.device, problems.limits_for(arguments.device, arguments.scale)
    settings: rowfold.Settings = {"device": device, "threads": arguments.threads}
    return arrays.task(Data(device, None), arguments.seed, number, limits, settings)


# How each family draws a task, and what its rows' area ends in.
FAMILIES = {"searches": (search_task, "sweep"), "arrays": (array_task, "array_sweep")}


def measure(
    task: Task, row: Callable[..., report.Row], arguments: argparse.Namespace
) -> list[report.Row]:
    """A row for the best peer, or with `--only` for each."""
    device, ours = arguments.device, task.ours
    result = ours()
    engine = rowfold.statistics().engine
    task.check(result)
    del result
    runs = {}
    for name, run in task.peers.items():
        with contextlib.suppress(Exception):  # it is not installed, or cannot take this shape
            run()
            runs[name] = run

    clock = timing.clock_for(device, wall_clock=True)
    clock = clock._replace(turn_seconds=TURN_SECONDS[device], patience_seconds=0)
    contenders = [ours, *runs.values()]
    times = timing.medians(clock, contenders, quick=True)
    if arguments.only or sum(times) < REPEAT_BELOW_SECONDS[device]:
        times = timing.medians(clock, contenders, quick=False)
    row = functools.partial(row, seconds=times[0], engine=engine)
    ranked = sorted(zip(times[1:], runs, strict=True))[: None if arguments.only else 1]
    return [row(peer=name, peer_seconds=taken) for taken, name in ranked] or [row(note="no peer")]


def sweep(family: str, arguments: argparse.Namespace) -> Iterator[list[report.Row]]:
    draw, area = FAMILIES[family]
    device, deadline = arguments.device, time.monotonic() + arguments.seconds
    for number in arguments.only or range(1, arguments.count + 1):
        if time.monotonic() > deadline:
            return
        row = functools.partial(report.Row, f"{device}_{area}", f"{number}", device)
        try:
            task = draw(number, arguments)
            row = functools.partial(
                report.Row, f"{device}_{area}", f"{number}: {task.title}", device
            )
            yield measure(task, row, arguments)
        except Exception as error:
            yield [row(note=" ".join(f"FAILED: {type(error).__name__} {error}".split()))]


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
    warnings.filterwarnings("ignore", "Number of distinct|var\\(\\)")  # peers', of degenerate data
    warnings.filterwarnings("ignore", "Sparse")  # PyTorch's, that CSR is new
    machine = report.hardware(device, arguments.threads)

    found: dict[str, list[report.Row]] = {}
    rows: list[report.Row] = []
    with contextlib.suppress(KeyboardInterrupt):
        for family in [arguments.of] if arguments.of else FAMILIES:
            for more in sweep(family, arguments):
                found.setdefault(family, []).extend(more)
                rows += more
                if arguments.json:
                    report.save(arguments.json, {device: machine}, rows, quick=False)

    for family, own in found.items():
        own.sort(key=lambda row: row.ratio or (float("inf") if row.seconds else 0))
        print(f"### Sweep of {family} with seed {arguments.seed}: {machine}\n\n{report.HEADER}")
        print(*(row.markdown() for row in own[: arguments.worst]), "", summary(own), "", sep="\n")
    return int(any(row.seconds is None for row in rows))


if __name__ == "__main__":
    sys.exit(main())
