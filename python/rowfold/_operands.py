"""Turns the caller's arrays into matrices for C, and finds room for results."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from . import _native, _sparse
from ._context import Settings
from ._dispatch import place_of
from ._native import Matrix
from ._places import RESULT_TYPES, Array, Place, Shape, Sparse, is_integer, name_of, type_name

Result = TypeVar("Result")


def matrix_shape(shape: Shape) -> Shape:
    """The first axis counts rows, unless it is the only one."""
    if len(shape) == 2:
        return shape
    return (1, math.prod(shape)) if len(shape) < 2 else (shape[0], math.prod(shape[1:]))


def matrix_of(place: Place, x: Any, settings: Settings) -> Matrix:
    if (plain := place.view_plain(x)) is not None:
        return plain
    x = place.take(x)
    if type(x) is Sparse:
        return _sparse.view(place, x, settings)
    return place.view(x, matrix_shape(x.shape))


def call(
    function: Callable[..., Result], settings: Settings, a: Matrix, b: Any, *rest: object
) -> Result:
    """Calls a context's method on `a`, and on `b` if that is a Matrix too.

    The caller's CSR is nearly always in order, and C has to check that anyway. So it is sorted, and
    its repeated entries added, only once C has refused it.
    """
    try:
        return function(a, b, *rest)
    except _native.DataError:
        second = _sparse.mended(b, settings) if isinstance(b, Matrix) else b
        first = _sparse.mended(a, settings)
        if first is a and second is b:
            raise
    return function(first, second, *rest)


def check_together(a: Place, b: Place) -> None:
    """Host arrays mix freely. On a GPU each library has its own current stream, so they do not."""
    if a is not b and not (a.ordinal is b.ordinal is None):
        raise ValueError(f"the inputs must be in one place, not {a} and {b}")


def result_type(a: Matrix, b: Matrix) -> str:
    return "float32" if RESULT_TYPES[a.type] == RESULT_TYPES[b.type] == "float32" else "float64"


def chosen_type(dtype: Any) -> str:
    """The name of a result type that the caller chose."""
    if (name := name_of(dtype)) not in ("float32", "float64"):
        raise ValueError(f"dtype must be float32 or float64, not {name}")
    return name


def check_fit(out: Array, shape: Shape, dtype: str) -> None:
    if out.shape != shape or type_name(out.dtype) != dtype:
        found = f"{type_name(out.dtype)} of shape {tuple(out.shape)}"
        raise ValueError(f"out must be {dtype} of shape {tuple(shape)}, not {found}")


def room(place: Place, shape: Shape, dtype: str, out: Array | None) -> Array:
    """The caller's `out` if it is fit for the result, or else a new array."""
    if out is None:
        return place.empty(shape, dtype)
    if place_of(out) is not place or not place.can_receive(out):
        raise ValueError(f"out must be a writable, contiguous array of {place}")
    check_fit(out, shape, dtype)
    place.will_write(out)
    return out


def indices(place: Place, x: Any, name: str) -> Array:
    """A list or array of whole numbers, as contiguous int64 in `place`."""
    source = place_of(x)
    x = source.take(x)
    if type(x) is Sparse or len(x.shape) != 1 or (len(x) and not is_integer(type_name(x.dtype))):
        raise TypeError(f"{name} must be a 1-D sequence of integers")
    return place.array(x if source is place or source.ordinal is None else x.tolist(), "int64")
