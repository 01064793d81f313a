"""Greedy k-means++: each centre is the best of a few rows drawn by their squared distances.

Distances are exact, and NumPy adds only in order, so a random state gives one start everywhere.
"""

import math
from typing import Any

import numpy as np

from .._context import Settings
from .._ingest import NDArray
from .._similarity import paired, pairs

# A sample of the largest of these sizes stands for all rows, if there are more.
SAMPLE_ROWS = 2048
SAMPLE_ROWS_PER_CENTRE = 32
SAMPLE_SHARE = 1 / 32

FARTHEST = 2.0**900  # squared distances count as at most this, so that their sums are finite


def _distances_from(x: Any, row: int, settings: Settings) -> NDArray:
    found: NDArray = np.minimum(paired(x, x[row : row + 1], **settings), FARTHEST, dtype=np.float64)
    return found


def _draw(cumulative: NDArray, fractions: NDArray) -> NDArray:
    """The row at each fraction of the total. It has no weight only if none has."""
    total = cumulative[-1]
    last = np.searchsorted(cumulative, total)
    rows: NDArray = np.minimum(np.searchsorted(cumulative, fractions * total, "right"), last)
    return rows


def _greedy(
    x: Any, k: int, weights: NDArray, random: np.random.RandomState, settings: Settings
) -> list[int]:
    """It takes the random numbers that scikit-learn takes, in the same order."""
    trials = 2 + int(math.log(k))
    chosen = [int(_draw(np.cumsum(weights), random.random_sample(1))[0])]
    distances = _distances_from(x, chosen[0], settings)
    while len(chosen) < k:
        drawn = _draw(np.cumsum(weights * distances), random.random_sample(trials))
        rows, trial, nearer = pairs(x, x[drawn], "sqeuclidean", cutoff=distances, **settings)
        nearer = np.minimum(nearer, distances[rows])
        best = np.bincount(trial, weights[rows] * (distances[rows] - nearer), trials).argmax()
        won = trial == best
        distances[rows[won]] = nearer[won]
        chosen.append(int(drawn[best]))
    return chosen


def _sample(
    x: Any, size: int, weights: NDArray, random: np.random.RandomState, settings: Settings
) -> tuple[NDArray, NDArray]:
    """Rows, and the weights that make them stand for all. Half of a row's chance goes by its
    squared distance from a random row, so that a small cluster far away is not missed."""
    cumulative = np.cumsum(weights)
    first = int(_draw(cumulative, random.random_sample(1))[0])
    distances = _distances_from(x, first, settings)
    mean = np.cumsum(weights * distances)[-1] / cumulative[-1]
    importance = 1 + distances / mean if mean > 0 else np.ones_like(distances)
    drawn = _draw(np.cumsum(weights * importance), np.sort(random.random_sample(size)))
    rows, repeats = np.unique(drawn, return_counts=True)
    return rows, repeats / importance[rows]


def greedy_rows(
    x: Any, k: int, weights: NDArray | None, random: np.random.RandomState, settings: Settings
) -> NDArray:
    """The k rows to start from."""
    weights = np.ones(x.shape[0]) if weights is None else weights / weights.max()
    size = max(SAMPLE_ROWS, SAMPLE_ROWS_PER_CENTRE * k, int(SAMPLE_SHARE * x.shape[0]))
    if x.shape[0] <= size:
        return np.array(_greedy(x, k, weights, random, settings))
    rows, weights = _sample(x, size, weights, random, settings)
    return rows[_greedy(x[rows], k, weights, random, settings)]
