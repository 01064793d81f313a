"""Matrix products, with NumPy's rules for shapes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from . import _sparse
from ._context import Settings, context_for
from ._dispatch import must_leave_graph, operators_for, place_of, untraced
from ._native import Matrix
from ._operands import FLOATING_TYPES, call, check_together, chosen_type, result_type, room
from ._places import ELEMENT_TYPES, Array, Place, Shape, Sparse, Strided

if TYPE_CHECKING:
    from typing_extensions import Unpack


def matmul(
    a: Any, b: Any, *, dtype: Any = None, out: Array | None = None, **settings: Unpack[Settings]
) -> Array:
    """The `dot` of each row of `a` with each column of `b`. Leading axes are batches."""
    if operators := operators_for(a, b) or operators_for(b, a):
        return operators.matmul(a, b, dtype, out, settings)
    return (untraced(compute) if must_leave_graph(a, b) else compute)(a, b, dtype, out, settings)


def shape_of_product(a: Shape, b: Shape) -> tuple[Shape, Shape]:
    """That of the batches, and that of the result."""
    if not a or not b:
        raise ValueError("matmul needs arrays with at least one axis")
    if a[-1] != b[-2 if len(b) > 1 else 0]:
        raise ValueError(f"the rows of shape {a} are not as long as the columns of shape {b}")
    rank = max(len(a), len(b), 2) - 2
    left, right = ((1,) * (rank - len(x[:-2])) + x[:-2] for x in (a, b))
    if any(m not in (n, 1) and n != 1 for m, n in zip(left, right, strict=True)):
        raise ValueError(f"the batches of shapes {a} and {b} do not broadcast")
    batch = tuple(n if m == 1 else m for m, n in zip(left, right, strict=True))
    return batch, batch + a[-2:-1] + (b[-1:] if len(b) > 1 else ())


def _batched(place: Place, x: Array, batch: Shape, is_second: bool) -> Strided:
    found = place.strided(x)
    shape, strides = found.shape, found.strides
    if len(shape) == 1:
        shape, strides = ((*shape, 1), (*strides, 0)) if is_second else ((1, *shape), (0, *strides))
    own = [0 if n == 1 else stride for n, stride in zip(shape[:-2], strides, strict=False)]
    strides = (*[0] * (len(batch) - len(own)), *own, *strides[-2:])
    return found._replace(shape=batch + shape[-2:], strides=strides)


def _matrix(place: Place, x: Any, is_second: bool, settings: Settings) -> Matrix:
    """A vector is a row of the first operand, and a column of the second. The first's batches are
    more rows."""
    column = is_second and len(x.shape) == 1
    if type(x) is Sparse:
        return _sparse.view(
            place, _sparse.transposed(x._replace(shape=(1, *x.shape))) if column else x, settings
        )
    if is_second and len(x.shape) > 2:
        raise ValueError("a sparse matrix cannot be multiplied by a batch of matrices")
    return place.view(x, (x.shape[0], 1) if column else (math.prod(x.shape[:-1]), x.shape[-1]))


def compute(first: Any, second: Any, dtype: Any, out: Array | None, settings: Settings) -> Array:
    """A product, out of PyTorch's sight."""
    place, other = place_of(first), place_of(second)
    check_together(place, other)
    x, y = place.take(first), other.take(second)
    batch, shape = shape_of_product(tuple(x.shape), tuple(y.shape))
    a: Matrix | Strided
    b: Matrix | Strided
    if batch and Sparse not in (type(x), type(y)):
        a, b = _batched(place, x, batch, False), _batched(other, y, batch, True)
    else:
        a, b = _matrix(place, x, False, settings), _matrix(other, y, True, settings)
    values = result_type(a, b) if dtype is None else chosen_type(dtype, FLOATING_TYPES)
    result = room(place, shape, values, out)
    call(
        context_for(place, settings).matmul,
        settings,
        a,
        b,
        ELEMENT_TYPES[values],
        place.address(result),
    )
    return place.deliver(result, first) if out is None else out
