"""Reductions, paired and fill on the CPU, beside NumPy and plain SIMD loops in C."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import rowfold
from bench.harness import FLOATS, Array, Bench, Peer, Skip, benchmark, peer_library, verify

BYTES = 1 << 30
KIND_BYTES = 1 << 28  # each kind of data is a fresh copy, which takes longer to make than to read
NUMPY_SHARE = 8  # NumPy is timed on this part of the rows, which is still beyond any cache
READ_WIDTH = 1 << 14
DISTINCT = ("sum", "mean", "std", "norm", "max", "argmax")  # the others share their loops
FEW = ("sum", "std", "argmax")
KINDS = ("counts", "pixels", "mostly-zero", "centred", "duplicates")


def _matrix(
    bench: Bench, width: int, dtype: str, kind: str = "normal", size: int = BYTES, seed: int = 0
) -> Array:
    rows = max(bench.size(size) // np.dtype(dtype).itemsize // width, 2)
    return bench.data.matrix(kind, rows, width, dtype, seed)


def _plain_rows(bench: Bench, a: Array, b: Array = None) -> Array:
    out = np.empty(len(a), np.float32)
    loop = peer_library("plain_loops").plain_rows
    loop.restype = ctypes.c_bool
    addresses = [ctypes.c_void_p(None if x is None else x.ctypes.data) for x in (a, b, out)]
    rows, cols, threads = map(ctypes.c_int64, (*a.shape, bench.threads))
    if not loop(*addresses[:2], rows, cols, addresses[2], threads):
        raise Skip("its threads did not start")
    return out


def _plain_read(bench: Bench, x: Array, width: int) -> Peer:
    """Reads the same bytes once. The wanted share of its speed is for AVX-512."""
    floats = x.reshape(-1).view(np.uint8)[: x.nbytes // 4 * 4].view(np.float32)
    whole = floats[: len(floats) // READ_WIDTH * READ_WIDTH].reshape(-1, READ_WIDTH)
    share = 0.75 if width >= 128 else 0.4 if width >= 16 else None
    target = share if "cpu:avx512" in rowfold.devices() else None
    scale = len(floats) / whole.size
    return Peer("plain SIMD read", partial(_plain_rows, bench, whole), target, scale)


def _numpy(name: str, x: Array, axis: int | None) -> Peer:
    function: Any = np.linalg.norm if name == "norm" else getattr(np, name)
    part = x[: max(len(x) // NUMPY_SHARE, 1)]
    return Peer("NumPy", lambda: function(part, axis=axis), 1, len(x) / len(part))


def _reduction(bench: Bench, name: str, x: Array, axis: int | None) -> Callable[[], Array]:
    """Writes into one array, as a C caller would: fresh pages cost more than short rows do."""
    call = partial(getattr(rowfold, name), x, axis, **bench.settings)
    return call if axis is None else partial(call, out=call())


def _compare(bench: Bench, name: str, x: Array, axis: int | None, *peers: Peer) -> None:
    check = partial(verify.reduction, function=getattr(rowfold, name), x=x, axis=axis)
    bench.compare(_reduction(bench, name, x, axis), check, *peers, nbytes=x.nbytes)


def _paired(bench: Bench, a: Array, b: Array, metric: rowfold.Metric) -> Callable[[], Array]:
    call = partial(rowfold.paired, a, b, metric, **bench.settings)
    return partial(call, out=call())


@benchmark("cpu", "sum, float32, beside a plain loop, {over}", over=("whole", "rows of 512"))
def plain_sum(bench: Bench, over: str) -> None:
    x = _matrix(bench, READ_WIDTH if over == "whole" else 512, "float32")
    axis = None if over == "whole" else 1
    plain = Peer("plain SIMD loop", partial(_plain_rows, bench, x), target=0.85)
    numpy = Peer("NumPy", lambda: x.sum(axis), target=1, headline=axis == 1)
    _compare(bench, "sum", x, axis, plain, numpy)


@benchmark("cpu", "paired squared distances, float32, width 512")
def plain_paired(bench: Bench) -> None:
    a, b = (_matrix(bench, 512, "float32", size=BYTES // 2, seed=seed) for seed in (0, 1))
    rows = max(len(a) // NUMPY_SHARE, 1)
    bench.compare(
        _paired(bench, a, b, "sqeuclidean"),
        lambda result: verify.paired(result, a, b),
        Peer("plain SIMD loop", partial(_plain_rows, bench, a, b), target=0.85),
        Peer("NumPy", lambda: ((a[:rows] - b[:rows]) ** 2).sum(1), 1, len(a) / rows),
        nbytes=2 * a.nbytes,
    )


@benchmark("cpu", "{name} of everything, {dtype}", dtype=["float32"], name=DISTINCT[2:])
@benchmark("cpu", "{name} of everything, {dtype}", dtype=["float64"], name=FEW)
def whole(bench: Bench, dtype: str, name: str) -> None:
    x = _matrix(bench, READ_WIDTH, dtype)
    _compare(bench, name, x, None, _plain_read(bench, x, x.size), _numpy(name, x, None))


ROWS = "{name} of rows, {dtype}, width {width}"


@benchmark("cpu", ROWS, dtype=["float32"], width=(3, 1 << 20), name=FEW)
@benchmark("cpu", ROWS, dtype=FLOATS, width=(17, 361), name=FEW)
@benchmark("cpu", ROWS, dtype=FLOATS, width=[128], name=(*FEW, "norm", "max"))
@benchmark("cpu", ROWS, dtype=FLOATS, width=[16], name=DISTINCT)
def rows(bench: Bench, dtype: str, width: int, name: str) -> None:
    x = _matrix(bench, width, dtype)
    _compare(bench, name, x, 1, _plain_read(bench, x, width), _numpy(name, x, 1))


@benchmark("cpu", ROWS, dtype=["float32"], width=[1], name=FEW)
def single_elements(bench: Bench, dtype: str, width: int, name: str) -> None:
    """Writing the results is most of the work, so NumPy too writes into one array."""
    x = _matrix(bench, width, dtype, size=BYTES // 4)
    part = x[: max(len(x) // NUMPY_SHARE, 1)]
    call = partial(getattr(np, name), part, axis=1)
    _compare(bench, name, x, 1, Peer("NumPy", partial(call, out=call()), 1, len(x) / len(part)))


@benchmark("cpu", "sum of {over}, float16, width 128", over=("rows", "columns"))
def half_precision(bench: Bench, over: str) -> None:
    x, axis = (
        _matrix(bench, 128, "float32", size=BYTES // 2).astype(np.float16),
        int(over == "rows"),
    )
    read = _plain_read(bench, x, width=0)  # no share is asked: a byte holds twice the work
    _compare(bench, "sum", x, axis, read, _numpy("sum", x, axis))


COLUMNS = "{name} of columns, {dtype}, width {width}"


@benchmark("cpu", COLUMNS, dtype=["float32"], width=[128], name=["std"])
@benchmark("cpu", COLUMNS, dtype=FLOATS, width=(16, 4096), name=FEW)
def columns(bench: Bench, dtype: str, width: int, name: str) -> None:
    x = _matrix(bench, width, dtype)
    _compare(bench, name, x, 0, _plain_read(bench, x, width), _numpy(name, x, 0))


@benchmark("cpu", "sum of ragged segments, {dtype}", dtype=FLOATS)
def ragged(bench: Bench, dtype: str) -> None:
    x = _matrix(bench, READ_WIDTH, dtype)
    offsets = bench.data.skewed_offsets(x.size)
    starts = np.minimum(offsets[:-1], x.size - 1)
    bench.compare(
        lambda: rowfold.sum(x, offsets=offsets, **bench.settings),
        lambda result: verify.reduction(result, rowfold.sum, x, offsets=offsets),
        Peer("NumPy", lambda: np.add.reduceat(x.reshape(-1), starts), target=1),
        nbytes=x.nbytes,
    )


@benchmark("cpu", "sum of CSR {over}, float32", over=("rows", "columns"))
def sparse(bench: Bench, over: str) -> None:
    x, axis = bench.data.zipf(bench.size(50_000)), int(over == "rows")
    bench.compare(
        _reduction(bench, "sum", x, axis),
        lambda result: verify.reduction(result, rowfold.sum, x, axis),
        Peer("SciPy", lambda: x.sum(axis)),
    )


@benchmark("cpu", "fill, float32, width 361")
def fill(bench: Bench) -> None:
    out = bench.data.empty((bench.size(BYTES) // 4 // 361, 361))
    row = np.arange(361, dtype=np.float32)
    bench.compare(
        lambda: rowfold.fill(out.shape, dtype=out.dtype, out=out, **bench.settings),
        verify.fill,
        Peer("NumPy", lambda: np.copyto(out, row), target=1),
        nbytes=out.nbytes,
    )


@benchmark("cpu", "sum, std and dot of {kind} rows, {dtype}, width 128", dtype=FLOATS, kind=KINDS)
def ordinary_data(bench: Bench, dtype: str, kind: str) -> None:
    """These tie, cancel or give exact zeros, which a bound alone never settles."""

    def all_three(x: Array) -> Callable[[], list[Array]]:
        calls = [_reduction(bench, name, x, 1) for name in ("sum", "std")]
        calls.append(_paired(bench, x[: len(x) // 2], x[len(x) // 2 :], "dot"))
        return lambda: [call() for call in calls]

    def check(results: list[Array]) -> None:
        verify.reduction(results[0], rowfold.sum, x, 1)
        verify.reduction(results[1], rowfold.std, x, 1)
        verify.paired(results[2], x[: len(x) // 2], x[len(x) // 2 :], "dot")

    x, normal = (_matrix(bench, 128, dtype, k, KIND_BYTES) for k in (kind, "normal"))
    peer = Peer("rowfold on normal data", all_three(normal), target=1 / 3)
    bench.compare(all_three(x), check, peer, nbytes=3 * x.nbytes)


WORST = "{name} of the worst rows, {dtype}, width {width}"


@benchmark("cpu", WORST, dtype=["float64"], width=[4096], name=["std"])
@benchmark("cpu", WORST, dtype=FLOATS, width=(128, 4096), name=["sum"])
def worst_data(bench: Bench, dtype: str, width: int, name: str) -> None:
    """Values of every size followed by their negatives: every result takes the exact path."""
    x, normal = (_matrix(bench, width, dtype, k, KIND_BYTES // 2) for k in ("wide", "normal"))
    target = 1 / 20 if name == "sum" and width >= 4096 else None
    peer = Peer("rowfold on normal data", _reduction(bench, name, normal, 1), target)
    _compare(bench, name, x, 1, peer)
