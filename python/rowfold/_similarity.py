"""Comparisons of rows: matching rows, all pairs, matches above a cut-off, and neighbours."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._base import Base, holding
from ._context import Settings, context_for, this_thread
from ._dispatch import must_leave_graph, operators_for, untraced
from ._filters import Filters, collect
from ._job import Job
from ._metrics import CODES, Metric, full_name
from ._operands import result_type
from ._places import NUMPY, NUMPY_MAKERS, Array

if TYPE_CHECKING:
    from typing_extensions import Unpack


def rows_of(x: Any) -> Any:
    """The array that PyTorch sees for an operand. A base with ids has only an empty one."""
    return x if type(x) is not Base else x._like if x._rows is None else x._rows


def has_ids(x: Any) -> bool:
    return type(x) is Base and x._rows is None


def metric_of(a: Any, b: Any, metric: Metric | None, packed: bool) -> str:
    """Its name in C. A base on either side brings its own."""
    for x in (b, a):
        if type(x) is Base:
            if (metric is not None and metric != x.metric) or (packed and not x.packed):
                wanted = full_name(metric or x.metric, packed)
                raise ValueError(f"the base was prepared for {x._metric}, not {wanted}")
            metric, packed = x.metric, x.packed
    return full_name("cosine" if metric is None else metric, packed)


def _compare(
    name: str,
    a: Any,
    b: Any,
    metric: str,
    settings: Settings,
    filters: Filters | None,
    *arguments: Any,
) -> Any:
    """Calls the method `name` of a Job, or of its like in `torch_ops`."""
    first, second = rows_of(a), rows_of(b)
    based = type(a) is Base or type(b) is Base
    named = based and (has_ids(a) or has_ids(b))
    if must_leave_graph(None if named else first, second):
        return untraced(_compare)(name, a, b, metric, settings, filters, *arguments)
    if operators := operators_for(first, second) or operators_for(second):
        job = operators.JobByIds if named else operators.RecordedJob
        return getattr(job(a, b, metric, settings, filters), name)(*arguments)
    if not based:
        return getattr(Job(a, b, metric, settings, filters), name)(*arguments)
    with holding(a, b):
        return getattr(Job(a, b, metric, settings, filters), name)(*arguments)


def _serve(base: Base, queries: Any, k: int, cutoff: float | None) -> tuple[Array, Array] | None:
    """What a Job would come to for plain NumPy queries, of which a server gets one at a time. None
    for anything else."""
    if base._place is not NUMPY or (a := _native.view(queries)) is None:
        return None
    with base._lock:
        if base._unbuilt is not None or (context := base._context).busy:
            return None
        b, shape = base._matrix, (a.rows, k)
        found, values = np.empty(shape, np.int64), np.empty(shape, result_type(a, b))
        this_thread.latest = context
        addresses = _native.address(found), _native.address(values)
        context.nearest(a, b, base._code, cutoff, None, k, None, 0, *addresses)
    return found, values


def _search(a: Any, b: Any, metric: Metric | None, cutoff: Any, k: int, settings: Settings) -> Any:
    """What a Job would come to for plain NumPy arrays: neighbours, or matches if `k` is 0. None for
    anything else."""
    if (
        type(a) is not np.ndarray
        or (b is not None and type(b) is not np.ndarray)
        or (cutoff is not None and type(cutoff) is not float)
        or must_leave_graph(a)
        or (code := CODES.get("cosine" if metric is None else metric)) is None
    ):
        return None
    return context_for(NUMPY, settings).search(a, b, code, cutoff, k, NUMPY_MAKERS)


def paired(
    a: Any,
    b: Any,
    metric: Metric = "sqeuclidean",
    *,
    packed: bool = False,
    out: Array | None = None,
    **settings: Unpack[Settings],
) -> Array:
    """Compares row i of `a` with row i of `b`. A single row meets every row of the other."""
    if b is None:
        raise TypeError("paired needs two inputs")
    return _compare("paired", a, b, metric_of(a, b, metric, packed), settings, None, out)


def pairs(
    a: Any,
    b: Any = None,
    metric: Metric | None = None,
    *,
    cutoff: Any = None,
    dense: bool = False,
    diagonal: float | None = None,
    allow: Any = None,
    within: Any = None,
    across: Any = None,
    packed: bool = False,
    out: Array | None = None,
    **settings: Unpack[Settings],
) -> Any:
    """The matrix of every row of `a` against every row of `b`, or of `a`. Cosine by default.

    With a `cutoff`, or one for each row of `a`: the arrays (i, j, value) of the pairs at least
    that near, by i, then j, and without `b` only i < j. With `dense` as well, the matrix with 0
    where a pair fails. `diagonal` is written on the diagonal of a matrix of `a` with itself.
    The filters, which need a cut-off, and `packed` are those of `nearest`.
    """
    least, filters = collect(b is None, cutoff, allow, within, across)
    plain = filters is None and out is None and diagonal is None and not (dense or packed)
    if plain and least is not None and (found := _search(a, b, metric, least, 0, settings)):
        return found
    job = a, b, metric_of(a, b, metric, packed), settings, filters
    if cutoff is None and filters is not None:
        raise ValueError("allow, within and across need a cutoff")
    if cutoff is None or dense:
        return _compare("pairs", *job, least, diagonal, out)
    if out is not None or diagonal is not None:
        raise ValueError("out and diagonal need a matrix: give dense=True with the cutoff")
    return _compare("matches", *job, least)


def groups(
    a: Any,
    cutoff: Any,
    metric: Metric | None = None,
    *,
    allow: Any = None,
    within: Any = None,
    across: Any = None,
    packed: bool = False,
    **settings: Unpack[Settings],
) -> Array:
    """For each row, the lowest row that a chain of matches leads to; -1 if it has no match."""
    least, filters = collect(True, cutoff, allow, within, across)
    return _compare("groups", a, None, metric_of(a, None, metric, packed), settings, filters, least)


def nearest(
    a: Any,
    b: Any = None,
    k: int = 10,
    metric: Metric | None = None,
    *,
    cutoff: Any = None,
    allow: Any = None,
    within: Any = None,
    across: Any = None,
    packed: bool = False,
    rows: Any = None,
    out: tuple[Array, Array] | None = None,
    **settings: Unpack[Settings],
) -> tuple[Array, Array]:
    """The `k` nearest rows of `b`, or other rows of `a`, for each row of `a`. Cosine by default.

    Gives (indices, values), nearest first, ties to the lower index, padded with -1 and NaN.
    `rows` asks for some rows of `a` only. With `packed`, each byte holds eight elements.

    Filters leave pairs out before they are ranked. `allow` is True or False for each row of `b`.
    `within` and `across` are a pair of arrays, with a key for each row of `a` and of `b`, or one
    array without `b`. Only equal keys meet `within`, and only different ones `across`.
    """
    least, filters = collect(b is None, cutoff, allow, within, across)
    found: tuple[Array, Array] | None = None
    plain = filters is None and rows is None and out is None and not packed
    if type(a) is np.ndarray and plain and type(k) is int and 0 < k < 2**31:
        if type(b) is not Base:
            found = _search(a, b, metric, least, k, settings)
        elif metric is None and not (settings or must_leave_graph(a)):
            found = _serve(b, a, k, least)
        if found is not None:
            return found
    job = a, b, metric_of(a, b, metric, packed), settings, filters
    general: tuple[Array, Array] = _compare("nearest", *job, k, least, rows, out)
    return general
