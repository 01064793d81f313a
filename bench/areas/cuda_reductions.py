"""Reductions, paired rows and fill on a GPU: beside CUB, PyTorch, a copy and a memset."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

import rowfold

from ..harness import FLOATS, Array, Bench, Peer, benchmark, peer_library, verify

INPUT_BYTES = 1 << 30
CUB_ROOM = 1 << 20

AXES = {"rows": 1, "columns": 0}
# One reduction for each state, with its dearest finisher. The others share their kernels.
STATES = ("sum", "std", "norm", "argmax")
OTHERS = ("mean", "var", "min", "max", "argmin")
ORDINARY = ("counts", "pixels", "mostly-zero", "centred", "tied")

# The element type, how to view a row-major matrix of it, and the axis to reduce.
VIEWS: dict[str, tuple[str, Callable[[Array], Array], int | None]] = {
    "f16 rows": ("float16", lambda x: x, 1),
    "f16 columns": ("float16", lambda x: x, 0),
    "rows with gaps": ("float32", lambda x: x[:, 1:], 1),
    "a whole column-major matrix": ("float32", lambda x: x.T, None),
}

TORCH: dict[str, Callable[[Array, int | None], Array]] = {
    "sum": lambda x, axis: x.sum(axis),
    "mean": lambda x, axis: x.mean(axis),
    "var": lambda x, axis: x.var(axis, correction=0),
    "std": lambda x, axis: x.std(axis, correction=0),
    "norm": lambda x, axis: x.norm(dim=axis),
    "min": lambda x, axis: x.amin(axis),
    "max": lambda x, axis: x.amax(axis),
    "argmin": lambda x, axis: x.argmin(axis),
    "argmax": lambda x, axis: x.argmax(axis),
}


def _elements(bench: Bench, dtype: str) -> int:
    return bench.size(INPUT_BYTES) // np.dtype(dtype).itemsize


def _matrix(bench: Bench, dtype: str, width: int, kind: str = "normal", seed: int = 0) -> Array:
    return bench.data.matrix(kind, max(_elements(bench, dtype) // width, 1), width, dtype, seed)


def _copy(x: Array, nbytes: int, share: float | None) -> Peer:
    """The time in which a copy moves `nbytes`, so that the ratio is a share of its bandwidth."""
    other = x.new_empty(x.shape)
    return Peer("copy", lambda: other.copy_(x), target=share, scale=nbytes / (2 * x.nbytes))


def _cub(
    x: Array, target: float | None, segments: int = 1, offsets: Array = None, argmax: bool = False
) -> Peer:
    import torch

    out, room = x.new_empty(segments), x.new_empty(CUB_ROOM, dtype=torch.uint8)
    index = x.new_empty(1, dtype=torch.int64) if argmax else None

    def address(array: Array) -> ctypes.c_void_p:
        return ctypes.c_void_p(None if array is None else array.data_ptr())

    def run() -> None:
        error = peer_library("cub").cub_reduce(
            *(address(room), ctypes.c_size_t(CUB_ROOM), x.itemsize, address(x)),
            *(ctypes.c_int64(x.numel()), ctypes.c_int64(segments), address(offsets)),
            *(address(out), address(index)),
            ctypes.c_void_p(torch.cuda.current_stream().cuda_stream),
        )
        if error:
            raise RuntimeError(f"CUB failed with CUDA error {error}")

    return Peer("CUB", run, target=target)


def _reduce(
    bench: Bench,
    name: str,
    x: Array,
    axis: int | None,
    *peers: Peer,
    share: float | None = None,
    **options: Any,
) -> None:
    """With `share`, a copy joins the peers."""
    function = getattr(rowfold, name)

    def ours() -> Array:
        return function(x, axis, **options, **bench.settings)

    nbytes = x.nbytes + ours().nbytes + sum(array.nbytes for array in options.values())
    bench.compare(
        ours,
        lambda result: verify.reduction(result, function, x, axis, **options),
        *([_copy(x, nbytes, share)] if share else []),
        *peers,
        nbytes=nbytes,
    )


def _torch(name: str, x: Array, axis: int | None) -> Peer:
    return Peer("PyTorch", lambda: TORCH[name](x, axis))


# ---- Normal data ----


@benchmark("cuda", "{name} of 1 GiB, {dtype}", name=("sum", "argmax"), dtype=FLOATS)
def whole(bench: Bench, name: str, dtype: str) -> None:
    x = _matrix(bench, dtype, 1024)
    _reduce(bench, name, x, None, _cub(x, 1 / 1.05, argmax=name == "argmax"), _torch(name, x, None))


@benchmark(
    "cuda",
    "{name} of {size} elements, {dtype}",
    name=("sum", "argmax"),
    dtype=FLOATS,
    size=(1000, 30_000, 1_000_000),
)
def small(bench: Bench, name: str, dtype: str, size: int) -> None:
    x = bench.data.matrix("normal", 1, size, dtype)
    _reduce(bench, name, x, None, _cub(x, 1 / 1.5, argmax=name == "argmax"))


@benchmark(
    "cuda",
    "{name} of {over}, {dtype}, width {width}",
    dtype=FLOATS,
    over=AXES,
    width=(1, 2, 3, 15, 16, 129, 361, 512, 4096, 65_537, 1 << 20),
    name=STATES,
)
@benchmark(
    "cuda",
    "{name} of {over}, {dtype}, width {width}",
    dtype=FLOATS,
    over=AXES,
    width=(361,),
    name=OTHERS,
)
def along_an_axis(bench: Bench, dtype: str, over: str, width: int, name: str) -> None:
    x, axis = _matrix(bench, dtype, width), AXES[over]
    peers, share = [_torch(name, x, axis)], 0.85 if width >= 16 else 0.6
    if (name, over) == ("sum", "rows"):
        peers.append(_cub(x, 1 if width < 16 else None, segments=len(x)))
        share = 0.9 if dtype == "float32" and width >= 16 else share
    _reduce(bench, name, x, axis, *peers, share=share)


@benchmark(
    "cuda",
    "{name} of skewed segments, {dtype}, mean length {length}",
    dtype=FLOATS,
    length=(4, 16, 256, 4096),
    name=STATES,
)
def ragged(bench: Bench, dtype: str, length: int, name: str) -> None:
    x = _matrix(bench, dtype, 1024)
    offsets = bench.data.skewed_offsets(x.numel(), length)
    peers = [_cub(x, 1, len(offsets) - 1, offsets)] if name == "sum" else []
    _reduce(bench, name, x, None, *peers, share=0.6, offsets=offsets)


@benchmark("cuda", "{name} of {view}, width 512", view=VIEWS, name=("sum", "std", "argmax"))
def other_views(bench: Bench, view: str, name: str) -> None:
    dtype, shape, axis = VIEWS[view]
    stored = _matrix(bench, dtype, 512)
    x = shape(stored)
    nbytes = x.nbytes + getattr(rowfold, name)(x, axis).nbytes
    _reduce(bench, name, x, axis, _copy(stored, nbytes, None), _torch(name, x, axis))


@benchmark("cuda", "sum of CSR {over}, 100 entries a row", over=AXES)
def sparse(bench: Bench, over: str) -> None:
    import torch

    rows, cols, each, axis = bench.size(10**6), 100_000, 100, AXES[over]
    values = bench.data.matrix("normal", rows, each).reshape(-1)
    starts = torch.arange(rows + 1, dtype=torch.int32, device="cuda") * each
    gap = cols // each
    jitter = bench.data.picks(len(values), gap).view(rows, each)
    columns = torch.arange(0, cols, gap, device="cuda") + jitter
    x = torch.sparse_csr_tensor(starts, columns.int().view(-1), values, (rows, cols))
    ones = torch.ones(cols, device="cuda")
    bench.compare(
        lambda: rowfold.sum(x, axis, **bench.settings),
        lambda result: verify.same(result, rowfold.sum(verify.host(x), axis, device="cpu")),
        _copy(values, 2 * values.nbytes, None),
        *([Peer("PyTorch product with ones", lambda: x @ ones)] if axis else []),
        nbytes=2 * values.nbytes,
    )


@benchmark(
    "cuda",
    "paired {metric}, {dtype}, width {width}",
    dtype=FLOATS,
    width=(16, 361, 512, 4096),
    metric=("sqeuclidean", "cosine"),
)
def paired(bench: Bench, dtype: str, width: int, metric: rowfold.Metric) -> None:
    import torch

    a, b = (_matrix(bench, dtype, width, seed=seed) for seed in range(2))
    nbytes, distance = 2 * a.nbytes + len(a) * a.itemsize, metric == "sqeuclidean"
    bench.compare(
        lambda: rowfold.paired(a, b, metric, **bench.settings),
        lambda result: verify.paired(result, a, b, metric),
        _copy(a, nbytes, 0.9 if distance and dtype == "float32" else None),
        Peer(
            "PyTorch",
            lambda: (a - b).square().sum(1) if distance else torch.cosine_similarity(a, b),
        ),
        nbytes=nbytes,
    )


@benchmark("cuda", "fill, {dtype}, width 361, step {step}", dtype=FLOATS, step=(1, 0.1))
def fill(bench: Bench, dtype: str, step: float) -> None:
    import torch

    out = bench.data.empty((_elements(bench, dtype) // 361, 361), dtype)
    row = step * torch.arange(361, dtype=out.dtype, device=out.device)
    bench.compare(
        lambda: rowfold.fill(tuple(out.shape), 0, step, out=out, **bench.settings),
        lambda result: verify.fill(result, 0, step),
        Peer("memset", out.zero_, target=0.9 if step == 1 else None),
        Peer("PyTorch", lambda: out.copy_(row)),
        nbytes=out.nbytes,
    )


@benchmark("cuda", "{name} of {over} from the host", name=("sum", "argmax"), over=AXES)
def from_the_host(bench: Bench, name: str, over: str) -> None:
    import torch

    on_device, axis, function = _matrix(bench, "float32", 512), AXES[over], getattr(rowfold, name)
    x, landing = on_device.cpu().numpy(), torch.empty_like(on_device)
    bench.compare(
        lambda: function(x, axis, **bench.settings),
        lambda result: verify.reduction(result, function, x, axis),
        Peer(
            "cudaMemcpy, then the kernel",
            lambda: function(landing.copy_(torch.from_numpy(x)), axis).cpu(),
            target=2,
        ),
        nbytes=x.nbytes,
        wall_clock=True,
    )


# ---- Data that is harder to prove ----


def _beside_normal(
    bench: Bench, name: str, x: Array, normal: Array, axis: int | None, target: float | None
) -> None:
    function = getattr(rowfold, name)
    _reduce(
        bench, name, x, axis, Peer("normal data", lambda: function(normal, axis), target=target)
    )


@benchmark(
    "cuda",
    "{name} of {over}, {dtype}, {kind}",
    dtype=FLOATS,
    kind=ORDINARY,
    over=AXES,
    name=("sum", "std"),
)
def ordinary(bench: Bench, dtype: str, kind: str, over: str, name: str) -> None:
    x, normal = (_matrix(bench, dtype, 512, which) for which in (kind, "normal"))
    _beside_normal(bench, name, x, normal, AXES[over], 1 / 3)


@benchmark(
    "cuda",
    "sum of {over}, {dtype}, worst input, length {length}",
    dtype=FLOATS,
    over=AXES,
    length=(16, 512, 4096, 1 << 20),
)
def worst(bench: Bench, dtype: str, over: str, length: int) -> None:
    """Every segment goes to the exact pass, and there nearly every term is accumulated."""
    x, normal = (_matrix(bench, dtype, length, kind) for kind in ("wide", "normal"))
    if over == "columns":
        x, normal = x.T.contiguous(), normal.T.contiguous()
    _beside_normal(bench, "sum", x, normal, AXES[over], 1 / 20 if length >= 4096 else None)
