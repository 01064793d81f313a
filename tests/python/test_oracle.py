"""Every path, the `exact` reference first, against an oracle in integers and fractions."""

import itertools
import math

import numpy as np
import oracle
import pytest
import scipy.sparse
from bits import COUNT_METRICS, FLOATS, METRICS, REDUCTIONS, assert_same

import rowfold

pytestmark = pytest.mark.every_path

KINDS = ["normal", "small", "wide", "tiny", "huge", "root-tiny", "root-huge", "close", "special"]


def generate(kind, shape, dtype, seed=0):
    rng, limits = np.random.default_rng([seed, KINDS.index(kind)]), np.finfo(dtype)
    least, most = limits.minexp - limits.nmant, limits.maxexp

    def spread(low, high):
        fractions = rng.uniform(-0.999, 0.999, shape) * (rng.random(shape) < 0.8)
        return np.ldexp(fractions, rng.integers(low, high, shape, endpoint=True))

    specials = [np.nan, -np.nan, np.inf, -np.inf, limits.max, -limits.max]
    x = {
        "normal": lambda: rng.standard_normal(shape),
        "small": lambda: rng.integers(-2, 3, shape) * rng.choice([-1.0, 1.0], shape),
        "wide": lambda: spread(least, most),
        "tiny": lambda: spread(least, least + 5),
        "huge": lambda: spread(most - 1, most),
        "root-tiny": lambda: spread(least // 2 - 2, least // 2 + 3),  # products underflow
        "root-huge": lambda: spread(most // 2 - 1, most // 2 + 1),
        "close": lambda: 1 + rng.integers(0, 3, shape) * float(limits.eps),
        "special": lambda: rng.choice([*specials, *[0.0, -0.0, 1.0, -1.5] * 8], shape),
    }[kind]()
    return x.astype(dtype)


def result_type(*inputs):
    return "float64" if any(x.dtype == np.float64 for x in inputs) else "float32"


def forms(x):
    """A matrix dense, then sparse, each with the dense matrix that it means."""
    yield x, x
    if x.dtype != np.float16:
        yield scipy.sparse.csr_matrix(x), np.where(x == 0, 0, x)


def divisions(x):
    """Each way to divide a matrix, as keywords, with the lists of elements that it makes."""
    flat, offsets = x.ravel().tolist(), [1, 1, 2, 4, 17, 17, x.size - 1]
    yield {"axis": 1}, x.tolist()
    yield {"axis": 0}, x.T.tolist()
    yield {"block": 4}, [flat[at : at + 4] for at in range(0, x.size, 4)]
    yield {"offsets": offsets}, [flat[a:b] for a, b in itertools.pairwise(offsets)]
    yield {}, [flat]


def check_reduction(paths, name, x, over, parts, **options):
    dtype = result_type(x)
    expected = [oracle.reduction(name, part, dtype, **options) for part in parts]
    for device in paths:
        found = getattr(rowfold, name)(x, **over, **options, device=device)
        assert_same(np.ravel(found), expected, "int64" if name.startswith("arg") else dtype)


@pytest.mark.parametrize("dtype", ["float16", *FLOATS])
@pytest.mark.parametrize("kind", KINDS)
def test_reductions(paths, kind, dtype):
    for x, meant in forms(generate(kind, (7, 5), dtype)):
        for name, (over, parts) in itertools.product(REDUCTIONS, divisions(meant)):
            check_reduction(paths, name, x, over, parts)
            if kind == "special":
                check_reduction(paths, name, x, over, parts, skip_nan=True)
            if name in ("var", "std"):
                check_reduction(paths, name, x, over, parts, ddof=2, skip_nan=True)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", REDUCTIONS)
def test_every_short_row_of_edge_values(paths, name, dtype):
    limits = np.finfo(dtype)
    edges = [0.0, -0.0, 1.0, np.inf, -np.inf, np.nan, limits.max, -limits.smallest_subnormal]
    for width, skip_nan in itertools.product(range(4), [False, True]):
        x = np.array(list(itertools.product(edges, repeat=width)), dtype)
        check_reduction(paths, name, x, {"axis": 1}, x.tolist(), skip_nan=skip_nan)


@pytest.mark.parametrize("name", ["argmin", "argmax"])
def test_masks(paths, name):
    for x, meant in forms(generate("special", (7, 5), "float32")):
        positions = divisions(np.arange(meant.size).reshape(meant.shape))
        for (over, parts), (_, places) in zip(divisions(meant), positions, strict=True):
            expected = np.zeros_like(meant)
            for part, place in zip(parts, places, strict=True):
                if (at := oracle.choice(name, part)) >= 0:
                    expected.flat[place[at]] = part[at]
            for device in paths:
                assert_same(getattr(rowfold, name)(x, mask=True, **over, device=device), expected)


def scores(metric, a, b, dtype):
    return [[oracle.score(metric, x, y, dtype) for y in b.tolist()] for x in a.tolist()]


@pytest.mark.parametrize(
    "types", [("float32",) * 2, ("float64",) * 2, ("float32", "float64"), ("float16",) * 2]
)
@pytest.mark.parametrize("kind", KINDS)
def test_metrics(paths, kind, types):
    a, b = generate(kind, (5, 6), types[0]), generate(kind, (5, 6), types[1], seed=1)
    b[1], b[2], b[3] = a[1], -a[2], 0
    dtype = result_type(a, b)
    for metric in METRICS:
        expected = np.array(scores(metric, a, b, dtype), dtype)
        for (x, _), (y, _), device in itertools.product(forms(a), forms(b), paths):
            assert_same(rowfold.pairs(x, y, metric, device=device), expected)
            assert_same(rowfold.paired(x, y, metric, device=device), expected.diagonal())
            assert_same(rowfold.paired(x[:1], y, metric, device=device), expected[0])
            assert_same(rowfold.paired(x, y[4:], metric, device=device), expected[:, 4])


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("metric", COUNT_METRICS)
def test_packed_bits(paths, metric, dtype):
    codes = np.random.default_rng(0).integers(0, 256, (8, 5), np.uint8)
    codes[1], codes[2], codes[3] = 0, 255, 0
    bits = np.unpackbits(codes, 1).astype("float64")
    expected = np.array(scores(metric, bits, bits, "float64"))
    for device in paths:
        options = {"metric": metric, "packed": True, "device": device}
        x = codes.view(dtype)
        assert_same(rowfold.pairs(x, **options), expected)
        assert_same(rowfold.paired(x[:1], x, **options), expected[0])


def check_search(paths, a, b, metric, table, cutoff):
    """Cut-offs, groups and neighbours are the oracle's `table` of scores, filtered and sorted."""
    dtype, k = result_type(a), 4
    passed = np.array([[oracle.passes(metric, v, cutoff, dtype) for v in row] for row in table])
    values = np.array(table, dtype)
    i, j = np.nonzero(np.triu(passed, 1) if b is None else passed)
    others = passed & ~np.eye(len(table), dtype=bool) if b is None else passed
    best = [
        oracle.neighbours(metric, row, np.flatnonzero(ok), k)
        for row, ok in zip(table, others, strict=True)
    ]
    best_values = np.where(np.less(best, 0), np.nan, np.take_along_axis(values, np.array(best), 1))
    dense = np.where(passed, values, 0)

    for device in paths:
        options = {"metric": metric, "cutoff": cutoff, "device": device}
        assert_same(rowfold.pairs(a, b, **options), (i, j, values[i, j]))
        assert_same(rowfold.pairs(a, b, dense=True, **options), dense)
        assert_same(rowfold.nearest(a, b, k, **options), (best, best_values))
        if b is None:
            matches = list(zip(i, j, strict=True))
            assert_same(rowfold.groups(a, **options), oracle.groups(len(table), matches))
            marked = np.where(np.eye(len(table)), dense.dtype.type(0.1), dense)
            assert_same(rowfold.pairs(a, dense=True, diagonal=0.1, **options), marked)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", KINDS)
def test_searches(paths, kind, dtype):
    a, b = generate(kind, (9, 3), dtype), generate(kind, (6, 3), dtype, seed=1)
    a[7], a[8] = a[0], 0
    for metric, other in itertools.product(METRICS, [None, b]):
        table = scores(metric, a, a if other is None else other, dtype)
        ordered = sorted(v for row in table for v in row if not math.isnan(v))
        middle = ordered[len(ordered) // 2]
        loosest = -math.inf if metric in oracle.HIGHER_IS_NEARER else math.inf
        for cutoff, (x, _) in itertools.product([middle, middle * (1 + 2**-30), loosest], forms(a)):
            check_search(paths, x, other, metric, table, cutoff)


@pytest.mark.parametrize("dtype", FLOATS)
def test_fill(paths, dtype):
    half, top = float(np.finfo(dtype).eps) / 2, float(np.finfo(dtype).max)
    least = float(np.finfo(dtype).smallest_subnormal)
    for numbers in [
        (0.0, 1.0, 0.0),
        (-0.0, -0.0, -0.0),
        (0.3, -0.1, 1e-3),
        (1.0, half, 2.0**-60),
        (1.0, half, -5e-324),
        (-top, top, -top),
        (1e308, -1e308, 1e308),
        (-5e-324, least / 2, -least),
    ]:
        expected = oracle.fill(4, 9, *numbers, dtype)
        for device in paths:
            assert_same(rowfold.fill((4, 9), *numbers, dtype=dtype, device=device), expected, dtype)
