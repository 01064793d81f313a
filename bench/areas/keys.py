"""Reductions by key: beside PyTorch's `index_add_` on a GPU, and NumPy and SciPy on the CPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

import rowfold

from ..harness import Array, Bench, Peer, benchmark, verify

# The least ratios that are wanted, for sums of f32.
GPU_VALUES = {100: 10, 1 << 20: 0.6}
GPU_ROWS = {1024: 1.5, 200_000: 1.5}

ORDERS: dict[str, Callable[[Bench, Array, int], Array]] = {
    "random": lambda bench, keys, groups: keys,
    # Log-uniform, as in Zipf's law: the first key has a twentieth of the rows or more.
    "skewed": lambda bench, keys, groups: bench.data.cast(groups ** (keys / groups), "int64") - 1,
    "sorted": lambda bench, keys, groups: bench.data.arange(len(keys)) * groups // len(keys),
}


def _problem(
    bench: Bench, rows: int, width: int, groups: int, order: str = "random", dtype: str = "float32"
) -> tuple[Array, Array]:
    rows = bench.size(rows)
    x = bench.data.cast(bench.data.matrix("normal", rows, width), dtype)
    return x[:, 0] if width == 1 else x, ORDERS[order](
        bench, bench.data.picks(rows, groups), groups
    )


def _compare(bench: Bench, name: str, x: Array, keys: Array, groups: int, *peers: Peer) -> None:
    function = getattr(rowfold, name)
    bench.compare(
        lambda: function(x, by=keys, num_groups=groups, **bench.settings),
        lambda result: verify.by_key(result, function, x, keys),
        *peers,
        wall_clock=True,
    )


def _index_add(x: Array, keys: Array, groups: int, target: float | None = None) -> Peer:
    def run() -> Array:
        return x.new_zeros(groups, *x.shape[1:]).index_add_(0, keys, x)

    return Peer("index_add_", run, target, headline=target is not None)


# ---- On a GPU ----


@benchmark("cuda", "sum 2^26 values into {groups} keys, {order}", groups=GPU_VALUES, order=ORDERS)
def gpu_values(bench: Bench, groups: int, order: str) -> None:
    x, keys = _problem(bench, 1 << 26, 1, groups, order)
    target = GPU_VALUES[groups] if order == "random" else None
    _compare(bench, "sum", x, keys, groups, _index_add(x, keys, groups, target))


@benchmark(
    "cuda",
    "sum 2^21 x 128 into {groups} keys, {order}",
    groups=GPU_ROWS,
    order=("random", "skewed"),
)
def gpu_rows(bench: Bench, groups: int, order: str) -> None:
    x, keys = _problem(bench, 1 << 21, 128, groups, order)
    _compare(bench, "sum", x, keys, groups, _index_add(x, keys, groups, GPU_ROWS[groups]))


@benchmark(
    "cuda",
    "sum 2^26 {dtype}, {width} wide, into 10,000 keys",
    dtype=("float64", "bfloat16"),
    width=(1, 4, 64),
)
def gpu_types(bench: Bench, dtype: str, width: int) -> None:
    x, keys = _problem(bench, (1 << 26) // width, width, 10_000, dtype=dtype)
    _compare(bench, "sum", x, keys, 10_000, _index_add(x, keys, 10_000))


@benchmark(
    "cuda",
    "{name} of 2^26, {width} wide, by 10,000 keys",
    name=("mean", "var", "max"),
    width=(1, 64),
)
def gpu_others(bench: Bench, name: str, width: int) -> None:
    x, keys = _problem(bench, (1 << 26) // width, width, 10_000)

    def reduced(of: Array, how: str) -> Array:
        return x.new_zeros(10_000, *x.shape[1:]).index_reduce_(0, keys, of, how, include_self=False)

    def theirs() -> Array:
        found = reduced(x, "amax" if name == "max" else "mean")
        return reduced((x - found[keys]) ** 2, "mean") if name == "var" else found

    _compare(bench, name, x, keys, 10_000, Peer("index_reduce_", theirs))


# ---- On the CPU ----


def _one_hot(keys: Array, groups: int, dtype: Any) -> Any:
    places = np.arange(len(keys) + 1)
    return scipy.sparse.csc_matrix((np.ones(len(keys), dtype), keys, places), (groups, len(keys)))


@benchmark(
    "cpu",
    "sum 20 million {dtype} into {groups} keys",
    dtype=("float32", "float64"),
    groups=(1000, 1_000_000),
)
def cpu_values(bench: Bench, dtype: str, groups: int) -> None:
    x, keys = _problem(bench, 20_000_000, 1, groups, dtype=dtype)
    x = x * 1.1 if dtype == "float64" else x  # so that they use every bit
    target = 0.7 if (dtype, groups) == ("float32", 1000) else None
    _compare(
        bench,
        "sum",
        x,
        keys,
        groups,
        Peer("np.bincount", lambda: np.bincount(keys, x, groups), target),
    )


@benchmark("cpu", "sum 2^19 x 128 into {groups} keys", groups=(10, 1024, 50_000))
def cpu_rows(bench: Bench, groups: int) -> None:
    x, keys = _problem(bench, 1 << 19, 128, groups)
    _compare(
        bench,
        "sum",
        x,
        keys,
        groups,
        Peer("SciPy one-hot product", lambda: _one_hot(keys, groups, x.dtype) @ x),
    )


@benchmark("cpu", "sum 200,000 sparse rows of 20,000, 50 entries each, into 100 keys")
def cpu_sparse(bench: Bench) -> None:
    rows = bench.size(200_000)
    x = scipy.sparse.random(rows, 20_000, 0.0025, "csr", np.float32, np.random.default_rng(0))
    keys = bench.data.picks(rows, 100)
    peer = Peer(
        "SciPy one-hot product", lambda: (_one_hot(keys, 100, x.dtype).tocsr() @ x).toarray()
    )
    _compare(bench, "sum", x, keys, 100, peer)


# ---- Data built to cancel: the time is to grow no faster than the size ----


CANCELLING = "sum {rows} values built to cancel, {members} pairs a key"


@benchmark("cpu", CANCELLING, members=(8, 20_000), rows=(400_000, 4_000_000))
@benchmark("cuda", CANCELLING, members=(8, 20_000), rows=(4_000_000, 40_000_000))
def cancelling(bench: Bench, rows: int, members: int) -> None:
    """Every group holds pairs that cancel, over the whole range of f32, so it is redone exactly."""
    rows = bench.size(rows) // (2 * members) * 2 * members or 2 * members
    x, groups = bench.data.matrix("wide", 1, rows)[0], rows // (2 * members)
    _compare(bench, "sum", x, bench.data.arange(rows) % groups, groups)
