"""The nine reductions, and the translation of NumPy's `axis` into rows and columns."""

from __future__ import annotations

import functools
import math
import operator
import sys
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from . import _native, _sparse
from ._context import SETTING_NAMES, Settings, context_for, whole
from ._dispatch import must_leave_graph, operators_for, place_of, untraced
from ._operands import call, indices, matrix_shape, room
from ._places import NUMPY, RESULT_TYPES, Array, Shape, Sparse

if TYPE_CHECKING:
    from typing_extensions import Unpack

Axis: TypeAlias = int | tuple[int, ...] | None

CODES = {
    "sum": _native.SUM,
    "mean": _native.MEAN,
    "var": _native.VAR,
    "std": _native.STD,
    "norm": _native.NORM,
    "min": _native.MIN,
    "max": _native.MAX,
    "argmin": _native.ARGMIN,
    "argmax": _native.ARGMAX,
}
INDEX_REDUCTIONS = ("argmin", "argmax")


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


def reduced_axes(rank: int, axis: Axis) -> tuple[int, ...]:
    named = range(rank) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    if not all(-rank <= operator.index(a) < rank for a in named):
        raise ValueError(f"axis {axis} is out of bounds for an array of {rank} dimensions")
    axes = tuple(sorted({a % rank for a in named}))
    if len(axes) < len(named):
        raise ValueError(f"axis {axis} names one axis twice")
    return axes


@functools.lru_cache(maxsize=256, typed=True)
def _plan(shape: Shape, axis: Axis) -> Plan:
    rank, axes = len(shape), reduced_axes(len(shape), axis)
    result = tuple(length for a, length in enumerate(shape) if a not in axes)
    count, length = math.prod(result), math.prod(shape[a] for a in axes)
    if not result:
        return Plan(_native.WHOLE, tuple(matrix_shape(shape)), result)
    if axes == tuple(range(len(result), rank)):
        return Plan(_native.ROWS, (count, length), result)
    if axes == tuple(range(len(axes))):
        return Plan(_native.COLUMNS, (length, count), result)
    return Plan(_native.ROWS, (count, length), result, axes)


def check_one_way(axis: object, block: object, offsets: object) -> None:
    if (axis is not None) + (block is not None) + (offsets is not None) > 1:
        raise ValueError("give only one of axis, block and offsets")


def whole_ddof(ddof: float) -> int:
    if isinstance(ddof, (float, np.floating)):
        if not float(ddof).is_integer():
            raise ValueError(f"ddof must be a whole number, not {ddof}")
        return whole(int(ddof), "ddof")
    return whole(ddof, "ddof")


def compute(
    name: str,
    given: Any,
    axis: Axis,
    ddof: float,
    mask: bool,
    /,
    *,
    block: int | None = None,
    offsets: Any = None,
    skip_nan: bool = False,
    out: Array | None = None,
    **settings: Unpack[Settings],
) -> Array:
    """A reduction, out of PyTorch's sight."""
    place = place_of(given)
    x = place.take(given)
    over, matrix, shape, moved = _plan(x.shape, axis)
    if type(x) is Sparse:
        if axis == ():
            raise ValueError("a sparse matrix needs at least one axis to reduce")
        source = _sparse.view(place, x, settings)
    elif moved:
        if mask:
            raise ValueError("a mask needs the first or the last axis")
        with place.current():
            source = place.view(place.module.moveaxis(x, moved, (*range(-len(moved), 0),)), matrix)
    else:
        source = place.view(x, matrix)

    if block is not None:
        check_one_way(axis, block, offsets)
        over, block = _native.BLOCKS, whole(block, "block", 1)
        shape = (-(-math.prod(matrix) // block),)
    if offsets is not None:
        check_one_way(axis, block, offsets)
        over, offsets = _native.SEGMENTS, indices(place, offsets, "offsets")
        if len(offsets) == 0:
            raise ValueError("offsets must hold at least one position")
        shape = (len(offsets) - 1,)

    dtype = "int64" if name in INDEX_REDUCTIONS else RESULT_TYPES[source.type]
    reduced = result = room(place, shape, dtype, None if mask else out)
    if mask:
        result = room(place, tuple(x.shape), RESULT_TYPES[source.type], out)
    call(
        context_for(place, settings).reduce,
        settings,
        source,
        CODES[name],
        over,
        block or 0,
        None if offsets is None else place.address(offsets),
        0 if offsets is None else shape[0],
        skip_nan,
        whole_ddof(ddof) if ddof else 0,
        place.address(reduced),
        place.address(result) if mask else None,
    )
    return place.deliver(result, given) if out is None else out


def _reduce(name: str, x: Any, axis: Axis, ddof: float, mask: bool, options: Options) -> Array:
    if type(x) is not np.ndarray and (operators := operators_for(x)):
        return operators.reduce(name, x, axis, ddof, mask, **options)
    if "torch._dynamo" in sys.modules and must_leave_graph(x):
        return untraced(_reduce)(name, x, axis, ddof, mask, options)
    place = NUMPY if type(x) is np.ndarray else place_of(x)
    simple = not mask and (not options or options.keys() <= SETTING_NAMES)
    if simple and (source := place.view_plain(x)) is not None:
        whole_number = whole_ddof(ddof) if ddof else 0
        result = context_for(place, options).reduce_axis(
            source, x.ndim, CODES[name], axis, whole_number, place.makers, place.address
        )
        if result is not None:
            return result if place is not NUMPY or result.ndim else result[()]
    return compute(name, x, axis, ddof, mask, **options)


def sum(x: Any, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The sum of everything, along `axis`, of each `block` elements, or between `offsets`."""
    return _reduce("sum", x, axis, 0, False, options)


def mean(x: Any, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The mean; NaN of nothing."""
    return _reduce("mean", x, axis, 0, False, options)


def var(x: Any, axis: Axis = None, *, ddof: float = 0, **options: Unpack[Options]) -> Array:
    """The sum of squared deviations from the mean, divided by n - ddof, a whole number."""
    return _reduce("var", x, axis, ddof, False, options)


def std(x: Any, axis: Axis = None, *, ddof: float = 0, **options: Unpack[Options]) -> Array:
    """The square root of the unrounded variance."""
    return _reduce("std", x, axis, ddof, False, options)


def norm(x: Any, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The Euclidean norm."""
    return _reduce("norm", x, axis, 0, False, options)


def min(x: Any, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The first NaN if there is one, else the first least element; NaN of nothing."""
    return _reduce("min", x, axis, 0, False, options)


def max(x: Any, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The first NaN if there is one, else the first greatest element; NaN of nothing."""
    return _reduce("max", x, axis, 0, False, options)


def argmin(x: Any, axis: Axis = None, *, mask: bool = False, **options: Unpack[Options]) -> Array:
    """The index of `min`, or -1. With `mask`, x with every other element zero."""
    return _reduce("argmin", x, axis, 0, mask, options)


def argmax(x: Any, axis: Axis = None, *, mask: bool = False, **options: Unpack[Options]) -> Array:
    """The index of `max`, or -1. With `mask`, x with every other element zero."""
    return _reduce("argmax", x, axis, 0, mask, options)
