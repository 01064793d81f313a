"""A place is an array library and one of its devices: where inputs lie, and results go.

PyTorch and CuPy are never imported here. If an array of theirs arrives, the caller has done that.
"""

import contextlib
import ctypes
import functools
import sys
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import _dlpack

Array: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]

OBJECT_HEADER_BYTES = object.__basicsize__


class Csr(NamedTuple):
    """A sparse matrix whose rows have increasing columns, as three arrays of its place."""

    shape: Shape
    values: Array
    columns: Array
    offsets: Array


@functools.cache
def type_name(dtype: Any) -> str:
    """Such as "float32", for a type of any library."""
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    return str(np.dtype(dtype).name)


class Place:
    """NumPy and SciPy, on the host. Other places differ from this one where they must."""

    module: Any = np
    ordinal: int | None = None  # of the GPU

    def __str__(self) -> str:
        where = "the host" if self.ordinal is None else f"cuda:{self.ordinal}"
        return f"{self.module.__name__} on {where}"

    def current(self) -> contextlib.AbstractContextManager[object]:
        """Within this, the library's own operations run here and put their results here."""
        return contextlib.nullcontext()

    def take(self, x: Any) -> Array | Csr:
        """`x` in a form that C can address: the same memory, unless that is impossible."""
        if type(x) is not np.ndarray:
            if hasattr(x, "tocsr"):
                return _canonical(x)
            if isinstance(x, np.ma.MaskedArray):
                raise TypeError("a masked array would lose its mask: use .filled(nan) and skip_nan")
            only_dlpack = hasattr(x, "__dlpack__") and not hasattr(x, "__array__")
            x = np.from_dlpack(x) if only_dlpack else np.asarray(x)
        if x.flags.aligned and x.dtype.isnative:
            return x
        return x.astype(x.dtype.newbyteorder("="))

    def layout(self, matrix: Array) -> tuple[int, int, int]:
        """The address of element (0, 0), and the two strides in elements."""
        size, (row_stride, col_stride) = matrix.itemsize, matrix.strides
        return self.address(matrix), row_stride // size, col_stride // size

    def address(self, x: Array) -> int:
        """As NumPy's PyArray_DATA reads it, in a sixth of the time of `x.ctypes.data`."""
        return ctypes.c_size_t.from_address(id(x) + OBJECT_HEADER_BYTES).value

    def can_receive(self, x: Array) -> bool:
        """Whether results can be written to `x` one after another."""
        return isinstance(x, np.ndarray) and x.flags.carray and x.dtype.isnative

    def empty(self, shape: Shape, dtype: str) -> Array:
        return np.empty(shape, dtype)

    def array(self, x: Any, dtype: str | None = None) -> Array:
        """`x` as a contiguous array of this place and type, copied only if it is not one yet."""
        return np.asarray(x, dtype, order="C")

    def stream(self) -> tuple[int, object]:
        """The caller's current CUDA stream, and the object that keeps it alive."""
        return 0, None


class Torch(Place):
    def __init__(self, device: Any) -> None:
        if device.type not in ("cpu", "cuda"):
            raise TypeError(f"tensors on {device} are not supported: use the CPU or CUDA")
        self.module, self.device = sys.modules["torch"], device
        self.ordinal = device.index if device.type == "cuda" else None

    def take(self, x: Any) -> Array | Csr:
        if x.requires_grad or x.is_neg():
            x = x.detach().resolve_neg()
        if x.layout is self.module.strided:
            return x
        x = x.to_sparse_csr()
        return Csr(tuple(x.shape), x.values(), x.col_indices(), x.crow_indices())

    def layout(self, matrix: Array) -> tuple[int, int, int]:
        return _dlpack.layout(self.module.to_dlpack(matrix))

    def address(self, x: Array) -> int:
        address: int = x.data_ptr()
        return address

    def can_receive(self, x: Array) -> bool:
        return x.layout is self.module.strided and x.is_contiguous() and not x.requires_grad

    def empty(self, shape: Shape, dtype: str) -> Array:
        return self.module.empty(shape, dtype=getattr(self.module, dtype), device=self.device)

    def array(self, x: Any, dtype: str | None = None) -> Array:
        torch_type = dtype and getattr(self.module, dtype)
        return self.module.as_tensor(x, dtype=torch_type, device=self.device).contiguous()

    def stream(self) -> tuple[int, object]:
        # What Triton calls, at a tenth of the cost of current_stream(). These streams never end.
        return self.module._C._cuda_getCurrentRawStream(self.ordinal), None


class CuPy(Place):
    def __init__(self, ordinal: int) -> None:
        self.module, self.ordinal = sys.modules["cupy"], ordinal

    def current(self) -> contextlib.AbstractContextManager[object]:
        device: contextlib.AbstractContextManager[object] = self.module.cuda.Device(self.ordinal)
        return device

    def take(self, x: Any) -> Array | Csr:
        if not hasattr(x, "tocsr"):
            return x
        with self.current():
            return _canonical(x)

    def address(self, x: Array) -> int:
        address: int = x.__cuda_array_interface__["data"][0]
        return address

    def can_receive(self, x: Array) -> bool:
        return isinstance(x, self.module.ndarray) and x.flags.c_contiguous

    def empty(self, shape: Shape, dtype: str) -> Array:
        with self.current():
            return self.module.empty(shape, dtype)

    def array(self, x: Any, dtype: str | None = None) -> Array:
        with self.current():
            return self.module.asarray(x, dtype, order="C")

    def stream(self) -> tuple[int, object]:
        stream = self.module.cuda.get_current_stream(self.ordinal)
        return stream.ptr, stream


def _canonical(x: Any) -> Csr:
    """A sparse matrix of SciPy's or CuPy's. The caller's own is never rearranged."""
    shape = x.shape
    csr = (x.reshape((1, *shape)) if len(shape) == 1 else x).tocsr()
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    entries = csr.nnz
    return Csr(shape, csr.data[:entries], csr.indices[:entries], csr.indptr)


NUMPY = Place()
_torch_place = functools.cache(Torch)
_cupy_place = functools.cache(CuPy)


def place_of(x: Any) -> Place:
    if type(x) is np.ndarray:
        return NUMPY
    if (torch := sys.modules.get("torch")) and isinstance(x, torch.Tensor):
        return _torch_place(x.device)
    if (cupy := sys.modules.get("cupy")) and isinstance(x, cupy.ndarray):
        return _cupy_place(x.device.id)
    if (sparse := sys.modules.get("cupyx.scipy.sparse")) and sparse.issparse(x):
        return _cupy_place(x.data.device.id)
    return NUMPY
