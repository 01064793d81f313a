"""rowfold's side of the similarity benchmarks, on either device. Preparation is always counted."""

from collections.abc import Callable
from typing import Any

import rowfold

from . import verify
from .cases import Bench, Peer

K = 10
METRICS = ("cosine", "sqeuclidean")

# How many times the time on normal data each kind may take.
SLOWDOWNS = {"counts": 3, "disjoint": 3, "far": 3, "orthogonal": 30, "tied": 30, "ten-distinct": 30}


def time_nearest(bench: Bench, a: Any, b: Any, metric: Any, *peers: Peer, k: int = K) -> None:
    bench.compare(
        lambda: rowfold.nearest(a, b, k, metric, **bench.settings),
        lambda result: verify.nearest(result, a, b, metric),
        *peers,
    )


def time_matches(bench: Bench, x: Any, cutoff: float, *peers: Peer) -> None:
    bench.compare(
        lambda: rowfold.pairs(x, cutoff=cutoff, **bench.settings),
        lambda result: verify.matches(result, x, cutoff=cutoff),
        *peers,
    )


def time_matrix(bench: Bench, x: Any, metric: Any, *peers: Peer) -> None:
    bench.compare(
        lambda: rowfold.pairs(x, None, metric, **bench.settings),
        lambda result: verify.pairs(result, x, None, metric),
        *peers,
    )


def on_normal_data(kind: str, call: Callable[[], object]) -> Peer:
    return Peer("rowfold on normal data", call, 1 / SLOWDOWNS[kind])
