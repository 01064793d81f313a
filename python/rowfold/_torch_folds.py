"""The operators for reductions and prefix sums. Each has a twin for the calls that must wait,
which a CUDA graph cannot hold: those with offsets, int64 results, or groups to be counted."""

from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from . import _fold_gradients, _folds
from ._context import Settings
from ._operands import chosen_type
from ._places import Array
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
)

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _twins(name: str, schema: str, compute: Any, shape: Any, save: Any, backward: Any) -> Any:
    twins = define(name, schema)(compute), define(f"{name}_and_wait", schema, waits=True)(compute)
    for each in twins:
        torch.library.register_fake(each, shape)
        torch.library.register_autograd(each, backward, setup_context=save)
    return twins


def _type_name(dtype: Any) -> str | None:
    return None if dtype is None else chosen_type(dtype, _folds.VALUE_TYPES)


# ---- Reductions ----


class Reduction(NamedTuple):
    """The operator's arguments."""

    x: Array
    weights: Array | None
    offsets: Array | None
    by: Array | None
    name: str
    axis: list[int] | None
    block: int | None
    num_groups: int | None
    skip_nan: bool
    ddof: int
    mask: bool
    dtype: str | None
    device: str | None
    threads: int | None
    memory: str | None

    @property
    def axes(self) -> _folds.Axis:
        return None if self.axis is None else tuple(self.axis)


def _run(job: Reduction) -> Array:
    counts = job.by is not None and job.num_groups is None
    waits = job.offsets is not None or job.dtype == "int64" or counts
    return (_reduce_and_wait if waits else _reduce)(*job)


def _compute_reduction(*arguments: Any) -> Array:
    job = Reduction(*arguments)
    names = "block", "offsets", "by", "num_groups", "weights", "skip_nan", "dtype"
    options = {name: getattr(job, name) for name in names} | settings_of(*job[-3:])
    return _folds.reduce(job.name, job.x, job.axes, job.ddof, job.mask, **options)


