"""Sparse matrices become CSR. Repeated entries are added by the C library alone, and exactly."""

import math
from typing import NamedTuple

from . import _native
from ._context import Settings, context_for
from ._native import Matrix
from ._places import Array, Place, Sparse, is_integer, type_name

INDEX_TYPES = {"int32": _native.CSR32, "int64": _native.CSR64}


class Unchecked(NamedTuple):
    """The owner of a Matrix that is the caller's CSR. C will refuse it if it needs sorting."""

    place: Place
    source: Sparse
    arrays: tuple[Array, ...]


def view(place: Place, x: Sparse, settings: Settings) -> Matrix:
    lines = {"csr": _rows(x) + 1, "csc": x.shape[-1] + 1, "coo": len(x.values)}[x.layout]
    if x.major.shape != (lines,) or x.values.shape != x.minor.shape:
        raise ValueError(f"the arrays of this sparse matrix do not fit its shape, {x.shape}")
    if x.layout != "csr":
        return _coalesce(place, x, settings)
    return _matrix(place, x, x.values, x.major, x.minor, unchecked=True)


def mended(matrix: Matrix | None, settings: Settings) -> Matrix | None:
    """The same matrix, with sorted and distinct entries if that was not yet known."""
    if matrix is None or not isinstance(matrix.owner, Unchecked):
        return matrix
    return _coalesce(matrix.owner.place, matrix.owner.source, settings)


def transposed(x: Sparse) -> Sparse:
    """Of a matrix, with the same arrays."""
    if x.layout == "coo":
        return x._replace(shape=x.shape[::-1], major=x.minor, minor=x.major)
    return x._replace(shape=x.shape[::-1], layout="csr" if x.layout == "csc" else "csc")


def _rows(x: Sparse) -> int:
    return math.prod(x.shape[:-1])


def _index_type(x: Sparse, *indices: Array) -> str:
    narrow = all(type_name(each.dtype) == "int32" for each in indices)
    return "int32" if narrow and max(*x.shape, len(x.values)) < 2**31 else "int64"


def _matrix(
    place: Place, x: Sparse, values: Array, major: Array, minor: Array, unchecked: bool = False
) -> Matrix:
    element, values = place.readable(values)
    index_type = _index_type(x, major, minor)
    arrays = place.array(values), place.array(major, index_type), place.array(minor, index_type)
    data, offsets, columns = map(place.address, arrays)
    owner = Unchecked(place, x, arrays) if unchecked else arrays
    shape, storage = (_rows(x), x.shape[-1]), INDEX_TYPES[index_type]
    return Matrix(
        owner, element, place.space, *shape, data, 0, 0, storage, offsets, columns, len(values)
    )


def _count_to(place: Place, end: int, like: Array) -> Array:
    return place.arange(end, type_name(like.dtype) if end < 2**31 else "int64")


def coordinates(place: Place, x: Sparse) -> tuple[Array, Array]:
    """The row and the column of each entry."""
    if x.layout == "coo":
        return x.major, x.minor
    counts = x.major[1:] - x.major[:-1]
    if x.major[0] != 0 or x.major[-1] != len(x.values) or (counts < 0).any():
        raise ValueError("sparse offsets must run from 0 to the number of entries, and never fall")
    lines = place.repeat(_count_to(place, len(counts), x.minor), counts)
    return (lines, x.minor) if x.layout == "csr" else (x.minor, lines)


def _sorted_on_gpu(place: Place, x: Sparse, rows: Array, columns: Array) -> Matrix | None:
    """Without repeats there is nothing to add, and the entries need not visit the host."""
    places = place.array(rows, "int64") * x.shape[-1] + columns
    order = places.argsort()
    places = places[order]
    if (places[1:] == places[:-1]).any():
        return None
    offsets = place.module.searchsorted(rows[order], _count_to(place, _rows(x) + 1, rows))
    return _matrix(place, x, x.values[order], offsets, columns[order])


def _coalesce(place: Place, x: Sparse, settings: Settings) -> Matrix:
    with place.current():
        rows, columns = coordinates(place, x)
        if place.ordinal is not None and (distinct := _sorted_on_gpu(place, x, rows, columns)):
            return distinct
    name = type_name(x.values.dtype)
    sums = "int64" if is_integer(name) and name != "uint64" else name
    entries = _matrix(place, x, place.array(x.values, sums), rows, columns)
    sums = {"float16": "float32", "bfloat16": "float32", "bool": "int64"}.get(name, sums)
    index_type, count = _index_type(x, rows, columns), len(x.values)
    values, columns = place.empty((count,), sums), place.empty((count,), index_type)
    offsets = place.empty((_rows(x) + 1,), index_type)
    addresses = map(place.address, (values, offsets, columns))
    kept = context_for(place, settings).coalesce(entries, name == "bool", *addresses)
    return _matrix(place, x, values[:kept], offsets, columns[:kept])
