"""The extension module, built from python/native. Constants are those of rowfold.h.

An address is an int, or None for NULL. A failed call raises ValueError, DataError, MemoryError,
OverflowError or DeviceError with the library's message, or what a signal handler or the lender
raised. A type of 0 is the default.
"""

from collections.abc import Callable
from typing import Any, Protocol, Self, TypeAlias, Unpack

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
# a, b, the metric, the cut-off, and the arrays of an rf_filters.
_Comparison: TypeAlias = tuple[
    Matrix, Matrix | None, int, float | None, tuple[_Address, ...] | None
]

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
    space: int
    storage: int  # 0 if dense
    row_offsets: int
    col_indices: int
    entries: int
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

class _Progress(Protocol):
    def advance(self, fraction: float, /) -> None: ...
    def close(self) -> None: ...  # at the end of a call that has advanced it

class Context:
    """One thread uses it at a time. With `waits`, every call waits for the GPU."""

    busy: bool
    # Values, indices, rows, accumulate, products, order, the map's address, and a function for the
    # diagnosis. While it is set, calls check it and write no result.
    claim: tuple[object, ...] | None
    progress: _Progress | None  # it must stay the same during a call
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
        skip_distances: bool,
        centres: int,
        labels: int,
        /,
    ) -> tuple[float, int]:
        """The inertia, and how many steps were taken."""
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
    def paired(self, *arguments: Unpack[tuple[Unpack[_Comparison], int]]) -> None:
        """After the comparison's arguments comes the address of the result."""
    def pairs(self, *arguments: Unpack[tuple[Unpack[_Comparison], float | None, int]]) -> None:
        """Then the diagonal, and the result."""
    def matches(
        self, *arguments: Unpack[tuple[Unpack[_Comparison], tuple[Any, ...]]]
    ) -> tuple[Any, Any, Any]:
        """Then NumPy's `empty`, with its types for float32, float64 and int64."""
    def search(
        self, a: Any, b: Any, metric: int, cutoff: float | None, k: int, makers: tuple[Any, ...], /
    ) -> tuple[Any, ...] | None:
        """The neighbours of NumPy arrays, or if `k` is 0 their matches. `makers` is as for those.
        None if C cannot read an array as it is."""
    def matches_into(
        self, *arguments: Unpack[tuple[Unpack[_Comparison], Callable[[int, int], tuple[int, ...]]]]
    ) -> None:
        """Then what gives three addresses, from the matches so far and in the next batch."""
    def groups(self, *arguments: Unpack[tuple[Unpack[_Comparison], int]]) -> None: ...
    def nearest(
        self, *arguments: Unpack[tuple[Unpack[_Comparison], int, _Address, int, int, int]]
    ) -> None:
        """Then k, any list of rows and its length, the indices and the values."""
    def prepare(self, b: Matrix, metric: int, ids: _Address, next_id: int, /) -> Matrix:
        """The result stands for `b`, through changes, until `release`. A context has one."""
    def add(self, rows: Matrix, ids: int, /) -> None: ...
    def remove(self, ids: int, count: int, /) -> None: ...
    def ids(self, ids: _Address, /) -> int:
        """Writes them, if there is an address, and gives the next id."""
    def rows(self, space: int, *addresses: int) -> None: ...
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
