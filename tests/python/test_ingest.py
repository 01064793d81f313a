"""No number changes on its way in: integers, lists, frames, long doubles and sparse entries."""

from collections import deque
from fractions import Fraction

import numpy as np
import oracle
import pytest
import scipy.sparse
from bits import assert_same

import rowfold

BIG = 2**53 + 1  # the first integer that a double does not hold
CANCELLING = [1e100, 1.0, -1e100]


@pytest.mark.parametrize("dtype", ["int64", "uint64", ">i8"])
def test_timestamps_count_as_they_are_stored(dtype, device):
    times = (1_700_000_000_000_000_000 + np.array([10, 20, 0])).astype(dtype)
    assert_same(rowfold.argmax(times, device=device), 1)
    assert_same(rowfold.var(times, device=device), 200 / 3)


@pytest.mark.parametrize(
    ("x", "total"),
    [
        ([BIG, -(2**53)], 1),
        ([[BIG], [1 - BIG]], 1),
        ([2**63 + 1025, 1], 2.0**63 + 2048),  # NumPy can make floats of these
        ([2**70, 0.5, -(2**70)], 0.5),
        ([np.array([BIG]), np.array([1 - BIG])], 1),
        (np.array([BIG, np.int64(1 - BIG), True], object), 2),
        (range(BIG, BIG + 1), 2**53),
        (np.array([0.5, 2**60, -(2**60)], np.longdouble), 0.5),
    ],
    ids=str,
)
def test_exact_inputs_are_read(x, total):
    assert_same(rowfold.sum(x), float(total))


@pytest.mark.parametrize(
    "x",
    [
        [BIG, 0.5],
        [[0.5], [np.int64(BIG)]],
        [np.array([BIG]), np.array([0.5], "float32")],
        [2**63 + 1, -1],
        [2**70 + 1],
        [10**400],
        deque([BIG, 0.5]),
        np.array([BIG, 0.5], object),
    ],
    ids=lambda x: str(x)[:40],
)
def test_integers_that_a_double_would_round_are_refused(x):
    with pytest.raises(ValueError, match=r"2\^53"):
        rowfold.sum(x)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="long double is double here")
@pytest.mark.parametrize("value", ["0.1", "1e400", "1e-400"])
@pytest.mark.parametrize("form", [np.array, list, scipy.sparse.csr_array])
def test_long_doubles_that_would_change_are_refused(form, value):
    with pytest.raises(ValueError, match="long double"):
        rowfold.sum(form(np.array([[1, np.longdouble(value)]])))


def test_comparisons_of_integers_are_exact_or_refused(device):
    assert_same(rowfold.pairs([[2**60, 3]], [[2**60, 0]], "euclidean", device=device), [[3.0]])
    with pytest.raises(ValueError, match=r"2\^53"):
        rowfold.pairs([[BIG]], [[0]], "euclidean", device=device)


MASKED = np.ma.array([1, 2, 1e9], mask=[0, 0, 1])


@pytest.mark.parametrize("x", [[MASKED, MASKED], [[MASKED]], (1.0, np.ma.masked)], ids=len)
def test_a_mask_at_any_depth_is_refused(x):
    with pytest.raises(TypeError, match="mask"):
        rowfold.sum(x)


@pytest.mark.parametrize("x", [[Fraction(1, 3)], [None, 1.0], np.array(["2026"], "datetime64")])
def test_what_is_no_plain_number_is_refused(x):
    with pytest.raises(TypeError, match="cannot read"):
        rowfold.sum(x)


# ---- Frames ----


@pytest.fixture(params=["pandas", "nullable", "pandas on arrow", "arrow"])
def table(request):
    """Makes a table of lists, in which None is a missing value."""
    pd, pa = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    return {
        "pandas": lambda columns: pd.DataFrame({k: np.array(v) for k, v in columns.items()}),
        "nullable": lambda columns: pd.DataFrame({k: pd.array(v) for k, v in columns.items()}),
        "pandas on arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
        "arrow": pa.table,
    }[request.param]


def test_a_frame_of_mixed_columns(table):
    frame = table({"n": [1, None, 2**60], "x": [0.5, None, 0.25], "flag": [True, True, None]})
    assert_same(rowfold.sum(frame, 0, skip_nan=True), [2.0**60, 0.75, 2])
    assert_same(rowfold.sum(frame, 1), [2.5, np.nan, np.nan])
    assert_same(rowfold.max(frame["n"], skip_nan=True), 2.0**60)


