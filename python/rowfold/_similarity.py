"""Comparisons of rows: matching rows, all pairs, matches above a cut-off, and neighbours."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._base import Base
from ._context import Context, Settings, context_for, this_thread, whole
from ._dispatch import must_leave_graph, operators_for, place_of, untraced
from ._metrics import Metric, metric_code
from ._native import Matrix
from ._operands import call, check_together, indices, matrix_of, result_type, room
from ._places import NUMPY, Array, Place

if TYPE_CHECKING:
    from typing_extensions import Unpack


def rows_of(x: Any) -> Any:
    return x._rows if type(x) is Base else x


def metric_of(a: Any, b: Any, metric: Metric | None) -> Metric:
    """A base on either side brings its own."""
    for x in (b, a):
        if type(x) is Base:
            if metric is not None and metric != x.metric:
                raise ValueError(f"the base was prepared for {x.metric}, not {metric}")
            metric = x.metric
    return "cosine" if metric is None else metric


class _NoRoomError(Exception):
    """An array library could not make an array."""


@contextlib.contextmanager
def _needing_room() -> Iterator[None]:
    """CuPy then raises a MemoryError, and PyTorch and JAX a RuntimeError."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        raise _NoRoomError from error


class Job:
    """The operands and the context of one comparison of `a` with `b`, or with itself."""

    __slots__ = (
        "a",
        "b",
        "code",
        "context",
        "dtype",
        "last",
        "like",
        "place",
        "settings",
        "shape",
        "waits",
    )
    place: Place
    a: Matrix
    b: Matrix | None
    context: Context

    def __init__(self, a: Any, b: Any, metric: Metric, settings: Settings) -> None:
        last = self.last = a if b is None else b  # a base must outlive the call
        if type(last) is Base:
            place, own = last._place, last._context_for(settings)
            if own is not None:
                this_thread.latest = own
                self.context, second = own, last._prepared
            else:
                self.context, second = context_for(place, settings), last._plain
        else:
            place = place_of(last)
            second = matrix_of(place, last, settings)
            self.context = context_for(place, settings)
        if b is None:
            self.place, self.a, self.b = place, second, None
        else:
            self.place, self.b = (a._place if type(a) is Base else place_of(a)), second
            if self.place is not place:
                check_together(self.place, place)
            self.a = a._plain if type(a) is Base else matrix_of(self.place, a, settings)
        # A base's rows may be dropped on their own stream while this one still reads them. Only its
        # own context sees to that.
        self.waits = place.ordinal is not None and (
            (type(a) is Base and b is not None)
            or (type(last) is Base and self.context is not last._context)
        )
        self.like = a._like if type(a) is Base else a
        self.code, self.settings = metric_code(metric), settings
        self.shape, self.dtype = (self.a.rows, second.rows), result_type(self.a, second)

    def run(self, method: Callable[..., Any], cutoff: float | None, *rest: object) -> Any:
        with self.context.lock:
            if self.context.busy:
                raise RuntimeError("a base cannot be searched from within a search of it")
            result = call(method, self.settings, self.a, self.b, self.code, cutoff, *rest)
            if self.waits:
                self.context.synchronize()
            return result

    def deliver(self, result: Array) -> Array:
        return self.place.deliver(result, self.like)

    # ---- The comparisons, out of PyTorch's sight ----

    def paired(self, out: Array | None = None) -> Array:
        rows = self.shape[1] if self.shape[0] == 1 else self.shape[0]
        result = room(self.place, (rows,), self.dtype, out)
        self.run(self.context.paired, None, self.place.address(result))
        return self.deliver(result) if out is None else out

    def pairs(self, cutoff: float | None, diagonal: float | None, out: Array | None = None) -> Any:
        result = room(self.place, self.shape, self.dtype, out)
        self.run(self.context.pairs, cutoff, diagonal, self.place.address(result))
        return self.deliver(result) if out is None else out

    def matches(self, cutoff: float) -> tuple[Array, ...]:
        place = self.place
        if place.ordinal is not None:
            # If they do not fit beside the workspace, they wait on the host until it is freed.
            with contextlib.suppress(_NoRoomError):
                return tuple(map(self.deliver, self._matches_on_device(cutoff)))

        def make_columns(count: int) -> tuple[Array, ...]:
            return self._columns(NUMPY, count)

        columns: tuple[Array, ...] = self.run(self.context.matches, cutoff, make_columns)
        if place is NUMPY:
            return columns
        return tuple(self.deliver(place.array(column)) for column in columns)

    def _columns(self, place: Place, count: int) -> tuple[Array, ...]:
        return tuple(place.empty((count,), name) for name in ("int64", "int64", self.dtype))

    def _matches_on_device(self, cutoff: float) -> tuple[Array, ...]:
        place = self.place
        batches: list[tuple[Array, ...]] = []

        def make_room(before: int, count: int) -> tuple[int, ...]:
            if not before:  # the call may have started again
                batches.clear()
            with _needing_room():
                batches.append(self._columns(place, count))
            return tuple(map(place.address, batches[-1]))

        self.run(self.context.matches_into, cutoff, make_room)
        if len(batches) <= 1:
            return batches[0] if batches else self._columns(place, 0)
        with place.current(), _needing_room():
            return tuple(place.module.concatenate(parts) for parts in zip(*batches, strict=True))

    def groups(self, cutoff: float) -> Array:
        found = np.empty(self.shape[0], "int64")
        self.run(self.context.groups, cutoff, NUMPY.address(found))
        return self.deliver(self.place.array(found))

    def nearest(
        self, k: int, cutoff: float | None, rows: Any, out: tuple[Array, Array] | None = None
    ) -> tuple[Array, Array]:
        place, k = self.place, whole(k, "k", 1)
        if rows is not None:
            rows = indices(NUMPY, rows, "rows")
        shape = (self.shape[0] if rows is None else len(rows), k)
        if out is None:
            found, values = place.empty(shape, "int64"), place.empty(shape, self.dtype)
        else:
            found, values = out
            found, values = (
                room(place, shape, "int64", found),
                room(place, shape, self.dtype, values),
            )
        if rows is None or len(rows):  # to C, a count of 0 means all
            listed = (None, 0) if rows is None else (NUMPY.address(rows), len(rows))
            addresses = place.address(found), place.address(values)
            self.run(self.context.nearest, cutoff, k, *listed, *addresses)
        if out is None and place is not NUMPY:
            return self.deliver(found), self.deliver(values)
        return found, values


