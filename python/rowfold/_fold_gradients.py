"""The gradients of reductions, in PyTorch's own arithmetic and with the rules of `_gradients`."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch

from ._folds import reduced_axes
from ._gradients import quotient
from ._places import Array


class Segments(NamedTuple):
    """Which result each element of x belongs to. The arrays broadcast to x's shape."""

    spread: Callable[[Array], Array]  # gives each element the value that its segment has
    position: Callable[[], Array]  # of each element within its segment
    length: Callable[[], Array | int]
    covered: Array | None = None  # if some elements may be in no segment


class Reducer(Protocol):
    def __call__(self, name: str, of: Array, ddof: int = 0) -> Array: ...


def segments(
    x: Array, axis: list[int] | None, block: int | None, offsets: Array | None
) -> Segments:
    if block is None and offsets is None:
        return _along_axes(x, reduced_axes(x.ndim, None if axis is None else tuple(axis)))
    flat = torch.arange(x.numel(), device=x.device).reshape(x.shape)
    if offsets is None:
        assert block is not None
        owner, start = flat // block, flat - flat % block
        length = (x.numel() - start).clamp(max=block)
        return Segments(lambda values: values[owner], lambda: flat - start, lambda: length)
    # A segment of padding on either side takes the elements that are in none.
    offsets = offsets.to(flat)
    owner = torch.searchsorted(offsets, flat, right=True)

    def spread(values: Array) -> Array:
        return torch.nn.functional.pad(values, (1, 1))[owner]

    covered = (owner > 0) & (owner < offsets.shape[0])
    return Segments(
        spread, lambda: flat - spread(offsets[:-1]), lambda: spread(offsets.diff()), covered
    )


def _along_axes(x: Array, axes: tuple[int, ...]) -> Segments:
    kept = [1 if a in axes else length for a, length in enumerate(x.shape)]
    within = [length if a in axes else 1 for a, length in enumerate(x.shape)]
    length = math.prod(within)
    return Segments(
        lambda values: values.reshape(kept),
        lambda: torch.arange(length, device=x.device).reshape(within),
        lambda: length,
    )


def groups(x: Array, axis: int, keys: Array, count: int, again: Reducer) -> Segments:
    along = [length if a == axis else 1 for a, length in enumerate(x.shape)]
    keys = keys.to(x.device, torch.int64)
    covered = (keys >= 0) & (keys < count)
    owner = keys.where(covered, 0)

    def spread(values: Array) -> Array:
        if count == 0:
            return values.new_zeros(along)
        return values.index_select(axis, owner)

    return Segments(
        spread,
        lambda: torch.arange(x.shape[axis], device=x.device).reshape(along),
        lambda: spread(again("sum", covered.reshape(along))),
        covered.reshape(along),
    )


def reduction(
    name: str, x: Array, grad: Array, by: Segments, again: Reducer, skip_nan: bool, ddof: int
) -> Array:
    """`again` is another reduction of the same segments."""
    grad, counted = by.spread(grad), by.covered
    if skip_nan:
        counted = ~x.isnan() if counted is None else counted & ~x.isnan()

    def count() -> Array:
        found = by.spread(again("sum", ~x.isnan())) if skip_nan else by.length()
        return (torch.zeros((), dtype=grad.dtype, device=grad.device) + found).to(grad.dtype)

    if name == "sum":
        found = grad
    elif name == "mean":
        found = grad / count()
    elif name == "norm":
        found = grad * quotient(x, by.spread(again(name, x)))
    elif name in ("var", "std"):
        deviation = x - by.spread(again("mean", x))
        deviation = deviation - by.spread(again("mean", deviation))  # what rounding the mean left
        slope = (
            2 * deviation if name == "var" else quotient(deviation, by.spread(again(name, x, ddof)))
        )
        found = grad * slope / (count() - ddof)
    else:
        found = grad.where(by.position() == by.spread(again(f"arg{name}", x)), 0)
    return (found if counted is None else found.where(counted, 0)).expand(x.shape)


def weighted_mean(
    x: Array, weights: Array, mean: Array, grad: Array, by: Segments, again: Reducer, skip_nan: bool
) -> tuple[Array, Array]:
    """The gradients in x, and in weights that broadcast to it."""
    counted = (
        torch.ones((), dtype=torch.bool, device=x.device) if by.covered is None else by.covered
    )
    counted = counted & ~x.isnan() if skip_nan else counted
    total = again("sum", weights.where(counted, 0).expand(x.shape))
    share = by.spread(grad / total)
    of_weights = (share * (x - by.spread(mean))).where(counted, 0)
    return (share * weights).where(counted, 0).expand(x.shape), of_weights.sum_to_size(
        weights.shape
    )
