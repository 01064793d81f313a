"""Prefix sums: beside PyTorch and a copy on a GPU, and NumPy on the CPU."""

import rowfold

from ..harness import FLOATS, Array, Bench, Peer, benchmark, verify

# The width, the axis, and the least ratio to PyTorch that is wanted of f32.
WAYS: dict[str, tuple[int, int | None, float | None]] = {
    "everything": (4096, None, 0.8),
    "rows of 512": (512, 1, 2),
    "rows of 10": (10, 1, None),
    "rows of 50,000": (50_000, 1, None),
    "down 4096 columns": (4096, 0, 10),
}
NARROW = "down 3 columns"  # it takes PyTorch seconds


def _compare(bench: Bench, x: Array, axis: int | None, *peers: Peer) -> None:
    bench.compare(
        lambda: rowfold.cumsum(x, axis, **bench.settings),
        lambda result: verify.cumsum(result, x, axis),
        *peers,
        nbytes=2 * x.nbytes,
    )


def _matrix(bench: Bench, size: int, width: int, dtype: str, kind: str = "normal") -> Array:
    return bench.data.matrix(kind, max(bench.size(size) // width, 1), width, dtype)


@benchmark("cuda", "cumsum of 1 GiB of {dtype}, {way}", dtype=FLOATS, way=(*WAYS, NARROW))
def on_gpu(bench: Bench, dtype: str, way: str) -> None:
    width, axis, target = WAYS.get(way, (3, 0, None))
    x = _matrix(bench, 1 << 28 if dtype == "float32" else 1 << 27, width, dtype)
    other, target = x.new_empty(x.shape), target if dtype == "float32" else None
    peer = Peer("PyTorch", lambda: x.ravel().cumsum(0) if axis is None else x.cumsum(axis), target)
    _compare(bench, x, axis, Peer("copy", lambda: other.copy_(x)), *[peer] * (way in WAYS))


@benchmark("cpu", "20 million {dtype}, {way}", dtype=FLOATS, way=(*WAYS, NARROW))
def on_cpu(bench: Bench, dtype: str, way: str) -> None:
    width, axis, _ = WAYS.get(way, (3, 0, None))
    x = _matrix(bench, 20_000_000, width, dtype)
    target = 1 if dtype == "float32" and axis is None else None
    _compare(bench, x, axis, Peer("NumPy", lambda: x.cumsum(axis), target))


CANCELLING = "{size} values built to cancel"


@benchmark("cpu", CANCELLING, size=(400_000, 4_000_000))
@benchmark("cuda", CANCELLING, size=(4_000_000, 40_000_000))
def cancelling(bench: Bench, size: int) -> None:
    """In each 64, terms over the whole range of f32 and then their negatives. The time is to
    grow no faster than the size."""
    _compare(bench, _matrix(bench, size, 64, "float32", "wide"), None)
