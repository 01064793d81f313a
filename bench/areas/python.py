"""What Python adds to a small call. The target allows it 15 microseconds."""

import timeit
from collections.abc import Callable

import rowfold
from bench.harness import Array, Bench, benchmark, peer_library, timing, verify

ALLOWED_SECONDS = 15e-6
REPEATS = 500

CALLS: dict[str, Callable[..., Array]] = {
    "sum": lambda x, **settings: rowfold.sum(x, 1, **settings),
    "paired": lambda x, **settings: rowfold.paired(x, x, **settings),
    "pairs": lambda x, **settings: rowfold.pairs(x, x, **settings),
    "pairs with a cut-off": lambda x, **settings: rowfold.pairs(x, x, cutoff=0, **settings)[2],
    "nearest": lambda x, **settings: rowfold.nearest(x, x, 1, **settings)[1],
}


@benchmark("cpu", "one call of {name} on 2 x 4", name=CALLS)
def small_call(bench: Bench, name: str) -> None:
    x, call = bench.data.matrix("normal", 2, 4), CALLS[name]
    verify.same(call(x), call(x, device="cpu:exact"))
    timer, repeat_call = timeit.Timer(lambda: call(x)), peer_library("small_calls").repeat_call

    def from_c() -> None:
        if status := repeat_call(list(CALLS).index(name), x.ctypes, REPEATS):
            raise RuntimeError(f"the C call gave status {status}")

    runs = [lambda: timer.timeit(REPEATS), from_c]
    python, c = (t / REPEATS for t in timing.medians(timing.clock_for("cpu"), runs, bench.quick))
    bench.row(seconds=python, peer="the C call", peer_seconds=c, target=c / (c + ALLOWED_SECONDS))
