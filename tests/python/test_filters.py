"""Filters, against leaving pairs out of the full matrix."""

import numpy as np
import pytest
import scipy.sparse
from bits import assert_same
from scipy.sparse.csgraph import connected_components

import rowfold

RNG = np.random.default_rng(17)
ROWS, QUERIES, K = 900, 300, 7
# Few distinct values, so that many neighbours tie.
BASE = RNG.integers(-2, 3, (ROWS, 12)).astype("f4")
SIZES = RNG.permutation(np.append(np.zeros(500, int), RNG.integers(1, 90, ROWS - 500)))

CASES = {
    "none allowed": {"allow": np.zeros(ROWS, bool)},
    "few allowed": {"allow": RNG.random(ROWS) < 0.02},
    "most allowed": {"allow": RNG.random(ROWS) < 0.9},
    "sorted sets": {"within": np.arange(ROWS) // 70},
    "tiny sets": {"within": RNG.integers(0, 300, ROWS) * -(2**40)},
    "one large set": {"within": SIZES},
    "labels by place": {"across": (BASE[:, :2] > 0) @ np.array([1, 2])},
    "all three": {"allow": RNG.random(ROWS) < 0.5, "within": SIZES, "across": np.arange(ROWS) % 3},
}


def problem(filters, alone):
    """The queries' count, the keywords of a call, and which pairs count."""
    count = ROWS if alone else QUERIES
    keep, keywords = np.ones((count, ROWS), bool), dict(filters)
    keep &= filters.get("allow", True)
    for name, meet in ("within", np.equal), ("across", np.not_equal):
        if name in filters:
            keys = filters[name]
            keep &= meet(keys[:count, None], keys)
            keywords[name] = keys if alone else (keys[:count], keys)
    return count, keywords, keep & ~np.eye(count, ROWS, dtype=bool) if alone else keep


@pytest.fixture(scope="module")
def distances():
    """Sums of small whole numbers, which NumPy gets exactly."""
    squares = (BASE * BASE).sum(1)
    return squares[:, None] + squares - 2 * BASE @ BASE.T


def plain_nearest(scores, keep):
    order = np.argsort(np.where(keep, scores, np.inf), axis=1, kind="stable")[:, :K]
    found = np.take_along_axis(keep, order, 1)
    values = np.where(found, np.take_along_axis(scores, order, 1), np.float32("nan"))
    return np.where(found, order, -1), values


@pytest.mark.parametrize("alone", [False, True])
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("case", CASES)
def test_filters_act_before_ranking(case, form, alone, distances, device):
    count, keywords, keep = problem(CASES[case], alone)
    a, b, scores = form(BASE[:count]), None if alone else form(BASE), distances[:count]
    keywords |= {"metric": "sqeuclidean", "device": device}
    assert_same(rowfold.nearest(a, b, K, **keywords), plain_nearest(scores, keep))

    for cutoff in 25.0, np.where(np.arange(count) % 9, 20 + np.arange(count) % 11, np.nan):
        passed = keep & (scores <= np.reshape(cutoff, (-1, 1)))
        i, j = np.nonzero(np.triu(passed, 1) if alone else passed)
        assert_same(tuple(rowfold.pairs(a, b, cutoff=cutoff, **keywords)), (i, j, scores[i, j]))
        found = rowfold.nearest(a, b, K, cutoff=cutoff, **keywords)
        assert_same(found, plain_nearest(scores, passed))


@pytest.mark.parametrize("case", CASES)
def test_filters_of_a_base_and_of_some_rows(case, distances, device):
    _, keywords, keep = problem(CASES[case], alone=True)
    base, rows = rowfold.prepare(BASE, "sqeuclidean", device=device), [7, 899, 3, 4, 5, 7]
    expected = plain_nearest(distances, keep)
    assert_same(rowfold.nearest(base, k=K, **keywords), expected)
    some = tuple(part[rows] for part in expected)
    assert_same(rowfold.nearest(base, k=K, rows=rows, **keywords), some)


@pytest.mark.parametrize("case", CASES)
def test_groups_follow_the_filtered_matches(case, distances, device):
    _, keywords, keep = problem(CASES[case], alone=True)
    graph = np.triu(keep & (distances <= 12), 1)
    labels = connected_components(graph, directed=False)[1]
    lowest = np.unique(labels, return_index=True)[1][labels]
    found = rowfold.groups(BASE, 12, "sqeuclidean", device=device, **keywords)
    assert_same(found, np.where((graph | graph.T).any(1), lowest, -1))
