"""Drawing a random search, and making its inputs."""

import random
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

import rowfold

from ..harness import Array, verify
from ..harness.data import Data

LARGEST_SIZE, LARGEST_K, MOST_ENTRIES = 10**7, 4096, 200
SAMPLED_QUERIES, SAMPLED_ROWS = 128, 2048

# Each with its weight.
KINDS = {
    "normal": 3,
    "clustered": 1,
    "drifting": 1,
    "duplicates": 1,
    "outlier-columns": 1,
    "far": 1,
    "sparse": 1,
}
TYPES = {"float32": 10, "float64": 2, "float16": 1, "bfloat16": 1, "int8": 1, "uint8": 1}
WITHOUT_PRODUCT = ("manhattan", "chebyshev")
# The metrics that the peers have.
METRICS = dict.fromkeys(("dot", "cosine", "sqeuclidean", "euclidean"), 3) | dict.fromkeys(
    WITHOUT_PRODUCT, 1
)


class Limits(NamedTuple):
    pairs: float
    products: float
    elements: float
    results: float


# The largest problems take a peer some tens of milliseconds on a GPU, and a second on a CPU.
LIMITS = {"cpu": Limits(2e8, 1e10, 3e7, 2e6), "cuda": Limits(1e9, 5e11, 3e8, 1e7)}
# Peers that cannot use a dense product take about this much longer, so they get smaller problems.
SLOW_PAIR, SLOW_PRODUCT = 10, 30


@dataclass(frozen=True)
class Problem:
    number: int
    queries: int
    rows: int
    cols: int
    k: int  # for a cut-off, about how many matches a query has
    by_cutoff: bool
    self_join: bool
    metric: rowfold.Metric
    dtype: str
    kind: str
    entries: int  # stored in each row

    def __str__(self) -> str:
        goal = "cut-off for" if self.by_cutoff else "nearest"
        queries = "each" if self.self_join else f"{self.queries:,}"
        kind = f"{self.entries} entries a row" if self.kind == "sparse" else self.kind
        shape = f"{queries} in {self.rows:,} x {self.cols:,}"
        return f"{goal} {self.k} of {shape}, {self.metric}, {self.dtype}, {kind}"

    def within(self, limits: Limits) -> bool:
        slow = self.kind == "sparse" or self.metric in WITHOUT_PRODUCT
        pairs = self.queries * self.rows
        products = pairs * self.entries**2 / self.cols
        return (
            pairs * (SLOW_PAIR if slow else 1) <= limits.pairs
            and products * (SLOW_PRODUCT if slow else 1) <= limits.products
            and (self.kind != "sparse" or products <= limits.pairs / SLOW_PAIR)
            and (self.queries + self.rows) * self.entries * (SLOW_PAIR if slow else 1)
            <= limits.elements
            and self.queries * self.k <= limits.results
        )


def limits_for(device: str, scale: float) -> Limits:
    return Limits(*(limit * scale for limit in LIMITS[device]))


def draw(device: str, seed: int, number: int, limits: Limits) -> Problem:
    """Sizes are drawn again until they are within the limits. The other choices stay."""
    generator = random.Random(f"{seed} {number}")

    def choose(weights: dict[Any, int], but: tuple[str, ...] = ()) -> Any:
        names = [name for name in weights if name not in but]
        return generator.choices(names, [weights[name] for name in names])[0]

    def size(largest: int) -> int:
        return int((largest + 1) ** generator.random())

    kind = choose(KINDS)
    sparse = kind == "sparse"
    metric = choose(METRICS, WITHOUT_PRODUCT if sparse else ())
    dtype = "float32" if sparse else choose(TYPES, ("bfloat16",) if device == "cpu" else ())
    by_cutoff, self_join = generator.random() < 0.3, generator.random() < 0.2
    while True:
        rows, cols = size(LARGEST_SIZE) + self_join, size(LARGEST_SIZE)
        queries = rows if self_join else size(LARGEST_SIZE)
        k = size(min(rows - self_join, generator.choice((1, 32, 32, LARGEST_K))))
        entries = size(min(max(cols // 10, 1), MOST_ENTRIES)) if sparse else cols
        choices = by_cutoff, self_join, metric, dtype, kind, entries
        if (problem := Problem(number, queries, rows, cols, k, *choices)).within(limits):
            return problem


def _sparse(data: Data, values: Array, cols: int, places: Array) -> Array:
    """Each row has one entry in each of as many equal bands of columns."""
    rows, entries = values.shape
    indices = places.reshape(rows, entries) + data.arange(entries) * (cols // entries)
    parts = data.arange(rows + 1) * entries, indices.reshape(-1), abs(values).reshape(-1)
    if data.on_gpu:
        return data.library.sparse_csr_tensor(*parts, size=(rows, cols))
    return scipy.sparse.csr_matrix(parts[::-1], shape=(rows, cols))


def inputs(problem: Problem, data: Data) -> tuple[Array, Array]:
    """The queries and the base, which in a self-join are one matrix."""
    sparse, queries = problem.kind == "sparse", 1 if problem.self_join else problem.queries
    wide = "float64" if problem.dtype == "float64" else "float32"
    shape = queries, problem.rows, problem.entries
    a, b = data.queries_and_base("normal" if sparse else problem.kind, *shape, wide, problem.number)
    if sparse:
        split = queries * problem.entries
        places = data.picks(split + problem.rows * problem.entries, problem.cols // problem.entries)
        a = _sparse(data, a, problem.cols, places[:split])
        b = _sparse(data, b, problem.cols, places[split:])
    else:
        if "int" in problem.dtype:
            scale = 127 / max(float(abs(a).max()), float(abs(b).max()))
            a, b = ((x * scale).round() + (128 if problem.dtype == "uint8" else 0) for x in (a, b))
        a, b = data.cast(a, problem.dtype), data.cast(b, problem.dtype)
    return (b if problem.self_join else a), b


def cutoff_for(problem: Problem, a: Array, b: Array, limits: Limits, device: str) -> float:
    """One that about k rows pass for each query, by a sample, unless ties would let in too many."""
    i, j = (
        np.unique(np.linspace(0, x.shape[0] - 1, count).astype(int))
        for x, count in ((a, SAMPLED_QUERIES), (b, SAMPLED_ROWS))
    )
    parts = verify.indexable(a)[i.tolist()], verify.indexable(b)[j.tolist()]
    where = "cpu" if problem.kind == "sparse" else device
    scores = verify.host(rowfold.pairs(*parts, problem.metric, device=where))
    sign = verify.nearness(problem.metric)
    keys = np.sort(-sign * (scores[i[:, None] != j] if problem.self_join else scores), None)
    key = keys[min(len(keys) * problem.k // problem.rows, len(keys) - 1)]
    if (keys <= key).mean() * problem.queries * problem.rows > 2 * limits.results:
        better = keys[keys < key]
        key = better[-1] if len(better) else key - max(abs(key), 1)
    return float(-sign * key)
