"""Lists, data frames and unusual NumPy arrays become plain arrays, with no number changed.

NumPy and pandas would round large integers that stand among floats, and drop masks, in silence.
"""

import array
import math
import os
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from ._list_columns import flattened, refuse_null, refuse_ragged

NDArray: TypeAlias = np.ndarray[Any, Any]

EXACT_INTEGERS = 2.0**53  # a double holds every integer up to this
NUMBERS = frozenset({float, int, bool})
ROWS = (list, tuple, np.ndarray)  # what a cell may hold


def as_array(x: Any) -> NDArray:
    """An aligned array in native byte order: `x` itself if it is one, and never of objects."""
    if type(x) is not np.ndarray:
        x = _convert(x)
    if x.dtype.kind == "O":
        return _from_objects(x)
    if x.dtype.kind == "f" and x.itemsize > 8:
        return _from_long_doubles(x)
    plain: NDArray = x if x.flags.aligned and x.dtype.isnative else _in_native_order(x)
    return plain


def _in_native_order(x: NDArray) -> NDArray:
    return x.astype(x.dtype.newbyteorder("="))


def _convert(x: Any) -> NDArray:
    if isinstance(x, np.ma.MaskedArray):
        _refuse_mask()
    if isinstance(x, str | os.PathLike):
        raise TypeError(
            f"cannot read {x!r:.80} as an array: only the command opens data files, and an option "
            "may need its keyword"
        )
    if _is_list(x):
        return _from_list(x)
    if (lists := flattened(x)) is not None:
        items, shape = as_array(lists[0]), lists[1]
        return items.reshape(shape + items.shape[1:])
    if hasattr(x, "collect_schema") and not hasattr(x, "get_columns"):
        raise TypeError("cannot read a lazy frame: collect it first")
    if (columns := _columns(x)) is not None:
        return _from_columns(columns, len(x))
    if (column := _without_nulls(x)) is not None:
        return column
    if hasattr(x, "__dlpack__") and not hasattr(x, "__array__"):
        return np.from_dlpack(x)
    return np.asarray(x)


def _refuse_mask() -> NoReturn:
    raise TypeError("a masked array would lose its mask: use .filled(nan) and skip_nan")


def _refuse_integer(value: int) -> NoReturn:
    raise ValueError(
        f"the integer {value} is beyond 2^53, and float64 would round it: keep such integers in "
        "an int64 or uint64 array of their own, or convert them to floats yourself"
    )


def _from_long_doubles(x: NDArray) -> NDArray:
    with np.errstate(over="ignore", under="ignore"):
        doubles = x.astype(np.float64)
    if (changed := (doubles != x) & ~np.isnan(x)).any():
        raise ValueError(
            f"the long double {x[changed][0]!s} does not fit float64, whose precision is 2^53: "
            "convert it yourself"
        )
    return doubles


def _as_doubles(x: NDArray) -> NDArray:
    doubles = x.astype(np.float64)
    if x.dtype.kind in "iu":
        large = np.abs(doubles) >= EXACT_INTEGERS
        past_type = doubles[large] >= float(np.iinfo(x.dtype).max)
        changed = np.where(past_type, 0, doubles[large]).astype(x.dtype) != x[large]
        if changed.any():
            _refuse_integer(x[large][changed][0])
    return doubles


# ---- Lists ----


def _is_list(x: Any) -> bool:
    """A sequence whose items each have a type of their own."""
    return isinstance(x, Sequence) and not isinstance(
        x, str | bytes | bytearray | memoryview | array.array
    )


def _with_plain_rows(x: Sequence[Any]) -> Any:
    """`x`, with each array or column in it, at any depth, passed through `as_array`."""
    if NUMBERS.issuperset(map(type, x)):
        return x
    return [
        _with_plain_rows(item)
        if _is_list(item)
        else as_array(item)
        if hasattr(item, "__array__") and not isinstance(item, np.generic)
        else item
        for item in x
    ]


def _may_be_rounded(x: NDArray) -> bool:
    return x.dtype == np.float64 and bool((np.abs(x) >= EXACT_INTEGERS).any())


def _from_list(x: Sequence[Any]) -> NDArray:
    x = _with_plain_rows(x)
    numbers = np.asarray(x)
    return np.array(x, object) if _may_be_rounded(numbers) else numbers


def _check_integers(items: Iterable[object]) -> None:
    for item in items:
        if isinstance(item, dict):  # a row of a column of structs
            _check_integers(item.values())
        elif isinstance(item, int) and (item.bit_length() > 1023 or float(item) != item):
            _refuse_integer(item)


def _from_rows(rows: list[Any]) -> NDArray:
    for position, row in enumerate(rows):
        if not isinstance(row, ROWS) or getattr(row, "ndim", 1) == 0:
            return _from_cells_without_list(rows, position)
        if len(row) != len(rows[0]):
            refuse_ragged(position, len(row), len(rows[0]))
    if set(map(type, rows)) == {np.ndarray} and len({row.dtype for row in rows}) == 1:
        return as_array(np.array(rows))
    return as_array(rows)


