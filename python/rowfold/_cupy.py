"""CuPy's arrays as inputs and results. This is imported only once the caller has CuPy."""

import contextlib
import functools
from typing import Any

import cupy

from . import _native
from ._dlpack import export
from ._places import Array, Place, Shape, Sparse, scipy_entries


class CuPy(Place):
    module = cupy
    space = _native.DEVICE

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self.lender = ordinal, self
        self.address, self.empty = _address, self._empty

    def current(self) -> contextlib.AbstractContextManager[object]:
        device: contextlib.AbstractContextManager[object] = cupy.cuda.Device(self.ordinal)
        return device

    def take(self, x: Any) -> Array | Sparse:
        if isinstance(x, cupy.ndarray | Sparse):
            return x
        with self.current():
            return scipy_entries(x, self.array) if hasattr(x, "tocsr") else cupy.from_dlpack(x)

    def can_receive(self, x: Array) -> bool:
        return isinstance(x, cupy.ndarray) and x.flags.c_contiguous

    def _empty(self, shape: Shape, dtype: str) -> Array:
        with self.current():
            return cupy.empty(shape, dtype)

    def array(self, x: Any, dtype: str | None = None) -> Array:
        with self.current():
            return cupy.asarray(x, dtype, order="C")

    def repeat(self, x: Array, counts: Array) -> Array:
        """cupy.repeat does not take an array of counts in every release."""
        ends = counts.cumsum()
        return x[cupy.searchsorted(ends, cupy.arange(int(counts.sum())), side="right")]

    def owns(self, x: Any) -> bool:
        return isinstance(x, cupy.ndarray | Sparse) or hasattr(x, "tocsr")

    def deliver(self, result: Array, like: Any) -> Array:
        return result if self.owns(like) else export(result, like, cupy.asnumpy)

    def stream(self) -> int:
        handle: int = cupy.cuda.get_current_stream(self.ordinal).ptr
        return handle

    def allocate(self, size: int) -> tuple[object, int] | None:
        """CuPy's pool would hand a graph's memory to later arrays, so a graph allocates its own."""
        with self.current():
            stream = cupy.cuda.get_current_stream()
            captured = stream.ptr and stream.is_capturing()
            try:
                memory = (cupy.cuda.malloc_async if captured else cupy.cuda.alloc)(size)
            except MemoryError:
                return None
        return memory, memory.ptr

    def reclaim(self) -> None:
        with self.current():
            stream = cupy.cuda.get_current_stream()
            if not (stream.ptr and stream.is_capturing()):
                cupy.get_default_memory_pool().free_all_blocks()


def _address(x: Array) -> int:
    address: int = x.data.ptr
    return address


on_gpu = functools.cache(CuPy)


def place_of(x: Any) -> Place:
    return on_gpu((x.data if hasattr(x, "tocsr") else x).device.id)
