"""Prepared bases, and searches beside SciPy and scikit-learn."""

import copy
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from bits import METRICS, assert_same
from scipy.spatial.distance import cdist

import rowfold

RNG = np.random.default_rng(1)
QUERIES, BASE = (RNG.standard_normal((rows, 24), np.float32) for rows in (20, 300))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_a_base_stands_for_its_matrix(form, metric, device):
    base = rowfold.prepare(form(BASE), metric, device=device)
    gc.collect()  # the base alone keeps its data alive
    cutoff = np.median(rowfold.pairs(QUERIES, BASE, metric))
    assert_same(rowfold.pairs(QUERIES, base), rowfold.pairs(QUERIES, BASE, metric))
    assert_same(rowfold.nearest(QUERIES, base, 5), rowfold.nearest(QUERIES, BASE, 5, metric))
    assert_same(rowfold.nearest(base), rowfold.nearest(BASE, metric=metric))
    assert_same(
        rowfold.nearest(base, QUERIES, 1, metric), rowfold.nearest(BASE, QUERIES, 1, metric)
    )
    assert_same(
        rowfold.pairs(base, cutoff=cutoff), rowfold.pairs(BASE, None, metric, cutoff=cutoff)
    )
    assert_same(rowfold.groups(base, cutoff), rowfold.groups(BASE, cutoff, metric))


def test_a_base_obeys_the_settings_of_a_call():
    base = rowfold.prepare(BASE)
    found = rowfold.nearest(QUERIES, base, device="cpu:exact")
    assert "exact" in rowfold.statistics().device
    assert_same(found, rowfold.nearest(QUERIES, base))


def test_a_base_refuses_another_metric():
    with pytest.raises(ValueError, match="prepared for dot, not cosine"):
        rowfold.nearest(QUERIES, rowfold.prepare(BASE, "dot"), metric="cosine")


def test_a_base_brings_its_metric_on_either_side():
    base = rowfold.prepare(BASE, "euclidean")
    assert_same(rowfold.pairs(base, QUERIES), rowfold.pairs(BASE, QUERIES, "euclidean"))
    with pytest.raises(ValueError, match="prepared for euclidean, not dot"):
        rowfold.pairs(base, rowfold.prepare(QUERIES, "dot"))


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_a_base_owns_its_rows(form, device):
    rows = form(BASE)
    base = rowfold.prepare(rows, device=device)
    (rows if form is np.array else rows.data)[:] = 1
    assert_same(rowfold.nearest(QUERIES, base), rowfold.nearest(QUERIES, BASE))
    assert_same(rowfold.pairs(base, QUERIES), rowfold.pairs(BASE, QUERIES))


def test_a_copy_of_a_base_outlives_it():
    for duplicate in (copy.copy, copy.deepcopy):
        base = duplicate(rowfold.prepare(BASE))
        assert_same(rowfold.nearest(QUERIES, base), rowfold.nearest(QUERIES, BASE))


def test_a_base_borrows_its_rows_on_request():
    rows = BASE.copy()
    watcher, base = weakref.ref(rows), rowfold.prepare(rows, copy=False)
    del rows
    assert watcher() is not None
    assert_same(rowfold.nearest(QUERIES, base), rowfold.nearest(QUERIES, BASE))
    del base
    assert watcher() is None


@pytest.mark.parametrize("k", [1, 10, 32, 33])
def test_one_query_among_tied_rows(k, cpu_path):
    """Its best bounds are refined first, and ties must still go to the lower index."""
    rows = np.sign(BASE[:, :3].round())
    base = rowfold.prepare(rows, "dot", device=f"cpu:{cpu_path}")
    for query in rows[:5]:
        order = np.argsort(-(rows @ query), kind="stable")
        assert_same(rowfold.nearest(query, base, k)[0], [order[:k]])


def test_threads_share_a_base(device):
    base = rowfold.prepare(BASE, device=device)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda query: rowfold.nearest(query, base)[0][0], QUERIES))
    assert_same(found, rowfold.nearest(QUERIES, BASE)[0])


