"""Matrices, cut-offs and neighbours on the CPU. rowfold's preparation is always counted."""

import functools
import tempfile
from pathlib import Path
from subprocess import run
from typing import Any

import numpy as np
import scipy.io
import scipy.linalg.blas

import rowfold

from ..harness import FLOATS, Array, Bench, Peer, Skip, benchmark, build_folder, verify
from ..harness.similarity import (
    METRICS,
    SLOWDOWNS,
    K,
    on_normal_data,
    time_matches,
    time_matrix,
    time_nearest,
)

# sparse_dot_topn takes minutes on all the Zipf documents, so it is timed on this many, and scaled.
PEER_QUERIES = 500


# ---- Peers ----


def _faiss_index(base: Array, metric: str) -> Any:
    import faiss

    index = (faiss.IndexFlatIP if metric == "cosine" else faiss.IndexFlatL2)(base.shape[1])
    index.add(_for_faiss(base, metric))
    return index


def _for_faiss(x: Array, metric: str) -> Array:
    import faiss

    if metric == "cosine":
        x = x.copy()
        faiss.normalize_L2(x)
    return x


def _search_peers(queries: Array, base: Array, metric: str, target: float | None) -> list[Peer]:
    def faiss() -> object:
        return _faiss_index(base, metric).search(_for_faiss(queries, metric), K)

    def scikit_learn() -> object:
        """Its fast search is Euclidean, which on rows of length 1 ranks as the cosine does."""
        from sklearn.neighbors import NearestNeighbors

        a, b = map(_normalised, (queries, base)) if metric == "cosine" else (queries, base)
        return NearestNeighbors(n_neighbors=K, algorithm="brute").fit(b).kneighbors(a)

    headline = target is not None and metric == "sqeuclidean"
    peers = [Peer("scikit-learn", scikit_learn, target)]
    if base.dtype == np.float32:
        peers.append(Peer("FAISS flat", faiss, target, headline=headline))
    return peers


def _normalised(x: Any) -> Any:
    from sklearn.preprocessing import normalize

    return normalize(x)


def _scikit_learn_cosine(x: Any) -> Any:
    from sklearn.metrics.pairwise import cosine_similarity

    return cosine_similarity(x)


def _sparse_dot_topn(
    bench: Bench, x: Any, cutoff: float | None, queries: int, target: float | None = 1.5
) -> Peer:
    """It is given its rows normalised and transposed already, and need only find the top ten."""

    @functools.cache
    def operands() -> tuple[Any, Any]:
        unit = _normalised(x)
        return unit[:queries], unit.T.tocsr()

    def search() -> object:
        from sparse_dot_topn import sp_matmul_topn

        return sp_matmul_topn(*operands(), K + 1, cutoff, sort=True, n_threads=bench.threads)

    scale = x.shape[0] / queries
    name = "sparse_dot_topn" + (f" ({queries} queries, scaled)" if scale > 1 else "")
    return Peer(
        name, search, target, scale, headline=bool(target) and not cutoff and x.dtype == np.float32
    )


# ---- Dense search ----


def _queries_and_base(bench: Bench, kind: str, dtype: str = "float32") -> tuple[Array, Array]:
    queries = bench.size(2000)
    x = bench.data.matrix(kind, queries + bench.size(200_000), 128, dtype)
    return x[:queries], x[queries:]


@benchmark("cpu", "10 nearest of 2000 in 200,000 x 128, {metric}", metric=METRICS)
def nearest(bench: Bench, metric: str) -> None:
    a, b = _queries_and_base(bench, "normal")
    time_nearest(bench, a, b, metric, *_search_peers(a, b, metric, 1.5))


@benchmark("cpu", "10 nearest of 2000 in 200,000 x 128, sqeuclidean, clustered")
def nearest_clustered(bench: Bench) -> None:
    a, b = _queries_and_base(bench, "clustered")
    time_nearest(bench, a, b, "sqeuclidean", *_search_peers(a, b, "sqeuclidean", None))


@benchmark("cpu", "10 nearest of 2000 in 200,000 x 128, sqeuclidean, float64")
def nearest_f64(bench: Bench) -> None:
    a, b = _queries_and_base(bench, "normal", "float64")
    time_nearest(bench, a, b, "sqeuclidean", *_search_peers(a, b, "sqeuclidean", None))


