"""The extension module, built from python/native. Constants are those of rowfold.h.

An address is an int, or None for NULL. A failed call raises ValueError, DataError, MemoryError,
OverflowError or DeviceError with the library's message, or what a signal handler or the lender
raised. A type of 0 is the default.
"""

from collections.abc import Callable
from typing import Any, Protocol, Self, TypeAlias

VERSION: str
ELEMENT_TYPES: tuple[tuple[str, int, int], ...]  # such as ("RF_F16", RF_F16, RF_F32)
HOST: int
DEVICE: int
CSR32: int
CSR64: int
AUTO: int
CPU: int
CUDA: int
WHOLE: int
ROWS: int
COLUMNS: int
BLOCKS: int
SEGMENTS: int
SUM: int
MEAN: int
VAR: int
STD: int
NORM: int
MIN: int
MAX: int
ARGMIN: int
ARGMAX: int

_Address: TypeAlias = int | None
# The owner, type, space, address, shape and strides.
_Strided: TypeAlias = tuple[Any, int, int, int, tuple[int, ...], tuple[int, ...]]
# For a Matrix `over`, and else the bits of the axes; the block, the offsets and their segments.
_Way: TypeAlias = tuple[int, int, int, _Address, int]
_Keys: TypeAlias = tuple[int, int, int, int]  # the type, address, count and groups

class DataError(ValueError): ...
class DeviceError(RuntimeError): ...

class Matrix:
    owner: Any
    type: int
    rows: int
    cols: int
    data: int
    row_stride: int
    col_stride: int
    def __new__(
        cls,
        owner: object,
        type: int,
        space: int,
        rows: int,
        cols: int,
        data: int,
        row_stride: int,
        col_stride: int,
        storage: int = ...,
        row_offsets: int = ...,
        col_indices: int = ...,
        entries: int = ...,
        /,
    ) -> Self: ...

class _Lender(Protocol):
    def stream(self) -> int: ...
    def allocate(self, size: int) -> tuple[object, int] | None: ...
    def reclaim(self) -> None: ...

class Context:
    """One thread uses it at a time. With `waits`, every call waits for the GPU."""

    busy: bool
    def __new__(
        cls,
        device: int,
        ordinal: int,
        threads: int,
        memory: int,
        isa: str | None,
        lender: _Lender | None,
        waits: bool,
        /,
    ) -> Self: ...
    def reduce(
        self,
        x: Matrix | _Strided,
        way: _Way,
        skip_nan: bool,
        type: int,
        reduction: int,
        ddof: int,
        keys: _Keys | None,
        weights: _Strided | None,
        result: int,
        mask: _Address,
        /,
    ) -> None: ...
    def cumsum(
        self,
        x: Matrix | _Strided,
        way: _Way,
        skip_nan: bool,
        type: int,
        exclusive: bool,
        out: int,
        /,
    ) -> None: ...
    def matmul(
        self, a: Matrix | _Strided, b: Matrix | _Strided, type: int, out: int, /
    ) -> None: ...
    def kmeans(
        self,
        x: Matrix,
        init: Matrix | None,
        k: int,
        max_steps: int,
        seed: int,
        centres: int,
        labels: int,
        /,
    ) -> float:
        """The inertia."""
    def reduce_axis(
        self,
        x: Matrix,
        rank: int,
        reduction: int,
        axis: object,
        ddof: int,
        makers: tuple[Callable[[Any], Any], ...],
        address: Callable[[Any], int],
        /,
    ) -> Any:
        """The result, in an array from the first, second or third of `makers` for float32, float64
        or int64. None if `axis` is not plainly one of a vector or a matrix."""
    def fill(self, out: Matrix, start: float, step: float, row_step: float, /) -> None: ...
    def coalesce(
        self, entries: Matrix, boolean: bool, values: int, offsets: int, columns: int, /
    ) -> int: ...
    def paired(self, a: Matrix, b: Matrix, metric: int, cutoff: None, out: int, /) -> None: ...
    def pairs(
        self,
        a: Matrix,
        b: Matrix | None,
        metric: int,
        cutoff: float | None,
        diagonal: float | None,
        out: int,
        /,
    ) -> None: ...
    def matches(
        self,
        a: Matrix,
        b: Matrix | None,
        metric: int,
        cutoff: float,
        make_columns: Callable[[int], tuple[Any, Any, Any]],
        /,
    ) -> tuple[Any, Any, Any]: ...
    def matches_into(
        self,
        a: Matrix,
        b: Matrix | None,
        metric: int,
        cutoff: float,
        make_room: Callable[[int, int], tuple[int, ...]],
        /,
    ) -> None: ...
    def groups(self, a: Matrix, b: None, metric: int, cutoff: float, out: int, /) -> None: ...
    def nearest(
        self,
        a: Matrix,
        b: Matrix | None,
        metric: int,
        cutoff: float | None,
        k: int,
        rows: _Address,
        row_count: int,
        indices: int,
        values: int,
        /,
    ) -> None: ...
    def prepare(self, b: Matrix, metric: int, /) -> Matrix:
        """The result stands for `b` until `release`. A context has one base at most."""
    def synchronize(self) -> None: ...
    def release(self) -> None: ...
    def accumulate(self, a: Matrix, b: Matrix | None, /) -> bytes: ...
    def statistics(self) -> tuple[str, int, int, int, str]: ...

def view(array: Any, /) -> Matrix | None:
    """A NumPy array as it lies, if it is 1-D or 2-D, aligned, and native float32 or float64."""

def address(array: Any, /) -> int: ...
def cpu_path(index: int, /) -> str | None: ...
def metric_name(metric: int, /) -> str | None: ...
def gpu_name(ordinal: int, /) -> str | None: ...
def empty_sum() -> bytes: ...
def merge_sums(total: bytearray, saved: bytes, /) -> None: ...
def round_sum(saved: bytes, type: int, array: Any, /) -> None: ...
