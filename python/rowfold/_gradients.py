"""The gradients of comparisons, in PyTorch's own arithmetic.

They are not rounded once, but nothing here sums in an order that could change from run to run.
Where a function has a corner, they follow PyTorch: 0 for a norm or a distance of 0.
"""

import functools
from collections.abc import Callable

import torch

from ._places import Array

CHUNK_ELEMENTS = 1 << 24  # of the rows that are gathered at a time

# How much may cancel in float64 and leave a gradient of each type with nearly all its digits.
CANCELLATION = {torch.float32: 2.0**-24, torch.float64: 2.0**-6}


def quotient(top: Array, bottom: Array) -> Array:
    """0 where `bottom` is, with a gradient of its own that is 0 there too."""
    return (top / bottom.where(bottom != 0, 1)).where(bottom != 0, 0)


# The gradient of a metric in its first row. `value` has a last axis of length 1. Every metric is
# symmetric, so the same serves for the second row.
Slope = Callable[[Array, Array, Array], Array]


def _norms(x: Array) -> Array:
    """Scaled, so that no square overflows."""
    scale = x.abs().amax(-1, keepdim=True) if x.shape[-1] else x.sum(-1, keepdim=True)
    return scale * quotient(x, scale).norm(dim=-1, keepdim=True)


def _unit(x: Array) -> Array:
    return quotient(x, _norms(x))


def _less_mean(x: Array) -> Array:
    """The first element goes first, so that a large mean costs no digits."""
    x = x - x[..., :1]
    return x - x.mean(-1, keepdim=True)


def _of_cosine(a: Array, b: Array, value: Array) -> Array:
    return quotient(_unit(b) - value * _unit(a), _norms(a))


def _of_cosine_distance(a: Array, b: Array, value: Array) -> Array:
    """Between near twins, the difference of the unit rows keeps what 1 - value would lose."""
    left, right = _unit(a.double()), _unit(b.double())
    return quotient(left - right - value * left, _norms(a)).to(a.dtype)


def _first_greatest(differences: Array) -> Array:
    """The sign of the first difference that is greatest in size, and 0 for the others."""
    if not differences.shape[-1]:
        return differences
    places = torch.arange(differences.shape[-1], device=differences.device)
    return differences.sign().where(places == differences.abs().argmax(-1, keepdim=True), 0)


SLOPES: dict[str, Slope] = {
    "dot": lambda a, b, value: b,
    "cosine": _of_cosine,
    "pearson": lambda a, b, value: _of_cosine(_less_mean(a), _less_mean(b), value),
    "cosine_distance": _of_cosine_distance,
    "sqeuclidean": lambda a, b, value: 2 * (a - b),
    "euclidean": lambda a, b, value: quotient(a - b, value),
    "manhattan": lambda a, b, value: (a - b).sign(),
    "chebyshev": lambda a, b, value: _first_greatest(a - b),
}


def _of_cosines(a: Array, b: Array, values: Array, grad: Array) -> Array:
    along = (grad * values).sum(1, keepdim=True)
    return quotient(grad @ _unit(b) - along * _unit(a), _norms(a))


def _of_distances(metric: str, a: Array, b: Array, values: Array, grad: Array) -> Array:
    """The sum over j of weights[i, j] * (a[i] - b[j]), as a product about the median row. Its two
    halves cancel for rows that are far closer to each other than to that, so those are listed."""
    centre, squared = b.double().nanmedian(0).values.nan_to_num(0, 0, 0), metric == "sqeuclidean"
    left, right = _finite(a - centre), _finite(b - centre)
    distances = values.sqrt() if squared else values
    close = distances < CANCELLATION[values.dtype] * (_norms(left) + _norms(right).T)
    weights = (2 * grad if squared else quotient(grad, values)).double().where(~close, 0)
    i, j = (close & (grad != 0)).nonzero(as_tuple=True)
    listed = _of_list(metric, a, b, values[i, j], grad[i, j], i, j)
    return weights.sum(1, keepdim=True) * left - weights @ right + listed


