"""Seeded inputs: NumPy arrays for the CPU, and PyTorch tensors made on the GPU."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import scipy.io
import scipy.sparse

Array: TypeAlias = Any

FLOATS = ("float32", "float64")
POOLS_KEPT = 3


class Skip(Exception):
    """Something that a case or a peer needs is not here."""


class Data:
    def __init__(self, device: str, folder: Path | None) -> None:
        self.on_gpu, self.folder = device == "cuda", folder
        self.library: Any = np
        if self.on_gpu:
            import torch

            self.library = torch
        self._pools: dict[tuple[str, int], Array] = {}

    def move(self, x: Any) -> Array:
        """A NumPy array or a SciPy CSR matrix, on the device."""
        if not self.on_gpu:
            return x
        if scipy.sparse.issparse(x):
            parts = map(self.move, (x.indptr, x.indices, x.data))
            return self.library.sparse_csr_tensor(*parts, size=x.shape)
        return self.library.as_tensor(x, device="cuda")

    def empty(self, shape: tuple[int, ...], dtype: str = "float32") -> Array:
        if self.on_gpu:
            return self.library.empty(shape, dtype=getattr(self.library, dtype), device="cuda")
        return np.empty(shape, dtype)

    def matrix(
        self, kind: str, rows: int, cols: int, dtype: str = "float32", seed: int = 0
    ) -> Array:
        """A contiguous matrix of one of the KINDS. Do not change it: cases share their memory."""
        return KINDS[kind](self, self._normal(rows * cols, dtype, seed).reshape(rows, cols))

    def queries_and_base(
        self, kind: str, queries: int, rows: int, cols: int, dtype: str = "float32", seed: int = 0
    ) -> tuple[Array, Array]:
        """Two matrices from one distribution."""
        if kind == "drifting":  # each covers the whole line
            parts = self.queries_and_base("normal", queries, rows, cols, dtype, seed)
            return _drifting(self, parts[0]), _drifting(self, parts[1])
        x = self.matrix(kind, queries + rows, cols, dtype, seed)
        return x[:queries], x[queries:]

    def _normal(self, count: int, dtype: str, seed: int) -> Array:
        pool = self._pools.pop((dtype, seed), None)
        if pool is None or len(pool) < count:
            pool = self.empty((count,), dtype)
            if self.on_gpu:
                pool.normal_(generator=self.library.Generator("cuda").manual_seed(seed))
            else:
                np.random.default_rng(seed).standard_normal(dtype=pool.dtype, out=pool)
        self._pools[dtype, seed] = pool
        if len(self._pools) > POOLS_KEPT:
            del self._pools[next(iter(self._pools))]
        return pool[:count]

    def picks(self, count: int, among: int) -> Array:
        """`count` random indices below `among`."""
        if self.on_gpu:
            generator = self.library.Generator("cuda").manual_seed(among)
            return self.library.randint(max(among, 1), (count,), generator=generator, device="cuda")
        return np.random.default_rng(among).integers(max(among, 1), size=count)

    def arange(self, count: int) -> Array:
        return self.library.arange(count, device="cuda") if self.on_gpu else np.arange(count)

    def cast(self, x: Array, dtype: str) -> Array:
        return x.to(getattr(self.library, dtype)) if self.on_gpu else x.astype(dtype, copy=False)

    def skewed_offsets(self, size: int, mean_length: int = 256) -> Array:
        """Ragged segments that cover `size` elements: many tiny or empty, a few huge."""
        weights = np.random.default_rng(0).pareto(1.1, max(size // mean_length, 1))
        ends = np.cumsum(weights)
        return self.move(np.append(0, ends / ends[-1] * size).astype(np.int64))

    def file(self, name: str) -> Path:
        """One of the real data sets."""
        if self.folder is None or not (self.folder / name).exists():
            raise Skip(f"needs DATA=DIR with {name}")
        return self.folder / name

    def bbc(self, dtype: str = "float32") -> Any:
        """2225 articles x 9635 terms, as SciPy CSR on the host."""
        return scipy.sparse.csr_matrix(scipy.io.mmread(self.file("bbc.mtx")).T, dtype=dtype)

    def sift(self, dtype: str = "float32") -> Array:
        """SIFT vectors of 128 small whole numbers."""
        records = np.fromfile(self.file("sift_base.fvecs"), "<f4").reshape(-1, 129)
        return self.move(records[:, 1:].astype(dtype))

    @staticmethod
    def zipf(rows: int, cols: int = 100_000, words: int = 100, dtype: str = "float32") -> Any:
        """TF-IDF weights of documents whose words follow Zipf's law, as SciPy CSR on the host."""
        odds = np.cumsum(1 / np.arange(1, cols + 1))
        terms = np.searchsorted(odds, np.random.default_rng(0).random(rows * words) * odds[-1])
        documents = np.repeat(np.arange(rows), words)
        x = scipy.sparse.csr_matrix((np.ones(len(terms)), (documents, terms)), shape=(rows, cols))
        x.data *= 1 + np.log((1 + rows) / (1 + np.bincount(x.indices)[x.indices]))
        return x.astype(dtype)


