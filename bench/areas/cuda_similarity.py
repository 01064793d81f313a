"""Matrices, cut-offs and neighbours on the GPU. Peers marked inexact round their inputs first."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import rowfold

from ..harness import FLOATS, Array, Bench, Peer, Skip, benchmark, verify
from ..harness.similarity import (
    METRICS,
    SLOWDOWNS,
    K,
    on_normal_data,
    time_matches,
    time_matrix,
    time_nearest,
)

SEARCHES = {"1,000,000 x 128": (1_000_000, 128), "250,000 x 768": (250_000, 768)}
MATRICES = {"2225 x 9635": (2225, 9635), "16384 x 768": (16384, 768)}

# PyTorch holds at most this many scores at a time.
PEER_SCORES = 1 << 30


# ---- Peers ----


def _unit(x: Array) -> Array:
    import torch

    return torch.nn.functional.normalize(x)


def _dense_cosine(x: Array) -> Array:
    unit = _unit(x)
    return unit @ unit.T


def _with_tf32(run: Callable[[], object]) -> object:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        return run()
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


def _torch_peers(
    name: str, run: Callable[..., object], *inputs: Array, target: float | None = None
) -> list[Peer]:
    """PyTorch in the inputs' type and, where there is a target, its two inexact ways."""
    peers = [Peer(f"PyTorch {name}", lambda: run(*inputs), target, headline=bool(target))]
    if target:
        halves = [x.half() for x in inputs]
        peers.append(Peer("the same in TF32 (inexact)", lambda: _with_tf32(lambda: run(*inputs))))
        peers.append(Peer("the same in f16 (inexact)", lambda: run(*halves)))
    return peers