@benchmark(
    "cpu", "10 nearest of 500 in 50,000 x 128, {metric}, {kind}", kind=SLOWDOWNS, metric=METRICS
)
def nearest_kinds(bench: Bench, kind: str, metric: Any) -> None:
    x, normal = (bench.data.matrix(k, bench.size(50_500), 128) for k in (kind, "normal"))
    n = bench.size(500)
    usual = on_normal_data(
        kind, lambda: rowfold.nearest(normal[:n], normal[n:], K, metric, **bench.settings)
    )
    time_nearest(bench, x[:n], x[n:], metric, usual)


@benchmark("cpu", "10 nearest of each of 1024 mutually orthogonal rows, cosine")
def nearest_orthogonal(bench: Bench) -> None:
    """No row repeats, so every score is within rounding of 0 and the filter cannot help."""
    n = bench.size(1024)
    x, normal = (np.ascontiguousarray(bench.data.matrix(k, n, n)) for k in ("orthogonal", "normal"))
    usual = on_normal_data("orthogonal", lambda: rowfold.nearest(normal, None, K, **bench.settings))
    time_nearest(bench, x, None, "cosine", usual)


@benchmark("cpu", "10 nearest of {queries} in 100 x 128, sqeuclidean", queries=(100, 5000))
def nearest_in_few(bench: Bench, queries: int) -> None:
    x = bench.data.matrix("normal", 100 + bench.size(queries), 128)
    a, b = x[100:], x[:100]
    time_nearest(bench, a, b, "sqeuclidean", *_search_peers(a, b, "sqeuclidean", None))


@benchmark("cpu", "SIFT: 10 nearest of each of 5000 x 128, sqeuclidean")
def nearest_sift(bench: Bench) -> None:
    x = bench.data.sift()
    time_nearest(bench, x, None, "sqeuclidean", *_search_peers(x, x, "sqeuclidean", None))


@benchmark("cpu", "3000 nearest of 200 in 200,000 x 128, sqeuclidean")
def nearest_many(bench: Bench) -> None:
    a, b = _queries_and_base(bench, "normal")
    a, k = a[:200], bench.size(3000)
    faiss = Peer("FAISS flat", lambda: _faiss_index(b, "sqeuclidean").search(a, k))
    time_nearest(bench, a, b, "sqeuclidean", faiss, k=k)


@benchmark(
    "cpu",
    "one query in a prepared {rows} x 128, {metric}",
    rows=(500, 5000, 200_000),
    metric=METRICS,
)
def one_query(bench: Bench, rows: int, metric: Any) -> None:
    x = bench.data.matrix("normal", 1 + bench.size(rows), 128)
    query, b = x[:1], x[1:]
    base = rowfold.prepare(b, metric, **bench.settings)
    index = functools.cache(lambda: _faiss_index(b, metric))
    bench.compare(
        lambda: rowfold.nearest(query, base, K),
        lambda result: verify.nearest(result, query, b, metric),
        Peer("FAISS flat", lambda: index().search(_for_faiss(query, metric), K), 1),
    )


@benchmark("cpu", "cut-off 0.9 among 20,000 x 384 with near-duplicates")
def self_join(bench: Bench) -> None:
    x = bench.data.matrix("near-duplicates", bench.size(20_000), 384)

    def faiss() -> object:
        return _faiss_index(x, "cosine").range_search(_for_faiss(x, "cosine"), 0.9)

    time_matches(bench, x, 0.9, Peer("FAISS flat", faiss))


# ---- Dense matrices ----


@benchmark("cpu", "cosine matrix of dense 2225 x 9635, {dtype}", dtype=FLOATS)
def dense_matrix(bench: Bench, dtype: str) -> None:
    x = bench.data.matrix("normal", bench.size(2225), 9635, dtype)
    single, double = x.astype(np.float32).T, x.astype(np.float64).T
    target = 1 / 1.2 if dtype == "float32" else None
    peers = [Peer("OpenBLAS DSYRK", lambda: scipy.linalg.blas.dsyrk(1, double, trans=1), target)]
    if dtype == "float32":
        peers.append(Peer("OpenBLAS SSYRK", lambda: scipy.linalg.blas.ssyrk(1, single, trans=1)))
    time_matrix(bench, x, "cosine", *peers)


