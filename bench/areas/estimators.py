"""`rowfold.sklearn` beside scikit-learn's own classes, both with their default parameters."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

import rowfold

from ..harness import FLOATS, Array, Bench, Peer, benchmark, verify

# Rows for each number of columns.
SEARCH_ROWS = {2: 100_000, 8: 20_000, 32: 20_000, 128: 10_000, 1000: 4000}
KMEANS_ROWS = {2: 200_000, 16: 100_000, 128: 30_000, 1000: 6000}
FITS = {"8 centres in one cloud": (8, "normal"), "64 centres in clusters": (64, "clustered")}
QUERIES = 2000
WITHIN_RADIUS = 20  # neighbours of a typical row


def _classes(module: str, name: str) -> tuple[Any, Any]:
    ours, theirs = (importlib.import_module(each) for each in ("rowfold.sklearn", module))
    return getattr(ours, name), getattr(theirs, name)


def _compare(
    bench: Bench, name: str, run: Callable[[Any], Any], check: Callable[[Any], object]
) -> None:
    ours, theirs = _classes("sklearn.cluster" if name == "KMeans" else "sklearn.neighbors", name)
    bench.compare(lambda: run(ours), check, Peer("scikit-learn", lambda: run(theirs), 1))


@benchmark(
    "cpu",
    "NearestNeighbors, fit and 2000 queries, {cols} columns, {dtype}",
    cols=SEARCH_ROWS,
    dtype=FLOATS,
)
def queries(bench: Bench, cols: int, dtype: str) -> None:
    counts = bench.size(QUERIES), bench.size(SEARCH_ROWS[cols])
    a, b = bench.data.queries_and_base("normal", *counts, cols, dtype)
    _compare(
        bench,
        "NearestNeighbors",
        lambda model: model().fit(b).kneighbors(a),
        lambda found: verify.nearest(found[::-1], a, b, "euclidean"),
    )


@benchmark("cpu", "KNeighborsTransformer, {cols} columns, {dtype}", cols=SEARCH_ROWS, dtype=FLOATS)
def nearest_graph(bench: Bench, cols: int, dtype: str) -> None:
    x = bench.data.matrix("normal", bench.size(SEARCH_ROWS[cols]), cols, dtype)

    def check(graph: Any) -> None:
        parts = graph.indices.astype(int), graph.data.astype(dtype)
        found = [part.reshape(len(x), -1) for part in parts]
        verify.nearest(found, x, x, "euclidean")

    _compare(bench, "KNeighborsTransformer", lambda model: model().fit_transform(x), check)


@benchmark(
    "cpu", "RadiusNeighborsTransformer, {cols} columns, {dtype}", cols=SEARCH_ROWS, dtype=FLOATS
)
def radius_graph(bench: Bench, cols: int, dtype: str) -> None:
    x = bench.data.matrix("normal", bench.size(SEARCH_ROWS[cols]), cols, dtype)
    radius = float(np.median(rowfold.nearest(x[:100], x, WITHIN_RADIUS, "euclidean")[1][:, -1]))

    def check(graph: Any) -> None:
        entries = graph.sorted_indices().tocoo()
        found = entries.row, entries.col.astype(int), entries.data.astype(dtype)
        verify.matches(found, x, x, "euclidean", cutoff=radius)

    name = "RadiusNeighborsTransformer"
    _compare(bench, name, lambda model: model(radius=radius).fit_transform(x), check)


def _check_labels(labels: Array, x: Array, centres: Array) -> None:
    some = x[: verify.SEARCH_SAMPLES]
    nearest = rowfold.nearest(some, centres, 1, "sqeuclidean", device="cpu:exact")[0][:, 0]
    verify.same(labels[: len(some)].astype(int), nearest)


def _fit(bench: Bench, x: Array, k: int, weights: Array = None) -> None:
    """The two start from different rows, and so take different numbers of steps."""
    _compare(
        bench,
        "KMeans",
        lambda model: model(k, random_state=0).fit(x, sample_weight=weights),
        lambda model: _check_labels(model.labels_, x, model.cluster_centers_),
    )


@benchmark(
    "cpu", "KMeans, {work}, {cols} columns, {dtype}", work=FITS, cols=KMEANS_ROWS, dtype=FLOATS
)
def kmeans(bench: Bench, work: str, cols: int, dtype: str) -> None:
    k, kind = FITS[work]
    _fit(bench, bench.data.matrix(kind, bench.size(KMEANS_ROWS[cols]), cols, dtype), k)


@benchmark("cpu", "KMeans with weights, 8 centres, {cols} columns", cols=(2, 128))
def weighted_kmeans(bench: Bench, cols: int) -> None:
    x = bench.data.matrix("clustered", bench.size(KMEANS_ROWS[cols]), cols)
    _fit(bench, x, 8, 1 + np.arange(len(x)) % 5)


@benchmark(
    "cpu",
    "KMeans.{method}, 8 centres, {cols} columns",
    method=("predict", "transform"),
    cols=(2, 128),
)
def fitted_kmeans(bench: Bench, method: str, cols: int) -> None:
    x = bench.data.matrix("normal", bench.size(KMEANS_ROWS[cols]), cols)
    ours, theirs = (
        model(8, random_state=0).fit(x) for model in _classes("sklearn.cluster", "KMeans")
    )

    def check(found: Array) -> None:
        if method == "predict":
            _check_labels(found, x, ours.cluster_centers_)
        else:
            verify.pairs(found, x, ours.cluster_centers_, "euclidean")

    peer = Peer("scikit-learn", lambda: getattr(theirs, method)(x), 1)
    bench.compare(lambda: getattr(ours, method)(x), check, peer)
