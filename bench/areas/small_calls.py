"""Calls so small that their time is that of Python and of a launch, beside the array library's."""

from collections.abc import Callable

import numpy as np

import rowfold
from bench.harness import Array, Bench, Peer, benchmark, verify

CALLS = 100


def _repeated(call: Callable[[], Array]) -> Callable[[], Array]:
    def run() -> Array:
        for _ in range(CALLS - 1):
            call()
        return call()

    return run


def _row_sums(bench: Bench, x: Array, peer: str, theirs: Callable[[], Array], aim: float) -> None:
    bench.compare(
        _repeated(lambda: rowfold.sum(x, 1)),
        lambda result: verify.reduction(result, rowfold.sum, x, 1),
        Peer(peer, _repeated(theirs), aim),
        wall_clock=True,
    )


@benchmark("cpu", f"{CALLS} row sums of 8 x 32")
def on_cpu(bench: Bench) -> None:
    x = bench.data.matrix("normal", 8, 32)
    _row_sums(bench, x, "NumPy", lambda: np.sum(x, 1), 1.5)


@benchmark("cuda", f"{CALLS} row sums of {{shape}}", shape=("32 x 4096", "4096 x 256", "1 x 65536"))
def on_gpu(bench: Bench, shape: str) -> None:
    rows, cols = map(int, shape.split(" x "))
    x = bench.data.matrix("normal", rows, cols)
    _row_sums(bench, x, "PyTorch", lambda: x.sum(1), 1)
