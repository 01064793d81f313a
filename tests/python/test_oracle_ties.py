"""Results on a tie between two floats, and one part in 2^60 to either side, against the oracle."""

import itertools
import math
from fractions import Fraction

import numpy as np
import oracle
import pytest
from bits import FLOATS, GAP_METRICS, METRICS, assert_same

import rowfold

pytestmark = pytest.mark.every_path

HAIR = Fraction(1, 2**60)
ORDINARY_TIES = 3


def terms(x, dtype):
    """Floats whose sum is the fraction `x`, as far as the type reaches down."""
    found, top = [], float(np.finfo(dtype).max)
    while part := max(-top, min(top, oracle.rounded(x, dtype))):
        found.append(part)
        x -= Fraction(part)
    return found


def roots(square, dtype):
    """Floats whose squares sum to the binary fraction `square`, as far as the type reaches down."""
    bits, least, _ = oracle.FORMATS[dtype]
    found, top = [], Fraction(float(np.finfo(dtype).max))
    while square >= Fraction(4) ** least:
        unit = Fraction(2) ** max(oracle.exponent(square) // 2 - bits + 1, least)
        found.append(min(math.isqrt(math.floor(square / unit**2)) * unit, top))
        square -= found[-1] ** 2
    return [float(root) for root in found]


def ties(dtype):
    """Midpoints near 1/4, which go down, up, and up to a power of two; then those at the ends."""
    bits, least, most = oracle.FORMATS[dtype]
    first, last = 2 ** (bits - 1), 2**bits - 1
    ordinary = [(first, -bits - 1), (first + 1, -bits - 1), (last, -bits - 2)]
    extreme = [(0, least), (1, least), (first - 1, least), (last, most - bits)]
    return [(units + Fraction(1, 2)) * Fraction(2) ** place for units, place in ordinary + extreme]


def dot_rows(x, dtype):
    scale = Fraction(2) ** (oracle.exponent(x) // 2)
    parts = terms(x / scale, dtype)
    return parts, [float(scale)] * len(parts)


def distance_rows(square, dtype):
    parts = roots(square / 4, dtype)
    return parts, [-part for part in parts]


def cosine_rows(x, dtype):
    """Two rows of length 1."""
    parts = padded(terms(2 * x, dtype), 4)
    row = parts + roots(1 - oracle.dot(parts, parts), dtype)
    return row, padded([0.5] * 4, len(row))


def pearson_rows(x, dtype):
    """The same twice, with opposite signs, and the second row raised by 3."""
    row, other = cosine_rows(x, dtype)
    return [*row, *(-y for y in row)], [3 + sign * y for sign in (1, -1) for y in other]


def padded(xs, length):
    return [*xs, *[0.0] * (length - len(xs))]


def spread_row(variance, dtype):
    """128 elements with mean 0."""
    parts = roots(variance * 64, dtype)
    return padded([*parts, *(-part for part in parts)], 128)


# For each operation, inputs whose exact result is a given fraction.
INPUTS_FOR = {
    "sum": lambda x, dtype: [terms(x, dtype)],
    "mean": lambda x, dtype: [padded(terms(x * 12, dtype), 12)],
    "norm": lambda x, dtype: [roots(x * x, dtype)],
    "var": lambda x, dtype: [spread_row(x, dtype)],
    "std": lambda x, dtype: [spread_row(x * x, dtype)],
    "dot": dot_rows,
    "cosine": cosine_rows,
    "pearson": pearson_rows,
    "sqeuclidean": distance_rows,
    "euclidean": lambda x, dtype: distance_rows(x * x, dtype),
}


def check(paths, name, rows, dtype):
    """Compares every path with the oracle, and returns the oracle's result."""
    arrays = [np.array([row], dtype) for row in rows]
    assert [x[0].tolist() for x in arrays] == list(rows)
    if name not in METRICS:
        expected = oracle.reduction(name, *rows, dtype)
        for device in paths:
            assert_same(getattr(rowfold, name)(*arrays, device=device), expected, dtype)
        return expected
    expected = oracle.score(name, *rows, dtype)
    for device in paths:
        options = {"metric": name, "device": device}
        assert_same(rowfold.paired(*arrays, **options), [expected], dtype)
        assert_same(rowfold.pairs(*arrays, **options), [[expected]], dtype)
        assert_same(rowfold.pairs(*arrays, cutoff=expected, **options)[2], [expected], dtype)
        assert_same(rowfold.nearest(*arrays, k=1, **options)[1], [[expected]], dtype)
    return expected


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", INPUTS_FOR)
def test_on_and_beside_ties(paths, name, dtype):
    for number, tie in enumerate(ties(dtype)):
        results = []
        for side in (-1, 0, 1):
            rows = INPUTS_FOR[name](tie * (1 + side * HAIR), dtype)
            results.append(check(paths, name, rows, dtype))
            check(paths, name, [[-x for x in rows[0]], *rows[1:]], dtype)
        if number < ORDINARY_TIES:  # the inputs really are where they are meant to be
            below, on, above = results
            assert Fraction(below) + Fraction(above) == 2 * tie
            assert on == (above if number else below)


@pytest.mark.parametrize("dtype", FLOATS)
def test_cosine_distance_on_and_beside_ties(paths, dtype):
    """Cosines of either sign."""
    for number, away in itertools.product(range(ORDINARY_TIES), [0, Fraction(1, 4)]):
        tie, results = 4 * ties(dtype)[number], []
        tie += away if tie > 1 else -away
        for side in (-1, 0, 1):
            rows = cosine_rows(1 - tie * (1 + side * HAIR), dtype)
            results.append(check(paths, "cosine_distance", rows, dtype))
        below, on, above = results
        assert Fraction(below) + Fraction(above) == 2 * tie
        assert on == (above if number else below)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", GAP_METRICS)
def test_gaps_on_and_beside_ties(paths, name, dtype):
    """One difference decides, or in a sum a term far too small for a double-double to keep."""
    limits = np.finfo(dtype)
    eps, tiny = float(limits.eps), float(limits.smallest_subnormal)
    for large in [1.0, 1 + eps, 2 - eps, float(limits.max)]:
        half = math.ldexp(eps, math.frexp(large)[1] - 2)
        nudges = [1 - eps / 2, 1, 1 + eps]
        below, on, above = (check(paths, name, [[large], [-half * n]], dtype) for n in nudges)
        assert below == large < above
        assert on in (below, above)
        for sign, nudge in itertools.product([1, -1], nudges):
            check(paths, name, [[sign * half * nudge, 0.0], [large, 0.0]], dtype)
            check(paths, name, [[large, half * nudge, 0.0], [0.0, 0.0, sign * tiny]], dtype)
            check(paths, name, [[large, half * nudge, half * eps], [0.0, sign * tiny, 0.0]], dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_cosine_distance_of_ever_nearer_twins(paths, dtype):
    """Down to distances that are subnormal, and then to 0."""
    least = oracle.FORMATS[dtype][1]
    for exponent in [-5, -20, -40, least // 2 + 9, least // 2 + 1, least // 2, least // 2 - 2]:
        for scale in (1.0, 3.0):
            rows = [[3.0, 4.0, 0.0], [3 * scale, 4 * scale, math.ldexp(5 * scale, exponent)]]
            distance = check(paths, "cosine_distance", rows, dtype)
            assert distance <= math.ldexp(1, 2 * exponent - 1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_oracle_rounds_as_the_hardware_does(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    exponents = rng.integers(limits.minexp - limits.nmant, limits.maxexp, (2, 2000))
    a, b = np.ldexp(rng.uniform(0.5, 0.999, exponents.shape), exponents).astype(dtype)
    with np.errstate(over="ignore", under="ignore"):
        quotients, square_roots = a / -b, np.sqrt(a)
    a, b = (list(map(Fraction, x.tolist())) for x in (a, b))
    assert_same(
        quotients, [oracle.rounded(x / -y, dtype) for x, y in zip(a, b, strict=True)], dtype
    )
    assert_same(square_roots, [oracle.rounded_root(x, dtype) for x in a], dtype)
