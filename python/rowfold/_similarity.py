"""Comparisons of rows: matching rows, all pairs, matches above a cut-off, and neighbours."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from . import _library as c
from ._context import Context, Settings, context_for, release_with
from ._library import lib, whole
from ._operands import Operand, check_together, indices, operand, result_type, room
from ._places import NUMPY, Array

if TYPE_CHECKING:
    from typing_extensions import Unpack

Metric: TypeAlias = Literal["dot", "cosine", "sqeuclidean", "euclidean"]


def _metric_code(metric: str) -> int:
    if metric not in c.METRICS:
        raise ValueError(f"metric must be one of {', '.join(c.METRICS)}, not {metric!r}")
    return c.METRICS[metric]


class Base:
    """What `prepare` returns. Threads may share it, and take turns."""

    def __init__(self, b: Any, metric: Metric, settings: Settings) -> None:
        plain = operand(b)
        context = Context(plain.place, settings)
        handle = ctypes.c_void_p()
        code = _metric_code(metric)
        context.call(plain.place, lib.rf_prepare, code, plain.matrix, ctypes.byref(handle))

        def destroy(base: object, _must_outlive_it: object = (context, plain)) -> None:
            lib.rf_base_destroy(base)

        release_with(self, destroy, handle)
        self.metric: Metric = metric
        self.shape: tuple[int, int] = plain.matrix.rows, plain.matrix.cols
        self._settings, self._context, self._plain = settings, context, plain
        self._prepared = Operand(lib.rf_base_matrix(handle).contents, plain.place, plain)

    def _serve(self, metric: Metric | None, settings: Settings) -> tuple[Metric, Operand, Context]:
        """What was prepared belongs to this base's context, so other settings go without it."""
        if metric not in (None, self.metric):
            raise ValueError(f"the base was prepared for {self.metric}, not {metric}")
        if settings.items() <= self._settings.items():
            return self.metric, self._prepared, self._context
        return self.metric, self._plain, context_for(self._plain.place, settings)

    def __repr__(self) -> str:
        return f"<rowfold.Base: {self.shape[0]} x {self.shape[1]}, {self.metric}>"


def prepare(b: Any, metric: Metric = "cosine", **settings: Unpack[Settings]) -> Base:
    """Builds once what comparisons with `b` need. It stands for `b`, with this metric.

    `b` is not copied, and must not change while the base is in use.
    """
    return Base(b, metric, settings)


class _Comparison:
    """The operands, metric and context of one call."""

    def __init__(self, a: Any, b: Any, metric: Metric | None, settings: Settings) -> None:
        last = a if b is None else b
        if isinstance(last, Base):
            metric, second, self.context = last._serve(metric, settings)
        else:
            second = operand(last)
            self.context = context_for(second.place, settings)
        first = second if b is None else a._plain if isinstance(a, Base) else operand(a)
        check_together(first, second)
        self.place, self.dtype = first.place, result_type(first, second)
        self.shape: tuple[int, int] = first.matrix.rows, second.matrix.rows
        self.owners = first, second
        code = _metric_code("cosine" if metric is None else metric)
        self.arguments = code, first.matrix, None if b is None else second.matrix

    def call(self, function: Callable[..., int], *rest: object) -> None:
        self.context.call(self.place, function, *self.arguments, *rest)


def _options(cutoff: float | None, diagonal: float | None = None) -> c.PairsOptions:
    options = c.PairsOptions()
    if cutoff is not None:
        options.has_cutoff, options.cutoff = True, cutoff
    if diagonal is not None:
        options.has_diagonal, options.diagonal = True, diagonal
    return options


