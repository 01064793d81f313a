"""A place is an array library and one of its devices: where inputs lie, and results go.

This is the place of NumPy and SciPy. The others differ from it where they must.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from . import _native
from ._ingest import as_array

if TYPE_CHECKING:
    from ._native import Matrix, _Lender

Array: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]

KINDS = {"RF_F": "float", "RF_BF": "bfloat", "RF_I": "int", "RF_U": "uint"}
NAMES = {
    code: re.sub(r"\D+", lambda kind: KINDS[kind[0]], name)
    for name, code, _ in _native.ELEMENT_TYPES
}

# What C reads in place.
ELEMENT_TYPES = {name: code for code, name in NAMES.items()}
ELEMENT_TYPES["bool"] = ELEMENT_TYPES["uint8"]

# The results for each element type. Of two inputs, the wider counts.
RESULT_TYPES = {code: NAMES[result] for _, code, result in _native.ELEMENT_TYPES}
MADE_TYPES = ("float32", "float64", "int64")  # of results
NUMPY_MAKERS = (np.empty, *map(np.dtype, MADE_TYPES))


class Sparse(NamedTuple):
    """A sparse matrix as three arrays of its place. Entries may repeat, and come in any order."""

    shape: Shape
    values: Array
    major: Array  # "csr" and "csc": where each row or column starts; "coo": each entry's row
    minor: Array  # each entry's other index
    layout: str


class Strided(NamedTuple):
    """A dense array of any rank, as C reads it."""

    owner: Array
    type: int
    space: int
    address: int
    shape: Shape
    strides: Shape  # in elements


def name_of(dtype: Any) -> str:
    """Such as "float32", for a type of any library."""
    if isinstance(dtype, str) and dtype in ELEMENT_TYPES:  # NumPy does not know them all
        return dtype
    if not isinstance(dtype, str) and type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    return str(np.dtype(dtype).name)


type_name = functools.cache(name_of)


def is_integer(name: str) -> bool:
    return name.startswith(("int", "uint"))


class Place:
    module: Any = np
    ordinal: int | None = None  # of the GPU
    space = _native.HOST
    lender: _Lender | None = None  # of GPU workspace

    def __str__(self) -> str:
        where = "the host" if self.ordinal is None else f"cuda:{self.ordinal}"
        return f"{self.module.__name__} on {where}"

    def current(self) -> contextlib.AbstractContextManager[object]:
        """Within this, the library's own operations run here and put their results here."""
        return contextlib.nullcontext()

    def take(self, x: Any) -> Array | Sparse:
        """`x` as an array of this place, with the same memory unless that is impossible."""
        if type(x) is Sparse:
            return x
        return scipy_entries(x, as_array) if hasattr(x, "tocsr") else as_array(x)

    def readable(self, x: Array) -> tuple[int, Array]:
        """An rf_type, and `x` in a form that C can read as that."""
        name = type_name(x.dtype)
        if name in ELEMENT_TYPES:
            return ELEMENT_TYPES[name], x
        if not is_integer(name):
            raise TypeError(f"cannot read {name}: use floats, integers or booleans")
        return ELEMENT_TYPES["int8"], self.array(x, "int8")  # it is narrower than a byte

    def view_plain(self, x: Any) -> Matrix | None:
        """A short way for the commonest input: a dense vector or matrix that C reads as it is."""
        return _native.view(x) if type(x) is np.ndarray else None

    def view(self, x: Array, shape: Shape) -> Matrix:
        """A dense array that was taken, as a matrix of `shape`."""
        element, x = self.readable(x)
        if x.shape != shape:
            with self.current():  # it may copy
                x = x.reshape(shape)
        return _native.Matrix(x, element, self.space, shape[0], shape[1], *self.layout(x))

    def strided(self, x: Array) -> Strided:
        """A dense array that was taken, as it lies."""
        element, x = self.readable(x)
        address, *strides = self.layout(x)
        return Strided(x, element, self.space, address, tuple(x.shape), tuple(strides))

    def layout(self, x: Array) -> tuple[int, ...]:
        """The address of the first element, and then the strides in elements."""
        size = x.itemsize
        return self.address(x), *[stride // size for stride in x.strides]

    # These are called with no Python frame between, which a small call would notice.
    address: Callable[[Array], int] = staticmethod(_native.address)
    empty: Callable[[Shape, str], Array] = staticmethod(np.empty)  # type: ignore[assignment]
    makers: tuple[Callable[[Any], Array], ...] = tuple(
        functools.partial(np.empty, dtype=np.dtype(name)) for name in MADE_TYPES
    )

    def can_receive(self, x: Array) -> bool:
        """Whether results can be written to `x` one after another."""
        return isinstance(x, np.ndarray) and x.flags.carray and x.dtype.isnative

    def will_write(self, out: Array) -> None:
        """Tells the library that an array of the caller's is about to change."""

    def array(self, x: Any, dtype: str | None = None) -> Array:
        """`x` as a contiguous array of this place and type, copied only if it is not one yet."""
        return np.asarray(x, dtype, order="C")

    def copy(self, x: Any) -> Any:
        """An input that shares no memory with `x`, and is contiguous."""
        x = self.take(x)
        with self.current():
            if type(x) is Sparse:
                return x._replace(
                    values=x.values.copy(), major=x.major.copy(), minor=x.minor.copy()
                )
            return x.copy()

    def arange(self, end: int, dtype: str) -> Array:
        return self.module.arange(end, dtype=dtype)

    def repeat(self, x: Array, counts: Array) -> Array:
        return np.repeat(x, counts)

    def owns(self, x: Any) -> bool:
        """False for an input that was adopted from another library through DLPack."""
        return True

    def deliver(self, result: Array, like: Any) -> Array:
        """A new array of this place, as the caller should get it for the input `like`."""
        return result if result.shape else result[()]


def scipy_entries(x: Any, plain: Callable[[Array], Array]) -> Sparse:
    """A sparse matrix of SciPy's or CuPy's, by no conversion that would add repeated entries."""
    if len(x.shape) > 2:
        raise ValueError(f"a sparse array must have one or two axes, not the shape {x.shape}")
    if x.format in ("csr", "csc"):
        entries = x.nnz
        return Sparse(
            x.shape, plain(x.data[:entries]), plain(x.indptr), plain(x.indices[:entries]), x.format
        )
    x = x.tocoo(copy=False)
    return Sparse(x.shape, plain(x.data), plain(x.row), plain(x.col), "coo")


NUMPY = Place()
