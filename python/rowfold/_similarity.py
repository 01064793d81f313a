"""Comparisons of rows: matching rows, all pairs, matches above a cut-off, and neighbours."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from . import _library as c
from ._context import Context, Settings, context_for, release_with
from ._library import check, lib, whole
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
        self.metric = metric
        self.shape: tuple[int, int] = plain.matrix.rows, plain.matrix.cols
        self._settings, self._context, self._plain = settings, context, plain
        self._prepared = plain._replace(matrix=lib.rf_base_matrix(handle).contents)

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
        base = last if isinstance(last := a if b is None else b, Base) else None
        if base and metric not in (None, base.metric):
            raise ValueError(f"the base was prepared for {base.metric}, not {metric}")
        self.metric = _metric_code(base.metric if base else "cosine" if metric is None else metric)
        # What was prepared belongs to the base's context. Other settings need another one.
        if base and settings.items() <= base._settings.items():
            second, self.context = base._prepared, base._context
        else:
            second = _plain(last)
            self.context = context_for(second.place, settings)
        self.a = second if b is None else _plain(a)
        self.b = None if b is None else second
        check_together(self.a, second)
        self.place, self.dtype = self.a.place, result_type(self.a, second)
        self.rows: int = self.a.matrix.rows
        self.other_rows: int = second.matrix.rows

    def attempt(self, function: Callable[..., int], *arguments: object) -> int:
        b = self.b.matrix if self.b else None
        return self.context.attempt(self.place, function, self.metric, self.a.matrix, b, *arguments)


def _plain(x: Any) -> Operand:
    return x._plain if isinstance(x, Base) else operand(x)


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
    out = room(job.place, (job.rows, job.other_rows), job.dtype, out)
    check(job.attempt(lib.rf_pairs, options, job.place.address(out)))
    return out


def _matches(job: _Comparison, options: c.PairsOptions) -> tuple[Array, Array, Array]:
    found = c.MatchList(value_size=8 if job.dtype == "float64" else 4)

    def column(address: int, dtype: str) -> Array:
        copy = NUMPY.empty((found.count,), dtype)
        if found.count:
            ctypes.memmove(NUMPY.address(copy), address, copy.nbytes)
        return job.place.array(copy, dtype)

    try:
        status = job.attempt(lib.rf_matches, options, lib.match_list_append, found)
        if status == c.CANCELLED:
            raise MemoryError(f"no memory for more than {found.count} matches: raise the cutoff")
        check(status)
        return column(found.i, "int64"), column(found.j, "int64"), column(found.values, job.dtype)
    finally:
        lib.match_list_free(found)


def groups(
    a: Any, cutoff: float, metric: Metric | None = None, **settings: Unpack[Settings]
) -> Array:
    """For each row, the lowest row that a chain of matches leads to; -1 if it has no match."""
    job = _Comparison(a, None, metric, settings)
    found = NUMPY.empty((job.rows,), "int64")
    arguments = job.metric, job.a.matrix, _options(cutoff), NUMPY.address(found)
    job.context.call(job.place, lib.rf_groups, *arguments)
    return job.place.array(found, "int64")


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
    shape = (job.rows if rows is None else len(rows), k)
    index_out, value_out = (None, None) if out is None else out
    found = room(job.place, shape, "int64", index_out), room(job.place, shape, job.dtype, value_out)
    if rows is None or len(rows):  # to C, a count of 0 means all
        check(job.attempt(lib.rf_nearest, k, options, *map(job.place.address, found)))
    return found