@pytest.mark.parametrize("rows", [[], [7], [299, 0, 7, 7]])
def test_some_rows_only(rows, device):
    indices, values = rowfold.nearest(BASE)
    assert_same(rowfold.nearest(BASE, rows=rows, device=device), (indices[rows], values[rows]))


def test_matches_arrive_whole_from_many_batches(device):
    x = RNG.standard_normal((900, 4), np.float32)
    matrix = rowfold.pairs(x)
    i, j = np.nonzero(np.triu(matrix >= -0.5, 1))
    found = rowfold.pairs(x, cutoff=-0.5, memory="4M", device=device)
    assert_same(found, (i, j, matrix[i, j]))


def test_arrays_of_matches_own_just_their_items():
    found = rowfold.pairs(BASE, BASE, cutoff=0.0, device="cpu")
    assert 40_000 < len(found[0]) < 50_000
    for column in found:
        assert (column.flags.owndata, column.shape) == (True, found[0].shape)


@pytest.mark.parametrize("spare", [1.5, 0.5])
def test_matches_where_long_arrays_cannot_be_made(spare, monkeypatch):
    x = RNG.standard_normal((900, 4), np.float32)
    expected = rowfold.pairs(x, cutoff=0.5, device="cpu")

    def empty(length, dtype):
        if length > spare * len(expected[0]):
            raise MemoryError
        return np.empty(length, dtype)

    makers = empty, *rowfold._similarity.NUMPY_MAKERS[1:]
    monkeypatch.setattr(rowfold._similarity, "NUMPY_MAKERS", makers)
    if spare > 1:
        assert_same(rowfold.pairs(x, cutoff=0.5, memory="1M", device="cpu"), expected)
    else:
        with pytest.raises(MemoryError, match=r"no memory for more than \d+ matches"):
            rowfold.pairs(x, cutoff=0.5, memory="1M", device="cpu")


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean", "cosine"])
def test_values_agree_with_cdist(metric, device):
    """SciPy works in doubles, which leaves these few float32 results no room to differ."""
    theirs = cdist(QUERIES, BASE[:50], metric)
    expected = 1 - theirs if metric == "cosine" else theirs
    assert_same(rowfold.pairs(QUERIES, BASE[:50], metric, device=device), expected, "float32")


@pytest.mark.parametrize("source", ["cutoff", "nearest"])
def test_dbscan_on_a_graph_of_neighbours(source, device):
    cluster = pytest.importorskip("sklearn.cluster")
    points = RNG.standard_normal((200, 3)) + 12 * RNG.integers(0, 2, (200, 3))
    points[1] = points[0]  # a distance of 0 is an edge too
    if source == "cutoff":
        i, j, distances = rowfold.pairs(points, points, "euclidean", cutoff=1.5, device=device)
    else:
        j, distances = rowfold.nearest(points, points, 60, "euclidean", cutoff=1.5, device=device)
        i, j, distances = np.nonzero(j >= 0)[0], j[j >= 0], distances[j >= 0]
    graph = scipy.sparse.csr_matrix((distances, (i, j)), shape=(200, 200))
    labels = cluster.DBSCAN(1.5, metric="precomputed").fit_predict(graph)
    assert_same(labels, cluster.DBSCAN(1.5).fit_predict(points))
    assert labels.max() >= 7


@pytest.mark.parametrize("before", [3, 7])
def test_batches_of_matches_may_start_at_any_sparse_query(before):
    """The two long queries fall into one group only in a batch that starts part of the way in."""
    cols, rows, lengths = 1 << 20, 150_000, [1] * before + [1350, 64]
    columns = np.concatenate([np.arange(length) * 700 for length in lengths])
    starts = np.cumsum([0, *lengths])
    ones = np.ones(rows, np.float32)
    a = scipy.sparse.csr_array((ones[: len(columns)], columns, starts), (len(lengths), cols))
    b = scipy.sparse.csr_array((ones, np.arange(rows), np.arange(rows + 1)), (rows, cols))
    found = rowfold.pairs(a, b, "euclidean", cutoff=1e9, device="cpu", threads=1)
    assert_same(found[2], rowfold.pairs(a, b, "euclidean", device="cpu").ravel())
