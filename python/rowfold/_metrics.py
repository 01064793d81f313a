"""The metrics' names."""

from typing import Literal, TypeAlias

Metric: TypeAlias = Literal["dot", "cosine", "sqeuclidean", "euclidean", "manhattan", "chebyshev"]

CODES = {"dot": 0, "cosine": 1, "sqeuclidean": 2, "euclidean": 3, "manhattan": 4, "chebyshev": 5}


def metric_code(metric: str) -> int:
    if metric not in CODES:
        raise ValueError(f"metric must be one of {', '.join(CODES)}, not {metric!r}")
    return CODES[metric]
