"""Checks samples of a result, bit for bit, against the `exact` path.

Where even one sample is too long for that path, the CPU's portable path stands in. Searches are
checked through `paired`, which shares no filter or tile with them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

import rowfold

from .data import Array

EXACT_ELEMENTS = 1 << 22  # the most that one check hands to the exact path
SAMPLES = 64
SEARCH_SAMPLES = 4


class Mismatch(Exception):
    """A result has the wrong bits."""


def host(x: Any) -> Any:
    """An array of either device, as NumPy or SciPy."""
    if not hasattr(x, "cpu"):
        return x
    if x.is_sparse_csr:
        parts = x.values(), x.col_indices(), x.crow_indices()
        return scipy.sparse.csr_matrix(tuple(map(host, parts)), shape=x.shape)
    return x.cpu().numpy()


def same(found: Any, expected: Any, what: str = "the result") -> None:
    found, expected = np.asarray(host(found)), np.asarray(host(expected))
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        raise Mismatch(
            f"{what} is {found.dtype}{found.shape}, not {expected.dtype}{expected.shape}"
        )
    bits = f"u{found.itemsize}"
    if len(wrong := np.flatnonzero(found.view(bits) != expected.view(bits))):
        at = wrong[0]
        raise Mismatch(f"{what} has {found.flat[at]!r} for {expected.flat[at]!r}")


def _judge(elements: int) -> str:
    return "cpu:exact" if elements <= EXACT_ELEMENTS else "cpu:portable"


def _sample(count: int, length: int, most: int = SAMPLES) -> list[int]:
    """Some indices below `count`, the last among them, for items of `length` elements."""
    wanted = min(count, most, max(EXACT_ELEMENTS // max(length, 1), 1))
    picks = np.random.default_rng(count).choice(count, wanted, replace=False)
    return sorted({count - 1, *picks[1:].tolist()})


def _rows(x: Array, rows: list[int]) -> Any:
    return host(x)[rows] if getattr(x, "is_sparse_csr", False) else host(x[rows])


def reduction(
    result: Array, function: Callable[..., Any], x: Array, axis: int | None = None, **options: Any
) -> None:
    """`result` is `function(x, axis, **options)` for a matrix x, or for x and `offsets`."""
    if (offsets := options.pop("offsets", None)) is not None:
        flat, offsets = x.reshape(-1), host(offsets)
        for s in _sample(len(offsets) - 1, 1):
            reduction(result[s], function, flat[offsets[s] : offsets[s + 1]], **options)
    elif axis is None:
        x = host(x)
        same(result, function(x, device=_judge(x.size), **options))
    else:
        rows = _sample(x.shape[1 - axis], x.shape[axis])
        part = _rows(x if axis == 1 else x.T, rows)
        same(result[rows], function(part, 1, device=_judge(part.size), **options))


def paired(result: Array, a: Array, b: Array, metric: rowfold.Metric = "sqeuclidean") -> None:
    rows = _sample(len(result), a.shape[1])
    a, b = (_rows(x, rows if x.shape[0] > 1 else [0]) for x in (a, b))
    same(result[rows], rowfold.paired(a, b, metric, device=_judge(max(a.size, b.size))))


def fill(result: Array, start: float = 0, step: float = 1, row_step: float = 0) -> None:
    """The first rows are checked; the last too, if all rows are alike."""
    top = host(result[:SAMPLES])
    numbers = start, step, row_step
    same(top, rowfold.fill(top.shape, *numbers, dtype=top.dtype, device=_judge(top.size)))
    if row_step == 0:
        same(result[-1], top[0])


def pairs(result: Array, a: Array, b: Array = None, metric: rowfold.Metric = "cosine") -> None:
    b = a if b is None else b
    rows, others = _sample(a.shape[0], 1, 16), _sample(b.shape[0], 16 * a.shape[1])
    expected = rowfold.pairs(_rows(a, rows), _rows(b, others), metric, device="cpu:exact")
    same(host(result[rows])[:, others], expected)


def _scores(a: Array, row: int, b: Any, metric: rowfold.Metric) -> Array:
    judge = _judge(b.shape[0] * b.shape[1] * SEARCH_SAMPLES)
    return rowfold.paired(_rows(a, [row]), b, metric, device=judge)


def _nearness(metric: rowfold.Metric) -> int:
    return 1 if metric in ("dot", "cosine") else -1


def matches(
    result: Any, a: Array, b: Array = None, metric: rowfold.Metric = "cosine", *, cutoff: float
) -> None:
    """Every match of some rows, among them rows that are said to have one."""
    i, j, values = map(host, result)
    base, sign = host(a if b is None else b), _nearness(metric)
    matched = i[_sample(len(i), 1, SEARCH_SAMPLES // 2)].tolist() if len(i) else []
    for row in [0, a.shape[0] // 2, *matched]:
        scores = _scores(a, row, base, metric)
        passed = np.flatnonzero(sign * scores >= sign * scores.dtype.type(cutoff))
        passed = passed[passed > row] if b is None else passed
        same(j[i == row], passed, f"the list of matches of row {row}")
        same(values[i == row], scores[passed], f"the matches' values of row {row}")


def nearest(result: Any, a: Array, b: Array = None, metric: rowfold.Metric = "cosine") -> None:
    indices, values = map(host, result)
    base = host(a if b is None else b)
    for row in _sample(a.shape[0], 1, SEARCH_SAMPLES):
        scores = _scores(a, row, base, metric)
        order = np.argsort(-_nearness(metric) * scores, kind="stable")
        best = (order[order != row] if b is None else order)[: indices.shape[1]]
        same(indices[row, : len(best)], best, f"the list of neighbours of row {row}")
        same(values[row, : len(best)], scores[best], f"the neighbours' values of row {row}")
