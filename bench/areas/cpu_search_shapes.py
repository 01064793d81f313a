"""Searches on the CPU away from the usual shape: few rows, few columns, repeats and other types."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.spatial

import rowfold

from ..harness import FLOATS, Array, Bench, Peer, benchmark, verify
from ..harness.similarity import K, time_matrix, time_nearest

METRIC: rowfold.Metric = "sqeuclidean"


def _judged(name: str, run: Callable[[], Array], a: Array, b: Array, target: float | None) -> Peer:
    """A peer that gives the indices of neighbours."""

    def wrong(ours: Any, theirs: Array) -> float:
        return verify.wrong_neighbours(ours[1], theirs, a, b, METRIC)

    return Peer(name, run, target, wrong=wrong)


def _faiss(a: Array, b: Array, k: int, target: float | None) -> Peer:
    def search() -> Array:
        import faiss

        return faiss.knn(a, b, k)[1]

    return _judged("FAISS flat", search, a, b, target)


def _ours(bench: Bench, name: str, a: Any, b: Any, metric: Any, target: float) -> Peer:
    return Peer(name, lambda: rowfold.nearest(a, b, K, metric, **bench.settings), target)


@benchmark(
    "cpu", "5 nearest of each of 200,000 points in {cols}-D, {dtype}", cols=(2, 3), dtype=FLOATS
)
def few_columns(bench: Bench, cols: int, dtype: str) -> None:
    """Each point finds itself too, as in cKDTree."""
    x = bench.data.matrix("normal", bench.size(200_000), cols, dtype)

    def tree() -> Array:
        return scipy.spatial.cKDTree(x).query(x, 5, workers=bench.threads)[1]

    time_nearest(bench, x, x, METRIC, _judged("cKDTree, with its build", tree, x, x, 0.7), k=5)


@benchmark("cpu", "a radius among 200,000 points in {cols}-D, {dtype}", cols=(2, 3), dtype=FLOATS)
def radius(bench: Bench, cols: int, dtype: str) -> None:
    """About a million pairs. cKDTree neither sorts them nor gives their distances."""
    x = bench.data.matrix("normal", bench.size(200_000), cols, dtype)
    cutoff = {2: 0.014, 3: 0.08}[cols]

    def tree() -> object:
        return scipy.spatial.cKDTree(x).query_pairs(cutoff, output_type="ndarray")

    bench.compare(
        lambda: rowfold.pairs(x, None, "euclidean", cutoff=cutoff, **bench.settings),
        lambda result: verify.matches(result, x, None, "euclidean", cutoff=cutoff),
        Peer("cKDTree, with its build", tree, 0.7),
    )


@benchmark(
    "cpu", "{k} nearest of 50,000 in {rows} x {cols}", k=(1, K), rows=(100, 1000), cols=(16, 128)
)
def few_rows(bench: Bench, k: int, rows: int, cols: int) -> None:
    a, b = bench.data.queries_and_base("normal", bench.size(50_000), rows, cols)
    time_nearest(bench, a, b, METRIC, _faiss(a, b, k, 1), k=k)


@benchmark("cpu", "10 nearest of {queries} in 200,000 x 128, not prepared", queries=(1, 8))
def few_queries(bench: Bench, queries: int) -> None:
    a, b = bench.data.queries_and_base("normal", queries, bench.size(200_000), 128)
    time_nearest(bench, a, b, METRIC, _faiss(a, b, K, None))


@benchmark("cpu", "groups of 20,000 equal rows x 128")
def equal_rows(bench: Bench) -> None:
    x, distinct = (bench.data.matrix(kind, bench.size(20_000), 128) for kind in ("tied", "normal"))

    def groups(rows: Array) -> Array:
        return rowfold.groups(rows, cutoff=0.9, **bench.settings)

    def check(found: Array) -> None:
        assert not found.any(), "every row is in group 0"

    bench.compare(
        lambda: groups(x), check, Peer("rowfold on distinct rows", lambda: groups(distinct), 1)
    )


@benchmark("cpu", "10 nearest of 500 in 100,000 x 128, sorted along a line")
def sorted_base(bench: Bench) -> None:
    a, b = bench.data.queries_and_base("drifting", bench.size(500), bench.size(100_000), 128)
    shuffled = np.random.default_rng(0).permutation(b)
    peer = _ours(bench, "rowfold on shuffled rows", a, shuffled, METRIC, 0.5)
    time_nearest(bench, a, b, METRIC, peer)


@benchmark("cpu", "10 nearest of each of 20,000 x 128, sorted along a line")
def sorted_rows(bench: Bench) -> None:
    x = bench.data.matrix("drifting", bench.size(20_000), 128)
    shuffled = np.random.default_rng(0).permutation(x)
    peer = _ours(bench, "rowfold on shuffled rows", shuffled, None, METRIC, 0.5)
    time_nearest(bench, x, None, METRIC, peer)


@benchmark(
    "cpu",
    "10 nearest of each of 300,000 x 2^20, 5 entries a row, {metric}",
    metric=("euclidean", "manhattan", "chebyshev"),
)
def sparse_distances(bench: Bench, metric: str) -> None:
    rows, cols = bench.size(300_000), bench.size(2**20)
    values = abs(bench.data.matrix("normal", rows, 5)).ravel()
    places = np.repeat(np.arange(rows), 5), bench.data.picks(5 * rows, cols)
    x = scipy.sparse.csr_matrix((values, places), shape=(rows, cols))
    time_nearest(bench, x, None, metric, _ours(bench, "rowfold's cosine", x, None, "cosine", 0.5))


@benchmark("cpu", "dot products of an orthogonal 1000 x 1000, float64")
def orthogonal_doubles(bench: Bench) -> None:
    n = bench.size(1000)
    x, normal = (
        np.ascontiguousarray(bench.data.matrix(kind, n, n, "float64"))
        for kind in ("orthogonal", "normal")
    )

    def usual() -> object:
        return rowfold.pairs(normal, None, "dot", **bench.settings)

    time_matrix(bench, x, "dot", Peer("rowfold on normal data", usual, 0.25))


@benchmark("cpu", "10 nearest of 500 in 50,000 x {cols}, float16", cols=(128, 768))
def halves(bench: Bench, cols: int) -> None:
    a, b = bench.data.queries_and_base("normal", bench.size(500), bench.size(50_000), cols)
    peer = _ours(bench, "rowfold on float32", a, b, METRIC, 1)
    time_nearest(bench, a.astype("float16"), b.astype("float16"), METRIC, peer)
