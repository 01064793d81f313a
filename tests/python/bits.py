"""Comparison of results by their bits."""

import numpy as np

FLOATS = ["float32", "float64"]
REDUCTIONS = ["sum", "mean", "var", "std", "norm", "min", "max", "argmin", "argmax"]
DOT_METRICS = ["dot", "cosine", "sqeuclidean", "euclidean", "pearson", "cosine_distance"]
GAP_METRICS = ["manhattan", "chebyshev"]
COUNT_METRICS = ["hamming", "jaccard"]
METRICS = DOT_METRICS + GAP_METRICS + COUNT_METRICS


def assert_same(found, expected, dtype=None):
    """Equal in type, shape and bits; any NaN that is expected stands for the one true NaN."""
    if isinstance(found, tuple):
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other)
        return
    found, expected = np.asarray(found), np.array(expected, dtype)
    if expected.dtype.kind == "f":
        expected[np.isnan(expected)] = np.nan
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), (found, expected)
    bits = f"u{found.itemsize}"
    wrong = np.flatnonzero(found.view(bits) != expected.view(bits))
    assert not len(wrong), (
        f"at {wrong[0]}: {found.flat[wrong[0]]!r}, not {expected.flat[wrong[0]]!r}"
    )
