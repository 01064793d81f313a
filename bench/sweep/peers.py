"""The peers that can solve a problem. They get f32 rows for nothing, and all else is counted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.spatial

from ..harness import Array, gpu_peers, verify
from .problems import WITHOUT_PRODUCT, Limits, Problem

Peers = dict[str, Callable[[], object]]

TREE_COLUMNS = 10
HELD_SCORES = 1 << 24  # by NumPy at a time


@dataclass(frozen=True)
class Search:
    a: Array
    b: Array
    metric: str
    k: int  # in a self-join, with the row itself
    cutoff: float | None

    @property
    def squared_cutoff(self) -> float:
        """For peers that compare Euclidean distances by their squares."""
        assert self.cutoff is not None
        return self.cutoff**2 if self.metric == "euclidean" else self.cutoff


def _unit(x: Array) -> Array:
    return x / np.sqrt(np.einsum("ij,ij->i", x, x)).clip(1e-30)[:, None]


def _faiss(search: Search) -> object:
    import faiss

    a, b = search.a, search.b
    if search.metric == "cosine":
        a, b = a.copy(), b.copy()
        faiss.normalize_L2(a)
        faiss.normalize_L2(b)
    names = {"dot": "INNER_PRODUCT", "cosine": "INNER_PRODUCT", "manhattan": "L1"}
    name = (names | {"chebyshev": "Linf"}).get(search.metric, "L2")
    metric = getattr(faiss, f"METRIC_{name}")
    if search.cutoff is None:
        return faiss.knn(a, b, search.k, metric)
    index = faiss.IndexFlat(b.shape[1], metric)
    index.add(b)
    return index.range_search(a, search.squared_cutoff)


def _tree(search: Search, threads: int) -> object:
    p, tree = gpu_peers.NORMS.get(search.metric, 2), scipy.spatial.cKDTree(search.b)
    if search.cutoff is None:
        return tree.query(search.a, search.k, p=p, workers=threads)
    radius = max(search.cutoff, 0) ** (0.5 if search.metric == "sqeuclidean" else 1)
    if search.a is search.b:
        return tree.query_pairs(radius, p, output_type="ndarray")
    queries = scipy.spatial.cKDTree(search.a)
    return queries.sparse_distance_matrix(tree, radius, p, output_type="ndarray")


def _numpy(search: Search, sparse: bool) -> object:
    """Strips of the matrix, by BLAS or by SciPy's sparse product or `cdist`."""

    def squares(x: Any) -> Array:
        return np.ravel(x.multiply(x).sum(1)) if sparse else np.einsum("ij,ij->i", x, x)

    def unit(x: Any) -> Any:
        return x.multiply(squares(x).clip(1e-30)[:, None] ** -0.5).tocsr() if sparse else _unit(x)

    a, b, metric = search.a, search.b, search.metric
    a, b = (unit(a), unit(b)) if metric == "cosine" else (a, b)
    transposed, height = b.T.tocsr() if sparse else b.T, max(HELD_SCORES // b.shape[0], 1)
    b_squares = squares(b) if metric.endswith("euclidean") else None
    sign, found = verify.nearness(metric), []
    for top in range(0, a.shape[0], height):
        part = a[top : top + height]
        if metric in WITHOUT_PRODUCT:
            keys = scipy.spatial.distance.cdist(part, b, metric.replace("manhattan", "cityblock"))
        else:
            keys = (part @ transposed).toarray() if sparse else part @ transposed
            keys *= -1 if b_squares is None else -2
        if b_squares is not None:
            keys += b_squares
            keys += squares(part)[:, None]
        if search.cutoff is not None:
            found.append(np.flatnonzero(keys <= -sign * search.squared_cutoff))
        elif search.k == 1:
            found.append(keys.argmin(1))
        else:
            best = keys.argpartition(search.k - 1)[:, : search.k]
            found.append(np.take_along_axis(best, np.take_along_axis(keys, best, 1).argsort(), 1))
    return found


def _sparse_dot_topn(search: Search, threads: int) -> object:
    from sklearn.preprocessing import normalize
    from sparse_dot_topn import sp_matmul_topn

    a, b = search.a, search.b
    a, b = map(normalize, (a, b)) if search.metric == "cosine" else (a, b)
    return sp_matmul_topn(a, b.T.tocsr(), search.k, sort=True, n_threads=threads)


def _torch(search: Search, a: Array, b: Array) -> object:
    if search.cutoff is None:
        return gpu_peers.torch_nearest(a, b, search.k, search.metric)
    return gpu_peers.torch_matches(a, b, search.cutoff, search.metric)


def _torch_sparse(search: Search) -> object:
    """cuSPARSE's product of two sparse matrices. All rows have as many entries."""
    a, b, metric = search.a, search.b, search.metric
    scores = (a @ b.t().to_sparse_csr()).to_dense()
    if metric != "dot":
        left, right = (x.values().view(x.shape[0], -1).square().sum(1) for x in (a, b))
        if metric == "cosine":
            scores.mul_(left.rsqrt()[:, None]).mul_(right.rsqrt())
        else:
            scores = right.add(scores, alpha=-2).add_(left[:, None])
    if search.cutoff is None:
        return gpu_peers.best_of(scores, search.k, metric)
    return gpu_peers.passing(scores, search.cutoff, metric)


def _flashlib(search: Search) -> object:
    import torch

    a, b = search.a, search.b
    a, b = map(torch.nn.functional.normalize, (a, b)) if search.metric == "cosine" else (a, b)
    if search.k == 1 and len(a) > len(b) and a.shape[1] >= 16:
        return gpu_peers.flashlib_assign(a, b)
    return gpu_peers.flashlib_nearest(a, b, search.k)


def on_cpu(problem: Problem, search: Search, threads: int) -> Peers:
    sparse, distance = problem.kind == "sparse", verify.nearness(problem.metric) < 0
    peers: Peers = {"NumPy and SciPy": lambda: _numpy(search, sparse)}
    if not sparse:
        peers["FAISS flat"] = lambda: _faiss(search)
    if not sparse and distance and problem.cols <= TREE_COLUMNS:
        peers["cKDTree"] = lambda: _tree(search, threads)
    if sparse and not distance and search.cutoff is None:
        peers["sparse_dot_topn"] = lambda: _sparse_dot_topn(search, threads)
    return peers


def on_gpu(problem: Problem, search: Search, limits: Limits, flashlib: bool) -> Peers:
    a, b = search.a, search.b
    if problem.kind == "sparse":
        peers: Peers = {"PyTorch sparse": lambda: _torch_sparse(search)}
        elements = (problem.queries + problem.rows) * problem.cols
        products = problem.queries * problem.rows * problem.cols
        if elements <= limits.elements and products <= limits.products:
            peers["PyTorch dense"] = lambda: _torch(search, a.to_dense(), b.to_dense())
        return peers
    peers = {"PyTorch": lambda: _torch(search, a, b)}
    if flashlib and search.cutoff is None and problem.metric not in ("dot", *WITHOUT_PRODUCT):
        peers["flashlib"] = lambda: _flashlib(search)
    return peers
