"""The metrics beyond dot products and Euclidean distances, on both devices."""

import functools
from typing import Any

import numpy as np
import scipy.spatial.distance

import rowfold

from ..harness import FLOATS, Array, Bench, Peer, benchmark, gpu_peers, verify
from ..harness.similarity import K, time_nearest

VARIANTS = ("pearson", "cosine_distance")
BITS = 256
SCIPY_NAMES = {"manhattan": "cityblock", "chebyshev": "chebyshev"}


def _beside_cosine(bench: Bench, a: Array, b: Array, metric: Any, mean: float = 0) -> None:
    """The cosine is timed on the rows without the mean, where its filter is sharp."""
    cosine = functools.partial(rowfold.nearest, a, b, K, "cosine", **bench.settings)
    a, b = (a + mean, b + mean) if mean else (a, b)
    bench.compare(
        lambda: rowfold.nearest(a, b, K, metric, **bench.settings),
        lambda result: verify.nearest(result, a, b, metric, in_place=True),
        Peer("rowfold's cosine", cosine, 0.8),
        name_engine=True,
    )


@benchmark(
    "cpu", "10 nearest of {queries} in 200,000 x 128, {metric}", queries=(1, 2000), metric=VARIANTS
)
def variants_on_cpu(bench: Bench, queries: int, metric: str) -> None:
    rows = bench.data.queries_and_base("normal", bench.size(queries), bench.size(200_000), 128)
    _beside_cosine(bench, *rows, metric)


@benchmark(
    "cuda",
    "10 nearest of {queries} in 1,000,000 x 128, {metric}",
    queries=(1, 10_000),
    metric=VARIANTS,
)
def variants_on_gpu(bench: Bench, queries: int, metric: str) -> None:
    rows = bench.data.queries_and_base("normal", bench.size(queries), bench.size(1_000_000), 128)
    _beside_cosine(bench, *rows, metric)


@benchmark("cpu", "10 nearest of 2000 in 200,000 x 128 with a mean of 1000, pearson")
@benchmark("cuda", "10 nearest of 2000 in 200,000 x 128 with a mean of 1000, pearson")
def large_means(bench: Bench) -> None:
    rows = bench.data.queries_and_base("normal", bench.size(2000), bench.size(200_000), 128)
    _beside_cosine(bench, *rows, "pearson", 1000)


def _codes(bench: Bench, queries: int) -> tuple[Array, Array]:
    count = bench.size(queries)
    shape = count + bench.size(1_000_000), BITS // 8
    codes = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    return codes[:count], codes[count:]


def _time_codes(bench: Bench, a: Array, b: Array, base: Any, metric: Any, *peers: Peer) -> None:
    packed: Any = f"packed_{metric}"
    bench.compare(
        lambda: rowfold.nearest(a, base, K, metric, packed=True, **bench.settings),
        lambda result: verify.nearest(result, a, b, packed, in_place=True),
        *peers,
        name_engine=True,
    )


@benchmark(
    "cpu", "10 nearest of {queries} in a base of 1,000,000 x 256 bits, hamming", queries=(1, 200)
)
def codes_on_cpu(bench: Bench, queries: int) -> None:
    a, b = _codes(bench, queries)

    @functools.cache
    def index() -> Any:
        import faiss

        built = faiss.IndexBinaryFlat(BITS)
        built.add(b)
        return built

    base = rowfold.prepare(b, "hamming", packed=True, **bench.settings)
    _time_codes(
        bench, a, b, base, "hamming", Peer("FAISS IndexBinaryFlat", lambda: index().search(a, K), 1)
    )


@benchmark(
    "cuda", "10 nearest of 10,000 in 1,000,000 x 256 bits, {metric}", metric=("hamming", "jaccard")
)
def codes_on_gpu(bench: Bench, metric: str) -> None:
    """With bits as 1 and -1, the highest dot products are the least Hamming distances."""
    codes = _codes(bench, 10_000)
    a, b = map(bench.data.move, codes)
    left, right = (bench.data.move(np.unpackbits(x, 1)).half() * 2 - 1 for x in codes)
    peer = Peer(
        "PyTorch f16 on unpacked bits, hamming",
        lambda: gpu_peers.torch_nearest(left, right, K, "dot"),
        5,
    )
    _time_codes(bench, a, b, b, metric, peer)


@benchmark("cpu", "10 nearest of each of 20,000 documents, jaccard")
@benchmark("cuda", "10 nearest of each of 20,000 documents, jaccard")
def sets(bench: Bench) -> None:
    x = bench.data.move(bench.data.zipf(bench.size(20_000)))
    cosine = Peer("rowfold's cosine", lambda: rowfold.nearest(x, None, K, **bench.settings))
    time_nearest(bench, x, None, "jaccard", cosine)


def _time_gaps(bench: Bench, a: Array, b: Array, metric: Any, peer: Peer) -> None:
    bench.compare(
        lambda: rowfold.pairs(a, b, metric, **bench.settings),
        lambda result: verify.pairs(result, a, b, metric),
        peer,
        name_engine=True,
    )


@benchmark(
    "cpu", "{metric} matrix of 8192 x 128 with as many, {dtype}", metric=SCIPY_NAMES, dtype=FLOATS
)
def gaps_on_cpu(bench: Bench, metric: str, dtype: str) -> None:
    """SciPy has one thread, and is timed on an eighth of the rows."""
    a, b = bench.data.queries_and_base("normal", bench.size(8192), bench.size(8192), 128, dtype)
    part = functools.partial(scipy.spatial.distance.cdist, a[::8], b, SCIPY_NAMES[metric])
    _time_gaps(bench, a, b, metric, Peer("SciPy cdist", part, 3, scale=8))


@benchmark(
    "cuda", "{metric} matrix of 8192 x 128 with as many, {dtype}", metric=SCIPY_NAMES, dtype=FLOATS
)
def gaps_on_gpu(bench: Bench, metric: str, dtype: str) -> None:
    a, b = bench.data.queries_and_base("normal", bench.size(8192), bench.size(8192), 128, dtype)
    cdist = functools.partial(bench.data.library.cdist, a, b, gpu_peers.NORMS[metric])
    _time_gaps(bench, a, b, metric, Peer("torch.cdist", cdist, 10))
