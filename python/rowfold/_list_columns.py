"""Columns of lists, in Arrow, Polars and pandas on Arrow, are taken apart by their own library."""

import math
import sys
from typing import Any, NamedTuple, NoReturn

import numpy as np

ARROW_LISTS = ("list<", "large_list<", "fixed_size_list<", "list_view<", "large_list_view<")


class _Level(NamedTuple):
    """One level of lists."""

    first_null: int | None
    lengths: Any  # of each list, or one number for all
    items: Any  # of all the lists, as one column


def refuse_null(row: int) -> NoReturn:
    raise ValueError(f"row {row} has a null or a single value in place of a list")


def refuse_ragged(row: int, length: int, first_length: int) -> NoReturn:
    raise ValueError(
        f"row {row} has a list of length {length}, but the first has length {first_length}: "
        "all lists must be equally long"
    )


def _arrow_level(x: Any, arrow: Any) -> _Level | None:
    if isinstance(x.type, arrow.BaseExtensionType):  # such as a column of tensors
        chunks = getattr(x, "chunks", [x])
        x = arrow.chunked_array([chunk.storage for chunk in chunks], x.type.storage_type)
    if not str(x.type).startswith(ARROW_LISTS):
        return None
    from pyarrow import compute

    if x.null_count:
        return _Level(compute.index(x.is_null(), True).as_py(), 0, None)
    fixed = arrow.types.is_fixed_size_list(x.type)
    lengths = x.type.list_size if fixed else np.asarray(compute.list_value_length(x))
    return _Level(None, lengths, compute.list_flatten(x))


def _polars_level(x: Any, polars: Any) -> _Level | None:
    if not isinstance(x.dtype, polars.List | polars.Array):
        return None
    if x.null_count():
        return _Level(x.is_null().arg_max(), 0, None)
    lengths = x.dtype.size if isinstance(x.dtype, polars.Array) else x.list.len().to_numpy()
    # Some releases explode an empty list into a null.
    items = x.explode() if len(x) and np.all(lengths) else polars.Series(dtype=x.dtype.inner)
    return _Level(None, lengths, items)


def _level(x: Any) -> _Level | None:
    if (polars := sys.modules.get("polars")) and isinstance(x, polars.Series):
        return _polars_level(x, polars)
    if arrow := sys.modules.get("pyarrow"):
        if hasattr(getattr(x, "dtype", None), "pyarrow_dtype"):
            x = getattr(x, "array", x).__arrow_array__()
        if isinstance(x, arrow.Array | arrow.ChunkedArray):
            return _arrow_level(x, arrow)
    return None


def flattened(x: Any) -> tuple[Any, tuple[int, ...]] | None:
    """The innermost items as one column, and the shape that they make. None for any other `x`."""
    widths: list[int] = []
    items = x
    while (level := _level(items)) is not None:
        lists_in_row, lengths = math.prod(widths), np.atleast_1d(level.lengths)
        if level.first_null is not None:
            refuse_null(level.first_null // lists_in_row)
        width = int(lengths[0]) if len(lengths) else 0
        if (ragged := np.flatnonzero(lengths != width)).size:
            refuse_ragged(ragged[0] // lists_in_row, lengths[ragged[0]], width)
        widths.append(width)
        items = level.items
    return (items, (len(x), *widths)) if widths else None
