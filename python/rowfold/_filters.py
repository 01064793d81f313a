"""What leaves pairs out of a search: `allow`, `within`, `across`, and a cut-off for each row."""

from typing import Any, NamedTuple

import numpy as np

from ._dispatch import place_of
from ._places import NUMPY, Array, Place, Shape, Sparse, is_integer, type_name


class Filters(NamedTuple):
    """The arrays of an rf_filters, in its order. Each may be None."""

    allow: Any = None
    within_a: Any = None
    within_b: Any = None
    across_a: Any = None
    across_b: Any = None
    cutoffs: Any = None


def _pair(keys: Any, name: str, alone: bool) -> tuple[Any, Any]:
    if keys is None or alone:
        return keys, None
    if not isinstance(keys, tuple | list) or len(keys) != 2 or keys[0] is None or keys[1] is None:
        raise TypeError(f"with b, {name} must be a pair: (the keys of a, the keys of b)")
    return keys[0], keys[1]


def collect(
    alone: bool, cutoff: Any, allow: Any, within: Any, across: Any
) -> tuple[float | None, Filters | None]:
    """The one cut-off and the filters, from a call's keywords. `alone` says that it has no `b`."""
    if cutoff is None and allow is None and within is None and across is None:
        return None, None
    number = isinstance(cutoff, (int, float))  # torch.compile cannot ask a variable one for ndim
    each = not number and (isinstance(cutoff, tuple | list) or getattr(cutoff, "ndim", 0) > 0)
    if not each and allow is None and within is None and across is None:
        return cutoff, None
    keys = *_pair(within, "within", alone), *_pair(across, "across", alone)
    return (None, Filters(allow, *keys, cutoff)) if each else (cutoff, Filters(allow, *keys))


def _vector(x: Any, name: str) -> Array:
    x = place_of(x).take(x)
    if type(x) is Sparse or len(x.shape) != 1:
        raise ValueError(f"{name} must be 1-D, not of shape {tuple(x.shape)}")
    return x


def _flags(allow: Any) -> Array:
    allow = _vector(allow, "allow")
    if type_name(allow.dtype) != "bool" and ((allow != 0) & (allow != 1)).any():
        raise ValueError("allow must be True or False for each row, and not a list of rows")
    return allow


def _numbered(sides: list[Any], name: str) -> list[Array]:
    """Keys of any kind, such as text, as integers that are equal where they are."""
    numbers: dict[object, int] = {}
    items = (side.tolist() if hasattr(side, "tolist") else side for side in sides)
    found = [np.array([numbers.setdefault(key, len(numbers)) for key in side]) for side in items]
    for key in numbers:
        if key is None or (key == key) is not True:  # NaN and pandas' NA
            raise ValueError(f"{name} has a missing key, {key}: give such rows a key")
    return found


def _keys(first: Any, second: Any, name: str) -> tuple[Array | None, Array | None]:
    sides = [x for x in (first, second) if x is not None]
    shaped: list[Array] = [
        np.asarray(x) if place_of(x) is NUMPY else place_of(x).take(x) for x in sides
    ]
    if any(len(x.shape) != 1 for x in shaped):
        raise ValueError(f"{name} takes a 1-D array of keys for a, and one for b if there is a b")
    types = {type_name(x.dtype) for x in shaped}
    whole = all(is_integer(each) or each == "bool" for each in types)
    if not whole or ("uint64" in types and len(types) > 1):
        lists = [x if type(x) is list else y for x, y in zip(sides, shaped, strict=True)]
        shaped = _numbered(lists, name)
    of_a, of_b, *_ = *shaped, None, None
    return of_a, of_b


def checked(filters: Filters) -> Filters:
    """The same as arrays of numbers, each in the library that it came in or in NumPy."""
    return Filters(
        None if filters.allow is None else _flags(filters.allow),
        *_keys(filters.within_a, filters.within_b, "within"),
        *_keys(filters.across_a, filters.across_b, "across"),
        None if filters.cutoffs is None else _vector(filters.cutoffs, "cutoff"),
    )


# For each array: its keyword, its type in C, and whether it goes with the rows of a or of b.
_FORMS = (
    ("allow", "bool", 1),
    ("within", "int64", 0),
    ("within", "int64", 1),
    ("across", "int64", 0),
    ("across", "int64", 1),
    ("cutoff", "float64", 0),
)


def placed(filters: Filters, place: Place, rows: Shape) -> Filters:
    """The same as C reads them, for matrices in `place` that have these numbers of rows."""
    arrays = []
    for x, (name, dtype, side) in zip(checked(filters), _FORMS, strict=True):
        if x is not None and len(x) != rows[side]:
            raise ValueError(f"{name} has {len(x)} items, but {'ab'[side]} has {rows[side]} rows")
        movable = x is None or place_of(x) is place or place_of(x).ordinal is None
        arrays.append(None if x is None else place.array(x if movable else x.tolist(), dtype))
    return Filters(*arrays)
