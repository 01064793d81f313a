"""Searches on the GPU away from the usual shape: few rows, few columns, repeats and other types.

Times are what a synchronised Python call takes. Where no peer makes a fair target, a time on an
H100 does.
"""

import functools
from collections.abc import Callable
from typing import Any

import rowfold

from ..harness import Array, Bench, Peer, benchmark, gpu_peers, verify
from ..harness.embeddings import embeddings
from ..harness.similarity import K

METRIC: rowfold.Metric = "sqeuclidean"  # the only one that flashlib searches by

# Rows, columns, and the target in seconds.
BASES = {
    "1,000,000 x 128": (1_000_000, 128, 6e-3),
    "250,000 x 768": (250_000, 768, 6e-3),
    "1,000,000 x 1536": (1_000_000, 1536, 38e-3),
}
# Rows, columns, and the target as a ratio to flashlib in f32.
CENTRES = {
    "1024 for 1,000,000 x 128": (1024, 128, 0.8),
    "4096 for 1,000,000 x 128": (4096, 128, 1.2),
    "256 for 1,000,000 x 16": (256, 16, 0.5),
}


def _compare(
    bench: Bench,
    ours: Callable[[], Any],
    check: Callable[[Any], object],
    *peers: Peer,
    within: float | None = None,
) -> None:
    bench.compare(ours, check, *peers, wall_clock=True, name_engine=True)
    if within:
        timed = bench.rows[-1] if peers else bench.rows.pop()
        target = {"peer": "the target on an H100", "peer_seconds": within, "target": 1}
        bench.row(seconds=timed.seconds, engine=timed.engine, **target)


def _time_nearest(
    bench: Bench, a: Array, b: Array, k: int, *peers: Peer, within: float | None = None
) -> None:
    _compare(
        bench,
        lambda: rowfold.nearest(a, b, k, METRIC, **bench.settings),
        lambda result: verify.nearest(result, a, b, METRIC, in_place=True),
        *peers,
        within=within,
    )


def _judged(
    name: str, run: Callable[[], Array], a: Array, b: Array, target: float | None = None
) -> Peer:
    """A peer that gives the indices of neighbours."""

    def wrong(ours: Any, theirs: Array) -> float:
        return verify.wrong_neighbours(ours[1], theirs, a, b, METRIC)

    return Peer(name, run, target, wrong=wrong)


def _flashlib(
    search: Callable[[Array, Array], Array], a: Array, b: Array, target: float | None = None
) -> list[Peer]:
    halves = a.half(), b.half()
    return [
        _judged("flashlib f32", lambda: search(a, b), a, b, target),
        _judged("flashlib f16", lambda: search(*halves), a, b),
    ]


def _torch(a: Array, b: Array, k: int) -> Peer:
    run = functools.partial(gpu_peers.torch_nearest, a, b, k, METRIC)
    return _judged("PyTorch product and top-k", run, a, b)


def _ours(bench: Bench, name: str, a: Array, b: Array, target: float) -> Peer:
    return Peer(name, lambda: rowfold.nearest(a, b, K, METRIC, **bench.settings), target)


def _usual(bench: Bench, base: str, kind: str = "normal") -> tuple[Array, Array]:
    rows, cols, _ = BASES[base]
    return bench.data.queries_and_base(kind, bench.size(10_000), bench.size(rows), cols)


@benchmark("cuda", "10 nearest of 10,000 in {base}", base=BASES)
def many_rows(bench: Bench, base: str) -> None:
    a, b = _usual(bench, base)
    peers = _flashlib(functools.partial(gpu_peers.flashlib_nearest, k=K), a, b)
    _time_nearest(bench, a, b, K, *peers, within=BASES[base][2])


@benchmark("cuda", "nearest of {work}", work=CENTRES)
def few_rows(bench: Bench, work: str) -> None:
    rows, cols, target = CENTRES[work]
    a, b = bench.data.queries_and_base("normal", bench.size(1_000_000), rows, cols)
    _time_nearest(
        bench, a, b, 1, *_flashlib(gpu_peers.flashlib_assign, a, b, target), _torch(a, b, 1)
    )


