"""rowfold's calls as PyTorch operators, `torch.ops.rowfold`, for autograd, compilers and tracers.

The package imports this module when a call needs it. Import it yourself before loading a saved
program that holds these operators.

Each operator has three parts: what it computes, the shape of its result for a tensor that has
no data, and its gradient. One that has no gradient raises in backward.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from . import _fill, _folds, _gradients
from ._base import Base, base_holding, holding
from ._base_tensors import arrays_of
from ._context import Settings
from ._dispatch import place_of, untraced
from ._filters import Filters, checked
from ._job import Job
from ._metrics import HIGHER_IS_NEARER
from ._operands import check_together, matrix_shape
from ._places import Array
from ._similarity import has_ids, rows_of
from ._torch_folds import cumsum, reduce
from ._torch_operator import (
    SETTINGS,
    as_tensor,
    default_type,
    define,
    empty,
    flatten,
    into,
    no_gradient,
    positions,
    refuse_tangents,
    settings_of,
    shape_of,
)
from ._torch_products import kmeans, matmul

__all__ = ["JobByIds", "RecordedJob", "cumsum", "fill", "kmeans", "matmul", "reduce"]

FILTERS = ", ".join(f"Tensor? {name}" for name in Filters._fields)
COMPARISON = f"Tensor a, Tensor? b, str metric, bool based, {SETTINGS}, {FILTERS}"
FILTER_ARGUMENTS = slice(7, 13)


# ---- Fill ----


@define(
    "fill",
    "(Tensor like, SymInt[] shape, float start, float step, float row_step, bool doubles, "
    f"{SETTINGS}) -> Tensor",
)
def _fill_like(
    like: Array,
    shape: list[int],
    start: float,
    step: float,
    row_step: float,
    doubles: bool,
    *settings: Any,
) -> Array:
    dtype = "float64" if doubles else "float32"
    return _fill.compute(shape, (start, step, row_step), dtype, like, None, settings_of(*settings))


@shape_of(_fill_like)
def _(
    like: Array,
    shape: list[int],
    start: float,
    step: float,
    row_step: float,
    doubles: bool,
    *_: Any,
) -> Array:
    return empty(shape, torch.float64 if doubles else torch.float32, like)


def fill(
    lengths: Sequence[int],
    numbers: tuple[float, float, float],
    dtype: str,
    like: Array,
    out: Array | None,
    settings: Settings,
) -> Array:
    """A fill, with the arguments of `_fill.compute`."""
    doubles = dtype == "float64"
    if torch.jit.is_tracing():  # it gives lengths as tensors, which no list of them can hold
        lengths = [int(length) for length in lengths]
    return into(out, _fill_like(like.detach(), [*lengths], *numbers, doubles, *flatten(settings)))


# ---- Comparisons ----


def _run(name: str, job: Sequence[Any], *arguments: Any) -> Any:
    """A base is a tensor of its rows to PyTorch. What was prepared is found by where they lie."""
    a, b, metric, based, *rest = job
    settings, arrays = settings_of(*rest[:3]), rest[3:]
    filters = Filters(*arrays) if any(x is not None for x in arrays) else None
    rows = a if b is None else b
    base = base_holding(rows, metric) if based and rows.layout is torch.strided else None
    with holding(base):
        if base is not None and not has_ids(base):
            a, b = (base, None) if b is None else (a, base)
        return getattr(Job(a, b, metric, settings, filters), name)(*arguments)


def _rows(x: Array) -> Any:
    return x.shape[0] if x.ndim > 1 else 1


@define("paired", f"({COMPARISON}) -> Tensor")
def _paired(*job: Any) -> Array:
    return _run("paired", job)


@shape_of(_paired)
def _(a: Array, b: Array, *_: Any) -> Array:
    return empty([_rows(b) if _rows(a) == 1 else _rows(a)], default_type(a, b), a)


@define("pairs", f"({COMPARISON}, float? cutoff, float? diagonal) -> Tensor", waits=True)
def _pairs(*arguments: Any) -> Array:
    *job, cutoff, diagonal = arguments
    return _run("pairs", job, cutoff, diagonal)


@shape_of(_pairs)
def _(a: Array, b: Array | None, *_: Any) -> Array:
    return empty([_rows(a), _rows(a if b is None else b)], default_type(a, b), a)


@define("matches", f"({COMPARISON}, float? cutoff) -> (Tensor, Tensor, Tensor)", waits=True)
def _matches(*arguments: Any) -> Any:
    *job, cutoff = arguments
    return _run("matches", job, cutoff)


@shape_of(_matches)
def _(a: Array, b: Array | None, *_: Any) -> tuple[Array, ...]:
    count = torch.library.get_ctx().new_dynamic_size()
    types = torch.int64, torch.int64, default_type(a, b)
    return tuple(empty([count], dtype, a) for dtype in types)


@define("groups", f"({COMPARISON}, float? cutoff) -> Tensor", waits=True)
def _groups(*arguments: Any) -> Array:
    *job, cutoff = arguments
    return _run("groups", job, cutoff)


@shape_of(_groups)
def _(a: Array, *_: Any) -> Array:
    return empty([_rows(a)], torch.int64, a)


@define(
    "nearest", f"({COMPARISON}, int k, float? cutoff, Tensor? rows) -> (Tensor, Tensor)", waits=True
)
def _nearest(*arguments: Any) -> Any:
    *job, k, cutoff, rows = arguments
    return _run("nearest", job, k, cutoff, rows)


@shape_of(_nearest)
def _(a: Array, b: Array | None, *arguments: Any) -> tuple[Array, Array]:
    *_, k, _, rows = arguments
    shape = [_rows(a) if rows is None else rows.shape[0], k]
    return empty(shape, torch.int64, a), empty(shape, default_type(a, b), a)


def _dense(x: Array) -> Array:
    """The sum of each element alone adds repeated entries exactly, as `to_dense` does not."""
    if x.layout is torch.strided:
        return x
    return _folds.reduce("sum", x, None, 0, False, block=1)


# Their gradients are operators too, so that no compiler can turn their ordered sums into atomics.


@define(
    "comparison_backward",
    "(Tensor a, Tensor b, str metric, Tensor values, Tensor grad, Tensor? i, Tensor? j, "
    "bool for_a, bool for_b) -> (Tensor, Tensor)",
)
def _comparison_backward(a: Array, b: Array, *arguments: Any) -> tuple[Array, ...]:
    rows = (_dense(x).reshape(matrix_shape(x.shape)) for x in (a, b))
    found = _gradients.comparison(*rows, *arguments)
    return tuple(
        empty([0], x.dtype, x) if grad is None else grad.to(x.dtype).reshape(x.shape).contiguous()
        for x, grad in zip((a, b), found, strict=True)
    )


@shape_of(_comparison_backward)
def _(a: Array, b: Array, *arguments: Any) -> tuple[Array, ...]:
    wanted = zip((a, b), arguments[-2:], strict=True)
    return tuple(empty(x.shape if needed else [0], x.dtype, x) for x, needed in wanted)


def _save_comparison(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.arguments = [None if isinstance(x, torch.Tensor) else x for x in inputs]
    tensors = [x if isinstance(x, torch.Tensor) else None for x in inputs]
    ctx.save_for_backward(*tensors, *(output if isinstance(output, tuple) else (output,)))


def _saved(ctx: Any) -> tuple[list[Any], tuple[Array, ...]]:
    """The operator's arguments, and its results."""
    saved, count = ctx.saved_tensors, len(ctx.arguments)
    pairs = zip(ctx.arguments, saved[:count], strict=True)
    return [plain if tensor is None else tensor for plain, tensor in pairs], saved[count:]


