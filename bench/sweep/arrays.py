"""Drawing a random reduction, by key or over axes, prefix sum, product or k-means."""

import math
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

import rowfold

from ..harness import Array, verify
from ..harness.data import Data
from .peers import Peers
from .problems import LARGEST_SIZE, Limits

TYPES = {"float32": 8, "float64": 3, "float16": 1, "int32": 1, "uint8": 1}
KINDS = {"normal": 4, "counts": 1, "mostly-zero": 1, "far": 1}
KMEANS_STEPS = 5
SEQUENTIAL_STEPS = 20_000  # PyTorch scans an outer axis a step at a time


class Task(NamedTuple):
    title: str
    ours: Callable[[], Any]
    check: Callable[[Any], None]
    peers: Peers


class Draw:
    def __init__(self, data: Data, seed: str, limits: Limits, settings: rowfold.Settings) -> None:
        self.data, self.limits, self.settings = data, limits, settings
        self.random = random.Random(seed)
        self.dtype, self.kind = self.choose(TYPES), self.choose(KINDS)

    def choose(self, weights: dict[Any, int]) -> Any:
        return self.random.choices([*weights], [*weights.values()])[0]

    def size(self, largest: float = LARGEST_SIZE) -> int:
        return int((largest + 1) ** self.random.random())

    def shape(self, rank: int, fits: Callable[..., bool] = lambda *_: True) -> tuple[int, ...]:
        """Sizes are drawn again until they are within the limits."""
        while True:
            shape = tuple(self.size(LARGEST_SIZE if rank < 4 else 4096) for _ in range(rank))
            if fits(*shape):
                return shape

    def small(self, *shape: int) -> bool:
        return math.prod(shape) <= self.limits.elements / 2

    def array(self, *shape: int, seed: int = 0) -> Array:
        kind = "pixels" if "int" in self.dtype else self.kind
        wide = "float64" if self.dtype == "float64" else "float32"
        x = self.data.matrix(kind, math.prod(shape[:-1]), shape[-1], wide, seed)
        return self.data.cast(x, self.dtype).reshape(shape)

    def for_peer(self, x: Array) -> Array:
        """Peers get floats of the result's precision, or f32, for nothing."""
        return self.data.cast(x, "float64" if self.dtype == "float64" else "float32")

    def task(
        self, title: str, ours: Any, check: Any, host: str, peer: Callable[[], object]
    ) -> Task:
        kind = "pixels" if "int" in self.dtype else self.kind
        name = "PyTorch" if self.data.on_gpu else host
        return Task(f"{title}, {self.dtype}, {kind}", ours, check, {name: peer})


def _by(*shape: int) -> str:
    return " x ".join(f"{length:,}" for length in shape)


def _keyed_sum(x: Array, keys: Array, groups: int) -> Array:
    if hasattr(x, "index_add_"):
        return x.new_zeros(groups, x.shape[1]).index_add_(0, keys, x)
    if x.shape[1] == 1:
        return np.bincount(keys, x[:, 0], groups)[:, None]
    ones = np.ones(len(keys), x.dtype), keys, np.arange(len(keys) + 1)
    return scipy.sparse.csc_matrix(ones, (groups, len(keys))) @ x


def _keyed_mean(library: Any, x: Array, keys: Array, groups: int) -> Array:
    return _keyed_sum(x, keys, groups) / library.bincount(keys, minlength=groups).clip(1)[:, None]


def by_key(draw: Draw) -> Task:
    rows, cols = draw.shape(2, draw.small)
    groups, name = draw.size(rows), draw.choose({"sum": 3, "mean": 1})
    x, keys, function = (
        draw.array(rows, cols),
        draw.data.picks(rows, groups),
        getattr(rowfold, name),
    )
    theirs = draw.for_peer(x)
    return draw.task(
        f"{name} of {_by(rows, cols)} by {groups:,} keys",
        lambda: function(x, by=keys, num_groups=groups, **draw.settings),
        lambda found: verify.by_key(found, function, x, keys),
        "NumPy or SciPy",
        lambda: (
            _keyed_sum(theirs, keys, groups)
            if name == "sum"
            else _keyed_mean(draw.data.library, theirs, keys, groups)
        ),
    )