def test_a_frame_keeps_large_integers_or_refuses(table):
    assert_same(rowfold.sum(table({"a": [BIG, 1 - BIG], "b": [True, False]}), 0), [1.0, 1.0])
    for columns in ({"a": [BIG, 0], "b": [0.5, 0.5]}, {"a": [BIG, None]}):
        with pytest.raises(ValueError, match=r"2\^53"):
            rowfold.sum(table(columns))


def test_frames_of_other_types():
    pd, pa = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    signs = pd.DataFrame({"a": np.array([BIG], "uint64"), "b": [1 - BIG]})
    assert_same(rowfold.sum(signs), 1.0)
    halves = pd.DataFrame({"a": np.float16([1]), "b": np.float32([2])})
    assert_same(rowfold.sum(halves), 3, "float32")
    assert_same(rowfold.sum(halves.assign(c=np.int8(1))), 4.0)
    vectors = np.float32([[1, 2], [3, 4]])
    for column in (pd.Series(list(vectors)), pa.array(list(vectors))):
        assert_same(rowfold.sum(column, 1), [3, 7], "float32")
    with pytest.raises(ValueError, match=r"2\^53"):
        rowfold.sum(pa.array([[BIG, None]]))
    with pytest.raises(TypeError, match=r"cannot read .* column 1"):
        rowfold.sum(pd.DataFrame({"a": [1], "name": ["x"]}))


# ---- Sparse entries ----


def repeated(values, form):
    """A 1 x 2 matrix whose second element is stored once for each value."""
    count = len(values)
    if form == "coo":
        return scipy.sparse.coo_array((values, ([0] * count, [1] * count)), shape=(1, 2))
    if form == "csc":
        return scipy.sparse.csc_array((values, [0] * count, [0, 0, count]), shape=(1, 2))
    data = values if form == "csr" else values.reshape(-1, 1, 1)
    return getattr(scipy.sparse, f"{form}_array")((data, [1] * count, [0, count]), shape=(1, 2))


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "bsr"])
@pytest.mark.parametrize(
    ("values", "total"),
    [
        (np.array(CANCELLING), np.float64(1)),
        (np.float32([1, 2**-24, 2**-60]), np.float32(1 + 2**-23)),
        (np.full(300, 1, "uint8"), np.float64(300)),
        (np.array([BIG, 1 - BIG]), np.float64(1)),
        (np.array([True, True]), np.float64(1)),
    ],
    ids=["float64", "float32", "uint8", "int64", "bool"],
)
def test_repeated_entries_mean_their_exact_sum(values, total, form, device):
    x = repeated(values, form)
    assert_same(rowfold.max(x, 0, device=device), [0, total], total.dtype)
    assert x.nnz == len(values)


@pytest.mark.parametrize("form", ["coo", "csr"])
def test_every_call_merges_entries(form):
    x, row = repeated(np.array(CANCELLING), form), [[0, 3.0]]
    assert_same(rowfold.paired(row, x, "dot"), [3.0])
    assert_same(rowfold.pairs(x, x, "dot"), [[1.0]])
    assert_same(rowfold.nearest(row, rowfold.prepare(x, "dot"), 1)[1], [[3.0]])
    assert_same(rowfold.Accumulator().add_products(x, row).round(), 3.0)


def test_many_repeats_agree_with_the_oracle():
    rng = np.random.default_rng(5)
    values, rows = rng.standard_normal(400, np.float32), rng.integers(0, 5, 400)
    x = scipy.sparse.coo_array((values, (rows, 0 * rows)))
    sums = [oracle.reduction("sum", values[rows == r].tolist(), "float32") for r in range(5)]
    assert_same(rowfold.sum(x, 1), sums, "float32")


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_sparse_arrays_of_the_other_byte_order(form):
    x = scipy.sparse.csr_array([[1.0, 0, 2]]).asformat(form)
    x.data = x.data.astype(">f8")
    if form != "coo":
        x.indices = x.indices.astype(">i4")
    assert_same(rowfold.sum(x, 0), [1.0, 0, 2])


def test_broken_sparse_offsets_are_refused():
    x = scipy.sparse.csr_array(np.eye(3))
    x.indptr[1:3] = 2, 1
    with pytest.raises(ValueError, match="offsets"):
        rowfold.sum(x, 1)
