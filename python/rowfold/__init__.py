"""Sums, scans and comparisons of matrix rows, on NVIDIA GPUs and on CPUs.

Every result is the exact value of its formula on the stored inputs, rounded once.

    >>> rowfold.sum([1e100, 1.0, -1e100])
    np.float64(1.0)
    >>> indices, values = rowfold.nearest(queries, base, k=10)

Inputs are NumPy arrays, SciPy sparse matrices, and PyTorch or CuPy arrays on either device. Results
come back in the same library, on the same device. Each call also takes the keywords of `Settings`.
"""

from ._accumulator import Accumulator
from ._context import Settings, Statistics, devices, statistics
from ._fill import fill
from ._library import DeviceError
from ._library import lib as _lib
from ._reductions import argmax, argmin, max, mean, min, norm, std, sum, var
from ._similarity import Base, Metric, groups, nearest, paired, pairs, prepare

__version__: str = _lib.rf_version().decode()

__all__ = [
    "Accumulator",
    "Base",
    "DeviceError",
    "Metric",
    "Settings",
    "Statistics",
    "argmax",
    "argmin",
    "devices",
    "fill",
    "groups",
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
    "var",
]
