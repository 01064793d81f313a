"""k-means from a given start, beside scikit-learn and flashlib, and the time of k-means++.

Times are what a synchronised Python call takes. A peer's labels may differ from the exact ones, and
the share that does is reported.
"""

import functools
import warnings
from typing import Any

import rowfold

from ..harness import Array, Bench, Peer, benchmark, gpu_peers, verify

STEPS = 20

# Kind of data, rows, columns, centres and type.
CPU_WORK = {
    "100,000 x 128, 1024 centres": ("normal", 100_000, 128, 1024, "float32"),
    "200,000 x 128, 64 centres": ("normal", 200_000, 128, 64, "float32"),
    "200,000 x 64 in clusters, 100 centres": ("clustered", 200_000, 64, 100, "float32"),
    "60,000 x 784, 10 centres": ("pixels", 60_000, 784, 10, "float32"),
    "500,000 x 32, 8 centres": ("normal", 500_000, 32, 8, "float32"),
    "1,000,000 x 2 in f64, 16 centres": ("normal", 1_000_000, 2, 16, "float64"),
}
# Rows, columns, centres, and the target as a ratio to flashlib in f32.
GPU_WORK = {
    "1,000,000 x 128, 1024 centres": (1_000_000, 128, 1024, 0.8),
    "1,000,000 x 16, 64 centres": (1_000_000, 16, 64, None),
}


def _check(x: Array, found: rowfold.Clusters) -> None:
    """The labels of some rows, against the reference."""
    count = min(verify.SEARCH_SAMPLES, x.shape[0])
    some, centres = verify.host(x[:count]), verify.host(found.centres)
    nearest = rowfold.nearest(some, centres, 1, "sqeuclidean", device="cpu:exact")[0]
    verify.same(found.labels[:count], nearest[:, 0])


def _other_labels(ours: rowfold.Clusters, theirs: Array) -> float:
    return float((ours.labels != theirs).sum()) / len(theirs)


def _time(bench: Bench, x: Array, init: Array, *peers: Peer) -> None:
    bench.compare(
        lambda: rowfold.kmeans(x, len(init), init=init, max_iter=STEPS, **bench.settings),
        functools.partial(_check, x),
        *peers,
        wall_clock=True,
    )


def _scikit_learn(x: Array, init: Array) -> Peer:
    def run() -> Any:
        import sklearn.cluster

        model = sklearn.cluster.KMeans(len(init), init=init, n_init=1, max_iter=STEPS, tol=0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that a quick run has few distinct clusters
            return model.fit(x).labels_

    return Peer("scikit-learn", run, 1, wrong=_other_labels)


@benchmark("cpu", "20 steps of k-means, {work}", work=CPU_WORK)
def on_cpu(bench: Bench, work: str) -> None:
    kind, rows, cols, k, dtype = CPU_WORK[work]
    x = bench.data.matrix(kind, bench.size(rows), cols, dtype)
    _time(bench, x, x[:k], _scikit_learn(x, x[:k]))


@benchmark("cpu", "20 steps of k-means, 20,000 documents over 20,000 terms, 20 centres")
def of_documents(bench: Bench) -> None:
    x = bench.data.zipf(bench.size(20_000), 20_000)
    init = x[:20].toarray()
    _time(bench, x, init, _scikit_learn(x, init))


@benchmark("cuda", "20 steps of k-means, {work}", work=GPU_WORK)
def on_gpu(bench: Bench, work: str) -> None:
    """flashlib gives the labels from before its last step, so its differences are not counted."""
    rows, cols, k, target = GPU_WORK[work]
    x = bench.data.matrix("normal", bench.size(rows), cols)
    half = x.half()
    _time(
        bench,
        x,
        x[:k],
        Peer("flashlib f32", lambda: gpu_peers.flashlib_kmeans(x, x[:k], STEPS), target),
        Peer("flashlib f16", lambda: gpu_peers.flashlib_kmeans(half, half[:k], STEPS)),
    )


def _time_start(bench: Bench, x: Array, k: int, *peers: Peer) -> None:
    bench.compare(
        lambda: rowfold.kmeans(x, k, max_iter=0, **bench.settings),
        functools.partial(_check, x),
        *peers,
        wall_clock=True,
    )


@benchmark("cpu", "k-means++ and its labels, 100,000 x 128, 256 centres")
def start_on_cpu(bench: Bench) -> None:
    x, k = bench.data.matrix("normal", bench.size(100_000), 128), 256

    def plain_draws() -> Any:
        import sklearn.cluster

        return sklearn.cluster.kmeans_plusplus(x, k, n_local_trials=1)

    _time_start(bench, x, k, Peer("scikit-learn, one trial a centre", plain_draws))


@benchmark("cuda", "k-means++ and its labels, 1,000,000 x 128, 1024 centres")
def start_on_gpu(bench: Bench) -> None:
    _time_start(bench, bench.data.matrix("normal", bench.size(1_000_000), 128), 1024)
