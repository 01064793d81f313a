"""Reductions and prefix sums, out of PyTorch's sight: NumPy's `axis` becomes what C is told."""

from __future__ import annotations

import functools
import math
import operator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from . import _native, _sparse
from ._context import Settings, context_for, whole
from ._dispatch import place_of
from ._native import Matrix
from ._operands import (
    FLOATING_TYPES,
    beside,
    call,
    chosen_type,
    indices,
    matrix_shape,
    result_type,
    room,
)
from ._places import ELEMENT_TYPES, Array, Place, Shape, Sparse, Strided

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
VALUE_TYPES = (*FLOATING_TYPES, "int64")


def reduced_axes(rank: int, axis: Axis) -> tuple[int, ...]:
    named = range(rank) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    if not all(-rank <= operator.index(a) < rank for a in named):
        raise ValueError(f"axis {axis} is out of bounds for an array of {rank} dimensions")
    axes = tuple(sorted({a % rank for a in named}))
    if len(axes) < len(named):
        raise ValueError(f"axis {axis} names one axis twice")
    return axes


def keyed_axis(rank: int, axis: Axis) -> int:
    axes = reduced_axes(rank, 0 if axis is None else axis)
    if len(axes) != 1:
        raise ValueError(f"keys lie along one axis, not {axis}")
    return axes[0]


def check_one_way(axis: object, block: object, offsets: object, by: object = None) -> None:
    along = axis is not None or by is not None
    if along + (block is not None) + (offsets is not None) > 1:
        raise ValueError(f"give only one of {'axis' if by is None else 'by'}, block and offsets")


def check_options(
    name: str,
    mask: bool,
    ragged: bool,
    keyed: bool,
    num_groups: object,
    keepdims: bool,
    weights: object,
    dtype: object,
) -> None:
    if weights is not None and name != "mean":
        raise TypeError(f"{name} takes no weights: only mean does")
    if num_groups is not None and not keyed:
        raise ValueError("num_groups goes with by")
    if dtype is not None and name in INDEX_REDUCTIONS:
        raise ValueError(f"{name} gives indices, so it takes no dtype")
    if keepdims and ragged:
        raise ValueError("keepdims needs axes, not block or offsets")
    if mask and keyed:
        raise ValueError("a mask cannot be made by key")


def whole_ddof(ddof: float) -> int:
    if isinstance(ddof, (float, np.floating)):
        if not float(ddof).is_integer():
            raise ValueError(f"ddof must be a whole number, not {ddof}")
        return whole(int(ddof), "ddof")
    return whole(ddof, "ddof")


def shape_of_weights(given: Shape, shape: Shape, axis: Axis) -> Shape:
    """Their shape with an axis of length 1 wherever they are the same along x's."""
    axes = reduced_axes(len(shape), axis)
    if len(given) == len(shape) and all(g in (1, n) for g, n in zip(given, shape, strict=True)):
        return given
    named = axis if isinstance(axis, tuple) else axes
    if given != tuple(shape[a] for a in axes) or [a % len(shape) for a in named] != list(axes):
        raise ValueError(
            f"weights of shape {given} neither have the shape of x, {shape}, nor lie along "
            f"axis {axis}, given in rising order"
        )
    return tuple(length if a in axes else 1 for a, length in enumerate(shape))


class Plan(NamedTuple):
    """How C reduces some axes of an array."""

    matrix: Shape | None  # if it is best seen as one
    over: int
    axes: int  # a bit for each
    result: Shape
    kept: Shape  # the same with `keepdims`


@functools.lru_cache(maxsize=256, typed=True)
def _plan(shape: Shape, axis: Axis, as_matrix: bool) -> Plan:
    """`as_matrix` is for what only matrices have. It may cost a copy."""
    rank, axes = len(shape), reduced_axes(len(shape), axis)
    result = tuple(length for a, length in enumerate(shape) if a not in axes)
    kept = tuple(1 if a in axes else length for a, length in enumerate(shape))
    count, length = math.prod(result), math.prod(shape[a] for a in axes)
    if not as_matrix and (rank > 2 or not axes):
        return Plan(None, _native.WHOLE, sum(1 << a for a in axes), result, kept)
    if not result:
        return Plan(tuple(matrix_shape(shape)), _native.WHOLE, 0, result, kept)
    if axes == tuple(range(len(result), rank)):
        return Plan((count, length), _native.ROWS, 0, result, kept)
    if axes == tuple(range(len(axes))):
        return Plan((length, count), _native.COLUMNS, 0, result, kept)
    raise ValueError("a mask needs the first or the last axis")


@functools.lru_cache(maxsize=256, typed=True)
def _keyed_plan(shape: Shape, axis: Axis) -> tuple[Plan, int]:
    plan = _plan(shape, along := keyed_axis(len(shape), axis), False)
    return plan._replace(over=_native.ROWS) if len(shape) == 1 else plan, along


def _source(place: Place, x: Any, axis: Axis, plan: Plan, settings: Settings) -> Matrix | Strided:
    if type(x) is not Sparse:
        if plan.matrix is None:
            return place.strided(x)
        return (axis != () and place.view_plain(x)) or place.view(x, plan.matrix)
    if axis == ():
        raise ValueError("a sparse matrix needs at least one axis to reduce")
    return _sparse.view(place, x, settings)