def cumsum(draw: Draw) -> Task:
    axis = draw.choose({None: 1, 0: 1, 1: 1})
    slow = draw.data.on_gpu and axis == 0
    shape = draw.shape(
        2, lambda rows, cols: draw.small(rows, cols) and not (slow and rows > SEQUENTIAL_STEPS)
    )
    x = draw.array(*shape)
    theirs = draw.for_peer(x if axis is not None else x.reshape(-1))
    return draw.task(
        f"cumsum of {_by(*shape)}, axis {axis}",
        lambda: rowfold.cumsum(x, axis, **draw.settings),
        lambda found: verify.cumsum(found, x, axis),
        "NumPy",
        lambda: theirs.cumsum(axis or 0),
    )


def over_axes(draw: Draw) -> Task:
    shape, name = draw.shape(4, draw.small), draw.choose({"sum": 2, "mean": 1, "var": 1})
    axes = tuple(sorted(draw.random.sample(range(4), draw.random.randint(1, 3))))
    x, function = draw.array(*shape), getattr(rowfold, name)
    theirs, last = draw.for_peer(x), tuple(slice(None) if a in axes else -1 for a in range(4))
    return draw.task(
        f"{name} of {_by(*shape)} over {axes}",
        lambda: function(x, axes, **draw.settings),
        lambda found: verify.reduction(found.reshape(-1)[-1], function, x[last].reshape(1, -1)),
        "NumPy",
        lambda: getattr(theirs, name)(axes),
    )


def matmul(draw: Draw) -> Task:
    batched = draw.random.random() < 0.3

    def fits(batch: int, m: int, k: int, n: int) -> bool:
        return (
            draw.small(batch, m * k + k * n + m * n)
            and batch * m * k * n <= draw.limits.products / 4
        )

    shape = draw.shape(4, fits) if batched else (1, *draw.shape(3, lambda *sizes: fits(1, *sizes)))
    batch, m, k, n = shape
    a, b = draw.array(batch, m, k), draw.array(batch, k, n, seed=1)
    left, right = draw.for_peer(a), draw.for_peer(b)
    return draw.task(
        f"matmul of {_by(*shape[not batched :])}",
        lambda: rowfold.matmul(a, b, **draw.settings),
        lambda found: verify.pairs(found[-1], a[-1], b[-1].T, "dot"),
        "NumPy",
        lambda: left @ right,
    )


def _lloyd(x: Array, k: int, steps: int, library: Any) -> object:
    if library is np:
        import sklearn.cluster

        return sklearn.cluster.KMeans(k, init=x[:k], n_init=1, max_iter=steps, tol=0).fit(x)
    centres = x[:k]
    for _ in range(steps + 1):
        labels = ((centres * centres).sum(1) - 2 * x @ centres.T).argmin(1)
        centres = _keyed_mean(library, x, labels, k)
    return centres


def kmeans(draw: Draw) -> Task:
    def fits(rows: int, cols: int, k: int) -> bool:
        work = rows * k * KMEANS_STEPS
        return (
            1 < k < rows / 4
            and draw.small(rows, cols)
            and work <= draw.limits.pairs
            and work * cols <= draw.limits.products
        )

    rows, cols, k = draw.shape(3, fits)
    x = draw.array(rows, cols)
    theirs = draw.for_peer(x)

    def check(found: rowfold.Clusters) -> None:
        some, centres = verify.host(x[: verify.SEARCH_SAMPLES]), verify.host(found.centres)
        nearest = rowfold.nearest(some, centres, 1, "sqeuclidean", device="cpu:portable")[0]
        verify.same(found.labels[: len(some)], nearest[:, 0])

    return draw.task(
        f"{KMEANS_STEPS} steps of k-means of {_by(rows, cols)}, {k:,} centres",
        lambda: rowfold.kmeans(x, k, init=x[:k], max_iter=KMEANS_STEPS, **draw.settings),
        check,
        "scikit-learn",
        lambda: _lloyd(theirs, k, KMEANS_STEPS, draw.data.library),
    )


OPERATIONS = {by_key: 3, cumsum: 2, over_axes: 2, matmul: 3, kmeans: 1}


def task(data: Data, seed: int, number: int, limits: Limits, settings: rowfold.Settings) -> Task:
    draw = Draw(data, f"arrays {seed} {number}", limits, settings)
    found: Task = draw.choose(OPERATIONS)(draw)
    return found