def _finite(x: Array) -> Array:
    """A row that holds NaN or infinity has a weight of 0 or NaN. It must add nothing with 0."""
    return x.nan_to_num(0, 0, 0)


# The gradient of a whole matrix in its first operand, where a matrix product gives it.
PRODUCTS: dict[str, Callable[[Array, Array, Array, Array], Array]] = {
    "dot": lambda a, b, values, grad: grad @ _finite(b),
    "cosine": lambda a, b, values, grad: _of_cosines(_finite(a), _finite(b), values, grad),
    "pearson": lambda a, b, values, grad: _of_cosines(
        _finite(_less_mean(a)), _finite(_less_mean(b)), values, grad
    ),
    "cosine_distance": lambda a, b, values, grad: (
        -_of_cosines(_finite(a).double(), _finite(b).double(), 1 - values.double(), grad.double())
    ),
    "sqeuclidean": functools.partial(_of_distances, "sqeuclidean"),
    "euclidean": functools.partial(_of_distances, "euclidean"),
}


def _weighted(metric: str, a: Array, b: Array, values: Array, grad: Array) -> Array:
    """A pair whose result is not used adds nothing, even if its rows hold NaN."""
    grad = grad[..., None]
    return (grad * SLOPES[metric](a, b, values[..., None])).where(grad != 0, 0)


def _chunks(count: int, elements_each: int) -> list[slice]:
    step = max(CHUNK_ELEMENTS // max(elements_each, 1), 1)
    return [slice(first, first + step) for first in range(0, count, step)]


def _of_matrix(metric: str, a: Array, b: Array, values: Array, grad: Array) -> Array:
    if not len(b):
        return torch.zeros_like(a)
    if metric not in PRODUCTS:
        parts = _chunks(len(a), b.numel()) or [slice(0)]
        return torch.cat(
            [_weighted(metric, a[p, None], b, values[p], grad[p]).sum(1) for p in parts]
        )
    values = values.where(grad != 0, 0)
    found = PRODUCTS[metric](a, b, values, grad)
    return found.where(~values.isnan().any(1, keepdim=True), torch.nan)


def _of_list(
    metric: str, a: Array, b: Array, values: Array, grad: Array, i: Array, j: Array
) -> Array:
    total = torch.zeros_like(a)
    for part in _chunks(len(i), a.shape[1]):
        terms = _weighted(metric, a[i[part]], b[j[part]], values[part], grad[part])
        # PyTorch documents each of these as deterministic on this device, and not on the other.
        if total.is_cuda:
            total.index_put_((i[part],), terms, accumulate=True)
        else:
            total.index_add_(0, i[part], terms)
    return total


def _of_paired(metric: str, a: Array, b: Array, values: Array, grad: Array) -> Array:
    terms = _weighted(metric, a, b, values, grad)
    return terms if len(terms) == len(a) else terms.sum(0, keepdim=True)


def comparison(
    a: Array,
    b: Array,
    metric: str,
    values: Array,
    grad: Array,
    i: Array | None,
    j: Array | None,
    for_a: bool,
    for_b: bool,
) -> tuple[Array | None, Array | None]:
    """The gradients in two matrices. `values` is their whole matrix; or one for each matching row;
    or one for each pair of rows i and j, where j is -1 for padding."""
    a, b = a.to(values.dtype), b.to(values.dtype)
    if metric not in SLOPES:  # a count changes only by steps
        return torch.zeros_like(a) if for_a else None, torch.zeros_like(b) if for_b else None
    first: tuple[Array, ...] = values, grad
    second = first
    find: Callable[..., Array] = _of_paired
    if i is not None and j is not None:
        grad = grad.where(j >= 0, 0)
        i, j = (i, j.clamp(min=0)) if len(b) else (i[:0], j[:0])
        find, first, second = _of_list, (values, grad, i, j), (values, grad, j, i)
    elif values.ndim == 2:
        find, second = _of_matrix, (values.T, grad.T)
    with torch.autocast(a.device.type, enabled=False):
        return (
            find(metric, a, b, *first) if for_a else None,
            find(metric, b, a, *second) if for_b else None,
        )