def paired(
    a: Any,
    b: Any,
    metric: Metric = "sqeuclidean",
    *,
    out: Array | None = None,
    **settings: Unpack[Settings],
) -> Array:
    """Compares row i of `a` with row i of `b`. A single row meets every row of the other."""
    first, second = operand(a), operand(b)
    check_together(first, second)
    place, code = first.place, _metric_code(metric)
    rows = second.matrix.rows if first.matrix.rows == 1 else first.matrix.rows
    out = room(place, (rows,), result_type(first, second), out)
    context = context_for(place, settings)
    context.call(place, lib.rf_paired, code, first.matrix, second.matrix, place.address(out))
    if first.matrix.storage != c.DENSE or second.matrix.storage != c.DENSE:
        context.await_faults(place)
    return out


def pairs(
    a: Any,
    b: Any = None,
    metric: Metric | None = None,
    *,
    cutoff: float | None = None,
    dense: bool = False,
    diagonal: float | None = None,
    out: Array | None = None,
    **settings: Unpack[Settings],
) -> Any:
    """The matrix of every row of `a` against every row of `b`, or of `a`. Cosine by default.

    With `cutoff`, the arrays (i, j, value) of the pairs at least that near, by i, then j, and
    without `b` only i < j. With `dense` as well, the matrix with 0 where a pair fails.
    `diagonal` is written on the diagonal of a matrix of `a` with itself.
    """
    job, options = _Comparison(a, b, metric, settings), _options(cutoff, diagonal)
    if cutoff is not None and not dense:
        if out is not None or diagonal is not None:
            raise ValueError("out and diagonal need a matrix: give dense=True with the cutoff")
        return _matches(job, options)
    out = room(job.place, job.shape, job.dtype, out)
    job.call(lib.rf_pairs, options, job.place.address(out))
    return out


def _matches(job: _Comparison, options: c.PairsOptions) -> tuple[Array, ...]:
    found = c.MatchList(value_size=8 if job.dtype == "float64" else 4)

    addresses: Sequence[int | None] = None, None, None
    try:
        job.call(lib.rf_matches, options, lib.match_list_append, found)
        columns = [np.empty(found.count, dtype) for dtype in ("int64", "int64", job.dtype)]
        addresses = [*map(NUMPY.address, columns)]
    except c.Cancelled:
        raise MemoryError(f"no memory for more than {found.count} matches") from None
    finally:
        lib.match_list_move(found, *addresses)
    return tuple(columns if job.place is NUMPY else map(job.place.array, columns))


def groups(
    a: Any, cutoff: float, metric: Metric | None = None, **settings: Unpack[Settings]
) -> Array:
    """For each row, the lowest row that a chain of matches leads to; -1 if it has no match."""
    job = _Comparison(a, None, metric, settings)
    found = np.empty(job.shape[0], "int64")
    arguments = *job.arguments[:2], _options(cutoff), NUMPY.address(found)
    job.context.call(job.place, lib.rf_groups, *arguments)
    return job.place.array(found)


def nearest(
    a: Any,
    b: Any = None,
    k: int = 10,
    metric: Metric | None = None,
    *,
    cutoff: float | None = None,
    rows: Any = None,
    out: tuple[Array, Array] | None = None,
    **settings: Unpack[Settings],
) -> tuple[Array, Array]:
    """The `k` nearest rows of `b`, or other rows of `a`, for each row of `a`. Cosine by default.

    Gives (indices, values), nearest first, ties to the lower index, padded with -1 and NaN.
    `rows` asks for some rows of `a` only.
    """
    job, options = _Comparison(a, b, metric, settings), _options(cutoff)
    k = whole(k, "k", 1)
    if rows is not None:
        rows = indices(NUMPY, rows, "rows")
        options.rows, options.row_count = NUMPY.address(rows), len(rows)
    shape = (job.shape[0] if rows is None else len(rows), k)
    index_out, value_out = (None, None) if out is None else out
    found = room(job.place, shape, "int64", index_out), room(job.place, shape, job.dtype, value_out)
    if rows is None or len(rows):  # to C, a count of 0 means all
        job.call(lib.rf_nearest, k, options, *map(job.place.address, found))
    return found