def _compare(
    name: str, a: Any, b: Any, metric: Metric | None, settings: Settings, *arguments: Any
) -> Any:
    """Calls the method `name` of a Job, or of its like in `torch_ops`."""
    first, second = rows_of(a), rows_of(b)
    if must_leave_graph(first, second):
        return untraced(_compare)(name, a, b, metric, settings, *arguments)
    operators = operators_for(first, second) or operators_for(second)
    job = (operators.RecordedJob if operators else Job)(a, b, metric_of(a, b, metric), settings)
    return getattr(job, name)(*arguments)


def _serve(base: Base, queries: Any, k: int, cutoff: float | None) -> tuple[Array, Array] | None:
    """What a Job would come to for plain NumPy queries, of which a server gets one at a time. None
    for anything else."""
    if type(queries) is not np.ndarray or base._place is not NUMPY or type(k) is not int or k < 1:
        return None
    a, context = _native.view(queries), base._context
    if a is None or context is None:
        return None
    b, shape = base._prepared, (a.rows, k)
    found, values = np.empty(shape, np.int64), np.empty(shape, result_type(a, b))
    with context.lock:
        if context.busy:
            return None
        this_thread.latest = context
        addresses = _native.address(found), _native.address(values)
        context.nearest(a, b, base._code, cutoff, k, None, 0, *addresses)
    return found, values


def paired(
    a: Any,
    b: Any,
    metric: Metric = "sqeuclidean",
    *,
    out: Array | None = None,
    **settings: Unpack[Settings],
) -> Array:
    """Compares row i of `a` with row i of `b`. A single row meets every row of the other."""
    if b is None:
        raise TypeError("paired needs two inputs")
    return _compare("paired", a, b, metric, settings, out)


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
    if cutoff is None or dense:
        return _compare("pairs", a, b, metric, settings, cutoff, diagonal, out)
    if out is not None or diagonal is not None:
        raise ValueError("out and diagonal need a matrix: give dense=True with the cutoff")
    return _compare("matches", a, b, metric, settings, cutoff)


def groups(
    a: Any, cutoff: float, metric: Metric | None = None, **settings: Unpack[Settings]
) -> Array:
    """For each row, the lowest row that a chain of matches leads to; -1 if it has no match."""
    return _compare("groups", a, None, metric, settings, cutoff)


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
    if (
        type(b) is Base
        and metric is rows is out is None
        and not settings
        and not must_leave_graph(a)
    ):
        served = _serve(b, a, k, cutoff)
        if served is not None:
            return served
    found: tuple[Array, Array] = _compare("nearest", a, b, metric, settings, k, cutoff, rows, out)
    return found
