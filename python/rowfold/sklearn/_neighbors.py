"""The estimators of neighbours. Precomputed distances need no arithmetic, and so are left to
scikit-learn's classes."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse
from sklearn import neighbors
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base import prepare
from .._ingest import NDArray
from .._similarity import nearest, paired, pairs
from ._lists import Lists
from ._parameters import METRICS, effective_metric, settings_for

if TYPE_CHECKING:
    from typing_extensions import Self

    _Estimator = Any  # what the mixins are mixed into
else:
    _Estimator = object

FLOAT32_COUNTS = 2**24  # float32 holds every count up to this


def _most_differences(radius: NDArray, length: int) -> NDArray:
    """The highest count whose rounded share of `length` is within the radius."""
    count = np.floor(np.minimum(radius, 1) * length)
    count += (count + 1) / length <= radius
    highest: NDArray = count - (count / length > radius)
    return highest


def _are_equal(a: Any, b: Any) -> bool:
    """Whether they are stored alike, so that half of their pairs are enough."""
    if (type(a), a.shape, a.dtype) != (type(b), b.shape, b.dtype):
        return False
    if not scipy.sparse.issparse(a):
        return a is b or np.array_equal(a, b)
    parts = "indptr", "indices", "data"
    return all(np.array_equal(getattr(a, part), getattr(b, part)) for part in parts)


def _widened(graph: Any) -> Any:
    """The next estimator would convert it with `astype`, which loses the order by distance."""
    graph.data = graph.data.astype(np.float64, copy=False)
    return graph


class _Fitted(_Estimator):
    """Keeps a prepared base beside the attributes that scikit-learn's functions read."""

    _base: Any  # None if the distances are precomputed

    def fit(self, X: Any, y: Any = None) -> Self:
        """Prepares the rows of X for searches. Dense rows are not copied."""
        if self.metric == "precomputed":
            self._base = None
            super().fit(X, y)
            return self
        self._validate_params()
        metric = effective_metric(self.metric, self.p, self.metric_params)
        if isinstance(X, neighbors.KDTree | neighbors.BallTree):
            X = np.asarray(X.data)
        X = self._validated(getattr(X, "_fit_X", X), reset=True)
        if metric == "hamming" and X.shape[1] > FLOAT32_COUNTS and X.dtype.kind == "f":
            X = X.astype(np.float64)
        self._fit_X = X.copy() if scipy.sparse.issparse(X) else X
        self._fit_method, self._tree = "brute", None
        self.effective_metric_ = metric
        self.effective_metric_params_: dict[str, Any] = {}
        self.n_samples_fit_ = self._n_features_out = X.shape[0]
        self._prepare()
        return self

    def _validated(self, X: Any, reset: bool = False) -> Any:
        return validate_data(self, X, accept_sparse="csr", order="C", reset=reset)

    def _prepare(self) -> None:
        metric, settings = METRICS[self.effective_metric_], settings_for(self.n_jobs)
        self._base = prepare(self._fit_X, metric, copy=False, **settings)

    def _search_settings(self) -> Any:
        """Other settings than the base's would go without what was prepared."""
        return {} if self.n_jobs is None else settings_for(self.n_jobs)

    def _distances(self, values: NDArray) -> NDArray:
        if self.effective_metric_ != "hamming":
            return values
        shares: NDArray = np.divide(values, self.n_features_in_, dtype=np.float64)
        return shares

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"_base": None} if "_base" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state.get("effective_metric_") in METRICS:
            self._prepare()


class _Nearest(_Fitted):
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and indices of each row's nearest, with ties to the lower index.

        Without X, those of each fitted row among the others.
        """
        check_is_fitted(self)
        if self._base is None:
            return super().kneighbors(X, n_neighbors, return_distance)
        k: Any = self.n_neighbors if n_neighbors is None else n_neighbors
        if not isinstance(k, numbers.Integral):
            raise TypeError(f"n_neighbors must be an integer, not {k!r}")
        if (k := int(k)) < 1:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        a, b = (self._base, None) if X is None else (self._validated(X), self._base)
        if k > self.n_samples_fit_ - (X is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors "
                f"= {k}, n_samples_fit = {self.n_samples_fit_}, n_samples = {a.shape[0]}"
            )
        indices, values = nearest(a, b, k, **self._search_settings())
        return (self._distances(values), indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """The same neighbours as a CSR matrix, of ones or of distances."""
        return _widened(super().kneighbors_graph(X, n_neighbors, mode))


class _WithinRadius(_Fitted):
    def _diagonal(self, cutoff: float) -> tuple[NDArray, NDArray]:
        """The fitted rows that match themselves, and how nearly. By cosine, zeros are 1 apart."""
        x, metric = self._fit_X, self._base.metric
        values = paired(x, x, metric, **settings_for(self.n_jobs))
        rows = np.flatnonzero(values <= values.dtype.type(min(cutoff, 1)))
        return rows, values[rows]

    def _within(self, X: Any, radius: Any, sort: bool) -> Lists:
        queries: Any = self._base if X is None else self._validated(X)
        cutoff = np.asarray(self.radius if radius is None else radius, np.float64)
        if not (cutoff >= 0).all():
            raise ValueError(f"radius must be at least 0, not {radius}")
        if self.effective_metric_ == "hamming":
            cutoff = _most_differences(cutoff, self.n_features_in_)
        settings, rows = self._search_settings(), queries.shape[0]
        if cutoff.ndim == 0 and (X is None or _are_equal(queries, self._fit_X)):
            found = pairs(self._base, cutoff=float(cutoff), **settings)
            diagonal = None if X is None else self._diagonal(float(cutoff))
            lists = Lists.of_triangle(found, diagonal, rows)
        else:
            i, j, values = pairs(queries, self._base, cutoff=cutoff[()], **settings)
            kept = slice(None) if X is not None else i != j
            lists = Lists.of_matches(i[kept], j[kept], values[kept], rows)
        lists = lists._replace(distances=self._distances(lists.distances))
        if sort:
            lists.sort()
        return lists

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """The distances and indices of the rows within `radius`, or one radius for each query.

        They come in order of index, or with `sort_results` of distance and then index.
        """
        check_is_fitted(self)
        if self._base is None:
            return super().radius_neighbors(X, radius, return_distance, sort_results)
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        lists = self._within(X, radius, sort_results)
        indices = lists.split(lists.indices)
        return (lists.split(lists.distances), indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """The same neighbours as a CSR matrix, of ones or of distances."""
        check_is_fitted(self)
        if self._base is None:
            return super().radius_neighbors_graph(X, radius, mode, sort_results)
        if mode not in ("connectivity", "distance"):
            raise ValueError(f"mode must be 'connectivity' or 'distance', not {mode!r}")
        lists = self._within(X, radius, sort_results and mode == "distance")
        values = lists.distances if mode == "distance" else np.ones(len(lists.indices))
        return _widened(lists.graph(values, self.n_samples_fit_))


class NearestNeighbors(_Nearest, _WithinRadius, neighbors.NearestNeighbors):
    """`sklearn.neighbors.NearestNeighbors`, by exact distances rounded once."""


class KNeighborsTransformer(_Nearest, neighbors.KNeighborsTransformer):
    """`sklearn.neighbors.KNeighborsTransformer`, by exact distances rounded once."""


class RadiusNeighborsTransformer(_WithinRadius, neighbors.RadiusNeighborsTransformer):
    """`sklearn.neighbors.RadiusNeighborsTransformer`, by exact distances rounded once."""
