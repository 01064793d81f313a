"""DLPack: where a capsule's elements lie, and results for a producer that is known by it alone."""

import ctypes
import math
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any

GPU_MEMORY = (2, 13)  # kDLCUDA and kDLCUDAManaged


class Tensor(ctypes.Structure):
    """DLTensor, which opens the DLManagedTensor of a capsule named "dltensor"."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


_open = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def layout(capsule: object) -> tuple[int, ...]:
    """The address of an array, and then its strides.

    The capsule is only borrowed, so it frees itself, and the caller keeps the array alive.
    """
    tensor = Tensor.from_address(_open(capsule, b"dltensor"))
    address = (tensor.data or 0) + tensor.byte_offset
    if tensor.strides:
        return address, *tensor.strides[: tensor.ndim]
    return address, *(math.prod(tensor.shape[a + 1 : tensor.ndim]) for a in range(tensor.ndim))


def export(result: Any, like: Any, to_numpy: Callable[[Any], Any]) -> Any:
    """A result in the library of `like`, if that names one by the array API; else in NumPy."""
    if hasattr(like, "__array_namespace__"):
        return like.__array_namespace__().from_dlpack(result)
    return to_numpy(result)[()]
