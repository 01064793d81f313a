"""The shapes and arguments of matmul and kmeans."""

import numpy as np
import pytest
import scipy.sparse
from bits import assert_same

import rowfold

RNG = np.random.default_rng(3)


def small_integers(*shape):
    """NumPy's products of these are exact too."""
    return RNG.integers(-9, 10, shape).astype(np.float32)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((4,), (4,)),
        ((3, 4), (4,)),
        ((4,), (4, 5)),
        ((4,), (2, 4, 5)),
        ((2, 3, 4), (4, 5)),
        ((2, 1, 3, 4), (6, 4, 5)),
        ((0, 3, 4), (4, 5)),
        ((3, 0), (0, 5)),
    ],
)
def test_matmul_has_numpys_shapes(left, right, device):
    a, b = small_integers(*left), small_integers(*right)
    assert_same(rowfold.matmul(a, b, device=device), a @ b + 0)
    assert_same(rowfold.matmul(a, b, dtype="float16", device=device), a @ b + 0, "float16")


@pytest.mark.parametrize("form", [scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
def test_matmul_of_sparse_matrices(form, device):
    a, b = small_integers(2, 3, 4), small_integers(4, 5)
    assert_same(rowfold.matmul(a, form(b), device=device), a @ b + 0)
    assert_same(rowfold.matmul(form(a[0]), form(b), device=device), a[0] @ b + 0)
    assert_same(rowfold.matmul(form(a[0]), b[:, 0], device=device), a[0] @ b[:, 0] + 0)


@pytest.mark.parametrize(
    ("left", "right", "words"),
    [((), (1,), "one axis"), ((2, 3), (2, 3), "not as long"), ((2, 1, 1), (3, 1, 1), "broadcast")],
)
def test_matmul_names_shapes_that_do_not_fit(left, right, words):
    with pytest.raises(ValueError, match=words):
        rowfold.matmul(np.ones(left), np.ones(right))


def test_kmeans_is_its_two_steps(device):
    x = RNG.standard_normal((200, 3), np.float32)
    centres = x[:5]
    for _ in range(3):
        labels = rowfold.nearest(x, centres, 1, "sqeuclidean")[0][:, 0]
        centres = rowfold.mean(x, by=labels)
    labels, distances = rowfold.nearest(x, centres, 1, "sqeuclidean")
    found = rowfold.kmeans(x, 5, init=x[:5], max_iter=3, device=device)
    assert_same(found, (centres, labels[:, 0], rowfold.sum(distances)))


def test_a_seed_gives_one_result_everywhere(paths):
    x = RNG.standard_normal((300, 4))
    first, *others = (rowfold.kmeans(x, 6, seed=2**63, device=device) for device in paths)
    for found in others:
        assert_same(found, first)
    assert (rowfold.kmeans(x, 6, max_iter=0).centres != first.centres).any()


@pytest.mark.parametrize(
    ("k", "options", "words"),
    [
        (0, {}, "k must be at least 1"),
        (4, {}, "only 3 rows"),
        (2, {"init": np.ones((3, 2))}, "3 x 2"),
        (2, {"seed": -1}, "seed"),
    ],
)
def test_kmeans_names_bad_arguments(k, options, words, device):
    with pytest.raises(ValueError, match=words):
        rowfold.kmeans(np.ones((3, 2)), k, device=device, **options)
