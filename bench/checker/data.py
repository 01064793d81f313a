"""Seeded inputs, made by NumPy and then moved to the library that is under test."""

import functools
import importlib.util
import math
from typing import Any

import numpy as np

Array = Any
Shape = tuple[int, ...]

MADE_UP, REAL = ("uniform", "normal", "constant", "sorted"), ("photograph", "measurements")


def kinds() -> tuple[str, ...]:
    return MADE_UP + REAL * all(map(importlib.util.find_spec, ("sklearn", "PIL")))


@functools.cache
def _real(kind: str) -> Array:
    """Two of the data sets that come with scikit-learn."""
    import sklearn.datasets

    if kind == "photograph":
        return sklearn.datasets.load_sample_image("china.jpg").ravel() / 255
    return sklearn.datasets.load_breast_cancer().data.ravel()


def generate(kind: str, shape: Shape, dtype: str, seed: int) -> Array:
    """In f64 if that is asked for, and otherwise in f32. Real data repeats to fill the shape."""
    rng, size = np.random.default_rng(seed), math.prod(shape)
    wide: Any = np.float64 if dtype == "float64" else np.float32
    if kind == "uniform":
        x = rng.random(size, wide)
    elif kind == "constant":
        x = np.full(size, (0.1, 0.7)[seed % 2], wide)
    elif kind in REAL:
        x = np.resize(np.roll(_real(kind), -30 * seed).astype(wide), size)
    else:
        x = rng.standard_normal(size, wide) + {"normal": 0, "sorted": 0, "far from zero": 100}[kind]
    if kind == "sorted":
        x.reshape(-1, shape[-1]).sort()
    return x.reshape(shape)


def operand_shapes(call: str, shape: Shape) -> list[Shape]:
    """For pairs, searches and products, `shape` is the rows, the columns and the depth."""
    if call == "matmul":
        return [(shape[0], shape[2]), (shape[2], shape[1])]
    if call in ("pairs", "nearest"):
        return [(shape[0], shape[2]), (shape[1], shape[2])]
    return [shape, shape] if call == "paired" else [shape]


def is_tensor(x: Array) -> bool:
    return type(x).__module__ == "torch"


def cast(x: Array, dtype: str) -> Array:
    if not is_tensor(x):
        return x.astype(dtype, copy=False)
    import torch

    return x.to(getattr(torch, dtype))


def move(x: Array, library: str, device: str) -> Array:
    if library == "NumPy":
        return x
    if library == "CuPy":
        from . import kernels

        return kernels.library().asarray(x)
    import torch

    return torch.from_numpy(x).to(device)


def operands(
    call: str, shape: Shape, kind: str, dtype: str, library: str, device: str, seed: int = 0
) -> list[Array]:
    return [
        cast(move(generate(kind, own, dtype, seed + n), library, device), dtype)
        for n, own in enumerate(operand_shapes(call, shape))
    ]
