"""What the PyTorch operators share: defining one, and passing its arguments and results."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from ._context import Settings, check_keywords
from ._dispatch import untraced
from ._operands import check_fit, indices
from ._places import NUMPY, Array, Sparse
from ._progress import is_wanted
from ._sparse import coordinates

# A CUDA graph cannot hold an operator that waits for the GPU. Older releases have no such tag.
WAITS = (torch.Tag.cudagraph_unsafe,) if hasattr(torch.Tag, "cudagraph_unsafe") else ()

SETTINGS = "str? device, int? threads, str? memory"
# Saved programs fix the operators' arguments, so `progress` travels as an ending of the device.
PROGRESS = "+progress"


def define(name: str, schema: str, waits: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """Turns a function into an operator. torch.library.custom_op would refuse sparse tensors."""

    def register(compute: Callable[..., Any]) -> Any:
        torch.library.define(f"rowfold::{name}", schema, tags=WAITS if waits else ())
        torch.library.impl(f"rowfold::{name}", "default", lambda *given: untraced(compute)(*given))
        return getattr(torch.ops.rowfold, name).default

    return register


def shape_of(operator: Any) -> Callable[[Callable[..., Any]], Any]:
    return lambda function: torch.library.register_fake(operator, function)


def flatten(settings: Settings) -> tuple[str | None, int | None, str | None]:
    check_keywords(settings)
    device, memory = settings.get("device"), settings.get("memory")
    if is_wanted(settings.get("progress")):
        device = ("" if device is None else str(device)) + PROGRESS
    return (
        None if device is None else str(device),
        settings.get("threads"),
        None if memory is None else str(memory),
    )


def settings_of(device: str | None, threads: int | None, memory: str | None) -> Any:
    given = {"device": device, "threads": threads, "memory": memory}
    if device is not None and device.endswith(PROGRESS):
        given |= {"device": device.removesuffix(PROGRESS) or None, "progress": True}
    return {name: value for name, value in given.items() if value is not None}


def default_type(*inputs: Array | None) -> Any:
    narrow = (torch.float32, torch.float16, torch.bfloat16)
    return torch.float32 if all(x is None or x.dtype in narrow for x in inputs) else torch.float64


def empty(shape: Sequence[Any], dtype: Any, like: Array) -> Array:
    return torch.empty(shape, dtype=dtype, device=like.device)


def refuse_tangents(*inputs: Array | None) -> None:
    """An operator without a rule for forward mode would drop them in silence."""
    forward_ad = torch.autograd.forward_ad
    if forward_ad._current_level >= 0 and (
        torch.compiler.is_compiling()
        or any(x is not None and forward_ad.unpack_dual(x).tangent is not None for x in inputs)
    ):
        raise NotImplementedError("rowfold has no forward-mode gradients: use backward")


def into(out: Array | None, result: Array) -> Array:
    if out is None:
        return result
    if not isinstance(out, torch.Tensor) or out.device != result.device:
        raise ValueError(f"out must be a tensor on {result.device}")
    if out.shape != result.shape or out.dtype != result.dtype:
        check_fit(out, result.shape, str(result.dtype).removeprefix("torch."))
    return out.copy_(result)


def positions(x: Any, name: str, device: Any, dtype: str | None = "int64") -> Array | None:
    if x is None or isinstance(x, torch.Tensor):
        return x
    if not torch.compiler.is_compiling():
        x = indices(NUMPY, x, name, dtype)
    return torch.tensor(x, device=device)


def no_gradient(what: str) -> NotImplementedError:
    return NotImplementedError(f"rowfold has no gradient for {what}: detach the input")


def as_tensor(x: Any, beside: Array, moves: bool = False) -> Array:
    """Host arrays of other libraries may meet a tensor there; or anywhere, if it `moves` them."""
    if x is None or isinstance(x, torch.Tensor):
        return x
    if beside.device.type != "cpu" and not moves:
        raise ValueError(f"the inputs must be in one place, but only one is on {beside.device}")
    if torch.compiler.is_dynamo_compiling():
        return torch.as_tensor(x, device=beside.device)
    x = NUMPY.take(x)
    if type(x) is not Sparse:
        return torch.from_numpy(np.require(x, requirements=("C", "W"))).to(beside.device)
    shape = math.prod(x.shape[:-1]), x.shape[-1]
    return torch.sparse_coo_tensor(np.stack(coordinates(NUMPY, x)), x.values, shape)
