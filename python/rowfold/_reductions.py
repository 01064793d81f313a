"""The nine reductions, and the translation of NumPy's `axis` into rows and columns."""

from __future__ import annotations

import functools
import math
import operator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from . import _library as c
from ._context import Settings, context_for
from ._library import lib, whole
from ._operands import indices, matrix_shape, result_type, room, view
from ._places import Array, Csr, Shape, place_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

Axis: TypeAlias = int | tuple[int, ...] | None


class Options(Settings, total=False):
    """Keywords that every reduction takes."""

    block: int | None  # one result for each so many elements, in row-major order
    offsets: Any  # n + 1 positions in that order, for n ragged segments
    skip_nan: bool
    out: Array | None


class Plan(NamedTuple):
    """How to reduce some axes of an array by reducing the rows or columns of a matrix."""

    over: int
    matrix: Shape
    result: Shape
    moved: Shape = ()  # axes that must first go to the end


@functools.lru_cache(maxsize=256, typed=True)
def _plan(shape: Shape, axis: Axis) -> Plan:
    rank = len(shape)
    named = range(rank) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    if not all(-rank <= operator.index(a) < rank for a in named):
        raise ValueError(f"axis {axis} is out of bounds for an array of {rank} dimensions")
    axes = tuple(sorted({a % rank for a in named}))
    if len(axes) < len(named):
        raise ValueError(f"axis {axis} names one axis twice")
    result = tuple(length for a, length in enumerate(shape) if a not in axes)
    count, length = math.prod(result), math.prod(shape[a] for a in axes)
    if not result:
        return Plan(c.WHOLE, matrix_shape(shape), result)
    if axes == tuple(range(len(result), rank)):
        return Plan(c.ROWS, (count, length), result)
    if axes == tuple(range(len(axes))):
        return Plan(c.COLUMNS, (length, count), result)
    return Plan(c.ROWS, (count, length), result, axes)


def _reduce(
    reduction: int,
    x: Any,
    axis: Axis,
    ddof: int,
    mask: bool,
    /,
    *,
    block: int | None = None,
    offsets: Any = None,
    skip_nan: bool = False,
    out: Array | None = None,
    **settings: Unpack[Settings],
) -> Array:
    if (axis is not None) + (block is not None) + (offsets is not None) > 1:
        raise ValueError("give only one of axis, block and offsets")
    place = place_of(x)
    x = place.take(x)
    plan = _plan(x.shape, axis)
    if plan.moved:
        if mask:
            raise ValueError("a mask needs the first or the last axis")
        x = place.module.moveaxis(x, plan.moved, tuple(range(-len(plan.moved), 0)))
    if axis == () and isinstance(x, Csr):
        raise ValueError("a sparse matrix needs at least one axis to reduce")
    source = view(place, x, plan.matrix)

    options, shape = c.ReduceOptions(plan.over, bool(skip_nan)), plan.result
    if ddof:
        options.ddof = whole(ddof, "ddof")
    if block is not None:
        options.over, options.block = c.BLOCKS, whole(block, "block", 1)
        shape = (-(-math.prod(plan.matrix) // options.block),)
    if offsets is not None:
        offsets = indices(place, offsets, "offsets")
        if len(offsets) == 0:
            raise ValueError("offsets must hold at least one position")
        options.over, options.offsets = c.SEGMENTS, place.address(offsets)
        options.segments = len(offsets) - 1
        shape = (options.segments,)

    context = context_for(place, settings)
    chooses = reduction in (c.ARGMIN, c.ARGMAX)
    result = room(place, shape, "int64" if chooses else result_type(source), None if mask else out)
    address = place.address(result)
    outputs = (None, address) if chooses else (address, None)
    context.call(place, lib.rf_reduce, reduction, source.matrix, options, *outputs)
    if offsets is not None or isinstance(x, Csr):
        context.await_faults(place)
    if mask:
        out = room(place, tuple(x.shape), result_type(source), out)
        context.call(place, lib.rf_mask, source.matrix, options, address, place.address(out))
    if out is not None:
        return out
    return result if shape else result[()]


def sum(x: Any, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The sum of everything, along `axis`, of each `block` elements, or between `offsets`."""
    return _reduce(c.SUM, x, axis, 0, False, **options)


def mean(x: Any, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The mean; NaN of nothing."""
    return _reduce(c.MEAN, x, axis, 0, False, **options)


def var(x: Any, axis: Axis = None, *, ddof: int = 0, **options: Unpack[Options]) -> Array:
    """The sum of squared deviations from the mean, divided by n - ddof."""
    return _reduce(c.VAR, x, axis, ddof, False, **options)


def std(x: Any, axis: Axis = None, *, ddof: int = 0, **options: Unpack[Options]) -> Array:
    """The square root of the unrounded variance."""
    return _reduce(c.STD, x, axis, ddof, False, **options)


def norm(x: Any, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The Euclidean norm."""
    return _reduce(c.NORM, x, axis, 0, False, **options)


def min(x: Any, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The first NaN if there is one, else the first least element; NaN of nothing."""
    return _reduce(c.MIN, x, axis, 0, False, **options)


def max(x: Any, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The first NaN if there is one, else the first greatest element; NaN of nothing."""
    return _reduce(c.MAX, x, axis, 0, False, **options)


def argmin(x: Any, axis: Axis = None, *, mask: bool = False, **options: Unpack[Options]) -> Array:
    """The index of `min`, or -1. With `mask`, x with every other element zero."""
    return _reduce(c.ARGMIN, x, axis, 0, mask, **options)


def argmax(x: Any, axis: Axis = None, *, mask: bool = False, **options: Unpack[Options]) -> Array:
    """The index of `max`, or -1. With `mask`, x with every other element zero."""
    return _reduce(c.ARGMAX, x, axis, 0, mask, **options)
