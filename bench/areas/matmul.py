"""Matrix products, beside PyTorch without TF32 and beside NumPy."""

import math

import numpy as np
import scipy.sparse

import rowfold

from ..harness import FLOATS, Array, Bench, Peer, benchmark, verify

SAMPLED_ROWS = 2
SAMPLED_TERMS = 1 << 22

# Products, rows, depth and columns.
SHAPES = {
    "matrix times vector": (1, 8192, 8192, 1),
    "vector times matrix": (1, 1, 8192, 8192),
    "outer product": (1, 4096, 1, 4096),
    "1,000,000 x 128 by 128 x 16": (1, 1_000_000, 128, 16),
    "a million of 4 x 4": (1_000_000, 4, 4, 4),
    "64 of 512 x 64 by 64 x 512": (64, 512, 64, 512),
}


def _check(result: Array, a: Array, b: Array) -> None:
    """The last product's last corner, against the exact path."""
    result, a, b = (x[-1] if x.ndim > 2 else x for x in (result, a, b))
    cols = max(SAMPLED_TERMS // SAMPLED_ROWS // a.shape[1], 1)
    rows = verify.indexable(a)[-SAMPLED_ROWS:]
    expected = rowfold.matmul(verify.host(rows), verify.host(b[:, -cols:]), device="cpu:exact")
    verify.same(result[-SAMPLED_ROWS:, -cols:], expected)


def _compare(bench: Bench, a: Array, b: Array, target: float | None = None) -> None:
    name = "SciPy" if scipy.sparse.issparse(a) else "PyTorch" if bench.data.on_gpu else "NumPy"
    bench.compare(
        lambda: rowfold.matmul(a, b, **bench.settings),
        lambda result: _check(result, a, b),
        Peer(name, lambda: a @ b, target),
    )


def _gram(bench: Bench, kind: str, rows: int, cols: int, dtype: str, target: float | None) -> None:
    x = bench.data.matrix(kind, cols, bench.size(rows), dtype).T
    x = x.contiguous() if bench.data.on_gpu else np.ascontiguousarray(x)
    _compare(bench, x.T, x, target)


def _operands(bench: Bench, shape: tuple[int, ...], dtype: str) -> list[Array]:
    count, rows, depth, cols = shape
    stored = dtype if dtype in FLOATS else "float32"
    a = bench.data.matrix("normal", count * rows, depth, stored).reshape(count, rows, depth)
    b = bench.data.matrix("normal", count * depth, cols, stored, 1).reshape(count, depth, cols)
    return [bench.data.cast(x if count > 1 else x[0], dtype) for x in (a, b)]


def _cube(bench: Bench, side: int, dtype: str, target: float | None = None) -> None:
    side = math.isqrt(bench.size(side * side))
    a, b = _operands(bench, (1, side, side, side), dtype)
    _compare(bench, a, b, target)


@benchmark("cuda", "X.T @ X of 2,000,000 x 64, {dtype}", dtype=FLOATS)
def gpu_gram(bench: Bench, dtype: str) -> None:
    _gram(bench, "normal", 2_000_000, 64, dtype, 0.5 if dtype == "float32" else None)


@benchmark("cpu", "X.T @ X of 1,000,000 x 16, {dtype}", dtype=FLOATS)
def cpu_gram(bench: Bench, dtype: str) -> None:
    _gram(bench, "normal", 1_000_000, 16, dtype, 0.3 if dtype == "float32" else None)


@benchmark("cuda", "X.T @ X of {rows:,} x 16 orthogonal columns", rows=(2**17, 10 * 2**17))
@benchmark("cpu", "X.T @ X of {rows:,} x 16 orthogonal columns", rows=(2**17, 10 * 2**17))
def orthogonal_gram(bench: Bench, rows: int) -> None:
    _gram(bench, "orthogonal", rows, 16, "float32", None)


@benchmark("cuda", "A @ B at {side}^3, {dtype}", side=(1024, 8192), dtype=(*FLOATS, "bfloat16"))
def gpu_cube(bench: Bench, side: int, dtype: str) -> None:
    _cube(bench, side, dtype, {1024: 0.6, 8192: 2}[side] if dtype == "float32" else None)


@benchmark("cpu", "A @ B at 1024^3, {dtype}", dtype=FLOATS)
def cpu_cube(bench: Bench, dtype: str) -> None:
    _cube(bench, 1024, dtype)


@benchmark("cuda", "{shape}, {dtype}", shape=SHAPES, dtype=FLOATS)
@benchmark("cpu", "{shape}, {dtype}", shape=SHAPES, dtype=("float32",))
def other_shapes(bench: Bench, shape: str, dtype: str) -> None:
    sizes = list(SHAPES[shape])
    longest = 0 if sizes[0] > 1 else sizes.index(max(sizes))
    sizes[longest] = bench.size(sizes[longest])
    _compare(bench, *_operands(bench, tuple(sizes), dtype))


@benchmark("cuda", "CSR with 16 entries a row, by 200,000 x {cols}", cols=(1, 64))
@benchmark("cpu", "CSR with 16 entries a row, by 200,000 x {cols}", cols=(1, 64))
def sparse_by_dense(bench: Bench, cols: int) -> None:
    entries, side = 16, bench.size(200_000)
    band, rng = side // entries, np.random.default_rng(0)
    columns = rng.integers(band, size=(side, entries)) + band * np.arange(entries)
    values = rng.standard_normal(side * entries, np.float32)
    a = scipy.sparse.csr_matrix(
        (values, columns.ravel(), entries * np.arange(side + 1)), (side, side)
    )
    _compare(bench, bench.data.move(a), bench.data.matrix("normal", side, cols))
