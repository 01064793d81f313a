"""Right results: the libraries' own routines, as their users call them."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from . import data, judges, kernels
from .data import Array, Shape
from .judges import Record

KEYS, NEIGHBOURS = 37, 10
LONG = 10**7  # a case with so many elements is a job of its own
QUICK = 20_000  # the most elements of an operand in a quick run

# Shapes, each with the axis that is reduced or scanned.
REDUCED = [((64, 1), 1), ((64, 7), 1), ((300, 361), 1), ((32, 4096), 1), ((4, 100_003), 1),
           ((5000, 33), 0), ((1_000_003,), None)]  # fmt: skip
SCANNED = [((64, 1), 1), ((64, 7), 1), ((100, 361), 1), ((3, 70_001), 1), ((5000, 33), 0),
           ((1_000_003,), 0)]  # fmt: skip
# Rows, columns and depth.
PRODUCTS = [(33, 17, 1), (64, 64, 7), (1, 300, 1000), (200, 300, 361), (128, 128, 4096),
            (8, 8, 100_000), (1, 1, 1_000_000)]  # fmt: skip


class Right(NamedTuple):
    library: str
    device: str
    dtype: str  # "tf32" is f32 with products in TF32
    call: str
    options: Record
    shape: Shape
    kind: str

    @property
    def name(self) -> str:
        options = "".join(f", {name}={value}" for name, value in self.options.items())
        shape = " x ".join(map(str, self.shape))
        return f"{self.library} {self.call}{options}, {self.dtype}, {shape}, {self.kind}"

    @property
    def size(self) -> int:
        return max(map(math.prod, data.operand_shapes(self.call, self.shape)))

    @property
    def job(self) -> object:
        """Cases that would compile the same kernels share a process."""
        return self.name if self.size >= LONG else (self.library, self.call, self.dtype)

    def describe(self) -> Record:
        return {"name": self.name, "test": "right", "library": self.library}

    def run(self) -> Record:
        dtype, options = self.dtype.replace("tf32", "float32"), dict(self.options)
        inputs = data.operands(self.call, self.shape, self.kind, dtype, self.library, self.device)
        if "num_groups" in options:
            keys = np.random.default_rng(0).integers(KEYS, size=self.shape[0])
            options["by"] = data.move(keys, self.library, self.device)
        if self.library == "Triton":
            from . import triton_kernels

            mine = getattr(triton_kernels, f"triton_{self.call}")(*inputs, "")
        elif self.library in ("PyTorch", "cuBLAS"):
            import torch

            torch.backends.cuda.matmul.allow_tf32 = self.dtype == "tf32"
            mine = _by_torch(self.call, *inputs, **options)
        else:
            xp = np if self.library == "NumPy" else kernels.library()
            mine = _by_arrays(xp, self.call, *inputs, **options)
        hints = {"products": "tf32"} if self.dtype == "tf32" else {}
        return judges.judge(mine, self.call, inputs, options, **hints)


def _by_torch(call: str, a: Array, b: Array = None, *, metric: str = "", **options: Any) -> Any:
    import torch
    from torch.nn import functional

    if "by" in options:
        return a.new_zeros(KEYS, a.shape[1]).index_add_(0, options["by"], a)
    if call == "var":
        return a.var(options["axis"], correction=options["ddof"])
    if call == "norm":
        return torch.linalg.vector_norm(a, dim=options["axis"])
    if b is None:
        return getattr(a, call)(options["axis"])
    if call == "matmul":
        return a @ b
    if call == "paired":
        if metric == "cosine":
            return functional.cosine_similarity(a, b)
        return (a * b if metric == "dot" else (a - b).square()).sum(1)
    if metric in ("euclidean", "manhattan"):
        return torch.cdist(a, b, 2 if metric == "euclidean" else 1, "donot_use_mm_for_euclid_dist")
    if metric == "cosine":
        a, b = functional.normalize(a), functional.normalize(b)
    if call == "pairs":
        return a @ b.T
    values, indices = (a @ b.T).topk(NEIGHBOURS)
    return indices, values


def _by_arrays(
    xp: Any, call: str, a: Array, b: Array = None, *, metric: str = "", **options: Any
) -> Any:
    """NumPy or CuPy."""
    if "by" in options:
        sums = xp.zeros((KEYS, a.shape[1]), a.dtype)
        xp.add.at(sums, options["by"], a)
        return sums
    if b is None:
        return (xp.linalg.norm if call == "norm" else getattr(xp, call))(a, **options)
    if call == "matmul":
        return a @ b
    if metric == "cosine":
        a, b = (x / xp.maximum(xp.linalg.norm(x, axis=1, keepdims=True), 1e-12) for x in (a, b))
    if call == "paired":
        return ((a - b) ** 2 if metric == "sqeuclidean" else a * b).sum(1)
    if metric in ("euclidean", "manhattan"):
        return xp.linalg.norm(a[:, None] - b, 2 if metric == "euclidean" else 1, axis=2)
    scores = a @ b.T
    if call == "pairs":
        return scores
    indices = xp.argsort(-scores, axis=1)[:, :NEIGHBOURS]
    return indices, xp.take_along_axis(scores, indices, 1)


def _work(library: str, device: str) -> Iterator[tuple[str, str, Record, Shape]]:
    """Types, calls, their options and shapes. Narrow types only where the sums are in f32."""
    wide = ("float32", "float64")
    narrow = ("float16", "bfloat16")
    if library == "Triton":
        for shape in (shape for shape, axis in REDUCED if axis == 1):
            yield from (("float32", call, {"axis": 1}, shape) for call in ("sum", "cumsum"))
        yield from (("float16", "matmul", {}, shape) for shape in PRODUCTS[:-1])
        return
    if library == "cuBLAS":
        for dtype, shape in itertools.product((*wide, "tf32", *narrow), PRODUCTS):
            yield dtype, "matmul", {}, shape
        for dtype in ("float32", "tf32", *narrow):
            yield dtype, "matmul", {}, (1024, 1024, 1024)
        return
    for dtype, (shape, axis) in itertools.product(wide + narrow * (library == "PyTorch"), REDUCED):
        yield from ((dtype, call, {"axis": axis}, shape) for call in ("sum", "mean", "norm"))
        yield dtype, "var", {"axis": axis, "ddof": int(shape != (64, 1))}, shape
    for dtype in wide:
        yield from ((dtype, "cumsum", {"axis": axis}, shape) for shape, axis in SCANNED)
        for shape in ((100, 8), (5000, 64), (200_000, 2)):
            yield dtype, "sum", {"num_groups": KEYS}, shape
    for metric, shape in itertools.product(
        ("sqeuclidean", "dot", "cosine"), ((200, 3), (100, 768), (4, 100_000))
    ):
        yield "float32", "paired", {"metric": metric}, shape
    for metric, shape in itertools.product(
        ("euclidean", "manhattan", "cosine"), ((100, 150, 3), (40, 50, 384))
    ):
        yield "float32", "pairs", {"metric": metric}, shape
    for metric, shape in itertools.product(("dot", "cosine"), ((20, 500, 16), (50, 5000, 128))):
        yield "float32", "nearest", {"metric": metric, "k": NEIGHBOURS}, shape
    if (library, device) != ("PyTorch", "cuda"):
        yield from (("float32", "matmul", {}, shape) for shape in PRODUCTS)
    yield "float32", "sum", {"axis": None}, (10**8,)
    if library == "PyTorch":
        yield "float32", "cumsum", {"axis": 0}, (10**7,)


def cases(libraries: list[str], device: str, quick: bool) -> list[Right]:
    found = [
        Right(library, device, *work, kind)
        for library in libraries
        for work in _work(library, device)
        for kind in data.kinds()
    ]
    return [case for case in found if case.size <= QUICK][::11] if quick else found
