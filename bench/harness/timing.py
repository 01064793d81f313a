"""Clocks, and the median times of several contenders that take turns."""

import functools
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Run = Callable[[], object]

LEAST_ROUNDS, MOST_ROUNDS = 3, 9
FLUSH_BYTES = 512 << 20
NAP_SECONDS, MOST_NAPS = 0.02, 20


class Clock(NamedTuple):
    measure: Callable[[Run], float]
    turn_seconds: float  # how long a contender repeats in one turn
    rests: bool  # between turns
    patience_seconds: float = 0  # rounds beyond the least go on for this long


def _host(run: Run) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _host_until_idle(run: Run) -> float:
    import torch

    torch.cuda.synchronize()
    return _host(lambda: (run(), torch.cuda.synchronize()))


@functools.cache
def _flush_buffer() -> Any:
    import torch

    return torch.zeros(FLUSH_BYTES // 4, device="cuda")


def _events(run: Run) -> float:
    """Reading a large buffer first empties the cache, and lets Python get ahead of the GPU."""
    import torch

    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    _flush_buffer().sum()
    start.record()
    run()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1000


def _rest() -> None:
    """Waits until no thread spins, since one contender's would take cores from the next.
    OpenBLAS's spin for over 0.1 s."""
    for _ in range(MOST_NAPS):
        used = time.process_time()
        time.sleep(NAP_SECONDS)
        if time.process_time() - used < NAP_SECONDS / 10:
            return


def clock_for(device: str, wall_clock: bool = False) -> Clock:
    if device == "cpu":
        return Clock(_host, 0.08, True, 2.5)
    return Clock(_host_until_idle if wall_clock else _events, 0.003, False)


def medians(clock: Clock, runs: Sequence[Run], quick: bool) -> list[float]:
    """Seconds for each of `runs`, which have each been run once. Turns spread any drift evenly."""
    samples: list[list[float]] = [[] for _ in runs]
    deadline = time.perf_counter() + clock.patience_seconds
    for done in range(1 if quick else MOST_ROUNDS):
        if done >= LEAST_ROUNDS and time.perf_counter() > deadline:
            break
        for run, taken in zip(runs, samples, strict=True):
            if clock.rests and not quick:
                _rest()
            end = time.perf_counter() + clock.turn_seconds / (10 if quick else 1)
            taken.append(clock.measure(run))
            while time.perf_counter() < end:
                taken.append(clock.measure(run))
    return [statistics.median(taken) for taken in samples]
