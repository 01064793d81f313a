"""Integers on every path, the `exact` reference first, against Python's own."""

import itertools
from fractions import Fraction

import numpy as np
import oracle
import pytest
import scipy.sparse
from bits import REDUCTIONS, assert_same

import rowfold

pytestmark = pytest.mark.every_path

KINDS = ["small", "times", "any", "ends", "ties"]


def generate(kind, shape, dtype):
    rng, limits = np.random.default_rng(KINDS.index(kind)), np.iinfo(dtype)
    ends = np.array([limits.min, limits.min + 1, 0, 1, limits.max - 1, limits.max], dtype)
    x = {
        "small": lambda: rng.integers(max(limits.min, -3), 4, shape, dtype),
        "times": lambda: rng.integers(17 * 10**17, 17 * 10**17 + 600, shape, dtype),
        "any": lambda: rng.integers(limits.min, limits.max, shape, dtype, endpoint=True),
        "ends": lambda: rng.choice(ends, shape),
        "ties": lambda: rng.integers(0, 3, shape, dtype) * 2**53 + rng.integers(0, 4, shape, dtype),
    }[kind]()
    assert x.dtype == dtype
    return x


def expected(name, xs, ddof):
    if name in ("min", "max") and xs:
        return oracle.rounded(Fraction(min(xs) if name == "min" else max(xs)), "float64")
    return oracle.reduction(name, xs, "float64", ddof=ddof)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
@pytest.mark.parametrize("kind", KINDS)
def test_reductions(paths, kind, dtype):
    x = generate(kind, (9, 11), dtype)
    flat, offsets = x.ravel().tolist(), [1, 1, 2, 4, 17, 17, x.size - 1]
    divisions = [
        ({"axis": 1}, x.tolist()),
        ({"axis": 0}, x.T.tolist()),
        ({"block": 2}, [flat[at : at + 2] for at in range(0, x.size, 2)]),
        ({"offsets": offsets}, [flat[a:b] for a, b in itertools.pairwise(offsets)]),
        ({}, [flat]),
    ]
    for name, (over, parts) in itertools.product(REDUCTIONS, divisions):
        options = {"ddof": 1} if name == "var" else {}
        want = [expected(name, part, options.get("ddof", 0)) for part in parts]
        want = np.array(want, np.int64 if name.startswith("arg") else np.float64)
        for form, device in itertools.product([x, scipy.sparse.csr_matrix(x)], paths):
            got = getattr(rowfold, name)(form, **over, **options, device=device)
            assert_same(np.ravel(got), want)


@pytest.mark.parametrize("kind", KINDS)
def test_accumulated_products(paths, kind):
    a = generate(kind, (5, 7), np.int64)
    partners = [
        a,
        generate("any", a.shape, np.uint64),
        np.random.default_rng(0).normal(size=a.shape),
    ]
    for b, device in itertools.product(partners, paths):
        total = rowfold.Accumulator()
        total.add_products(a, b, device=device)
        left = oracle.dot(a.ravel().tolist(), b.ravel().tolist())
        while left:  # every bit of it, a double at a time
            leading = oracle.rounded(left, "float64")
            assert total.round() == leading
            total.add(np.array([-leading]))
            left -= Fraction(leading)
        assert total.round() == 0
