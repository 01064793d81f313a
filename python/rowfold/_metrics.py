"""The metrics' names."""

from itertools import count, takewhile
from typing import Literal, TypeAlias

from . import _native

Metric: TypeAlias = Literal["dot", "cosine", "sqeuclidean", "euclidean", "manhattan", "chebyshev"]

CODES = {
    str(name): code for code, name in enumerate(takewhile(bool, map(_native.metric_name, count())))
}


def metric_code(metric: str) -> int:
    if metric not in CODES:
        raise ValueError(f"metric must be one of {', '.join(CODES)}, not {metric!r}")
    return CODES[metric]