def _backward(
    ctx: Any,
    a: Array,
    b: Array | None,
    values: Array,
    grad: Array,
    i: Array | None = None,
    j: Array | None = None,
) -> tuple[Array | None, ...]:
    for_a = ctx.needs_input_grad[0]
    second, for_b = (a, for_a) if b is None else (b, ctx.needs_input_grad[1])
    if (for_a and a.layout is not torch.strided) or (for_b and second.layout is not torch.strided):
        raise no_gradient("a sparse tensor")
    metric = ctx.arguments[2]
    of_a, of_b = _comparison_backward(a, second, metric, values, grad, i, j, for_a, for_b)
    found = (of_a + of_b, None) if b is None else (of_a if for_a else None, of_b if for_b else None)
    return (*found, *[None] * (len(ctx.arguments) - 2))


def _paired_backward(ctx: Any, grad: Array) -> tuple[Array | None, ...]:
    (a, b, *_), (values,) = _saved(ctx)
    return _backward(ctx, a, b, values, grad)


def _passing(job: list[Any], cutoff: float | None) -> Array:
    """Which pairs pass the cut-off and the filters. A 0 in the matrix does not tell."""
    filters = Filters(*job[FILTER_ARGUMENTS])
    values = _pairs(*job[: FILTER_ARGUMENTS.start], *Filters(), None, None)
    least = values.new_full((), cutoff) if filters.cutoffs is None else filters.cutoffs[:, None]
    least = least.to(values.dtype)
    passes = values >= least if job[2] in HIGHER_IS_NEARER else values <= least
    if filters.allow is not None:
        passes &= filters.allow != 0
    for of_a, of_b, equal in (*filters[1:3], True), (*filters[3:5], False):
        if of_a is not None:
            passes &= (of_a[:, None] == (of_a if of_b is None else of_b)) == equal
    return passes


