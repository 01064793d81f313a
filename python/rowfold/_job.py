"""One comparison of rows, from the caller's arrays to the results, out of PyTorch's sight."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ._base import Base
from ._context import Context, Settings, context_for, this_thread, whole
from ._dispatch import place_of
from ._filters import Filters, placed
from ._metrics import metric_code
from ._operands import call, check_together, indices, matrix_of, result_type, room
from ._places import NUMPY, NUMPY_MAKERS, Array, Place
from ._progress import showing

if TYPE_CHECKING:
    from ._native import Matrix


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
    """The operands and the context of one comparison of `a` with `b`, or with itself.

    The caller is `holding` any base.
    """

    __slots__ = (
        "a",
        "b",
        "code",
        "context",
        "dtype",
        "filters",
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

    def __init__(
        self, a: Any, b: Any, metric: str, settings: Settings, filters: Filters | None = None
    ) -> None:
        last = self.last = a if b is None else b  # a base must outlive the call
        if type(last) is Base:
            place, own, second = last._place, last._context_for(settings), last._matrix
            self.context = this_thread.latest = own or context_for(place, settings)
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
            if type(a) is Base:
                a._built()
            self.a = a._matrix if type(a) is Base else matrix_of(self.place, a, settings)
        # A base's rows may be dropped on their own stream while this one still reads them. Only its
        # own context sees to that.
        self.waits = place.ordinal is not None and (
            (type(a) is Base and b is not None)
            or (type(last) is Base and self.context is not last._context)
        )
        self.like = a._like if type(a) is Base else a
        self.code, self.settings = metric_code(metric), settings
        self.shape, self.dtype = (self.a.rows, second.rows), result_type(self.a, second)
        self.filters = filters and placed(filters, self.place, self.shape)

    def run(self, method: Callable[..., Any], cutoff: float | None, *rest: object) -> Any:
        filters = self.filters and tuple(
            None if x is None else self.place.address(x) for x in self.filters
        )
        choice = self.code, cutoff, filters
        with self.context.lock:
            if self.context.busy:
                raise RuntimeError("a base cannot be searched from within a search of it")
            if "progress" in self.settings:  # a base's context has the settings of `prepare`
                method = showing(self.context, self.settings["progress"], method)
            result = call(method, self.settings, self.a, self.b, *choice, *rest)
            if self.waits:
                self.context.synchronize()
            return result

    def deliver(self, result: Array) -> Array:
        return self.place.deliver(result, self.like)

    def paired(self, out: Array | None = None) -> Array:
        rows = self.shape[1] if self.shape[0] == 1 else self.shape[0]
        result = room(self.place, (rows,), self.dtype, out)
        self.run(self.context.paired, None, self.place.address(result))
        return self.deliver(result) if out is None else out

    def pairs(self, cutoff: float | None, diagonal: float | None, out: Array | None = None) -> Any:
        result = room(self.place, self.shape, self.dtype, out)
        self.run(self.context.pairs, cutoff, diagonal, self.place.address(result))
        return self.deliver(result) if out is None else out

    def matches(self, cutoff: float | None) -> tuple[Array, ...]:
        place = self.place
        if place.ordinal is not None or self.context.claim:
            # If they do not fit beside the workspace, they wait on the host until it is freed.
            with contextlib.suppress(_NoRoomError):
                return tuple(map(self.deliver, self._matches_on_device(cutoff)))

        columns: tuple[Array, ...] = self.run(self.context.matches, cutoff, NUMPY_MAKERS)
        if place is NUMPY:
            return columns
        return tuple(self.deliver(place.array(column)) for column in columns)

    def _columns(self, place: Place, count: int) -> tuple[Array, ...]:
        return tuple(place.empty((count,), name) for name in ("int64", "int64", self.dtype))

    def _matches_on_device(self, cutoff: float | None) -> tuple[Array, ...]:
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

    def groups(self, cutoff: float | None) -> Array:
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
