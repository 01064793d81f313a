"""The host side of the kernels in cuda/: functions of CuPy arrays, right unless given a fault."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .data import Array

SOURCES = Path(__file__).parent / "cuda"
THREADS, WARPS, SIDE = 128, 4, 16
MOST_THREADS, MOST_BLOCKS_IN_Y = 1024, 65535


def code_of(fault: str) -> int:
    """FNV-1a, as in cuda/common.cuh."""
    code = 2166136261
    for byte in fault.encode():
        code = (code ^ byte) * 16777619 % 2**32
    return code >> 1


def source() -> str:
    paths = [SOURCES / "common.cuh", *sorted(SOURCES.glob("*.cu"))]
    return "".join(path.read_text() for path in paths).replace('#include "common.cuh"', "")


def library() -> Any:
    import cupy

    return cupy


@functools.cache
def module() -> Any:
    return library().RawModule(code=source(), options=("--std=c++17",))


def zeros(*shape: int) -> Array:
    """With the spare element that takes a kernel's stray writes."""
    return library().zeros(int(np.prod(shape)) + 1, np.float32)[:-1].reshape(shape)


def ceil_div(n: int, d: int) -> int:
    return -(-n // d)


def blocks(n: int, each: int, fault: str) -> int:
    return n // each if fault == "grid_rounded_down" else ceil_div(n, each)


def launch(
    name: str,
    grid: tuple[int, ...],
    block: tuple[int, ...],
    inputs: Sequence[Array],
    out: Array,
    sizes: Sequence[int],
    fault: str,
) -> Array:
    """Returns `out`. A launch that CUDA would refuse does nothing, as when nobody checks."""
    if min(grid) > 0 and max(grid[1:], default=1) <= MOST_BLOCKS_IN_Y and block[0] <= MOST_THREADS:
        arrays = [library().ascontiguousarray(x, np.float32) for x in inputs]
        a, b = arrays[0], arrays[-1]
        numbers = (a.size, b.size, out.size, *(*sizes, 0)[:3], code_of(fault))
        module().get_function(name)(grid, block, (a, b, out, *map(np.int32, numbers)))
    return out


def block_per_row(name: str, *inputs: Array, fault: str) -> Array:
    rows, cols = inputs[0].shape
    count, threads = rows, THREADS
    if fault == "block_as_wide_as_row":
        threads = max(32, 1 << (cols - 1).bit_length())
    elif fault == "block_not_a_power_of_two":
        threads = 96
    elif fault == "grid_capped_at_65535":
        count = min(rows, 65535)
    elif fault == "grid_and_block_swapped":
        count, threads = threads, ceil_div(rows, 32) * 32
    return launch(name, (count,), (threads,), inputs, zeros(rows), (rows, cols), fault)


def warp_per_row(name: str, *inputs: Array, fault: str) -> Array:
    rows, cols = inputs[0].shape
    grid = (blocks(rows, THREADS if fault == "grid_sized_for_threads" else WARPS, fault),)
    return launch(name, grid, (THREADS,), inputs, zeros(rows), (rows, cols), fault)


def tree_sum(x: Array, fault: str) -> Array:
    return block_per_row("tree_sum", x, fault=fault)


def vector_sum(x: Array, fault: str) -> Array:
    if fault == "asserts_multiple_of_four" and x.shape[1] % 4:
        raise ValueError("the width must be a multiple of 4")
    return block_per_row("vector_sum", x, fault=fault)


def warp_mean(x: Array, fault: str) -> Array:
    return warp_per_row("warp_mean", x, fault=fault)


def warp_mean_f16(x: Array, fault: str) -> Array:
    return warp_mean(x, fault).astype(np.float16)


def column_sum(x: Array, fault: str) -> Array:
    rows, cols = x.shape
    out = zeros(rows if fault == "result_sized_by_rows" else cols)
    grid = blocks(cols, 32, fault), min(ceil_div(rows, 64), 8)
    for _ in range(2 if fault == "not_cleared_after_warm_up" else 1):
        launch("column_sum", grid, (32, 4), [x], out, x.shape, fault)
    return out


def total(x: Array, fault: str) -> Array:
    size = x.shape[1] if fault == "size_is_one_row" else x.size
    count = min(blocks(size, 2 * THREADS, fault), 200)
    partial = zeros(max(count, 1))
    launch("total_first_pass", (count,), (THREADS,), [x], partial, (1, size), fault)
    if fault == "second_pass_missing":
        return partial[:1].reshape(())
    out = launch("total_second_pass", (1,), (THREADS,), [partial], zeros(1), (1, count), fault)
    return out.reshape(())


def two_pass_var(x: Array, fault: str) -> Array:
    return block_per_row("two_pass_var", x, fault=fault)


def welford_std(x: Array, fault: str) -> Array:
    return warp_per_row("welford_std", x, fault=fault)


def persistent_norm(x: Array, fault: str) -> Array:
    return launch("persistent_norm", (132,), (THREADS,), [x], zeros(len(x)), x.shape, fault)


def tree_max(x: Array, fault: str) -> Array:
    return block_per_row("tree_max", x, fault=fault)


def column_min(x: Array, fault: str) -> Array:
    grid = (blocks(x.shape[1], THREADS, fault),)
    return launch("column_min", grid, (THREADS,), [x], zeros(x.shape[1]), x.shape, fault)


def warp_argmax(x: Array, fault: str) -> Array:
    return warp_per_row("warp_argmax", x, fault=fault).astype(np.int64)


def tile_scan(x: Array, fault: str) -> Array:
    out = launch("tile_scan", (len(x),), (THREADS,), [x], zeros(*x.shape), x.shape, fault)
    if fault == "copies_elements_not_bytes":
        out.reshape(-1)[x.size // 4 :] = 0
    return out


def shuffle_scan(x: Array, fault: str) -> Array:
    count = len(x) * ceil_div(x.shape[1], THREADS)
    totals = launch("tile_totals", (count,), (THREADS,), [x], zeros(count), x.shape, fault)
    out = zeros(*x.shape)
    return launch("shuffle_scan", (count,), (THREADS,), [x, totals], out, x.shape, fault)


def paired_sqeuclidean(a: Array, b: Array, fault: str) -> Array:
    return block_per_row("paired_sqeuclidean", a, b, fault=fault)


def paired_cosine(a: Array, b: Array, fault: str) -> Array:
    return warp_per_row("paired_cosine", a, b, fault=fault)


def thread_per_entry(name: str, a: Array, b: Array, cols: int, fault: str) -> Array:
    rows, depth = a.shape
    grid = blocks(cols, SIDE, fault), blocks(rows, SIDE, fault)
    grid = grid[::-1] if fault == "grid_axes_swapped" else grid
    block = (64 * 64,) if fault == "too_many_threads" else (SIDE, SIDE)
    return launch(name, grid, block, [a, b], zeros(rows, cols), (rows, cols, depth), fault)


def pairs_euclidean(a: Array, b: Array, fault: str) -> Array:
    return thread_per_entry("pairs_euclidean", a, b, len(b), fault)


def pairs_manhattan(a: Array, b: Array, fault: str) -> Array:
    if fault == "operands_swapped":
        a, b = b, a
    out = zeros(len(a), len(b))
    grid, sizes = (blocks(out.size, THREADS, fault),), (*out.shape, a.shape[1])
    return launch("pairs_manhattan", grid, (THREADS,), [a, b], out, sizes, fault)


def naive_matmul(a: Array, b: Array, fault: str) -> Array:
    return thread_per_entry("naive_matmul", a, b, b.shape[1], fault)


def tiled_matmul(a: Array, b: Array, fault: str) -> Array:
    return thread_per_entry("tiled_matmul", a, b, b.shape[1], fault)


def split_matmul(a: Array, b: Array, fault: str) -> Array:
    (rows, depth), cols = a.shape, b.shape[1]
    grid = ceil_div(cols, 32), ceil_div(rows, 16), min(ceil_div(depth, 64), 4)
    out = zeros(rows, cols)
    for _ in range(2 if fault == "not_cleared_after_warm_up" else 1):
        launch("split_matmul", grid, (16, 8), [a, b], out, (rows, cols, depth), fault)
    return out.astype(np.float16)
