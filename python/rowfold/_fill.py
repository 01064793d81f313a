"""Arrays whose elements are a linear function of their row and column."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ._context import Settings, context_for, whole
from ._dispatch import operators_for, place_of, untraced
from ._native import Matrix
from ._operands import chosen_type, matrix_shape, room
from ._places import ELEMENT_TYPES, NUMPY, Array, Shape

if TYPE_CHECKING:
    from typing_extensions import Unpack


def fill(
    shape: int | Shape,
    start: float = 0.0,
    step: float = 1.0,
    row_step: float = 0.0,
    *,
    dtype: Any = None,
    like: Array | None = None,
    out: Array | None = None,
    **settings: Unpack[Settings],
) -> Array:
    """An array with start + c * step + r * row_step at (r, c).

    By default it is float64, in NumPy. `like` gives it the library and device of another array.
    """
    lengths = shape if isinstance(shape, (tuple, list)) else (shape,)
    if dtype is None:
        dtype = getattr(out, "dtype", "float64")
    like = out if like is None else like
    numbers = float(start), float(step), float(row_step)
    if operators := operators_for(like):
        return operators.fill(lengths, numbers, chosen_type(dtype), like, out, settings)
    return untraced(compute)(lengths, numbers, chosen_type(dtype), like, out, settings)


def compute(
    lengths: Sequence[int],
    numbers: tuple[float, float, float],
    dtype: str,
    like: Array | None,
    out: Array | None,
    settings: Settings,
) -> Array:
    """A fill, out of PyTorch's sight."""
    place, shape = place_of(like), tuple(whole(length, "a length") for length in lengths)
    result = room(place, shape, dtype, out)
    rows, cols = matrix_shape(shape)
    address = place.address(result)
    matrix = Matrix(result, ELEMENT_TYPES[dtype], place.space, rows, cols, address, cols, 1)
    context_for(place, settings).fill(matrix, *numbers)
    return result if place is NUMPY or out is not None else place.deliver(result, like)
