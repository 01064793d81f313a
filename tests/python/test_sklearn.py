"""`rowfold.sklearn`: scikit-learn's own checks, exact values, and its place in pipelines."""

import pickle

import numpy as np
import oracle
import pytest
import scipy.sparse
from bits import FLOATS, assert_same

import rowfold

pytest.importorskip("sklearn", "1.6")

from sklearn import cluster, manifold, neighbors
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

from rowfold.sklearn import (
    KMeans,
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)

BLOBS, TRUTH = make_blobs(120, 5, centers=3, cluster_std=0.5, random_state=1)
# scikit-learn's own KMeans fails these, since a weight changes which rows are drawn.
DRAWS = {f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")}


@pytest.fixture(autouse=True, scope="module")
def one_thread_for_scikit_learn():
    """Its threads spin at every step, which takes seconds on a busy machine."""
    with threadpool_limits(1):
        yield


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        NearestNeighbors(),
        NearestNeighbors(metric="precomputed"),
        KNeighborsTransformer(),
        RadiusNeighborsTransformer(),
        KMeans(2, n_init=2, max_iter=5),
    ],
    ids=repr,
)
def test_scikit_learns_checks(model):
    results = check_estimator(model, on_fail=None)
    failed = {
        each["check_name"]: each["exception"] for each in results if each["status"] == "failed"
    }
    assert len(results) > 30
    assert failed.keys() <= DRAWS, failed


# ---- Neighbours ----

METRICS = [
    ({}, "euclidean"),
    ({"p": 1}, "manhattan"),
    ({"p": None, "metric_params": {"p": np.inf}}, "chebyshev"),
    ({"metric": "cityblock", "algorithm": "kd_tree"}, "manhattan"),
    ({"metric": "sqeuclidean", "n_jobs": -1}, "sqeuclidean"),
    ({"metric": "cosine"}, "cosine_distance"),
    ({"metric": "hamming"}, "hamming"),
    ({"metric": "jaccard"}, "jaccard"),
]


def with_ties(dtype):
    """Its rows repeat, and one is all zeros."""
    x = (np.random.default_rng(2).integers(-1, 2, (14, 7)) * 0.3).astype(dtype)
    x[5], x[9] = x[3], 0
    return x


def exact_matrix(x, metric):
    rows, dtype = x.tolist(), x.dtype.name
    values = np.array([[oracle.score(metric, a, b, dtype) for b in rows] for a in rows], dtype)
    return values.astype(float) / x.shape[1] if metric == "hamming" else values


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("parameters", "metric"), METRICS, ids=str)
def test_neighbours_are_those_of_the_exact_matrix(parameters, metric, dtype):
    x = with_ties(dtype)
    full = exact_matrix(x, metric)
    others = np.where(np.eye(len(x), dtype=bool), np.inf, full)
    radius = np.sort(full[0])[5]  # some pairs lie on it
    for form in np.array, scipy.sparse.csr_array:
        model = pickle.loads(pickle.dumps(NearestNeighbors(**parameters).fit(form(x))))
        for queries, matrix in (None, others), (form(x), full), (form(x[:6]), full[:6]):
            order = np.argsort(matrix, kind="stable")
            ranked = np.take_along_axis(matrix, order, 1)
            assert_same(model.kneighbors(queries), (ranked[:, :5], order[:, :5]))
            for each in radius, 0.0, ranked[:, 3]:
                within = ranked <= np.reshape(each, (-1, 1))
                found = model.radius_neighbors(queries, each, sort_results=True)
                unsorted = model.radius_neighbors(queries, each, return_distance=False)
                for row, kept in enumerate(within):
                    assert_same(
                        (found[0][row], found[1][row]), (ranked[row, kept], order[row, kept])
                    )
                    assert_same(unsorted[row], np.sort(order[row, kept]))


