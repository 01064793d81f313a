"""The k-means estimator."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from .._ingest import NDArray
from .._native import DataError
from .._reductions import mean, var
from ._lloyd import Problem, dense_rows
from ._parameters import settings_for
from ._seeding import greedy_rows

if TYPE_CHECKING:
    from typing_extensions import Self

RANDOM_STARTS = 10  # what n_init="auto" means where a start is not chosen with care


class KMeans(cluster.KMeans):
    """`sklearn.cluster.KMeans`, by exact distances and means rounded once.

    One `random_state` gives the same bits on every device and number of threads.
    """

    def _problem(
        self, X: Any, sample_weight: Any = None, reset: bool = False, finite: bool = True
    ) -> Problem:
        """Without `finite`, it saves the pass that looks for NaN and infinity."""
        form = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "order": "C"}
        X = validate_data(self, X, reset=reset, ensure_all_finite=finite, **form)
        if sample_weight is None:
            return Problem(X, None, settings_for())
        weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
        if not weights.any():
            raise ValueError("at least one sample weight must be above zero")
        return Problem(X, None if (weights == 1).all() else weights, settings_for())

    def _count_starts(self) -> int:
        named = isinstance(self.init, str)
        if self.n_init == "auto":
            return RANDOM_STARTS if callable(self.init) or (named and self.init == "random") else 1
        if named or callable(self.init) or self.n_init == 1:
            return int(self.n_init)
        message = f"init gives the centres, so there is only one run, not n_init={self.n_init}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
        return 1

    def _start(self, problem: Problem, random: np.random.RandomState) -> NDArray:
        (x, weights, settings), k = problem, self.n_clusters
        if isinstance(self.init, str):
            if self.init == "k-means++":
                return dense_rows(x, greedy_rows(x, k, weights, random, settings))
            chances = np.ones(x.shape[0]) if weights is None else weights / weights.max()
            chances /= np.cumsum(chances)[-1]
            return dense_rows(x, random.choice(x.shape[0], k, replace=False, p=chances))
        given = self.init(x, k, random_state=random) if callable(self.init) else self.init
        given = given.toarray() if scipy.sparse.issparse(given) else given
        centres: NDArray = check_array(given, dtype=x.dtype, copy=True, input_name="init")
        if centres.shape != (k, x.shape[1]):
            raise ValueError(
                f"init must have the shape {(k, x.shape[1])}, for n_clusters and the features of "
                f"X, not {centres.shape}"
            )
        return centres

    def _tolerance(self, problem: Problem) -> float:
        """`tol` is relative to the mean variance of the columns."""
        if self.tol == 0:
            return 0
        variances = var(problem.x, 0, dtype="float64", **problem.settings)
        return float(self.tol * mean(variances, **problem.settings))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Keeps the run of least inertia among `n_init`. X is never changed."""
        self._validate_params()
        problem = self._problem(X, sample_weight, reset=True)
        if (rows := problem.x.shape[0]) < self.n_clusters:
            raise ValueError(f"n_samples={rows} should be >= n_clusters={self.n_clusters}.")
        random, tolerance = check_random_state(self.random_state), self._tolerance(problem)
        runs = (
            problem.solve(self._start(problem, random), self.max_iter, tolerance, self.verbose)
            for _ in range(self._count_starts())
        )
        best, self.n_iter_ = min(runs, key=lambda run: float(run[0].inertia))
        self.cluster_centers_, self.inertia_ = best.centres, float(best.inertia)
        self.labels_, self._n_features_out = best.labels.astype(np.int32), self.n_clusters
        if (distinct := np.count_nonzero(np.bincount(best.labels))) < self.n_clusters:
            warnings.warn(
                f"Number of distinct clusters ({distinct}) found smaller than n_clusters "
                f"({self.n_clusters}): X has too few distinct rows.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def predict(self, X: Any) -> NDArray:
        """Each row's nearest centre, with ties to the lower index."""
        check_is_fitted(self)
        try:
            labels = self._problem(X, finite=False).labels(self.cluster_centers_)
        except DataError:
            self._problem(X)  # for scikit-learn's message
            raise
        return labels.astype(np.int32)

    def transform(self, X: Any) -> Any:
        """The Euclidean distance from each row to each centre."""
        check_is_fitted(self)
        distances = self._problem(X, finite=False).distances(self.cluster_centers_)
        if np.isnan(distances[:, 0]).any():
            self._problem(X)  # for scikit-learn's message
        return distances

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, then `transform`."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The inertia of X, negated."""
        check_is_fitted(self)
        problem = self._problem(X, sample_weight)
        return -problem.inertia(problem.nearest(self.cluster_centers_)[1])
