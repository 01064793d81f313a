"""Lloyd's algorithm with what scikit-learn adds to `kmeans`: weights, a tolerance, and new places
for the centres of empty clusters."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils import assert_all_finite

from .._context import Settings
from .._ingest import NDArray
from .._kmeans import Clusters, with_steps
from .._reductions import mean
from .._similarity import nearest, paired, pairs

# `kmeans` keeps bounds and sums from step to step, and building them costs as much as several
# steps. So it takes this many between tests of the tolerance, or half as many as it has taken.
LEAST_STEPS = 20

# `pairs` prepares each row, which few centres in few columns do not repay. `paired` takes them one
# at a time, if a call has enough rows for its threads. In one column, distances are often ties
# between two floats, which it settles more slowly.
FEW_CENTRES, FEW_COLUMNS = 16, range(2, 5)
LEAST_ROWS, BLOCK_ROWS = 1 << 15, 1 << 17


def dense_rows(x: Any, rows: NDArray) -> NDArray:
    chosen: NDArray = x[rows].toarray() if scipy.sparse.issparse(x) else x[rows]
    return chosen


class Problem(NamedTuple):
    x: Any
    weights: NDArray | None
    settings: Settings

    def nearest(self, centres: NDArray) -> tuple[NDArray, NDArray]:
        """Each row's label and squared distance."""
        labels, distances = nearest(self.x, centres, 1, "sqeuclidean", **self.settings)
        return labels[:, 0], distances[:, 0]

    def labels(self, centres: NDArray) -> NDArray:
        """The labels alone, which is faster."""
        if self.x.shape[0] < len(centres):  # `kmeans` refuses that
            assert_all_finite(self.x, input_name="X")
            return self.nearest(centres)[0]
        found, _ = with_steps(self.x, len(centres), centres, 0, 0, self.settings, True)
        labels: NDArray = found.labels
        return labels

    def distances(self, centres: NDArray) -> NDArray:
        """Euclidean, from each row to each centre."""
        x, (rows, cols) = self.x, self.x.shape
        few = len(centres) <= FEW_CENTRES and cols in FEW_COLUMNS and rows >= LEAST_ROWS
        if not few or scipy.sparse.issparse(x):
            whole: NDArray = pairs(x, centres, "euclidean", **self.settings)
            return whole
        found = np.empty((rows, len(centres)), np.result_type(x, centres))
        columns = np.empty((len(centres), min(rows, BLOCK_ROWS)), found.dtype)
        for first in range(0, rows, BLOCK_ROWS):
            block = np.asfortranarray(x[first : first + BLOCK_ROWS])
            for centre, column in zip(centres, columns, strict=True):
                paired(block, centre, "euclidean", out=column[: len(block)], **self.settings)
            found[first : first + BLOCK_ROWS] = columns[:, : len(block)].T
        return found

    def inertia(self, distances: NDArray) -> float:
        weights = np.ones_like(distances) if self.weights is None else self.weights
        if np.isinf(distances).any():  # a product with one would be NaN
            distances = np.where(weights > 0, distances, 0)
            if np.isinf(distances).any():
                return np.inf
        return float(paired(distances, weights, "dot", **self.settings)[0])

    def advance(self, centres: NDArray, most_steps: int) -> tuple[Clusters, int]:
        """The clusters after some steps, and how many. With weights it only labels the rows."""
        if self.weights is None:
            return with_steps(self.x, len(centres), centres, most_steps, 0, self.settings)
        return Clusters(centres, self.labels(centres), None), 0

    def measured(self, found: Clusters) -> Clusters:
        """With the inertia, which `advance` leaves out where there are weights."""
        if found.inertia is not None:
            return found
        return found._replace(inertia=self.inertia(self.nearest(found.centres)[1]))

    def refilled(self, found: Clusters) -> NDArray | None:
        """The centres, with those of empty clusters moved to the rows farthest from theirs. None if
        none can move. Each move lowers the inertia, so they come to an end."""
        empty = np.flatnonzero(np.bincount(found.labels, self.weights, len(found.centres)) == 0)
        if not len(empty):
            return None
        distances = self.nearest(found.centres)[1]
        if self.weights is not None:
            distances[self.weights == 0] = 0
        farthest = np.argsort(-distances, kind="stable")[: len(empty)]
        if not len(farthest := farthest[distances[farthest] > 0]):
            return None
        centres: NDArray = found.centres.copy()
        centres[empty[: len(farthest)]] = dense_rows(self.x, farthest)
        return centres

    def means(self, found: Clusters) -> NDArray:
        centres = found.centres
        groups = {"by": found.labels, "num_groups": len(centres), "weights": self.weights}
        means: NDArray = mean(self.x, dtype=centres.dtype, **groups, **self.settings)
        return np.where(np.isnan(means), centres, means)

    def solve(
        self, centres: NDArray, max_iter: int, tolerance: float, verbose: bool
    ) -> tuple[Clusters, int]:
        """The clusters, and the iterations as scikit-learn counts them: with the one that finds
        nothing left to do."""
        steps = 0
        while True:
            asked = min(max(LEAST_STEPS, steps // 2), max_iter - steps)
            found, taken = self.advance(centres, asked)
            steps += taken
            if verbose:
                print(f"Iteration {steps}, inertia {self.measured(found).inertia}.")
            if (refilled := self.refilled(found)) is not None:
                centres = refilled
                continue
            if steps == max_iter:
                return self.measured(found), steps
            if 0 < taken < asked:  # the labels have stayed
                return self.measured(found), steps + 1
            centres = self.means(found)
            before, after = (each.reshape(1, -1).astype(float) for each in (found.centres, centres))
            if steps and paired(before, after, **self.settings)[0] <= tolerance:
                return self.measured(found), steps + 1
            steps += 1