def test_a_hamming_radius_acts_on_the_rounded_share():
    x = np.tri(50, 49, -1)  # row i differs from row 0 in i places
    model = NearestNeighbors(metric="hamming").fit(x)
    shares = np.arange(50) / 49
    for radii in shares, np.nextafter(shares[1:], 0):
        found = model.radius_neighbors(np.zeros((len(radii), 49)), radii, return_distance=False)
        assert list(map(len, found)) == list(range(1, len(radii) + 1))
    assert len(model.radius_neighbors(x[:1], np.inf)[1][0]) == 50


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("ours", [KNeighborsTransformer, RadiusNeighborsTransformer])
def test_graphs_have_scikit_learns_entries(ours, mode):
    models = ours(mode=mode), getattr(neighbors, ours.__name__)(mode=mode)
    assert models[0].get_params() == models[1].get_params()
    found, expected = (model.fit_transform(BLOBS) for model in models)
    assert type(found) is type(expected)
    found, expected = found.sorted_indices().tocoo(), expected.sorted_indices().tocoo()
    assert_same((found.row, found.col), (expected.row, expected.col))
    values = rowfold.paired(BLOBS[found.row], BLOBS[found.col], "euclidean")
    assert_same(found.data, values if mode == "distance" else np.ones_like(values))


def test_precomputed_distances_and_fitted_estimators_as_input():
    expected = NearestNeighbors().fit(BLOBS).kneighbors()
    graph = KNeighborsTransformer().fit_transform(BLOBS)
    for given in rowfold.pairs(BLOBS, None, "euclidean"), graph:
        distances, indices = NearestNeighbors(metric="precomputed").fit(given).kneighbors()
        assert_same((distances, indices.astype("int64")), expected)
    for given in neighbors.KDTree(BLOBS), NearestNeighbors().fit(BLOBS):
        assert_same(NearestNeighbors().fit(given).kneighbors(), expected)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"p": 3}, "p = 1, 2 and inf, not 3"),
        ({"metric": "correlation"}, "'correlation' exactly"),
        ({"metric": np.dot}, "exactly"),
        ({"metric_params": {"w": np.ones(5)}}, "not w"),
        ({"n_neighbors": 120}, "n_neighbors < n_samples_fit"),
    ],
)
def test_what_cannot_be_honoured_is_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors(**parameters).fit(BLOBS).kneighbors()


@pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning", "ignore:Graph is not")
def test_pipelines():
    x, given = BLOBS.astype("float32"), {"metric": "precomputed"}
    dbscan = make_pipeline(RadiusNeighborsTransformer(radius=2), cluster.DBSCAN(2, **given))
    spectral = make_pipeline(
        KNeighborsTransformer(n_neighbors=10),
        cluster.SpectralClustering(3, affinity="precomputed_nearest_neighbors", random_state=0),
    )
    embedding = make_pipeline(
        KNeighborsTransformer(n_neighbors=61),
        manifold.TSNE(perplexity=20, init="random", max_iter=500, random_state=0, **given),
    ).fit_transform(x)
    assert adjusted_rand_score(dbscan.fit_predict(x), TRUTH) == 1
    assert adjusted_rand_score(spectral.fit_predict(x), TRUTH) == 1
    assert_same(TRUTH[NearestNeighbors().fit(embedding).kneighbors()[1][:, 0]], TRUTH)


# ---- k-means ----

CLOUD = np.random.default_rng(3).standard_normal((1500, 3))
WEIGHTS = np.random.default_rng(4).integers(0, 4, len(CLOUD))


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "parameters", [{}, {"init": "random", "n_init": 3}, {"max_iter": 23}], ids=str
)
def test_a_random_state_gives_scikit_learns_clusters(parameters, weights):
    ours, theirs = (
        model(6, tol=0, random_state=5, **parameters).fit(CLOUD, sample_weight=weights)
        for model in (KMeans, cluster.KMeans)
    )
    assert_same(ours.labels_, theirs.labels_)
    if weights is None:  # scikit-learn goes on while a row of no weight changes its label
        assert ours.n_iter_ == theirs.n_iter_


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("dtype", FLOATS)
def test_kmeans_has_the_bits_of_the_plain_call(dtype, form):
    x = CLOUD.astype(dtype)
    expected = rowfold.kmeans(x, 6, init=x[:6], max_iter=300)
    model = KMeans(6, init=x[:6], tol=0).fit(form(x))
    assert_same(model.cluster_centers_, expected.centres)
    assert_same(model.predict(form(x)), expected.labels, "int32")
    assert model.inertia_ == -model.score(form(x)) == expected.inertia
    assert_same(model.transform(form(x)), rowfold.pairs(x, expected.centres, "euclidean"))

    weighted = KMeans(6, init=x[:6], tol=0).fit(form(x), sample_weight=WEIGHTS)
    repeated = KMeans(6, init=x[:6], tol=0).fit(x.repeat(WEIGHTS, 0))
    assert_same(weighted.cluster_centers_, repeated.cluster_centers_)
    assert np.array(weighted.inertia_, dtype) == repeated.inertia_


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("rows", [2, 140_000])
def test_predict_and_transform_agree_with_the_plain_calls(rows, dtype):
    x = np.random.default_rng(0).integers(-20, 20, (rows, 2)).astype(dtype)  # with ties
    centres = np.float32([[0, 0], [2, 0], [0, 6], [-9, 1], [7.5, -3]])
    model = KMeans(5, init=centres).fit(centres)
    assert_same(model.predict(x), rowfold.nearest(x, centres, 1, "sqeuclidean")[0][:, 0], "int32")
    assert_same(found := model.transform(x), rowfold.pairs(x, centres, "euclidean"))
    assert found.flags.c_contiguous
    for method in model.predict, model.transform:
        for x[-1, 1], words in (np.nan, "X contains NaN"), (np.inf, "X contains infinity"):
            with pytest.raises(ValueError, match=words):
                method(x)


