"""The accumulator gives the oracle's bits for any split, across threads and saved forms."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracle
import pytest
from bits import FLOATS, assert_same

import rowfold

RNG = np.random.default_rng(2)
A, B = np.ldexp(RNG.standard_normal((2, 500)), RNG.integers(-60, 60, (2, 500)))


@pytest.mark.parametrize("pieces", [1, 2, 7, 600])
def test_any_split_gives_the_same_sum(pieces, device):
    sums, products = rowfold.Accumulator(), rowfold.Accumulator()
    for a, b in zip(np.array_split(A, pieces), np.array_split(B, pieces), strict=True):
        sums.merge(pickle.loads(pickle.dumps(rowfold.Accumulator().add(a, device=device))))
        products.add_products(a, b, device=device)
    assert bytes(sums) == bytes(rowfold.Accumulator().add(A))
    for dtype in FLOATS:
        assert_same(sums.round(dtype), oracle.reduction("sum", A.tolist(), dtype), dtype)
        assert_same(products.round(dtype), oracle.rounded(oracle.dot(A, B), dtype), dtype)


def test_nothing_is_lost_to_overflow_or_cancellation():
    total = rowfold.Accumulator().add([1e308, 1e308, 5e-324])
    assert total.round() == np.inf
    assert total.merge(total).add([-1e308] * 4).round() == 1e-323


def test_threads_share_an_accumulator():
    total = rowfold.Accumulator()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(total.add, A))
    assert_same(total.round(), rowfold.sum(A))


def test_failed_calls_add_nothing():
    total = rowfold.Accumulator().add([1.0])
    with pytest.raises(ValueError, match="3"):
        total.add_products([1.0, 2.0], [1.0, 2.0, 3.0])
    with pytest.raises(TypeError, match="Accumulator"):
        total.merge(560)
    assert total.round() == 1


@pytest.mark.parametrize("saved", [b"", bytes(rowfold.Accumulator())[:-1], b"x" * 560], ids=len)
def test_a_broken_saved_form_is_refused(saved):
    with pytest.raises(ValueError, match="accumulator"):
        rowfold.Accumulator(saved)