def _pairs_backward(ctx: Any, grad: Array) -> tuple[Array | None, ...]:
    (*job, cutoff, diagonal), (values,) = _saved(ctx)
    if cutoff is not None or job[-1] is not None:
        grad = grad.where(_passing(job, cutoff), 0)
    if diagonal is not None:
        grad = grad.where(~torch.eye(grad.shape[0], dtype=torch.bool, device=grad.device), 0)
    return _backward(ctx, job[0], job[1], values, grad)


def _matches_backward(ctx: Any, *grads: Array) -> tuple[Array | None, ...]:
    (a, b, *_), (i, j, values) = _saved(ctx)
    return _backward(ctx, a, b, values, grads[-1], i, j)


def _nearest_backward(ctx: Any, *grads: Array) -> tuple[Array | None, ...]:
    (a, b, *_, rows), (j, values) = _saved(ctx)
    i = torch.arange(j.shape[0], device=j.device) if rows is None else rows.to(j)
    flat = (part.expand(j.shape).reshape(-1) for part in (values, grads[-1], i[:, None], j))
    return _backward(ctx, a, b, *flat)


def _second_backward(ctx: Any, *grads: Array) -> None:
    raise no_gradient("the gradient of a comparison")


torch.library.register_autograd(_comparison_backward, _second_backward)
torch.library.register_autograd(_paired, _paired_backward, setup_context=_save_comparison)
torch.library.register_autograd(_pairs, _pairs_backward, setup_context=_save_comparison)
torch.library.register_autograd(_matches, _matches_backward, setup_context=_save_comparison)
torch.library.register_autograd(_nearest, _nearest_backward, setup_context=_save_comparison)


def _as_tensors(filters: Filters | None, beside: Array) -> list[Array | None]:
    filters = filters or Filters()
    if any(x is not None and not isinstance(x, torch.Tensor) for x in filters):
        filters = untraced(checked)(filters)
    return [x if x is None else torch.as_tensor(x, device=beside.device).detach() for x in filters]


class RecordedJob:
    """A `Job` whose comparisons are operators."""

    def __init__(
        self, a: Any, b: Any, metric: str, settings: Settings, filters: Filters | None
    ) -> None:
        first, second = as_tensor(rows_of(a), rows_of(b)), as_tensor(rows_of(b), rows_of(a))
        refuse_tangents(first, second)
        based = type(a if b is None else b) is Base
        self.job = first, second, metric, based, *flatten(settings), *_as_tensors(filters, first)

    def paired(self, out: Array | None) -> Array:
        return into(out, _paired(*self.job))

    def pairs(self, cutoff: float | None, diagonal: float | None, out: Array | None) -> Array:
        return into(out, _pairs(*self.job, cutoff, diagonal))

    def matches(self, cutoff: float | None) -> Any:
        return _matches(*self.job, cutoff)

    def groups(self, cutoff: float | None) -> Array:
        return _groups(*self.job, cutoff)

    def nearest(
        self, k: int, cutoff: float | None, rows: Any, out: tuple[Array, Array] | None
    ) -> tuple[Array, Array]:
        found, values = _nearest(*self.job, k, cutoff, positions(rows, "rows", "cpu"))
        return (found, values) if out is None else (into(out[0], found), into(out[1], values))


def _snapshot(x: Any, beside: Array) -> tuple[Any, Array | None]:
    """A base with ids as tensors of its rows and of its ids. Any other operand stays."""
    if not has_ids(x):
        return x, None
    check_together(place := place_of(beside), x._place)
    with x._change_lock, holding(x):
        context, parts = x._built(), arrays_of(x._matrix).values()
        values, *indices = arrays = [place.empty(shape, dtype) for dtype, shape, _ in parts]
        context.rows(place.space, *map(place.address, arrays))
        rows = torch.sparse_csr_tensor(*indices, values, x.shape) if indices else values
        return rows, place.array(np.append(x.ids, -1))  # so that -1 gives -1


class JobByIds(RecordedJob):
    """Operators know only positions, and a gradient needs the rows as they were at the call."""

    def __init__(self, a: Any, b: Any, *rest: Any) -> None:
        beside = next(x for x in (rows_of(a), rows_of(b)) if isinstance(x, torch.Tensor))
        (a, of_a), (second, of_b) = _snapshot(a, beside), _snapshot(b, beside)
        self.ids = of_a, of_a if b is None else of_b
        super().__init__(a, second, *rest)

    def named(self, side: int, rows: Array) -> Array:
        ids = self.ids[side]
        return rows if ids is None else ids[rows]

    def matches(self, cutoff: float | None) -> Any:
        i, j, values = super().matches(cutoff)
        return self.named(0, i), self.named(1, j), values

    def groups(self, cutoff: float | None) -> Array:
        return self.named(0, super().groups(cutoff))

    def nearest(
        self, k: int, cutoff: float | None, rows: Any, out: tuple[Array, Array] | None
    ) -> tuple[Array, Array]:
        found, values = super().nearest(k, cutoff, rows, None)
        found = self.named(1, found)
        return (found, values) if out is None else (into(out[0], found), into(out[1], values))