def _from_cells_without_list(cells: list[Any], position: int) -> NDArray:
    """Arrays with no axis are numbers. Anything else, such as None or NaN, stands for a null."""
    if any(getattr(cell, "ndim", 1) for cell in cells if isinstance(cell, ROWS)):
        refuse_null(position)
    return as_array(cells)


def _from_objects(x: NDArray) -> NDArray:
    """Python's numbers, or rows in the cells of a column."""
    items = x.ravel().tolist()
    if any(issubclass(kind, ROWS) for kind in set(map(type, items))):
        rows = _from_rows(items)
        return rows.reshape(x.shape + rows.shape[1:])
    for item in items:
        if not isinstance(item, int | float | np.integer | np.floating | np.bool_):
            raise TypeError(f"cannot read {type(item).__name__}: use floats, integers or booleans")
    numbers = [item.item() if isinstance(item, np.generic) else item for item in items]
    integers = [number for number in numbers if isinstance(number, int)]
    if integers and len(integers) == len(numbers):
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(integers) and max(integers) <= np.iinfo(dtype).max:
                return np.array(integers, dtype).reshape(x.shape)
    _check_integers(integers)
    exact = [float(number) if isinstance(number, int) else number for number in numbers]
    return as_array(np.array(exact)).reshape(x.shape)


# ---- Frames and columns: those of pandas, Arrow and Polars, known by their methods ----


def _columns(x: Any) -> list[Any] | None:
    """None for what is not a table, or is one that holds a single NumPy array."""
    if hasattr(x, "iloc") and x.ndim == 2:
        kinds = set(x.dtypes)
        if len(kinds) == 1 and isinstance(kind := kinds.pop(), np.dtype) and kind.kind != "O":
            return None
        return [column for _, column in x.items()]
    if hasattr(x, "num_columns"):
        return list(x.columns)
    if not hasattr(x, "get_columns"):
        return None
    columns: list[Any] = x.get_columns()
    kinds = {str(column.dtype) for column in columns}
    plain = kinds in ({"Float32"}, {"Float64"})  # Polars gives a view if they lie side by side
    return None if plain else columns


def _values(column: Any) -> NDArray:
    """Polars would turn integers of 128 bits into floats."""
    wide = str(getattr(column, "dtype", "")) in ("Int128", "UInt128")
    return np.array(column.to_list(), object) if wide else np.asarray(column)


def _without_nulls(x: Any) -> NDArray | None:
    """A column with NaN for each missing value; None for what is not a column."""
    for is_null, drop in (("isna", "dropna"), ("is_null", "drop_null"), ("is_null", "drop_nulls")):
        if hasattr(x, is_null) and hasattr(x, drop):
            break
    else:
        return None
    if getattr(x, "ndim", 1) != 1 or (
        isinstance(getattr(x, "dtype", 0), np.dtype) and x.dtype != "O"
    ):
        return None
    nulls = getattr(x, "null_count", None)  # where it is known, no mask need be made
    whole = (nulls() if callable(nulls) else nulls) == 0
    missing = np.zeros(0, bool) if whole else np.asarray(getattr(x, is_null)())
    values = _values(getattr(x, drop)() if missing.any() else x)
    if missing.any() and values.size and isinstance(values.flat[0], ROWS):
        refuse_null(int(missing.argmax()))
    present = as_array(values)
    if values.ndim > 1 and _may_be_rounded(present):  # the fields of structs may be floats by now
        rows = getattr(x, drop)()
        rows = rows.to_pylist() if hasattr(rows, "to_pylist") else rows.to_list()
        _check_integers(np.array(rows, object).flat)
    if not missing.any() or present.dtype.kind not in "biuf":
        return present
    if present.dtype.kind != "f":
        present = _as_doubles(present)
    column = np.full(missing.shape + present.shape[1:], np.nan, present.dtype)
    column[~missing] = present
    return column


def _from_column(column: Any, position: int) -> NDArray:
    try:
        values = as_array(column)
    except TypeError as error:
        raise TypeError(f"{error} (in column {position})") from None
    if values.dtype.kind not in "biuf":
        raise TypeError(f"cannot read {values.dtype} in column {position}: use numbers only")
    return values


def _from_columns(columns: list[Any], rows: int) -> NDArray:
    arrays = [_from_column(column, position) for position, column in enumerate(columns)]
    if not arrays:
        return np.empty((rows, 0))
    kinds = {column.dtype.kind for column in arrays}
    if kinds != {"f"} and np.result_type(*{column.dtype for column in arrays}).kind == "f":
        if "f" not in kinds and all((column >= 0).all() for column in arrays):
            arrays = [column.astype(np.uint64) for column in arrays]
        elif "f" not in kinds and all((column < 2.0**63).all() for column in arrays):
            arrays = [column.astype(np.int64) for column in arrays]
        else:
            arrays = [_as_doubles(column) for column in arrays]
    blocks = [column.reshape(rows, math.prod(column.shape[1:])) for column in arrays]
    if len(blocks) == 1:
        return blocks[0]
    if any(block.shape[1] > 1 for block in blocks):  # lists lie row by row
        return np.concatenate(blocks, axis=1)
    return np.concatenate([block.T for block in blocks]).T
