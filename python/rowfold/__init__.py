"""Sums and comparisons of matrix rows, on NVIDIA GPUs and on CPUs.

Every result is the exact value of its formula on the stored inputs, rounded once.

    >>> rowfold.sum([1e100, 1.0, -1e100])
    np.float64(1.0)
    >>> indices, values = rowfold.nearest(queries, base, k=10)

Inputs are NumPy arrays, SciPy sparse matrices, data frames, and PyTorch, CuPy or JAX arrays on
either device. Results come back in the same library, on the same device. Each call also takes the
keywords of `Settings`.
"""

from . import _loader

_loader.extend(__path__)

from . import testing
from ._accumulator import Accumulator
from ._base import Base, load, prepare
from ._context import Settings, Statistics, devices, statistics, trim
from ._fill import fill
from ._kmeans import Clusters, kmeans
from ._matmul import matmul
from ._metrics import Metric
from ._native import VERSION, DeviceError
from ._reductions import argmax, argmin, cumsum, max, mean, min, norm, std, sum, var
from ._similarity import groups, nearest, paired, pairs

__version__: str = VERSION

__all__ = [
    "Accumulator",
    "Base",
    "Clusters",
    "DeviceError",
    "Metric",
    "Settings",
    "Statistics",
    "argmax",
    "argmin",
    "cumsum",
    "devices",
    "fill",
    "groups",
    "kmeans",
    "load",
    "matmul",
    "max",
    "mean",
    "min",
    "nearest",
    "norm",
    "paired",
    "pairs",
    "prepare",
    "statistics",
    "std",
    "sum",
    "testing",
    "trim",
    "var",
]
