"""Finds the place of an input, and whether a call must go through PyTorch's operators.

No array library but NumPy is imported unless an array of its own has arrived.
"""

import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ._dlpack import GPU_MEMORY
from ._places import NUMPY, Place

# A library's module, its class of arrays, and the module here that knows them.
LIBRARIES = (
    ("torch", "Tensor", "._torch"),
    ("cupy", "ndarray", "._cupy"),
    ("cupyx.scipy.sparse", "spmatrix", "._cupy"),
    ("jax", "Array", "._jax"),
)
GPU_LIBRARIES = ("cupy", "torch", "jax")

_finders: dict[type, Callable[[Any], Place]] = {}


def place_of(x: Any) -> Place:
    if (kind := type(x)) is np.ndarray:
        return NUMPY
    if (find := _finders.get(kind)) is None:
        find = _finders[kind] = _finder(x)
    return find(x)


def _finder(x: Any) -> Callable[[Any], Place]:
    for library, array_class, ours in LIBRARIES:
        if isinstance(x, getattr(sys.modules.get(library), array_class, ())):
            find: Callable[[Any], Place] = importlib.import_module(ours, __package__).place_of
            return find
    # Arrow's arrays have the method, but it raises for those with missing values.
    is_producer = hasattr(x, "__dlpack_device__") and not hasattr(x, "is_null")
    return _producers_place if is_producer else lambda _: NUMPY


def _producers_place(x: Any) -> Place:
    """Another library's GPU array is adopted, without a copy, by one that can hold the results."""
    device_type, ordinal = x.__dlpack_device__()
    if device_type not in GPU_MEMORY:
        return NUMPY
    place: Place = _adopter().on_gpu(ordinal)
    return place


@functools.cache
def _adopter() -> Any:
    for name in sorted(GPU_LIBRARIES, key=lambda name: name not in sys.modules):
        if importlib.util.find_spec(name):
            return importlib.import_module(f"._{name}", __package__)
    raise TypeError("a DLPack array on a GPU takes CuPy, PyTorch or JAX to hold the results")


def is_loaded(module: str) -> bool:
    return sys.modules.get(module) is not None


# What torch.compiler.assume_constant_result sets. To trace that function, torch.compile would go
# through sys.modules while it imports more, and fail.
vars(is_loaded)["_dynamo_marked_constant"] = True


def operators_for(x: Any, other: Any = None) -> Any:
    """The module `torch_ops` if `x` is a tensor and PyTorch must see this call, or else None.

    torch.compile traces this function and its callers, as far as the operator.
    """
    if not is_loaded("torch"):
        return None
    import torch

    if not isinstance(x, torch.Tensor):
        return None
    if not torch.compiler.is_compiling() and not _any_recorded()(x, other):
        return None
    from . import torch_ops

    return torch_ops


@functools.cache
def _any_recorded() -> Callable[[Any, Any], bool]:
    from ._torch import any_recorded

    return any_recorded


def must_leave_graph(x: Any, other: Any = None) -> bool:
    """Whether torch.compile is tracing a call that no operator can stand for. It would go on to
    trace how inputs are read, with its own kind of NumPy, so such a call must be `untraced`."""
    if not is_loaded("torch._dynamo"):
        return False
    import torch

    if not torch.compiler.is_dynamo_compiling():
        return False
    fits = other is None or isinstance(other, (torch.Tensor, np.ndarray))
    return not (fits and isinstance(x, torch.Tensor))


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` in a form that torch.compile runs as it is, between graphs."""
    if not is_loaded("torch._dynamo"):
        return function
    import torch

    disabled: Callable[..., Any] = torch.compiler.disable(function)
    return disabled
