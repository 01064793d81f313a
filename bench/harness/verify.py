"""Checks samples of a result, bit for bit, against the `exact` path.

Where even one sample is too long for that path, the CPU's portable path stands in. Searches are
checked through `paired`, which shares no filter or tile with them. With `in_place`, it runs at full
speed where the rows lie, and only some of the pairs that were found go to the exact path.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph

import rowfold

from .data import Array

EXACT_ELEMENTS = 1 << 22  # the most that one check hands to the exact path
SAMPLES = 64
SEARCH_SAMPLES = 4
CONFIRMED_ELEMENTS = 1 << 16  # for the exact path, of each row that is checked in place
CONNECTED_ROWS = 1000  # the largest group whose matrix is computed
JUDGED_PAIRS = 100_000  # of a peer's results


class Mismatch(Exception):
    """A result has the wrong bits."""


def host(x: Any) -> Any:
    """An array of either device, as NumPy or SciPy."""
    if not hasattr(x, "cpu"):
        return x
    if x.is_sparse_csr:
        parts = x.values(), x.col_indices(), x.crow_indices()
        return scipy.sparse.csr_matrix(tuple(map(host, parts)), shape=x.shape)
    return (x.float() if str(x.dtype) == "torch.bfloat16" else x).cpu().numpy()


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


def by_key(result: Array, function: Callable[..., Any], x: Array, keys: Array) -> None:
    """Some groups of `result` are the reductions of their rows, in the first columns."""
    for group in {0, *_sample(len(result), 1, 8)}:
        members = x[keys == group]
        members = host(members[:, :SEARCH_SAMPLES] if members.ndim > 1 else members)
        expected = function(members, 0, device=_judge(members.size))
        same(result[group, :SEARCH_SAMPLES] if x.ndim > 1 else result[group], expected)


def cumsum(result: Array, x: Array, axis: int | None) -> None:
    """Some results, of a vector or along an axis of a matrix, are the sums that lead up to them."""
    lines, found = (y.reshape(1, -1) if axis is None else y if axis else y.T for y in (x, result))
    for line in _sample(len(lines), lines.shape[1], 8):
        elements = host(lines[line])
        for end in _sample(len(elements), 1, 4):
            same(found[line, end], rowfold.sum(elements[: end + 1], device=_judge(end)))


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


def nearness(metric: str) -> int:
    return 1 if metric in ("dot", "cosine", "pearson") else -1


def indexable(x: Array) -> Any:
    """`x` where it lies, unless it is PyTorch's CSR, whose rows cannot be picked."""
    return host(x) if getattr(x, "is_sparse_csr", False) else x


class _Search:
    """The scores of single rows of `a` against all of `b`."""

    def __init__(self, a: Array, b: Array, metric: rowfold.Metric, in_place: bool) -> None:
        self.a, self.metric, self.in_place = indexable(a), metric, in_place
        self.b = self.a if b is None else indexable(b)
        if not in_place:
            self.b = host(self.b)

    def scores(self, row: int) -> Array:
        if self.in_place:
            device = "cuda" if getattr(self.b, "is_cuda", False) else "cpu"
            return host(rowfold.paired(self.a[row : row + 1], self.b, self.metric, device=device))
        judge = _judge(self.b.shape[0] * self.b.shape[1] * SEARCH_SAMPLES)
        return rowfold.paired(_rows(self.a, [row]), self.b, self.metric, device=judge)

    def confirm(self, row: int, others: Array, values: Array) -> None:
        """The first few of a row's results, where `scores` has not come from the exact path."""
        count = min(len(others), CONFIRMED_ELEMENTS // self.b.shape[1], SEARCH_SAMPLES)
        if self.in_place and count:
            a, b = _rows(self.a, [row]), _rows(self.b, others[:count].tolist())
            same(values[:count], rowfold.paired(a, b, self.metric, device="cpu:exact"))

    def passing(self, scores: Array, cutoff: float) -> Array:
        sign = nearness(self.metric)
        return np.flatnonzero(sign * scores >= sign * scores.dtype.type(cutoff))


def matches(
    result: Any,
    a: Array,
    b: Array = None,
    metric: rowfold.Metric = "cosine",
    *,
    cutoff: float,
    in_place: bool = False,
) -> None:
    """Every match of some rows, among them rows that are said to have one."""
    i, j, values = result
    search = _Search(a, b, metric, in_place)
    matched = i[_sample(len(i), 1, SEARCH_SAMPLES // 2)].tolist() if len(i) else []
    for row in sorted({0, a.shape[0] // 2, *matched}):
        scores, own = search.scores(row), i == row
        passed = search.passing(scores, cutoff)
        passed = passed[passed > row] if b is None else passed
        same(j[own], passed, f"the list of matches of row {row}")
        same(values[own], scores[passed], f"the matches' values of row {row}")
        search.confirm(row, passed, scores[passed])


def nearest(
    result: Any,
    a: Array,
    b: Array = None,
    metric: rowfold.Metric = "cosine",
    *,
    in_place: bool = False,
) -> None:
    search = _Search(a, b, metric, in_place)
    for row in _sample(a.shape[0], 1, SEARCH_SAMPLES):
        indices, values = (host(part[row]) for part in result)
        scores, k = search.scores(row), len(indices)
        keys, last = -nearness(metric) * scores, min(k, len(scores) - 1)
        near = np.flatnonzero(~(keys > np.partition(keys, last)[last]))
        order = near[np.argsort(keys[near], kind="stable")]
        best = (order[order != row] if b is None else order)[:k]
        same(indices[: len(best)], best, f"the list of neighbours of row {row}")
        same(values[: len(best)], scores[best], f"the neighbours' values of row {row}")
        search.confirm(row, best, scores[best])


def groups(result: Array, x: Array, metric: rowfold.Metric = "cosine", *, cutoff: float) -> None:
    """Some rows share a group with all their matches, and a small one is connected."""
    labels, search = host(result), _Search(x, None, metric, in_place=True)
    for row in _sample(len(labels), 1, 4 * SEARCH_SAMPLES):
        passed = search.passing(search.scores(row), cutoff)
        passed, label = passed[passed != row], labels[row]
        if (label < 0) != (len(passed) == 0) or (labels[passed] != label).any():
            raise Mismatch(f"row {row} and its matches are not one group")
        members = np.flatnonzero(labels == label)
        if label >= 0 and len(members) <= CONNECTED_ROWS:
            scores = host(rowfold.pairs(search.a[members.tolist()], None, metric))
            links = divmod(search.passing(scores, cutoff), len(members))
            graph = scipy.sparse.coo_matrix((np.ones(len(links[0])), links), scores.shape)
            if members[0] != label or scipy.sparse.csgraph.connected_components(graph)[0] != 1:
                raise Mismatch(f"the group of row {row} is not what its matches lead to")


def wrong_neighbours(values: Array, theirs: Array, a: Array, b: Array, metric: Any) -> float:
    """The share of the first queries for which a peer's indices are not a set of the nearest rows,
    whose `values` are known. Their order does not count, nor the choice among ties."""
    k = values.shape[1]
    count = min(len(values), max(JUDGED_PAIRS // k, 1))
    picked = host(theirs[:count]).reshape(-1).clip(0, len(b) - 1).tolist()
    exact = rowfold.paired(a[np.repeat(np.arange(count), k).tolist()], b[picked], metric)
    found, expected = (np.sort(host(x).reshape(count, k)) for x in (exact, values[:count]))
    return float((found != expected).any(1).mean())