def _clustered(data: Data, x: Array) -> Array:
    """A hundred tight clusters."""
    return x[data.picks(len(x), min(len(x), 100))] + 0.1 * x


def _near_duplicates(_: Data, x: Array) -> Array:
    """One row in a hundred is another plus a little noise: their cosine is about 0.995."""
    planted, count = x + 0, len(x) // 100
    planted[len(x) - count :] = x[:count] + 0.1 * x[len(x) - count :]
    return planted


def _outlier_columns(_: Data, x: Array) -> Array:
    """Two columns are 60 times the rest."""
    scaled = x + 0
    scaled[:, :2] *= 60
    return scaled


def _drifting(data: Data, x: Array) -> Array:
    """Rows in their order along a line that is much longer than they are far from it."""
    along = data.cast(data.arange(len(x)), "float32") * (100 / len(x)) - 50
    return x + along[:, None]


def _disjoint(data: Data, x: Array) -> Array:
    """Each row uses one of 16 sets of columns, so most pairs have none in common."""
    columns = data.move(np.arange(x.shape[1]) % 16)
    return abs(x) * (data.picks(len(x), 16)[:, None] == columns)


def _orthogonal(data: Data, x: Array) -> Array:
    """Orthonormal rows, repeated if there are more rows than columns."""
    basis = data.library.linalg.qr(x[: x.shape[1]].T)[0].T
    return basis[data.move(np.arange(len(x)) % len(basis))]


def _cancelling(_: Data, x: Array) -> Array:
    """In each row, values and then their negatives."""
    cancelled, half = x + 0, x.shape[1] // 2
    cancelled[:, x.shape[1] - half :] = -x[:, :half]
    return cancelled


def _wide(data: Data, x: Array) -> Array:
    """Cancelling values whose exponents cover nearly the whole range of the type."""
    reach = 120 if x.itemsize == 4 else 1000
    return _cancelling(data, x * 2.0 ** (reach * data.library.sin(1000 * x)))


# Each makes its kind from normal values.
KINDS: dict[str, Callable[[Data, Array], Array]] = {
    "normal": lambda _, x: x,
    "counts": lambda _, x: (x * x).round(),
    "pixels": lambda _, x: (abs(x) * 100).round().clip(0, 255),
    "mostly-zero": lambda _, x: abs(x) * (x > 2),
    "centred": lambda _, x: x - x.mean(1)[:, None],
    "far": lambda _, x: x + 1000,
    "duplicates": lambda data, x: x[data.picks(len(x), len(x) // 16)],
    "tied": lambda data, x: x[data.picks(len(x), 1)],
    "ten-distinct": lambda data, x: x[data.picks(len(x), min(len(x), 10))],
    "clustered": _clustered,
    "near-duplicates": _near_duplicates,
    "outlier-columns": _outlier_columns,
    "drifting": _drifting,
    "disjoint": _disjoint,
    "orthogonal": _orthogonal,
    "cancelling": _cancelling,
    "wide": _wide,
}
