"""The operators for matrix products and k-means."""

from typing import Any

import torch

from . import _kmeans, _matmul
from ._context import Settings
from ._operands import FLOATING_TYPES, chosen_type, matrix_shape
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
    refuse_tangents,
    settings_of,
    shape_of,
)


@define("matmul", f"(Tensor a, Tensor b, str? dtype, {SETTINGS}) -> Tensor")
def _product(a: Array, b: Array, dtype: str | None, *settings: Any) -> Array:
    return _matmul.compute(a, b, dtype, None, settings_of(*settings))


@shape_of(_product)
def _(a: Array, b: Array, dtype: str | None, *_: Any) -> Array:
    shape = _matmul.shape_of_product(tuple(a.shape), tuple(b.shape))[1]
    return empty(shape, getattr(torch, dtype) if dtype else default_type(a, b), a)


def _save_product(ctx: Any, inputs: tuple[Any, ...], output: Array) -> None:
    ctx.settings = inputs[3:]
    ctx.save_for_backward(*inputs[:2])


def _summed_product(left: Array, right: Array, like: Array, settings: tuple[Any, ...]) -> Array:
    """left @ right, summed over the batches that `like` was broadcast along. Those axes join the
    depth, so the sum is still rounded once."""
    rank = max(left.ndim, right.ndim)
    own = (1,) * (rank - like.ndim) + tuple(like.shape)
    batch = torch.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    if summed := [a for a, length in enumerate(batch) if own[a] == 1 and length != 1]:
        kept = [a for a in range(rank - 2) if a not in summed]
        left = left.expand(*batch, -1, -1).permute(*kept, -2, *summed, -1).flatten(len(kept) + 1)
        right = right.expand(*batch, -1, -1).permute(*kept, *summed, -2, -1).flatten(len(kept), -2)
    return _product(left, right, chosen_type(like.dtype, FLOATING_TYPES), *settings)


def _product_backward(ctx: Any, grad: Array) -> tuple[Array | None, ...]:
    (a, b), (for_a, for_b) = ctx.saved_tensors, ctx.needs_input_grad[:2]
    if (for_a and a.layout is not torch.strided) or (for_b and b.layout is not torch.strided):
        raise no_gradient("a sparse tensor")
    left, right = a.unsqueeze(0) if a.ndim == 1 else a, b.unsqueeze(1) if b.ndim == 1 else b
    grad = grad.unsqueeze(-1) if b.ndim == 1 else grad
    grad = grad.unsqueeze(-2) if a.ndim == 1 else grad
    return (
        _summed_product(grad, right.transpose(-1, -2), left, ctx.settings).reshape(a.shape)
        if for_a
        else None,
        _summed_product(left.transpose(-1, -2), grad, right, ctx.settings).reshape(b.shape)
        if for_b
        else None,
        *[None] * 4,
    )


torch.library.register_autograd(_product, _product_backward, setup_context=_save_product)


def matmul(a: Any, b: Any, dtype: Any, out: Array | None, settings: Settings) -> Array:
    """A product, with the arguments of `_matmul.compute`."""
    a, b = as_tensor(a, b), as_tensor(b, a)
    refuse_tangents(a, b)
    name = None if dtype is None else chosen_type(dtype, FLOATING_TYPES)
    return into(out, _product(a, b, name, *flatten(settings)))


# A schema's integers are signed, so the seed comes as its digits.
@define(
    "kmeans",
    f"(Tensor x, int k, Tensor? init, int max_iter, str seed, {SETTINGS}) "
    "-> (Tensor, Tensor, Tensor)",
    waits=True,
)
def _clusters(
    x: Array, k: int, init: Array | None, max_iter: int, seed: str, *settings: Any
) -> Any:
    return tuple(_kmeans.compute(x, k, init, max_iter, int(seed), settings_of(*settings)))


@shape_of(_clusters)
def _(x: Array, k: int, init: Array | None, *_: Any) -> tuple[Array, ...]:
    (rows, cols), dtype = matrix_shape(x.shape), default_type(x, init)
    return empty([k, cols], dtype, x), empty([rows], torch.int64, x), empty([], dtype, x)


def kmeans(x: Array, k: int, init: Any, max_iter: int, seed: int, settings: Settings) -> Any:
    """k-means, with the arguments of `_kmeans.compute`. Its results have no gradient."""
    start = None if init is None else as_tensor(init, x, moves=True).detach()
    return _clusters(x.detach(), k, start, max_iter, str(seed), *flatten(settings))