def _search_peers(
    a: Array, b: Array, metric: str, k: int = K, target: float | None = None
) -> list[Peer]:
    def search(queries: Array, base: Array) -> object:
        parts = max(PEER_SCORES // len(base), 1)
        if metric == "cosine":
            base = _unit(base)
            return [(part @ base.T).topk(k) for part in _unit(queries).split(parts)]
        bias = -0.5 * base.square().sum(1)
        return [bias.addmm(part, base.T).topk(k) for part in queries.split(parts)]

    return _torch_peers("product and top-k", search, a, b, target=target)


def _syrk(x: Array) -> Peer:
    """One triangle of the dot products, without norms, through the cuBLAS that PyTorch loaded."""
    import torch

    letter, number = ("D", ctypes.c_double) if x.itemsize == 8 else ("S", ctypes.c_float)
    rows, cols = x.shape
    out = x.new_empty((rows, rows))

    @functools.cache
    def function() -> Any:
        try:
            library = ctypes.CDLL(f"libcublas.so.{str(torch.version.cuda).partition('.')[0]}")
        except OSError as error:
            raise Skip(str(error)) from error
        return getattr(library, f"cublas{letter}syrk_v2")

    def run() -> None:
        lower, transposed = 0, 1
        handle = ctypes.c_void_p(torch.cuda.current_blas_handle())
        source = ctypes.byref(number(1)), ctypes.c_void_p(x.data_ptr()), cols
        result = ctypes.byref(number(0)), ctypes.c_void_p(out.data_ptr()), rows
        if status := function()(handle, lower, transposed, rows, cols, *source, *result):
            raise RuntimeError(f"cuBLAS failed with status {status}")

    single = letter == "S"
    return Peer(f"cuBLAS {letter}SYRK", run, 1 if single else None, headline=single)


# ---- Dense search ----


def _queries_and_base(
    bench: Bench, kind: str, base: str = "1,000,000 x 128", dtype: str = "float32"
) -> tuple[Array, Array]:
    queries, (rows, cols) = bench.size(10_000), SEARCHES[base]
    x = bench.data.matrix(kind, queries + bench.size(rows), cols, dtype)
    return x[:queries], x[queries:]


@benchmark("cuda", "10 nearest of 10,000 in {base}, {metric}", base=SEARCHES, metric=METRICS)
def nearest(bench: Bench, base: str, metric: str) -> None:
    a, b = _queries_and_base(bench, "normal", base)
    time_nearest(bench, a, b, metric, *_search_peers(a, b, metric, target=4))


@benchmark("cuda", "10 nearest of 10,000 in {base}, cosine, clustered", base=SEARCHES)
def nearest_clustered(bench: Bench, base: str) -> None:
    a, b = _queries_and_base(bench, "clustered", base)
    time_nearest(bench, a, b, "cosine", *_search_peers(a, b, "cosine"))


@benchmark("cuda", "10 nearest of 10,000 in 1,000,000 x 128, cosine, float64")
def nearest_f64(bench: Bench) -> None:
    a, b = _queries_and_base(bench, "normal", dtype="float64")
    time_nearest(bench, a, b, "cosine", *_search_peers(a, b, "cosine"))


@benchmark(
    "cuda",
    "10 nearest of 10,000 in 1,000,000 x 128, {metric}, {kind}",
    kind=SLOWDOWNS,
    metric=METRICS,
)
def nearest_kinds(bench: Bench, kind: str, metric: Any) -> None:
    normal = _queries_and_base(bench, "normal")
    usual = on_normal_data(kind, lambda: rowfold.nearest(*normal, K, metric, **bench.settings))
    time_nearest(bench, *_queries_and_base(bench, kind), metric, usual)


@benchmark("cuda", "{k} nearest of 1000 in 1,000,000 x 128, cosine", k=(100, 3000))
def nearest_many(bench: Bench, k: int) -> None:
    a, b = _queries_and_base(bench, "normal")
    a = a[:1000]
    time_nearest(bench, a, b, "cosine", *_search_peers(a, b, "cosine", k), k=k)


# Queries, rows, columns and k: the corners in which fixed costs, sorting or a blunt filter rule.
CORNERS = {
    "10 nearest of 100 in 1000 x 128": (100, 1000, 128, K),
    "10 nearest of 10,000 in 100 x 128": (10_000, 100, 128, K),
    "10 nearest of 1 in 1,000,000 x 128": (1, 1_000_000, 128, K),
    "10 nearest of 1 in 1,000,000 x 3": (1, 1_000_000, 3, K),
    "10 nearest of 16 in 10,000 x 4096": (16, 10_000, 4096, K),
    "10 nearest of 10,000 in 10,000 x 4096": (10_000, 10_000, 4096, K),
    "3000 nearest of 1000 in 10,000 x 128": (1000, 10_000, 128, 3000),
}


@benchmark("cuda", "{work}, cosine", work=CORNERS)
def nearest_corners(bench: Bench, work: str) -> None:
    queries, rows, cols, k = CORNERS[work]
    x = bench.data.matrix("normal", queries + max(bench.size(rows), k), cols)
    a, b = x[:queries], x[queries:]
    time_nearest(bench, a, b, "cosine", *_search_peers(a, b, "cosine", k), k=k)


@benchmark("cuda", "SIFT: 10 nearest of each of 5000 x 128, sqeuclidean")
def nearest_sift(bench: Bench) -> None:
    x = bench.data.sift()
    time_nearest(bench, x, None, "sqeuclidean", *_search_peers(x, x, "sqeuclidean", K + 1))


@benchmark("cuda", "3000 nearest of one query in a prepared 1,000,000 x 128, cosine", k=[3000])
@benchmark("cuda", "one query in a prepared 1,000,000 x 128, cosine", k=[K])
def one_query(bench: Bench, k: int) -> None:
    a, b = _queries_and_base(bench, "normal")
    query, base, unit = a[:1], rowfold.prepare(b, "cosine", **bench.settings), _unit(b)
    bench.compare(
        lambda: rowfold.nearest(query, base, k),
        lambda result: verify.nearest(result, query, b, "cosine"),
        Peer("PyTorch, rows normalised before", lambda: (_unit(query) @ unit.T).topk(k)),
    )


@benchmark("cuda", "cut-off 0.9 among 200,000 x 384 with near-duplicates")
def self_join(bench: Bench) -> None:
    def join(x: Array) -> object:
        """Each strip meets only itself and the rows after it."""
        unit, height = _unit(x), max(PEER_SCORES // len(x), 1)
        strips = (unit[top : top + height] @ unit[top:].T for top in range(0, len(x), height))
        return [(scores >= 0.9).nonzero() for scores in strips]

    x = bench.data.matrix("near-duplicates", bench.size(200_000), 384)
    time_matches(bench, x, 0.9, *_torch_peers("tiled product and compare", join, x, target=3))


@benchmark("cuda", "cut-off 0.2 among 15,000 x 128: a million matches")
def many_matches(bench: Bench) -> None:
    x = bench.data.matrix("normal", bench.size(15_000), 128)
    peer = Peer("PyTorch product and compare", lambda: (_dense_cosine(x) >= 0.2).triu(1).nonzero())
    time_matches(bench, x, 0.2, peer)


# ---- Dense matrices ----


def _matrix(bench: Bench, kind: str, shape: str, dtype: str = "float32") -> Array:
    rows, cols = MATRICES[shape]
    return bench.data.matrix(kind, bench.size(rows), cols, dtype).contiguous()


@benchmark("cuda", "cosine matrix of dense {shape}", shape=MATRICES)
def dense_matrix(bench: Bench, shape: str) -> None:
    x = _matrix(bench, "normal", shape)
    half = x.half()
    peers = (
        _syrk(x),
        Peer("cuBLAS SGEMM", lambda: x @ x.T, 1),
        Peer("cuBLAS GEMM in TF32 (inexact)", lambda: _with_tf32(lambda: x @ x.T)),
        Peer("cuBLAS GEMM in f16 (inexact)", lambda: half @ half.T),
    )
    time_matrix(bench, x, "cosine", *peers)


@benchmark("cuda", "cosine matrix of dense {rows} x 128", rows=(100, 1000))
def small_matrix(bench: Bench, rows: int) -> None:
    x = bench.data.matrix("normal", rows, 128)
    time_matrix(bench, x, "cosine", Peer("PyTorch dense cosine", lambda: _dense_cosine(x)))


@benchmark("cuda", "cosine matrix of 10 rows against 1,000,000 x 128, {dtype}", dtype=FLOATS)
def thin_matrix(bench: Bench, dtype: str) -> None:
    a, b = _queries_and_base(bench, "normal", dtype=dtype)
    a = a[:10]
    bench.compare(
        lambda: rowfold.pairs(a, b, "cosine", **bench.settings),
        lambda result: verify.pairs(result, a, b, "cosine"),
        Peer("PyTorch dense cosine", lambda: _unit(a) @ _unit(b).T),
        Peer("cuBLAS GEMM, without norms", lambda: a @ b.T),
    )


@benchmark("cuda", "cosine matrix of dense {shape}, float64", shape=MATRICES)
def dense_matrix_f64(bench: Bench, shape: str) -> None:
    x = _matrix(bench, "normal", shape, "float64")
    time_matrix(bench, x, "cosine", _syrk(x))


@benchmark("cuda", "{metric} matrix of dense 16384 x 768, {kind}", kind=SLOWDOWNS, metric=METRICS)
def matrix_kinds(bench: Bench, kind: str, metric: Any) -> None:
    x, normal = (_matrix(bench, k, "16384 x 768") for k in (kind, "normal"))
    usual = on_normal_data(kind, lambda: rowfold.pairs(normal, None, metric, **bench.settings))
    time_matrix(bench, x, metric, usual)


# ---- Sparse ----


@benchmark("cuda", "BBC cosine matrix from CSR, {dtype}", dtype=FLOATS)
def bbc_matrix(bench: Bench, dtype: str) -> None:
    """The second peer is given the dense transpose for nothing, and takes no norms."""
    x, single = bench.data.move(bench.data.bbc(dtype)), dtype == "float32"
    dense = x.to_dense()
    transposed = dense.T.contiguous()
    peers = (
        Peer("PyTorch dense cosine", lambda: _dense_cosine(dense), 4 if single else None),
        Peer("PyTorch CSR x dense", lambda: x @ transposed, 1 if single else None, headline=single),
    )
    time_matrix(bench, x, "cosine", *peers)


@benchmark("cuda", "BBC cosine matrix, from dense storage")
def bbc_dense_matrix(bench: Bench) -> None:
    x = bench.data.move(bench.data.bbc().toarray())
    time_matrix(bench, x, "cosine", Peer("PyTorch dense cosine", lambda: _dense_cosine(x)))


@benchmark("cuda", "BBC: top 10")
def bbc_nearest(bench: Bench) -> None:
    x = bench.data.move(bench.data.bbc())
    dense = x.to_dense()
    time_nearest(bench, x, None, "cosine", *_search_peers(dense, dense, "cosine", K + 1))


@benchmark("cuda", "100,000 Zipf documents: {task}", task=("top 10", "cut-off 0.8"))
def zipf_documents(bench: Bench, task: str) -> None:
    x = bench.data.move(bench.data.zipf(bench.size(100_000)))
    if task == "top 10":
        time_nearest(bench, x, None, "cosine")
    else:
        time_matches(bench, x, 0.8)