@benchmark("cpu", "{metric} matrix of dense 2000 x 2048, {kind}", kind=SLOWDOWNS, metric=METRICS)
def matrix_kinds(bench: Bench, kind: str, metric: Any) -> None:
    shape = bench.size(2000), bench.size(2048)
    x, normal = (np.ascontiguousarray(bench.data.matrix(k, *shape)) for k in (kind, "normal"))
    usual = on_normal_data(kind, lambda: rowfold.pairs(normal, None, metric, **bench.settings))
    time_matrix(bench, x, metric, usual)


# ---- Sparse ----


@benchmark("cpu", "BBC cosine matrix, {dtype}", dtype=FLOATS)
def bbc_matrix(bench: Bench, dtype: str) -> None:
    x, single = bench.data.bbc(dtype), dtype == "float32"
    peer = Peer("scikit-learn", lambda: _scikit_learn_cosine(x), 2 if single else None, 1, single)
    time_matrix(bench, x, "cosine", peer)


@benchmark("cpu", "BBC cosine matrix, from dense storage")
def bbc_dense_matrix(bench: Bench) -> None:
    x = bench.data.bbc().toarray()
    time_matrix(bench, x, "cosine", Peer("scikit-learn", lambda: _scikit_learn_cosine(x)))


@benchmark("cpu", "BBC: the whole --cutoff 0.9 command, float64")
def bbc_command(bench: Bench) -> None:
    path, command = bench.data.file("bbc.mtx"), build_folder() / "rowfold"
    if not command.exists():
        raise Skip("the command is not built")

    def theirs() -> object:
        return np.nonzero(np.triu(_scikit_learn_cosine(scipy.io.mmread(path).T) >= 0.9, 1))

    def check(output: Path) -> None:
        i, j, values = np.loadtxt(output, delimiter=",", skiprows=1, unpack=True)
        found = i.astype(np.int64), j.astype(np.int64), values
        verify.matches(found, bench.data.bbc("float64"), cutoff=0.9)

    with tempfile.TemporaryDirectory() as folder:

        def ours() -> Path:
            output = Path(folder) / "matches.csv"
            options = f"-T --cutoff 0.9 --quiet --device cpu --threads {bench.threads}".split()
            with output.open("w") as stream:
                run([command, "pairs", path, *options], stdout=stream, check=True)
            return output

        bench.compare(ours, check, Peer("mmread and scikit-learn", theirs, 1))


def _documents(bench: Bench, name: str, dtype: str) -> tuple[Any, int]:
    """The rows, and how many of them the peer is timed on."""
    if name == "BBC":
        x = bench.data.bbc(dtype)
        return x, x.shape[0]
    return bench.data.zipf(bench.size(100_000), dtype=dtype), bench.size(PEER_QUERIES)


DOCUMENTS = ("BBC", "100,000 Zipf documents")


@benchmark("cpu", "BBC: top 10, {dtype}", name=["BBC"], dtype=["float64"])
@benchmark("cpu", "{name}: top 10", name=DOCUMENTS, dtype=["float32"])
def sparse_nearest(bench: Bench, name: str, dtype: str) -> None:
    x, queries = _documents(bench, name, dtype)
    time_nearest(bench, x, None, "cosine", _sparse_dot_topn(bench, x, None, queries))


@benchmark("cpu", "{name}: cut-off 0.8", name=DOCUMENTS)
def sparse_matches(bench: Bench, name: str) -> None:
    x, queries = _documents(bench, name, "float32")
    time_matches(bench, x, 0.8, _sparse_dot_topn(bench, x, 0.8, queries))


@benchmark(
    "cpu",
    "50,000 short documents less their {stop} commonest words: {task}",
    stop=(30, 3000),
    task=("top 10", "cut-off 0.8"),
)
def short_documents(bench: Bench, stop: int, task: str) -> None:
    """A million columns. One pair in ten shares a word, or one in a thousand."""
    x = bench.data.zipf(bench.size(50_000), 1_000_000, 25)[:, stop:]
    if task == "top 10":
        time_nearest(bench, x, None, "cosine", _sparse_dot_topn(bench, x, None, x.shape[0], None))
    else:
        time_matches(bench, x, 0.8, _sparse_dot_topn(bench, x, 0.8, x.shape[0], None))
