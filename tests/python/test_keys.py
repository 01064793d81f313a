"""Reductions by key, weights, result types and prefix sums, against the oracle."""

import tracemalloc
from fractions import Fraction

import numpy as np
import oracle
import pytest
import scipy.sparse
from bits import FLOATS, REDUCTIONS, assert_same

import rowfold

RNG = np.random.default_rng(16)


def awkward(shape, dtype):
    """Terms that cancel, ties, zeros of both signs, and a few that are not finite."""
    choices = [0.0, -0.0, 0.0, 1, -1, 3, 2**-24, 2**-53, 1e30, -1e30, 1e-30, 0.1]
    x = RNG.choice(choices, shape).astype(dtype)
    x.flat[RNG.integers(0, x.size, 3)] = np.nan, np.inf, -np.inf
    return x


def by_oracle(name, x, keys, groups, dtype, **options):
    def one(places, column):
        found = oracle.reduction(name, column[places].tolist(), dtype, **options)
        return found if not name.startswith("arg") else places[found] if found >= 0 else -1

    members = [np.flatnonzero(keys == group) for group in range(groups)]
    found = [[one(places, column) for column in x.T] for places in members]
    return np.array(found, "int64" if name.startswith("arg") else dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", REDUCTIONS)
def test_every_reduction_by_key(name, dtype, paths):
    x, keys = awkward((40, 12), dtype), RNG.integers(-1, 6, 40)
    sparse, function = scipy.sparse.csr_matrix(x + 0), getattr(rowfold, name)
    for skip_nan in (False, True):
        expected = by_oracle(name, x, keys, 7, dtype, skip_nan=skip_nan)
        of_sparse = by_oracle(name, sparse.toarray(), keys, 7, dtype, skip_nan=skip_nan)
        for device in paths:
            options = {"by": keys, "num_groups": 7, "skip_nan": skip_nan, "device": device}
            assert_same(function(x, **options), expected)
            assert_same(function(x.T, -1, **options), expected.T)
            assert_same(function(x[:, 0], **options), expected[:, 0])
            middle = function(x.reshape(40, 3, 4).swapaxes(0, 1), 1, **options)
            assert_same(middle, expected.reshape(7, 3, 4).swapaxes(0, 1))
            assert_same(function(sparse, **options), of_sparse)
            assert_same(function(sparse.T, 1, **options), of_sparse.T)


@pytest.mark.parametrize(
    "keys", [[1, 0, 1], np.int8([1, 0, 1]), np.uint64([1, 0, 1]), np.array([True, False, True])]
)
def test_keys_of_any_type_give_the_number_of_groups(keys, device):
    assert_same(rowfold.sum([1, 2, 4], by=keys, device=device), [2.0, 5.0])


def test_no_keys_give_no_groups(device):
    assert rowfold.sum(np.ones((0, 3)), by=[], device=device).shape == (0, 3)
    assert rowfold.sum([1.0], by=[-1], device=device).shape == (0,)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"by": [0, 2], "num_groups": 2}, ValueError, "key 1 is 2, which is out of range"),
        ({"by": [-2, 0]}, ValueError, "key 0 is -2"),
        ({"by": [0, 0], "num_groups": 0}, ValueError, "key 0 is 0"),
        ({"by": np.uint64([0, 2**64 - 1]), "num_groups": 2}, ValueError, "18446744073709551615"),
        ({"by": [0]}, ValueError, "1 keys for an axis of length 2"),
        ({"by": [0.0, 1.0]}, TypeError, "integers"),
        ({"by": [0, 1], "block": 1}, ValueError, "only one of"),
        ({"by": [0, 1], "axis": ()}, ValueError, "one axis"),
        ({"num_groups": 2}, ValueError, "goes with by"),
        ({"weights": [1, 2]}, TypeError, "only mean"),
        ({"dtype": "int64"}, ValueError, "of integers"),
        ({"dtype": "int32"}, ValueError, "float64 or int64"),
        ({"block": 1, "keepdims": True}, ValueError, "keepdims"),
    ],
)
def test_bad_options_are_named(options, error, words, device):
    with pytest.raises(error, match=words):
        rowfold.sum([1.0, 2.0], device=device, **options)


def weighted(xs, ws, dtype):
    total = sum(map(Fraction, ws))
    products = sum(Fraction(x) * Fraction(w) for x, w in zip(xs, ws, strict=True))
    return oracle.rounded(products / total, dtype) if total else np.nan


@pytest.mark.parametrize("dtype", FLOATS)
def test_weighted_means(dtype, paths):
    x, w = RNG.standard_normal((2, 6, 5)).astype(dtype)
    keys = np.array([0, 1, 0, -1, 1, 0])
    along = np.array([weighted(row.tolist(), w[0].tolist(), dtype) for row in x], dtype)
    grouped = [
        [weighted(c[keys == g].tolist(), w[keys == g, 0].tolist(), dtype) for c in x.T]
        for g in range(3)
    ]
    for device in paths:
        for form in (np.asarray, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix):
            assert_same(rowfold.mean(form(x), 1, weights=w[0], device=device), along)
            found = rowfold.mean(form(x), by=keys, num_groups=3, weights=w[:, 0], device=device)
            assert_same(found, grouped, dtype)
        whole = weighted(x.ravel().tolist(), w.ravel().tolist(), dtype)
        assert_same(
            rowfold.mean(x.reshape(2, 3, 5), weights=w.reshape(2, 3, 5), device=device),
            whole,
            dtype,
        )