def _way(place: Place, plan: Plan, block: int | None, offsets: Any) -> tuple[Any, Shape, Array]:
    """What C is told, the result's shape, and an array that must outlive the call."""
    if block is not None:
        block, size = whole(block, "block", 1), math.prod(plan.matrix or ())
        return (_native.BLOCKS, 0, block, None, 0), (-(-size // block),), None
    if offsets is None:
        return (plan.over, plan.axes, 0, None, 0), plan.result, None
    offsets = indices(place, offsets, "offsets")
    if (count := len(offsets) - 1) < 0:
        raise ValueError("offsets must hold at least one position")
    return (_native.SEGMENTS, 0, 0, place.address(offsets), count), (count,), offsets


def _keys(place: Place, by: Any, num_groups: int | None, settings: Settings) -> tuple[Any, Array]:
    """What C is told, and the array that holds them."""
    element, keys = place.readable(indices(place, by, "by", None))
    count = keys.shape[0]
    if num_groups is None:
        highest = reduce("max", keys, None, 0, False, dtype="int64", **settings) if count else -1
        num_groups = max(int(highest) + 1, 0)
    return (element, place.address(keys), count, whole(num_groups, "num_groups")), keys


def _weights(place: Place, given: Any, shape: Shape, axis: Axis, matrix: Shape | None) -> Strided:
    """They get the shape that C sees x in."""
    home, weights = beside(place, given)
    if type(weights) is Sparse:
        raise TypeError("weights must be dense")
    with home.current():
        weights = weights.reshape(shape_of_weights(tuple(weights.shape), shape, axis))
        if matrix is not None and len(shape) != 2:
            weights = home.module.broadcast_to(weights, shape).reshape(matrix)
    found = home.strided(weights)
    strides = (
        0 if n == 1 else stride for n, stride in zip(found.shape, found.strides, strict=True)
    )
    return found._replace(shape=matrix or shape, strides=tuple(strides))


def reduce(
    name: str,
    given: Any,
    axis: Axis,
    ddof: float,
    mask: bool,
    /,
    *,
    block: int | None = None,
    offsets: Any = None,
    by: Any = None,
    num_groups: int | None = None,
    weights: Any = None,
    skip_nan: bool = False,
    keepdims: bool = False,
    dtype: Any = None,
    out: Array | None = None,
    **settings: Unpack[Settings],
) -> Array:
    ragged, keyed = block is not None or offsets is not None, by is not None
    check_one_way(axis, block, offsets, by)
    check_options(name, mask, ragged, keyed, num_groups, keepdims, weights, dtype)
    place = place_of(given)
    x = place.take(given)
    own_shape = tuple(x.shape)
    if keyed:
        plan, along = _keyed_plan(own_shape, axis)
        axis = along
    else:
        plan = _plan(own_shape, axis, ragged or mask)
    if weights is not None:
        weights = _weights(place, weights, own_shape, axis, plan.matrix)

    # Order counts in an extreme of everything, and in the layout of groups and masks.
    any_order = plan.over != _native.WHOLE or CODES[name] < _native.MIN
    if type(x) is Sparse and x.layout == "csc" and any_order and not (ragged or keyed or mask):
        x = _sparse.transposed(x)
        turned = {_native.ROWS: _native.COLUMNS, _native.COLUMNS: _native.ROWS}
        plan = plan._replace(over=turned.get(plan.over, plan.over))
        if weights is not None:
            weights = weights._replace(shape=weights.shape[::-1], strides=weights.strides[::-1])

    source = _source(place, x, axis, plan, settings)
    way, shape, _held = _way(place, plan, block, offsets)
    keys, shape = None, plan.kept if keepdims else shape
    if keyed:
        keys, _held = _keys(place, by, num_groups, settings)
        shape = (*own_shape[:along], keys[-1], *own_shape[along + 1 :])
    values = (
        result_type(source, weights or source) if dtype is None else chosen_type(dtype, VALUE_TYPES)
    )
    reduced = result = room(
        place, shape, "int64" if name in INDEX_REDUCTIONS else values, None if mask else out
    )
    if mask:
        result = room(place, own_shape, values, out)
    call(
        context_for(place, settings).reduce,
        settings,
        source,
        way,
        skip_nan,
        0 if dtype is None else ELEMENT_TYPES[values],
        CODES[name],
        whole_ddof(ddof) if ddof else 0,
        keys,
        weights,
        place.address(reduced),
        place.address(result) if mask else None,
    )
    return place.deliver(result, given) if out is None else out


def cumsum(
    given: Any,
    axis: int | None,
    exclusive: bool,
    /,
    *,
    block: int | None = None,
    offsets: Any = None,
    skip_nan: bool = False,
    dtype: Any = None,
    out: Array | None = None,
    **settings: Unpack[Settings],
) -> Array:
    check_one_way(axis, block, offsets)
    place = place_of(given)
    x = place.take(given)
    axis = None if axis is None else operator.index(axis)
    plan = _plan(tuple(x.shape), axis, block is not None or offsets is not None)
    source = _source(place, x, axis, plan, settings)
    way, _, _held = _way(place, plan, block, offsets)
    values = result_type(source, source) if dtype is None else chosen_type(dtype, VALUE_TYPES)
    result = room(place, (math.prod(x.shape),) if axis is None else tuple(x.shape), values, out)
    arguments = way, skip_nan, ELEMENT_TYPES[values], exclusive, place.address(result)
    call(context_for(place, settings).cumsum, settings, source, *arguments)
    return place.deliver(result, given) if out is None else out
