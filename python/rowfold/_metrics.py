"""The metrics' names."""

from itertools import count, takewhile
from typing import Literal, TypeAlias

from . import _native

Metric: TypeAlias = Literal[
    "dot",
    "cosine",
    "pearson",
    "sqeuclidean",
    "euclidean",
    "manhattan",
    "chebyshev",
    "cosine_distance",
    "hamming",
    "jaccard",
]

HIGHER_IS_NEARER = ("dot", "cosine", "pearson")
PACKED = "packed_"  # starts the name that C has for a metric on packed bits

CODES = {
    str(name): code for code, name in enumerate(takewhile(bool, map(_native.metric_name, count())))
}


def full_name(metric: str, packed: bool) -> str:
    if packed and PACKED + metric not in CODES:
        raise ValueError(f"packed is for the metrics hamming and jaccard, not {metric!r}")
    return PACKED + metric if packed else metric


def metric_code(metric: str) -> int:
    if metric not in CODES:
        names = ", ".join(name for name in CODES if not name.startswith(PACKED))
        raise ValueError(f"metric must be one of {names}, not {metric!r}")
    return CODES[metric]
