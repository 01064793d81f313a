"""Reductions over the axes of arrays, of integers, to other types and with weights."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import rowfold

from ..harness import FLOATS, Array, Bench, Peer, benchmark, verify

Axes = int | tuple[int, ...] | None

BYTES = {"cpu": 1 << 28, "cuda": 1 << 29}
IMAGES = (64, 256, 112, 112)
SAMPLES = 4

# The shape of one item, of which there are as many as make up BYTES. Their first axis is reduced.
MIDDLES = ((2, 1000), (3, 50_176), (8, 3), (20, 20), (64, 64), (100, 1000), (1000, 3))


def _channels_last(x: Array) -> Array:
    return x.reshape(len(x), *x.shape[2:], x.shape[1]).swapaxes(2, 3).swapaxes(1, 2)


# How to view the images, and the axes to reduce.
VIEWS: dict[str, tuple[Callable[[Array], Array], Axes]] = {
    "channels last, over (0, 2, 3)": (_channels_last, (0, 2, 3)),
    "channels last, over axis 2": (_channels_last, 2),
    "cropped, over everything": (lambda x: x[:, :, 1:-1, 1:-1], None),
    "7 x 7 maps, over (0, 2, 3)": (lambda x: x.reshape(-1, 256, 7, 7), (0, 2, 3)),
    "2 x 2 windows": (lambda x: x.reshape(-1, 56, 2, 56, 2), (2, 4)),
}

PARTS = {"everything": (1024, None), "rows of 16": (16, 1), "rows of 1024": (1024, 1)}
PARTS |= {"3 columns": (3, 0), "1024 columns": (1024, 0)}


def _array(bench: Bench, shape: tuple[int, ...], dtype: str = "float32", seed: int = 0) -> Array:
    kind = "normal" if "float" in dtype else "pixels"
    made = dtype if dtype in FLOATS else "float32"
    x = bench.data.matrix(kind, shape[0], math.prod(shape[1:]), made, seed)
    return (x if dtype == made else bench.data.cast(x, dtype)).reshape(shape)


def _filling(bench: Bench, item: tuple[int, ...], dtype: str = "float32", seed: int = 0) -> Array:
    """As many items as make up BYTES. Narrow types have as many elements as f16."""
    size = 8 if dtype.endswith("64") else 4 if dtype.endswith("32") else 2
    count = bench.size(BYTES[bench.case.device]) // size // math.prod(item)
    return _array(bench, (max(count, 1), *item), dtype, seed)


def _check(result: Array, name: str, x: Array, axes: Axes, **options: Any) -> None:
    """Some results are those of their own elements, copied to the host as one row."""
    reduced = range(x.ndim) if axes is None else np.atleast_1d(axes)
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    rng = np.random.default_rng(0)
    for _ in range(SAMPLES if kept else 1):
        place = {axis: int(rng.integers(x.shape[axis])) for axis in kept}
        index = tuple(place.get(axis, slice(None)) for axis in range(x.ndim))
        own = dict(options)
        if (weights := options.get("weights")) is not None:
            own["weights"] = verify.host(weights[index] if weights.ndim > 1 else weights).ravel()
        expected = getattr(rowfold, name)(
            verify.host(x[index]).ravel(), device="cpu:portable", **own
        )
        verify.same(result[tuple(place.values())] if kept else result, expected)


def _compare(
    bench: Bench, name: str, x: Array, axes: Axes, peer: Peer | float | None = None, **options: Any
) -> None:
    """The peer may be given as a target alone, for the method of the same name."""
    if not isinstance(peer, Peer):
        on_gpu = bench.case.device == "cuda"
        method = getattr(x, "amax" if on_gpu and name == "max" else name)
        peer = Peer(
            "PyTorch" if on_gpu else "NumPy",
            lambda: method(() if on_gpu and axes is None else axes),
            peer,
        )
    bench.compare(
        partial(getattr(rowfold, name), x, axes, **options, **bench.settings),
        lambda result: _check(result, name, x, axes, **options),
        peer,
        nbytes=x.nbytes,
    )


def _images(bench: Bench) -> Array:
    count = IMAGES[0] if bench.case.device == "cuda" else IMAGES[0] // 4
    return _array(bench, (max(bench.size(count), 1), *IMAGES[1:]))


@benchmark("cpu", "{name} over {axes} of images", name=("sum", "mean"), axes=(1, (0, 2, 3)))
@benchmark("cuda", "{name} over {axes} of images", name=("sum", "mean"), axes=(1, (0, 2, 3)))
def images(bench: Bench, name: str, axes: Axes) -> None:
    _compare(bench, name, _images(bench), axes, 0.9)


@benchmark("cpu", "sum of images, {view}", view=VIEWS)
@benchmark("cuda", "sum of images, {view}", view=VIEWS)
def views(bench: Bench, view: str) -> None:
    shape, axes = VIEWS[view]
    _compare(bench, "sum", shape(_images(bench)), axes)


@benchmark("cpu", "sum over the middle of n x {item[0]} x {item[1]}", item=MIDDLES)
@benchmark("cuda", "sum over the middle of n x {item[0]} x {item[1]}", item=MIDDLES)
def middle(bench: Bench, item: tuple[int, int]) -> None:
    _compare(bench, "sum", _filling(bench, item), 1, 0.9 if bench.case.device == "cpu" else None)


INTEGERS = "{name} of {part}, {dtype}"


@benchmark("cpu", INTEGERS, dtype=("uint8", "int32", "int64"), name=("sum", "max"), part=PARTS)
@benchmark("cuda", INTEGERS, dtype=("uint8", "int32", "int64"), name=("sum", "max"), part=PARTS)
def integers(bench: Bench, dtype: str, name: str, part: str) -> None:
    width, axis = PARTS[part]
    wanted = 0.8 if bench.case.device == "cpu" else 5 if (name, axis) == ("sum", None) else None
    _compare(
        bench, name, _filling(bench, (width,), dtype), axis, wanted if dtype == "uint8" else None
    )


HALVES = "sum of {over}, {dtype}, width {width}"


@benchmark("cuda", HALVES, dtype=["bfloat16"], over=["rows"], width=(8, 128, 512, 1001, 4096))
@benchmark("cuda", HALVES, dtype=["float16"], over=("rows", "columns"), width=[4096])
def halves(bench: Bench, dtype: str, over: str, width: int) -> None:
    _compare(
        bench,
        "sum",
        _filling(bench, (width,), dtype),
        int(over == "rows"),
        0.9 if over == "rows" else None,
    )


RESULTS = "sum of rows of 128, {types[0]} to {types[1]}"
CONVERSIONS = (
    ("float16", "float16"),
    ("float32", "float64"),
    ("float64", "float32"),
    ("int32", "int64"),
)


@benchmark("cpu", RESULTS, types=CONVERSIONS)
@benchmark("cuda", RESULTS, types=CONVERSIONS)
def result_types(bench: Bench, types: tuple[str, str]) -> None:
    x, dtype = _filling(bench, (128,), types[0]), getattr(bench.data.library, types[1])
    peer = Peer(
        "PyTorch" if bench.case.device == "cuda" else "NumPy", lambda: x.sum(1, dtype=dtype)
    )
    _compare(bench, "sum", x, 1, peer, dtype=types[1])


WEIGHTED = "weighted mean of {over}, {dtype}, width 512"


@benchmark("cpu", WEIGHTED, dtype=FLOATS, over=("everything", "rows", "columns"))
@benchmark("cuda", WEIGHTED, dtype=FLOATS, over=("everything", "rows", "columns"))
def weighted(bench: Bench, dtype: str, over: str) -> None:
    x, each = (_filling(bench, (512,), dtype, seed) for seed in (0, 1))
    axis = {"everything": None, "rows": 1, "columns": 0}[over]
    weights = abs(each if axis is None else each.reshape(-1)[: x.shape[axis]])
    spread = weights[:, None] if axis == 0 else weights
    if bench.case.device == "cuda":
        peer = Peer("PyTorch", lambda: (x * spread).sum(axis) / weights.sum())
    else:
        peer = Peer("NumPy", lambda: np.average(x, axis, weights))
    _compare(bench, "mean", x, axis, peer, weights=weights)


@benchmark(
    "cpu", "sum of CSC {over}, {each} entries a column", over=("columns", "rows"), each=(3, 1000)
)
def csc(bench: Bench, over: str, each: int) -> None:
    rows, cols, axis = 100_000, bench.size(10**7) // each, int(over == "rows")
    places = np.arange(each) * (rows // each) + bench.data.picks(cols * each, rows // each).reshape(
        cols, each
    )
    values = _array(bench, (cols, each), "float64").ravel()
    x = scipy.sparse.csc_matrix((values, places.ravel(), np.arange(cols + 1) * each), (rows, cols))
    bench.compare(
        lambda: rowfold.sum(x, axis, **bench.settings),
        lambda result: verify.reduction(result, rowfold.sum, x.tocsr(), axis),
        Peer("SciPy", lambda: x.sum(axis), target=0.5),
    )
