"""The nine reductions and the prefix sum, and the choice of a way to each."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import _folds
from ._context import SETTING_NAMES, Settings, context_for
from ._dispatch import is_loaded, must_leave_graph, operators_for, place_of, untraced
from ._folds import CODES, Axis, whole_ddof
from ._places import NUMPY, Array

if TYPE_CHECKING:
    from typing_extensions import Unpack


class ScanOptions(Settings, total=False):
    """Keywords that `cumsum` and every reduction take."""

    block: int | None  # each so many elements, in row-major order, are a segment
    offsets: Any  # n + 1 positions in that order, for n ragged segments
    skip_nan: bool
    dtype: Any  # what the exact result is rounded to
    out: Array | None


class Options(ScanOptions, total=False):
    """Keywords that every reduction takes."""

    by: Any  # a key for each place along `axis`, which is then 0 by default; -1 leaves it out
    num_groups: int | None  # by default, the highest key + 1
    keepdims: bool


class MeanOptions(Options, total=False):
    weights: Any  # along `axis`, or with the shape of x


def _reduce(name: str, x: Any, axis: Axis, ddof: float, mask: bool, options: Options) -> Array:
    if type(x) is not np.ndarray and (operators := operators_for(x, options.get("weights"))):
        return operators.reduce(name, x, axis, ddof, mask, **options)
    if is_loaded("torch._dynamo") and must_leave_graph(x):
        return untraced(_reduce)(name, x, axis, ddof, mask, options)
    place = NUMPY if type(x) is np.ndarray else place_of(x)
    simple = not mask and (not options or options.keys() <= SETTING_NAMES)
    if simple and (source := place.view_plain(x)) is not None:
        whole_number = whole_ddof(ddof) if ddof else 0
        result = context_for(place, options).reduce_axis(
            source, x.ndim, CODES[name], axis, whole_number, place.makers, place.address
        )
        if result is not None:
            return result if place is not NUMPY or result.ndim else result[()]
    return _folds.reduce(name, x, axis, ddof, mask, **options)


def sum(x: Any, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The sum of everything, along `axis`, of each `block`, between `offsets`, or `by` key."""
    return _reduce("sum", x, axis, 0, False, options)


def mean(x: Any, axis: Axis = None, **options: Unpack[MeanOptions]) -> Array:
    """The mean, or with `weights` sum(w * x) / sum(w); NaN of nothing."""
    return _reduce("mean", x, axis, 0, False, options)


def var(x: Any, axis: Axis = None, *, ddof: float = 0, **options: Unpack[Options]) -> Array:
    """The sum of squared deviations from the mean, divided by n - ddof, a whole number."""
    return _reduce("var", x, axis, ddof, False, options)


def std(x: Any, axis: Axis = None, *, ddof: float = 0, **options: Unpack[Options]) -> Array:
    """The square root of the unrounded variance."""
    return _reduce("std", x, axis, ddof, False, options)


def norm(x: Any, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The Euclidean norm."""
    return _reduce("norm", x, axis, 0, False, options)


def min(x: Any, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The first NaN if there is one, else the first least element; NaN of nothing."""
    return _reduce("min", x, axis, 0, False, options)


def max(x: Any, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The first NaN if there is one, else the first greatest element; NaN of nothing."""
    return _reduce("max", x, axis, 0, False, options)


def argmin(x: Any, axis: Axis = None, *, mask: bool = False, **options: Unpack[Options]) -> Array:
    """The index of `min`, or -1. With `mask`, x with every other element zero."""
    return _reduce("argmin", x, axis, 0, mask, options)


def argmax(x: Any, axis: Axis = None, *, mask: bool = False, **options: Unpack[Options]) -> Array:
    """The index of `max`, or -1. With `mask`, x with every other element zero."""
    return _reduce("argmax", x, axis, 0, mask, options)


def cumsum(
    x: Any, axis: int | None = None, *, exclusive: bool = False, **options: Unpack[ScanOptions]
) -> Array:
    """For each element, the `sum` of its segment up to it; `exclusive`, without it.

    Along an `axis` the result has the shape of x. Otherwise it is flat.
    """
    if operators := operators_for(x):
        return operators.cumsum(x, axis, exclusive, **options)
    compute = untraced(_folds.cumsum) if must_leave_graph(x) else _folds.cumsum
    return compute(x, axis, exclusive, **options)