def _reduction_shape(*arguments: Any) -> Array:
    job = Reduction(*arguments)
    x, axes = job.x, _folds.reduced_axes(job.x.ndim, job.axes)
    dtype = getattr(torch, job.dtype) if job.dtype else default_type(x, job.weights)
    if job.mask:
        return empty(x.shape, dtype, x)
    if job.block is not None:
        shape = [(x.numel() + job.block - 1) // job.block]
    elif job.offsets is not None:
        shape = [job.offsets.shape[0] - 1]
    elif job.by is not None:
        count = (
            torch.library.get_ctx().new_dynamic_size() if job.num_groups is None else job.num_groups
        )
        shape = [count if a in axes else length for a, length in enumerate(x.shape)]
    else:
        shape = [length for a, length in enumerate(x.shape) if a not in axes]
    return empty(shape, torch.int64 if job.name in _folds.INDEX_REDUCTIONS else dtype, x)


def _save_reduction(ctx: Any, inputs: tuple[Any, ...], output: Array) -> None:
    ctx.arguments = inputs[4:]
    ctx.save_for_backward(*inputs[:4])


def _reduction_backward(ctx: Any, grad: Array) -> tuple[Array | None, ...]:
    job = Reduction(*ctx.saved_tensors, *ctx.arguments)._replace(dtype=None)
    x, weights = job.x, job.weights
    if job.mask or x.layout is not torch.strided:
        raise no_gradient("a mask" if job.mask else "a sparse tensor")
    grad = grad.to(default_type(x, weights))

    def again(name: str, of: Array, ddof: int = 0) -> Array:
        return _run(job._replace(x=of, weights=None, name=name, ddof=ddof))

    if job.by is None:
        segments = _fold_gradients.segments(x, job.axis, job.block, job.offsets)
    else:
        axis = _folds.keyed_axis(x.ndim, job.axes)
        job = job._replace(num_groups=grad.shape[axis])
        segments = _fold_gradients.groups(x, axis, job.by, grad.shape[axis], again)
    rest = [None] * (len(job) - 2)
    if weights is None:
        found = _fold_gradients.reduction(
            job.name, x, grad, segments, again, job.skip_nan, job.ddof
        )
        return (found.to(x.dtype), None, *rest)
    of_x, of_weights = _fold_gradients.weighted_mean(
        x, weights, _run(job), grad, segments, again, job.skip_nan
    )
    for_x, for_weights = ctx.needs_input_grad[:2]
    return (
        of_x.to(x.dtype) if for_x else None,
        of_weights.to(weights.dtype) if for_weights else None,
        *rest,
    )


_reduce, _reduce_and_wait = _twins(
    "reduce",
    "(Tensor x, Tensor? weights, Tensor? offsets, Tensor? by, str name, int[]? axis, int? block, "
    f"SymInt? num_groups, bool skip_nan, int ddof, bool mask, str? dtype, {SETTINGS}) -> Tensor",
    _compute_reduction,
    _reduction_shape,
    _save_reduction,
    _reduction_backward,
)


def reduce(
    name: str,
    x: Array,
    axis: _folds.Axis,
    ddof: float,
    mask: bool,
    /,
    *,
    block: int | None = None,
    offsets: Any = None,
    by: Any = None,
    num_groups: int | None = None,
    weights: Any = None,
    skip_nan: bool = False,
    keepdims: bool = False,
    dtype: Any = None,
    out: Array | None = None,
    **settings: "Unpack[Settings]",
) -> Array:
    """A reduction, with the arguments of `_folds.reduce`."""
    ragged, keyed = block is not None or offsets is not None, by is not None
    _folds.check_one_way(axis, block, offsets, by)
    _folds.check_options(name, mask, ragged, keyed, num_groups, keepdims, weights, dtype)
    axis = _folds.keyed_axis(x.ndim, axis) if keyed else axis
    if weights is not None:
        weights = as_tensor(weights, x, moves=True)
        weights = weights.reshape(
            _folds.shape_of_weights(tuple(weights.shape), tuple(x.shape), axis)
        )
    refuse_tangents(x, weights)
    result = _run(
        Reduction(
            x,
            weights,
            positions(offsets, "offsets", x.device),
            positions(by, "by", x.device, None),
            name,
            None if axis is None else list(axis) if isinstance(axis, tuple) else [axis],
            block,
            num_groups,
            bool(skip_nan),
            _folds.whole_ddof(ddof),
            bool(mask),
            _type_name(dtype),
            *flatten(settings),
        )
    )
    if keepdims and not (keyed or mask):
        axes = _folds.reduced_axes(x.ndim, axis)
        result = result.reshape([1 if a in axes else n for a, n in enumerate(x.shape)])
    return into(out, result)


# ---- Prefix sums ----


class Scan(NamedTuple):
    """The operator's arguments."""

    x: Array
    offsets: Array | None
    axis: int | None
    block: int | None
    exclusive: bool
    skip_nan: bool
    dtype: str | None
    device: str | None
    threads: int | None
    memory: str | None


def _scan(job: Scan) -> Array:
    return (_cumsum_and_wait if job.offsets is not None or job.dtype == "int64" else _cumsum)(*job)


def _compute_scan(*arguments: Any) -> Array:
    job = Scan(*arguments)
    options = {name: getattr(job, name) for name in ("block", "offsets", "skip_nan", "dtype")}
    return _folds.cumsum(job.x, job.axis, job.exclusive, **options | settings_of(*job[-3:]))


def _scan_shape(*arguments: Any) -> Array:
    job = Scan(*arguments)
    dtype = getattr(torch, job.dtype) if job.dtype else default_type(job.x)
    return empty([job.x.numel()] if job.axis is None else job.x.shape, dtype, job.x)


def _save_scan(ctx: Any, inputs: tuple[Any, ...], output: Array) -> None:
    ctx.arguments = inputs[2:]
    ctx.save_for_backward(*inputs[:2])


def _scan_backward(ctx: Any, grad: Array) -> tuple[Array | None, ...]:
    """It is the prefix sum of the gradient from the other end, and so is itself rounded once."""
    job = Scan(*ctx.saved_tensors, *ctx.arguments)
    x, axis, size = job.x, job.axis or 0, job.x.numel()
    if x.layout is not torch.strided:
        raise no_gradient("a sparse tensor")
    # Zeros make the last block as long as the others.
    padding = 0 if job.block is None or job.block >= size else -size % job.block
    backwards = job._replace(
        x=(torch.nn.functional.pad(grad, (0, padding)) if padding else grad).flip(axis),
        offsets=None if job.offsets is None else size - job.offsets.flip(0),
        skip_nan=False,
        dtype=_type_name(x.dtype),
    )
    found = _scan(backwards).flip(axis)
    found = (found[:size] if padding else found).reshape(x.shape)
    return (found.where(~x.isnan(), 0) if job.skip_nan else found, *[None] * (len(job) - 1))


_cumsum, _cumsum_and_wait = _twins(
    "cumsum",
    "(Tensor x, Tensor? offsets, int? axis, int? block, bool exclusive, bool skip_nan, str? dtype, "
    f"{SETTINGS}) -> Tensor",
    _compute_scan,
    _scan_shape,
    _save_scan,
    _scan_backward,
)


def cumsum(
    x: Array,
    axis: int | None,
    exclusive: bool,
    /,
    *,
    block: int | None = None,
    offsets: Any = None,
    skip_nan: bool = False,
    dtype: Any = None,
    out: Array | None = None,
    **settings: "Unpack[Settings]",
) -> Array:
    """A prefix sum, with the arguments of `_folds.cumsum`."""
    _folds.check_one_way(axis, block, offsets)
    refuse_tangents(x)
    way = positions(offsets, "offsets", x.device), axis, block
    options = bool(exclusive), bool(skip_nan), _type_name(dtype)
    return into(out, _scan(Scan(x, *way, *options, *flatten(settings))))
