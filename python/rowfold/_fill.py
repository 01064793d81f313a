"""Arrays whose elements are a linear function of their row and column."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._context import Settings, context_for
from ._library import lib, whole
from ._operands import chosen_type, room, view
from ._places import Array, Shape, place_of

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
    lengths = shape if isinstance(shape, tuple | list) else (shape,)
    if dtype is None:
        dtype = getattr(out, "dtype", "float64")
    name = chosen_type(dtype)
    place = place_of(out if like is None else like)
    out = room(place, tuple(whole(length, "a length") for length in lengths), name, out)
    numbers = float(start), float(step), float(row_step)
    context_for(place, settings).call(place, lib.rf_fill, view(place, out).matrix, *numbers)
    return out