def test_a_tolerance_ends_the_run_early_but_not_before_scikit_learn():
    x = np.random.default_rng(0).standard_normal((20_000, 2))
    loose, strict = (KMeans(8, init=x[:8], tol=tol).fit(x) for tol in (1e-3, 0))
    assert cluster.KMeans(8, init=x[:8], tol=1e-3).fit(x).n_iter_ <= loose.n_iter_ < strict.n_iter_
    assert_same(loose.labels_, loose.predict(x))


def test_a_sampled_start_finds_small_clusters_far_away(monkeypatch):
    x = np.random.default_rng(0).standard_normal((50_000, 2))
    x[[7, 8]] += 1e4, -1e4
    x[9] -= 1e4
    first = KMeans(3, random_state=0).fit(x)
    assert sorted(np.bincount(first.labels_))[:2] == [1, 2]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    again = KMeans(3, random_state=0).fit(scipy.sparse.csr_array(x))
    assert_same(again.cluster_centers_, first.cluster_centers_)


@pytest.mark.parametrize("max_iter", [1, 300])
@pytest.mark.parametrize("weights", [None, np.arange(120) % 2])
def test_an_empty_cluster_is_given_a_row(weights, max_iter):
    start = np.vstack([BLOBS[0], np.full((2, 5), 1e6)])
    model = KMeans(3, init=start, max_iter=max_iter).fit(BLOBS, sample_weight=weights)
    assert np.bincount(model.labels_, weights, 3).all()
    assert_same(model.labels_, model.predict(BLOBS))


def test_odd_inputs_to_kmeans():
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        assert KMeans(3).fit([[0], [1], [1], [0]]).inertia_ == 0
    huge = np.float32([[3e38], [-3e38], [3e38], [0]])
    assert sorted(KMeans(3).fit(huge).cluster_centers_.flat) == sorted(np.unique(huge))
    assert KMeans(1).fit(huge).score(huge, sample_weight=[1, 0, 2, 1]) == -np.inf
    with pytest.raises(ValueError, match="shape"):
        KMeans(3, init=lambda x, k, random_state: x[: k + 1]).fit(BLOBS)
    with pytest.raises(ValueError, match="Negative"):
        KMeans(3).fit(BLOBS, sample_weight=-np.ones(120))
    with pytest.warns(RuntimeWarning, match="only one run"):
        KMeans(3, init=BLOBS[:3], n_init=2).fit(BLOBS)


def test_frames_go_in_and_come_out():
    frame = pytest.importorskip("pandas").DataFrame(BLOBS, range(1, 121), list("abcde"))
    model = KMeans(2, random_state=0).set_output(transform="pandas")
    found = model.fit_transform(frame)
    assert list(found.columns) == ["kmeans0", "kmeans1"]
    assert list(found.index) == list(frame.index)
    assert list(model.feature_names_in_) == list("abcde")
    assert_same(found.to_numpy(), rowfold.pairs(BLOBS, model.cluster_centers_, "euclidean"))


def test_the_example_in_the_docs(root):
    names = {}
    exec((root / "docs/sklearn.md").read_text().split("```")[1].removeprefix("python"), names)
    assert adjusted_rand_score(names["by_density"], names["by_centre"]) > 0.99
