"""rowfold's calls as PyTorch operators, `torch.ops.rowfold`, for autograd, compilers and tracers.

The package imports this module when a call needs it. Import it yourself before loading a saved
program that holds these operators.

Each operator has three parts here: what it computes, the shape of its result for a tensor that has
no data, and its gradient. One that has no gradient raises in backward.
"""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from . import _fill, _gradients, _reductions
from ._base import Base, base_holding
from ._context import Settings, check_keywords
from ._dispatch import untraced
from ._metrics import Metric
from ._operands import check_fit, indices, matrix_shape
from ._places import NUMPY, Array, Sparse
from ._similarity import Job, rows_of
from ._sparse import coordinates

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A CUDA graph cannot hold an operator that waits for the GPU. Older releases have no such tag.
WAITS = (torch.Tag.cudagraph_unsafe,) if hasattr(torch.Tag, "cudagraph_unsafe") else ()

SETTINGS = "str? device, int? threads, str? memory"
COMPARISON = f"Tensor a, Tensor? b, str metric, bool based, {SETTINGS}"


def _operator(name: str, schema: str, waits: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """Turns a function into an operator. torch.library.custom_op would refuse sparse tensors."""

    def define(compute: Callable[..., Any]) -> Any:
        torch.library.define(f"rowfold::{name}", schema, tags=WAITS if waits else ())
        torch.library.impl(f"rowfold::{name}", "default", lambda *given: untraced(compute)(*given))
        return getattr(torch.ops.rowfold, name).default

    return define


def _shape_of(operator: Any) -> Callable[[Callable[..., Any]], Any]:
    return lambda function: torch.library.register_fake(operator, function)


def _flatten(settings: Settings) -> tuple[str | None, int | None, str | None]:
    check_keywords(settings)
    device, memory = settings.get("device"), settings.get("memory")
    return (
        None if device is None else str(device),
        settings.get("threads"),
        None if memory is None else str(memory),
    )


def _settings(device: str | None, threads: int | None, memory: str | None) -> Any:
    given = {"device": device, "threads": threads, "memory": memory}
    return {name: value for name, value in given.items() if value is not None}


def _result_type(*inputs: Array | None) -> Any:
    narrow = (torch.float32, torch.float16, torch.bfloat16)
    return torch.float32 if all(x is None or x.dtype in narrow for x in inputs) else torch.float64


def _empty(shape: Sequence[Any], dtype: Any, like: Array) -> Array:
    return torch.empty(shape, dtype=dtype, device=like.device)


def _refuse_tangents(*inputs: Array | None) -> None:
    """An operator without a rule for forward mode would drop them in silence."""
    forward_ad = torch.autograd.forward_ad
    if forward_ad._current_level >= 0 and (
        torch.compiler.is_compiling()
        or any(x is not None and forward_ad.unpack_dual(x).tangent is not None for x in inputs)
    ):
        raise NotImplementedError("rowfold has no forward-mode gradients: use backward")


def _into(out: Array | None, result: Array) -> Array:
    if out is None:
        return result
    if not isinstance(out, torch.Tensor) or out.device != result.device:
        raise ValueError(f"out must be a tensor on {result.device}")
    if out.shape != result.shape or out.dtype != result.dtype:
        check_fit(out, result.shape, str(result.dtype).removeprefix("torch."))
    return out.copy_(result)


def _positions(x: Any, name: str, device: Any) -> Array | None:
    if x is None or isinstance(x, torch.Tensor):
        return x
    if not torch.compiler.is_compiling():
        x = indices(NUMPY, x, name)
    return torch.tensor(x, device=device)


def _no_gradient(what: str) -> NotImplementedError:
    return NotImplementedError(f"rowfold has no gradient for {what}: detach the input")


# ---- Reductions. One with offsets is an operator of its own, since it waits. ----

REDUCTION = (
    "(Tensor x, str name, int[]? axis, int? block, Tensor? offsets, bool skip_nan, int ddof, "
    f"bool mask, {SETTINGS}) -> Tensor"
)


def _compute_reduction(
    x: Array,
    name: str,
    axis: list[int] | None,
    block: int | None,
    offsets: Array | None,
    skip_nan: bool,
    ddof: int,
    mask: bool,
    device: str | None,
    threads: int | None,
    memory: str | None,
) -> Array:
    options: Any = {"block": block, "offsets": offsets, "skip_nan": skip_nan}
    options |= _settings(device, threads, memory)
    axes = None if axis is None else tuple(axis)
    return _reductions.compute(name, x, axes, ddof, mask, **options)


def _reduction_shape(
    x: Array,
    name: str,
    axis: list[int] | None,
    block: int | None,
    offsets: Array | None,
    skip_nan: bool,
    ddof: int,
    mask: bool,
    *settings: object,
) -> Array:
    if mask:
        return _empty(x.shape, _result_type(x), x)
    if block is not None:
        shape = [(x.numel() + block - 1) // block]
    elif offsets is not None:
        shape = [offsets.shape[0] - 1]
    else:
        axes = _reductions.reduced_axes(x.ndim, None if axis is None else tuple(axis))
        shape = [length for a, length in enumerate(x.shape) if a not in axes]
    chooses = name in _reductions.INDEX_REDUCTIONS
    return _empty(shape, torch.int64 if chooses else _result_type(x), x)


def _save_reduction(ctx: Any, inputs: tuple[Any, ...], output: Array) -> None:
    x, ctx.name, ctx.axis, ctx.block, offsets, ctx.skip_nan, ctx.ddof, ctx.mask, *settings = inputs
    ctx.settings = settings
    ctx.save_for_backward(x, offsets)


def _reduction_backward(ctx: Any, grad: Array) -> tuple[Array | None, ...]:
    x, offsets = ctx.saved_tensors
    if ctx.mask or x.layout is not torch.strided:
        raise _no_gradient("a mask" if ctx.mask else "a sparse tensor")
    operator = _reduce if offsets is None else _reduce_segments

    def again(name: str, of: Array, ddof: int = 0) -> Array:
        way = ctx.axis, ctx.block, offsets
        return operator(of, name, *way, ctx.skip_nan, ddof, False, *ctx.settings)

    segments = _gradients.segments(x, ctx.axis, ctx.block, offsets)
    found = _gradients.reduction(ctx.name, x, grad, segments, again, ctx.skip_nan, ctx.ddof)
    return (found.to(x.dtype), *[None] * 10)


_reduce = _operator("reduce", REDUCTION)(_compute_reduction)
_reduce_segments = _operator("reduce_segments", REDUCTION, waits=True)(_compute_reduction)
for _each in (_reduce, _reduce_segments):
    torch.library.register_fake(_each, _reduction_shape)
    torch.library.register_autograd(_each, _reduction_backward, setup_context=_save_reduction)


def reduce(
    name: str,
    x: Array,
    axis: _reductions.Axis,
    ddof: float,
    mask: bool,
    /,
    *,
    block: int | None = None,
    offsets: Any = None,
    skip_nan: bool = False,
    out: Array | None = None,
    **settings: "Unpack[Settings]",
) -> Array:
    """A reduction, with the arguments of `_reductions.compute`."""
    _reductions.check_one_way(axis, block, offsets)
    _refuse_tangents(x)
    axes = None if axis is None else list(axis) if isinstance(axis, tuple) else [axis]
    way = axes, block, _positions(offsets, "offsets", x.device)
    options = bool(skip_nan), _reductions.whole_ddof(ddof), bool(mask)
    operator = _reduce if offsets is None else _reduce_segments
    return _into(out, operator(x, name, *way, *options, *_flatten(settings)))


# ---- Fill ----


@_operator(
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
    return _fill.compute(shape, (start, step, row_step), dtype, like, None, _settings(*settings))


@_shape_of(_fill_like)
def _(
    like: Array,
    shape: list[int],
    start: float,
    step: float,
    row_step: float,
    doubles: bool,
    *_: Any,
) -> Array:
    return _empty(shape, torch.float64 if doubles else torch.float32, like)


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
    return _into(out, _fill_like(like.detach(), [*lengths], *numbers, doubles, *_flatten(settings)))


# ---- Comparisons ----


def _job(a: Array, b: Array | None, metric: Metric, based: bool, *settings: Any) -> Job:
    """A base is a tensor of its rows to PyTorch. What was prepared is found by where they lie."""
    rows = a if b is None else b
    if based and rows.layout is torch.strided and (base := base_holding(rows, metric)) is not None:
        a, b = (base, None) if b is None else (a, base)
    return Job(a, b, metric, _settings(*settings))


def _rows(x: Array) -> Any:
    return x.shape[0] if x.ndim > 1 else 1


@_operator("paired", f"({COMPARISON}) -> Tensor")
def _paired(*job: Any) -> Array:
    return _job(*job).paired()


@_shape_of(_paired)
def _(a: Array, b: Array, *_: Any) -> Array:
    return _empty([_rows(b) if _rows(a) == 1 else _rows(a)], _result_type(a, b), a)


@_operator("pairs", f"({COMPARISON}, float? cutoff, float? diagonal) -> Tensor", waits=True)
def _pairs(*arguments: Any) -> Array:
    *job, cutoff, diagonal = arguments
    return _job(*job).pairs(cutoff, diagonal)


@_shape_of(_pairs)
def _(a: Array, b: Array | None, *_: Any) -> Array:
    return _empty([_rows(a), _rows(a if b is None else b)], _result_type(a, b), a)


@_operator("matches", f"({COMPARISON}, float cutoff) -> (Tensor, Tensor, Tensor)", waits=True)
def _matches(*arguments: Any) -> tuple[Array, ...]:
    *job, cutoff = arguments
    return _job(*job).matches(cutoff)


@_shape_of(_matches)
def _(a: Array, b: Array | None, *_: Any) -> tuple[Array, ...]:
    count = torch.library.get_ctx().new_dynamic_size()
    types = torch.int64, torch.int64, _result_type(a, b)
    return tuple(_empty([count], dtype, a) for dtype in types)


@_operator("groups", f"({COMPARISON}, float cutoff) -> Tensor", waits=True)
def _groups(*arguments: Any) -> Array:
    *job, cutoff = arguments
    return _job(*job).groups(cutoff)


@_shape_of(_groups)
def _(a: Array, *_: Any) -> Array:
    return _empty([_rows(a)], torch.int64, a)


@_operator(
    "nearest", f"({COMPARISON}, int k, float? cutoff, Tensor? rows) -> (Tensor, Tensor)", waits=True
)
def _nearest(*arguments: Any) -> tuple[Array, Array]:
    *job, k, cutoff, rows = arguments
    return _job(*job).nearest(k, cutoff, rows)


@_shape_of(_nearest)
def _(a: Array, b: Array | None, *arguments: Any) -> tuple[Array, Array]:
    *_, k, _, rows = arguments
    shape = [_rows(a) if rows is None else rows.shape[0], k]
    return _empty(shape, torch.int64, a), _empty(shape, _result_type(a, b), a)


def _dense(x: Array) -> Array:
    """The sum of each element alone adds repeated entries exactly, as `to_dense` does not."""
    if x.layout is torch.strided:
        return x
    return _reductions.compute("sum", x, None, 0, False, block=1)


# Their gradients are operators too, so that no compiler can turn their ordered sums into atomics.


@_operator(
    "comparison_backward",
    "(Tensor a, Tensor b, str metric, Tensor values, Tensor grad, Tensor? i, Tensor? j, "
    "bool for_a, bool for_b) -> (Tensor, Tensor)",
)
def _comparison_backward(a: Array, b: Array, *arguments: Any) -> tuple[Array, ...]:
    rows = (_dense(x).reshape(matrix_shape(x.shape)) for x in (a, b))
    found = _gradients.comparison(*rows, *arguments)
    return tuple(
        _empty([0], x.dtype, x) if grad is None else grad.to(x.dtype).reshape(x.shape).contiguous()
        for x, grad in zip((a, b), found, strict=True)
    )


@_shape_of(_comparison_backward)
def _(a: Array, b: Array, *arguments: Any) -> tuple[Array, ...]:
    wanted = zip((a, b), arguments[-2:], strict=True)
    return tuple(_empty(x.shape if needed else [0], x.dtype, x) for x, needed in wanted)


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
        raise _no_gradient("a sparse tensor")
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
    raise _no_gradient("the gradient of a comparison")


torch.library.register_autograd(_comparison_backward, _second_backward)
torch.library.register_autograd(_paired, _paired_backward, setup_context=_save_comparison)
torch.library.register_autograd(_pairs, _pairs_backward, setup_context=_save_comparison)
torch.library.register_autograd(_matches, _matches_backward, setup_context=_save_comparison)
torch.library.register_autograd(_nearest, _nearest_backward, setup_context=_save_comparison)


def _as_tensor(x: Any, beside: Array) -> Array | None:
    """Host arrays of other libraries may meet a tensor."""
    if x is None or isinstance(x, torch.Tensor):
        return x
    if beside.device.type != "cpu":
        raise ValueError(f"the inputs must be in one place, but only one is on {beside.device}")
    if torch.compiler.is_dynamo_compiling():
        return torch.as_tensor(x)
    x = NUMPY.take(x)
    if type(x) is not Sparse:
        return torch.from_numpy(np.require(x, requirements=("C", "W")))
    shape = math.prod(x.shape[:-1]), x.shape[-1]
    return torch.sparse_coo_tensor(np.stack(coordinates(NUMPY, x)), x.values, shape)


class RecordedJob:
    """A `Job` whose comparisons are operators."""

    def __init__(self, a: Any, b: Any, metric: Metric, settings: Settings) -> None:
        first, second = _as_tensor(rows_of(a), rows_of(b)), _as_tensor(rows_of(b), rows_of(a))
        _refuse_tangents(first, second)
        based = type(a if b is None else b) is Base
        self.job = first, second, metric, based, *_flatten(settings)

    def paired(self, out: Array | None) -> Array:
        return _into(out, _paired(*self.job))

    def pairs(self, cutoff: float | None, diagonal: float | None, out: Array | None) -> Array:
        return _into(out, _pairs(*self.job, cutoff, diagonal))

    def matches(self, cutoff: float) -> Any:
        return _matches(*self.job, cutoff)

    def groups(self, cutoff: float) -> Array:
        return _groups(*self.job, cutoff)

    def nearest(
        self, k: int, cutoff: float | None, rows: Any, out: tuple[Array, Array] | None
    ) -> tuple[Array, Array]:
        found, values = _nearest(*self.job, k, cutoff, _positions(rows, "rows", "cpu"))
        return (found, values) if out is None else (_into(out[0], found), _into(out[1], values))
