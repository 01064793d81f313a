# mypy: allow-untyped-defs, allow-untyped-decorators, allow-untyped-calls
"""Triton kernels on PyTorch tensors, right unless given a fault.

No argument is specialised, so a kernel compiles once for each type. `load` and `store` check their
bounds, so that no fault can touch memory that is not its own.
"""

from typing import Any

import torch
import triton
import triton.language as tl

from .data import Array, Shape
from .kernels import blocks, ceil_div, code_of

ROWS, WIDTH = tl.constexpr(8), tl.constexpr(256)  # a program's tile in a sum or a scan
SIDE, STEP, GROUP = tl.constexpr(64), tl.constexpr(32), tl.constexpr(4)  # and in a product
LEFTOVER = 0.7316  # stands for what `torch.empty` holds

kernel = triton.jit(do_not_specialize=["rows", "cols", "depth", "fault"])
bug = triton.constexpr_function(code_of)


@triton.jit
def load(pointer, size, index, mask):
    return tl.load(pointer + index, mask & (index >= 0) & (index < size), other=0.0)


@triton.jit
def store(pointer, size, index, value, mask):
    tl.store(pointer + index, value, mask & (index >= 0) & (index < size))


@kernel
def _sum(x, out, rows, cols, depth, fault):
    first_row = tl.program_id(0) * tl.where(fault == bug("program_id_not_scaled"), 1, ROWS)
    row = first_row + tl.arange(0, ROWS)
    stride = tl.where(fault == bug("stride_is_block_size"), WIDTH, cols)
    end = tl.where(fault == bug("one_block_only"), 1, cols)
    limit = tl.where(fault == bug("mask_includes_end"), cols + 1, cols)
    sums = tl.zeros((ROWS, WIDTH), tl.float32)
    for first in range(0, end, WIDTH):
        col = first + tl.arange(0, WIDTH)
        masked = tl.where(fault == bug("mask_ignores_block_offset"), col - first, col)
        mask = (row[:, None] < rows) & (masked[None, :] < limit)
        tile = load(x, rows * cols, row[:, None] * stride + col[None, :], mask).to(tl.float32)
        tile = tl.where(mask | (fault != bug("other_is_one")), tile, 1.0)
        sums = tl.where(fault == bug("assigns_for_adds"), tile, sums + tile)
        sums = tl.where(fault == bug("bf16_accumulator"), sums.to(tl.bfloat16).to(tl.float32), sums)
    store(out, rows, row, tl.sum(sums, 1), row < rows)


@kernel
def _cumsum(x, out, rows, cols, depth, fault):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    carry = tl.zeros((ROWS,), tl.float32)
    for first in range(0, cols, WIDTH):
        col = first + tl.arange(0, WIDTH)
        mask = (row[:, None] < rows) & (col[None, :] < cols)
        index = row[:, None] * cols + col[None, :]
        tile = load(x, rows * cols, index, mask)
        totals = tl.sum(tile, 1)
        early = tl.where(fault == bug("carry_updated_before_use"), carry + totals, carry)
        scanned = tl.cumsum(tile, 1) + early[:, None]
        index = tl.where(fault == bug("store_ignores_block_offset"), index - first, index)
        store(out, rows * cols, index, scanned, mask)
        totals = tl.where(fault == bug("carry_is_largest_prefix"), tl.max(scanned, 1), totals)
        replaced = (fault == bug("carry_replaced")) | (fault == bug("carry_is_largest_prefix"))
        carry = tl.where(replaced, totals, carry + totals)


@kernel
def _matmul(a, b, out, rows, cols, depth, fault):
    in_group = GROUP * tl.cdiv(cols, SIDE)
    first_tile = tl.program_id(0) // in_group * GROUP
    height = tl.minimum(tl.cdiv(rows, SIDE) - first_tile, GROUP)
    height = tl.where(fault == bug("last_group_not_shortened"), GROUP, height)
    i = (first_tile + tl.program_id(0) % in_group % height) * SIDE + tl.arange(0, SIDE)
    j = tl.program_id(0) % in_group // height * SIDE + tl.arange(0, SIDE)
    steps = tl.where(fault == bug("steps_rounded_down"), depth // STEP, tl.cdiv(depth, STEP))
    b_step = tl.where(fault == bug("b_advanced_without_stride"), STEP, STEP * cols)
    k = tl.arange(0, STEP)
    sums = tl.zeros((SIDE, SIDE), tl.float32)
    for step in range(steps):
        a_first = tl.where(fault == bug("a_not_advanced"), 0, step * STEP)
        a_index = i[:, None] * depth + a_first + k[None, :]
        b_index = step * b_step + k[:, None] * cols + j[None, :]
        swapped = j[None, :] * depth + step * STEP + k[:, None]
        b_index = tl.where(fault == bug("b_strides_swapped"), swapped, b_index)
        left = depth - step * STEP
        p = load(a, rows * depth, a_index, (i[:, None] < rows) & (k[None, :] < left))
        q = load(b, depth * cols, b_index, (k[:, None] < left) & (j[None, :] < cols))
        sums = tl.dot(p, q, tl.where(fault == bug("dot_without_accumulator"), 0.0, sums))
        sums = tl.where(fault == bug("f16_accumulator"), sums.to(tl.float16).to(tl.float32), sums)
    sums = tl.where(fault == bug("result_through_bf16"), sums.to(tl.bfloat16).to(tl.float32), sums)
    width = tl.where(fault == bug("store_mask_uses_rows"), tl.minimum(rows, cols), cols)
    mask = (i[:, None] < rows) & (j[None, :] < width)
    store(out, rows * cols, i[:, None] * cols + j[None, :], sums, mask)


def _run(
    function: Any, count: int, inputs: list[Array], shape: Shape, sizes: Shape, fault: str
) -> Array:
    """Copies of the inputs are aligned, which saves Triton a second compilation."""
    copies = [x.clone(memory_format=torch.contiguous_format) for x in inputs]
    out = inputs[0].new_full(shape, LEFTOVER)
    if count:
        function[(count,)](*copies, out, *sizes, code_of(fault))
    return out


def triton_sum(x: Array, fault: str) -> Array:
    return _run(_sum, blocks(len(x), ROWS.value, fault), [x], x.shape[:1], (*x.shape, 0), fault)


def triton_cumsum(x: Array, fault: str) -> Array:
    return _run(_cumsum, ceil_div(len(x), ROWS.value), [x], x.shape, (*x.shape, 0), fault)


def triton_matmul(a: Array, b: Array, fault: str) -> Array:
    (rows, depth), cols = a.shape, b.shape[1]
    count = ceil_div(rows, SIDE.value) * ceil_div(cols, SIDE.value)
    return _run(_matmul, count, [a, b], (rows, cols), (rows, cols, depth), fault)