def test_the_edges_of_a_weighted_mean(paths):
    for device in paths:
        for way in ({}, {"by": [0, 0]}):
            assert np.isnan(rowfold.mean([1, 2], weights=[1, -1], device=device, **way))
            assert np.isnan(rowfold.mean([1, np.inf], weights=[1, 1], device=device, **way))
            options = {"weights": [-3, np.inf], "skip_nan": True, "device": device}
            assert rowfold.mean([2, np.nan], **options, **way) == 2
    assert rowfold.mean(np.float32([1, 2]), weights=np.float64([1, 2])).dtype == np.float64
    with pytest.raises(ValueError, match="weights of shape"):
        rowfold.mean(np.ones((2, 3)), 1, weights=[1, 2])


def test_a_result_is_rounded_once_to_its_type(paths):
    above_a_tie = np.float32([1, 2**-11, 2**-40])
    huge = np.int64([2**62, 2**62, 1, -(2**62)])
    for device in paths:
        for way in ({}, {"by": [0, 0, 0]}):
            assert rowfold.sum(above_a_tie, dtype="float16", device=device, **way) == 1 + 2**-10
        assert rowfold.cumsum(above_a_tie, dtype=np.float16, device=device).tolist() == [
            1,
            1,
            1 + 2**-10,
        ]
        for way in ({}, {"by": [0] * 4}):
            assert rowfold.sum(huge, dtype="int64", device=device, **way) == 2**62 + 1
            assert rowfold.max(huge + 1, dtype="int64", device=device, **way) == 2**62 + 1
        for overflows in (
            lambda **options: rowfold.sum(huge[:2], **options),
            lambda **options: rowfold.sum(huge[:2], by=[0, 0], **options),
            lambda **options: rowfold.cumsum(huge, **options),
        ):
            with pytest.raises(OverflowError, match="does not fit i64"):
                overflows(dtype="int64", device=device)


@pytest.mark.parametrize("axis", [1, (0, 2), (1, 3), ()])
@pytest.mark.parametrize("name", ["sum", "var", "argmax"])
def test_any_axes_of_a_view(name, axis, device):
    x = RNG.standard_normal((4, 5, 6, 7), np.float32).transpose(2, 0, 3, 1)[::-1, 1:]
    axes = np.atleast_1d(np.array(axis, int))
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    kept = moved.shape[: x.ndim - len(axes)]
    expected = getattr(rowfold, name)(moved.reshape(np.prod(kept), -1), 1, device="cpu:exact")
    found = getattr(rowfold, name)(x, axis, keepdims=True, device=device)
    assert_same(found, expected.reshape(x.sum(axis, keepdims=True).shape))


@pytest.mark.parametrize("dtype", ["bool", "int16", "uint32", "float32"])
def test_no_input_is_copied(dtype):
    x = np.ones((50, 100, 200), dtype)[:, ::2]
    tracemalloc.start()
    found = rowfold.sum(x, (0, 2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found == 50 * 200).all()
    assert peak < x.size / 4


def prefixes(xs, dtype, exclusive=False, **options):
    ends = range(1 - exclusive, len(xs) + 1 - exclusive)
    return [oracle.reduction("sum", xs[:end].tolist(), dtype, **options) for end in ends]


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("dtype", FLOATS)
def test_cumsum(dtype, exclusive, paths):
    x = awkward((6, 10), dtype)
    flat, cuts = x.ravel(), [0, 0, 7, 8, 41, 60]

    def of(parts, **options):
        return np.concatenate([prefixes(p, dtype, exclusive, **options) for p in parts]).astype(
            dtype
        )

    for arguments, options, expected in [
        ((x,), {}, of([flat])),
        ((x,), {"skip_nan": True}, of([flat], skip_nan=True)),
        ((x, 1), {}, of(x).reshape(x.shape)),
        ((x, 0), {}, of(x.T).reshape(x.T.shape).T),
        ((scipy.sparse.csc_matrix(x), 0), {}, of(x.T).reshape(x.T.shape).T),
        ((x.reshape(1, 6, 2, 5), 1), {}, of(x.T).reshape(x.T.shape).T.reshape(1, 6, 2, 5)),
        ((x,), {"block": 25}, of(np.split(flat, [25, 50]))),
        ((x,), {"offsets": cuts}, of(np.split(flat, cuts[1:-1]))),
    ]:
        for device in paths:
            found = rowfold.cumsum(*arguments, exclusive=exclusive, device=device, **options)
            assert_same(found, expected)


@pytest.mark.parametrize("offsets", [[1, 3], [0, 2], [0]])
def test_the_offsets_of_a_cumsum_cover_every_element(offsets, device):
    with pytest.raises(ValueError, match="cover every element"):
        rowfold.cumsum([1.0, 2, 3], offsets=offsets, device=device)
