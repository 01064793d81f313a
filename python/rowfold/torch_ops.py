"""rowfold's calls as PyTorch operators, `torch.ops.rowfold`, for autograd, compilers and tracers.

The package imports this module when a call needs it. Import it yourself before loading a saved
program that holds these operators.

Each operator has three parts: what it computes, the shape of its result for a tensor that has
no data, and its gradient. One that has no gradient raises in backward.
"""

from collections.abc import Sequence
from typing import Any

import torch

from . import _fill, _folds, _gradients
from ._base import Base, base_holding
from ._context import Settings
from ._metrics import Metric
from ._operands import matrix_shape
from ._places import Array
from ._similarity import Job, rows_of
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

__all__ = ["RecordedJob", "cumsum", "fill", "kmeans", "matmul", "reduce"]

COMPARISON = f"Tensor a, Tensor? b, str metric, bool based, {SETTINGS}"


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


def _job(a: Array, b: Array | None, metric: Metric, based: bool, *settings: Any) -> Job:
    """A base is a tensor of its rows to PyTorch. What was prepared is found by where they lie."""
    rows = a if b is None else b
    if based and rows.layout is torch.strided and (base := base_holding(rows, metric)) is not None:
        a, b = (base, None) if b is None else (a, base)
    return Job(a, b, metric, settings_of(*settings))


def _rows(x: Array) -> Any:
    return x.shape[0] if x.ndim > 1 else 1


@define("paired", f"({COMPARISON}) -> Tensor")
def _paired(*job: Any) -> Array:
    return _job(*job).paired()


@shape_of(_paired)
def _(a: Array, b: Array, *_: Any) -> Array:
    return empty([_rows(b) if _rows(a) == 1 else _rows(a)], default_type(a, b), a)


@define("pairs", f"({COMPARISON}, float? cutoff, float? diagonal) -> Tensor", waits=True)
def _pairs(*arguments: Any) -> Array:
    *job, cutoff, diagonal = arguments
    return _job(*job).pairs(cutoff, diagonal)


@shape_of(_pairs)
def _(a: Array, b: Array | None, *_: Any) -> Array:
    return empty([_rows(a), _rows(a if b is None else b)], default_type(a, b), a)


@define("matches", f"({COMPARISON}, float cutoff) -> (Tensor, Tensor, Tensor)", waits=True)
def _matches(*arguments: Any) -> tuple[Array, ...]:
    *job, cutoff = arguments
    return _job(*job).matches(cutoff)


@shape_of(_matches)
def _(a: Array, b: Array | None, *_: Any) -> tuple[Array, ...]:
    count = torch.library.get_ctx().new_dynamic_size()
    types = torch.int64, torch.int64, default_type(a, b)
    return tuple(empty([count], dtype, a) for dtype in types)


@define("groups", f"({COMPARISON}, float cutoff) -> Tensor", waits=True)
def _groups(*arguments: Any) -> Array:
    *job, cutoff = arguments
    return _job(*job).groups(cutoff)


@shape_of(_groups)
def _(a: Array, *_: Any) -> Array:
    return empty([_rows(a)], torch.int64, a)


@define(
    "nearest", f"({COMPARISON}, int k, float? cutoff, Tensor? rows) -> (Tensor, Tensor)", waits=True
)
def _nearest(*arguments: Any) -> tuple[Array, Array]:
    *job, k, cutoff, rows = arguments
    return _job(*job).nearest(k, cutoff, rows)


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
    a, b, *ctx.arguments = inputs
    rows = ctx.arguments.pop() if isinstance(ctx.arguments[-1], torch.Tensor) else None
    ctx.inputs = len(inputs)
    ctx.save_for_backward(a, b, rows, *(output if isinstance(output, tuple) else (output,)))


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
    metric = ctx.arguments[0]
    of_a, of_b = _comparison_backward(a, second, metric, values, grad, i, j, for_a, for_b)
    found = (of_a + of_b, None) if b is None else (of_a if for_a else None, of_b if for_b else None)
    return (*found, *[None] * (ctx.inputs - 2))


def _paired_backward(ctx: Any, grad: Array) -> tuple[Array | None, ...]:
    a, b, _, values = ctx.saved_tensors
    return _backward(ctx, a, b, values, grad)


def _pairs_backward(ctx: Any, grad: Array) -> tuple[Array | None, ...]:
    (a, b, _, values), (*job, cutoff, diagonal) = ctx.saved_tensors, ctx.arguments
    if cutoff is not None:  # a 0 may be a value, or a pair that failed
        grad = grad.where(values == _pairs(a, b, *job, None, None), 0)
    if diagonal is not None:
        grad = grad.where(~torch.eye(grad.shape[0], dtype=torch.bool, device=grad.device), 0)
    return _backward(ctx, a, b, values, grad)


def _matches_backward(ctx: Any, *grads: Array) -> tuple[Array | None, ...]:
    a, b, _, i, j, values = ctx.saved_tensors
    return _backward(ctx, a, b, values, grads[-1], i, j)


def _nearest_backward(ctx: Any, *grads: Array) -> tuple[Array | None, ...]:
    a, b, rows, j, values = ctx.saved_tensors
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


class RecordedJob:
    """A `Job` whose comparisons are operators."""

    def __init__(self, a: Any, b: Any, metric: Metric, settings: Settings) -> None:
        first, second = as_tensor(rows_of(a), rows_of(b)), as_tensor(rows_of(b), rows_of(a))
        refuse_tangents(first, second)
        based = type(a if b is None else b) is Base
        self.job = first, second, metric, based, *flatten(settings)

    def paired(self, out: Array | None) -> Array:
        return into(out, _paired(*self.job))

    def pairs(self, cutoff: float | None, diagonal: float | None, out: Array | None) -> Array:
        return into(out, _pairs(*self.job, cutoff, diagonal))

    def matches(self, cutoff: float) -> Any:
        return _matches(*self.job, cutoff)

    def groups(self, cutoff: float) -> Array:
        return _groups(*self.job, cutoff)

    def nearest(
        self, k: int, cutoff: float | None, rows: Any, out: tuple[Array, Array] | None
    ) -> tuple[Array, Array]:
        found, values = _nearest(*self.job, k, cutoff, positions(rows, "rows", "cpu"))
        return (found, values) if out is None else (into(out[0], found), into(out[1], values))
