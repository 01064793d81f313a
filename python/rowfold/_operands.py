"""Turns the caller's arrays into matrices for C, and finds room for results."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from . import _native, _sparse
from ._context import Settings
from ._dispatch import place_of
from ._native import Matrix
from ._places import (
    RESULT_TYPES,
    Array,
    Place,
    Shape,
    Sparse,
    Strided,
    is_integer,
    name_of,
    type_name,
)

Result = TypeVar("Result")

FLOATING_TYPES = ("float16", "bfloat16", "float32", "float64")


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
    function: Callable[..., Result], settings: Settings, a: Any, b: Any, *rest: object
) -> Result:
    """Calls a context's method whose first two arguments may each be a Matrix.

    The caller's CSR is nearly always in order, and C has to check that anyway. So it is sorted, and
    its repeated entries added, only once C has refused it.
    """
    try:
        return function(a, b, *rest)
    except _native.DataError:
        first, second = (_sparse.mended(x, settings) if type(x) is Matrix else x for x in (a, b))
        if first is a and second is b:
            raise
    return function(first, second, *rest)


def check_together(a: Place, b: Place) -> None:
    """Host arrays mix freely. On a GPU each library has its own current stream, so they do not."""
    if a is not b and not (a.ordinal is b.ordinal is None):
        raise ValueError(f"the inputs must be in one place, not {a} and {b}")


def result_type(a: Matrix | Strided, b: Matrix | Strided) -> str:
    return "float32" if RESULT_TYPES[a.type] == RESULT_TYPES[b.type] == "float32" else "float64"


def chosen_type(dtype: Any, allowed: tuple[str, ...] = ("float32", "float64")) -> str:
    """The name of a result type that the caller chose."""
    if (name := name_of(dtype)) not in allowed:
        raise ValueError(f"dtype must be {', '.join(allowed[:-1])} or {allowed[-1]}, not {name}")
    return name


def check_fit(out: Array, shape: Shape, dtype: str) -> None:
    if out.shape != shape or type_name(out.dtype) != dtype:
        found = f"{type_name(out.dtype)} of shape {tuple(out.shape)}"
        raise ValueError(f"out must be {dtype} of shape {tuple(shape)}, not {found}")


def room(place: Place, shape: Shape, dtype: str, out: Array | None) -> Array:
    """The caller's `out` if it is fit for the result, or else a new array."""
    if out is None:
        if dtype == "bfloat16" and place.module is np and dtype not in np.sctypeDict:
            raise TypeError("NumPy has no bfloat16: import ml_dtypes, or use PyTorch or JAX")
        return place.empty(shape, dtype)
    if place_of(out) is not place or not place.can_receive(out):
        raise ValueError(f"out must be a writable, contiguous array of {place}")
    check_fit(out, shape, dtype)
    place.will_write(out)
    return out


def _not_indices(name: str) -> TypeError:
    hint = "; np.unique(keys, return_inverse=True) numbers other keys" if name == "by" else ""
    return TypeError(f"{name} must be a 1-D sequence of integers{hint}")


def indices(place: Place, x: Any, name: str, dtype: str | None = "int64") -> Array:
    """A list or array of whole numbers, as a contiguous one in `place`. With no `dtype` it keeps
    its own, and may be of booleans."""
    source = place_of(x)
    try:
        x = source.take(x)
    except TypeError as error:
        raise _not_indices(name) from error
    own = "" if type(x) is Sparse else type_name(x.dtype)
    whole = is_integer(own) or (own == "bool" and not dtype)
    if not own or len(x.shape) != 1 or (not whole and len(x)):
        raise _not_indices(name)
    movable = source is place or source.ordinal is None
    return place.array(x if movable else x.tolist(), dtype or (own if whole else "int64"))


def beside(place: Place, x: Any) -> tuple[Place, Array]:
    """A small second input, taken, and its place. From the host it is copied to the first's GPU."""
    source = place_of(x)
    x = source.take(x)
    if source.ordinal is None and place.ordinal is not None and type(x) is not Sparse:
        return place, place.array(x)
    check_together(place, source)
    return source, x