@benchmark("cuda", "nearest of 64 for 4,000,000 x 3")
def few_rows_and_columns(bench: Bench) -> None:
    import torch

    a, b = bench.data.queries_and_base("normal", bench.size(4_000_000), 64, 3)
    peer = _judged("PyTorch cdist and argmin", lambda: torch.cdist(a, b).argmin(1), a, b, 3)
    _time_nearest(bench, a, b, 1, peer, _torch(a, b, 1))


@benchmark(
    "cuda",
    "16 neighbours of 1,000,000 points in 3-D, {kind}",
    kind=("normal", "clustered", "pixels", "counts"),
)
def few_columns(bench: Bench, kind: str) -> None:
    """Pixels lie on a lattice and are full of ties. Most counts are repeats."""
    x = bench.data.matrix(kind, bench.size(1_000_000), 3)
    _time_nearest(bench, x, None, 16, within=50e-3)


@benchmark("cuda", "cut-off 0.2 among 30,000 x 128: 5 million matches")
def many_matches(bench: Bench) -> None:
    x = bench.data.matrix("normal", bench.size(30_000), 128)
    _compare(
        bench,
        lambda: rowfold.pairs(x, cutoff=0.2, **bench.settings),
        lambda result: verify.matches(result, x, cutoff=0.2, in_place=True),
        Peer(
            "PyTorch product and nonzero", lambda: gpu_peers.torch_matches(x, x, 0.2, "cosine"), 1
        ),
    )


@benchmark("cuda", "groups at 0.9 of 560,000 sentence embeddings")
def real_groups(bench: Bench) -> None:
    x = embeddings(bench.data, bench.size(560_000))
    _compare(
        bench,
        lambda: rowfold.groups(x, 0.9, **bench.settings),
        lambda result: verify.groups(result, x, cutoff=0.9),
        within=0.2,
    )


@benchmark("cuda", "10 nearest of 10,000 in 550,000 sentence embeddings")
def real_nearest(bench: Bench) -> None:
    x = embeddings(bench.data, bench.size(560_000))
    asked = bench.data.arange(len(x)) % 56 == 0
    a, b = x[asked], x[~asked]
    peers = _flashlib(functools.partial(gpu_peers.flashlib_nearest, k=K), a, b)
    _time_nearest(bench, a, b, K, *peers, _torch(a, b, K))


@benchmark("cuda", "10 nearest of 10,000 in 250,000 x 768, {dtype}", dtype=("float16", "bfloat16"))
def narrow_types(bench: Bench, dtype: str) -> None:
    single = _usual(bench, "250,000 x 768")
    a, b = (bench.data.cast(x, dtype) for x in single)
    _time_nearest(bench, a, b, K, _ours(bench, "rowfold in f32", *single, 1))


@benchmark(
    "cuda",
    "10 nearest of 10,000 in {base}, {kind}",
    base=("1,000,000 x 128", "250,000 x 768"),
    kind=("outlier-columns", "clustered", "drifting"),
)
def other_kinds(bench: Bench, base: str, kind: str) -> None:
    usual = _ours(bench, "rowfold on normal data", *_usual(bench, base), 0.7)
    a, b = _usual(bench, base, kind)
    _time_nearest(bench, a, b, K, usual)


@benchmark("cuda", "10 nearest of 64 in a prepared 1,000,000 x 768")
def prepared(bench: Bench) -> None:
    a, b = bench.data.queries_and_base("normal", 64, bench.size(1_000_000), 768)
    base = rowfold.prepare(b, "cosine", **bench.settings)
    _compare(
        bench,
        lambda: rowfold.nearest(a, base, K),
        lambda result: verify.nearest(result, a, b, "cosine", in_place=True),
        within=0.5e-3,
    )
