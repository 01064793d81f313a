"""Turns the caller's arrays into rf_matrix views, and finds room for results."""

import inspect
import math
import warnings
from dataclasses import dataclass
from typing import Any

from . import _library as c
from ._places import Array, Csr, Place, Shape, place_of, type_name

FLOAT_TYPES = {"float32": c.F32, "float64": c.F64, "float16": c.F16, "bfloat16": c.BF16}
INDEX_TYPES = {"int32": c.CSR32, "int64": c.CSR64}

# The integer types that a double cannot always hold, and the first number past each.
WIDE_INTEGERS = {"int64": 2.0**63, "uint64": 2.0**64}


@dataclass(slots=True)
class Operand:
    matrix: c.Matrix
    place: Place
    owner: object  # keeps the matrix's memory alive


def operand(x: Any) -> Operand:
    place = place_of(x)
    return view(place, place.take(x))


def view(place: Place, x: Array | Csr, shape: Shape | None = None) -> Operand:
    """What `place` has taken, as a matrix of `shape`: by default, the first axis counts rows."""
    if shape is None:
        shape = matrix_shape(x.shape)
    space = c.HOST if place.ordinal is None else c.DEVICE
    if isinstance(x, Csr):
        return _sparse_view(place, space, x)
    element, x = _floats(place, x)
    if x.shape != shape:
        with place.current():  # it may copy
            x = x.reshape(shape)
    (rows, cols), (address, row_stride, col_stride) = shape, place.layout(x)
    matrix = c.Matrix(element, space, c.DENSE, 0, rows, cols, address, row_stride, col_stride)
    return Operand(matrix, place, x)


def matrix_shape(shape: Shape) -> Shape:
    if len(shape) == 2:
        return shape
    return (1, math.prod(shape)) if len(shape) < 2 else (shape[0], math.prod(shape[1:]))


def _sparse_view(place: Place, space: int, x: Csr) -> Operand:
    rows, cols = matrix_shape(x.shape)
    if len(x.shape) > 2 or x.offsets.shape != (rows + 1,) or x.values.shape != x.columns.shape:
        raise ValueError(f"the arrays of this sparse matrix do not fit its shape, {x.shape}")
    element, values = _floats(place, x.values)
    narrow = type_name(x.columns.dtype) == type_name(x.offsets.dtype) == "int32"
    index_type = "int32" if narrow else "int64"
    values = place.array(values)
    columns, offsets = place.array(x.columns, index_type), place.array(x.offsets, index_type)
    matrix = c.Matrix(element, space, INDEX_TYPES[index_type], 0, rows, cols, place.address(values))
    matrix.row_offsets, matrix.col_indices = place.address(offsets), place.address(columns)
    matrix.entries = len(values)
    return Operand(matrix, place, (values, columns, offsets))


def _floats(place: Place, x: Array) -> tuple[int, Array]:
    """The rf_type of `x`, and `x`; integers and booleans become doubles."""
    name = type_name(x.dtype)
    if name in FLOAT_TYPES:
        return FLOAT_TYPES[name], x
    if not name.startswith(("int", "uint", "bool")):
        raise TypeError(f"cannot read {name}: use floats of up to 64 bits, integers or booleans")
    doubles = place.array(x, "float64")
    if name in WIDE_INTEGERS:
        with place.current():
            held = place.module.where(doubles < WIDE_INTEGERS[name], doubles, 0.0)
            changed = place.array(held, name) != x
            if changed.any():
                first = tuple(place.module.argwhere(changed)[0].tolist())
                _warn(f"the integer at {first} changes on the way to float64")
    return c.F64, doubles


def _warn(message: str) -> None:
    """The warning names the caller's line, however deep in this package it arises."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, RuntimeWarning, stacklevel=level)


def check_together(a: Operand, b: Operand) -> None:
    """Host arrays mix freely. On a GPU each library has its own current stream, so they do not."""
    if a.place is not b.place and not (a.place.ordinal is b.place.ordinal is None):
        raise ValueError(f"the inputs must be in one place, not {a.place} and {b.place}")


def result_type(a: Operand, b: Operand | None = None) -> str:
    doubles = a.matrix.type == c.F64 or (b is not None and b.matrix.type == c.F64)
    return "float64" if doubles else "float32"


def chosen_type(dtype: Any) -> str:
    """The name of a result type that the caller chose."""
    if (name := type_name(dtype)) not in ("float32", "float64"):
        raise ValueError(f"dtype must be float32 or float64, not {name}")
    return name


def room(place: Place, shape: Shape, dtype: str, out: Array | None) -> Array:
    """The caller's `out` if it is fit for the result, or else a new array."""
    if out is None:
        return place.empty(shape, dtype)
    if place_of(out) is not place or not place.can_receive(out):
        raise ValueError(f"out must be a writable, contiguous array of {place}")
    if out.shape != shape or type_name(out.dtype) != dtype:
        found = f"{type_name(out.dtype)} of shape {tuple(out.shape)}"
        raise ValueError(f"out must be {dtype} of shape {shape}, not {found}")
    return out


def indices(place: Place, x: Any, name: str) -> Array:
    """A list or array of whole numbers, as contiguous int64 in `place`."""
    source = place_of(x)
    x = source.take(x)
    if len(x.shape) != 1 or (len(x) and not type_name(x.dtype).startswith(("int", "uint"))):
        raise TypeError(f"{name} must be a 1-D sequence of integers")
    return place.array(x if source is place or source.ordinal is None else x.tolist(), "int64")
