"""What scikit-learn's metrics and numbers of jobs are to rowfold."""

import math
import os
import warnings
from typing import Any

from joblib import effective_n_jobs

from .._context import Settings
from .._metrics import Metric

METRICS: dict[str, Metric] = {
    "chebyshev": "chebyshev",
    "cityblock": "manhattan",
    "cosine": "cosine_distance",
    "euclidean": "euclidean",
    "hamming": "hamming",  # scikit-learn's is divided by the length
    "infinity": "chebyshev",
    "jaccard": "jaccard",
    "l1": "manhattan",
    "l2": "euclidean",
    "manhattan": "manhattan",
    "sqeuclidean": "sqeuclidean",
}
MINKOWSKI = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


def effective_metric(metric: Any, p: float | None, metric_params: dict[str, Any] | None) -> str:
    """One of METRICS."""
    others = {name: value for name, value in (metric_params or {}).items() if value is not None}
    if metric in ("minkowski", "p"):
        if "p" in others and p is not None:
            warnings.warn("p is taken from metric_params", SyntaxWarning, stacklevel=4)
        if (p := others.pop("p", p)) not in MINKOWSKI:
            raise ValueError(f"rowfold has the metric {metric!r} for p = 1, 2 and inf, not {p}")
        metric = MINKOWSKI[p]
    if not isinstance(metric, str) or metric not in METRICS:
        names = ", ".join(sorted([*METRICS, "minkowski", "precomputed"]))
        raise ValueError(f"rowfold cannot compute the metric {metric!r} exactly: it has {names}")
    if others:
        raise ValueError(f"rowfold takes no metric_params but p, so not {', '.join(others)}")
    return metric


def settings_for(n_jobs: int | None = None) -> Settings:
    """By default all cores, as in scikit-learn's own loops. joblib limits those in its workers
    through OMP_NUM_THREADS."""
    if n_jobs is not None:
        return {"threads": effective_n_jobs(n_jobs)}
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return {"threads": int(limit)} if limit.isdecimal() and int(limit) else {}
