"""Columns of lists in Arrow, pandas and Polars, and Polars' frames."""

import numpy as np
import pytest
from bits import assert_same

import rowfold
from rowfold._ingest import as_array

pa, pd, pl = map(pytest.importorskip, ("pyarrow", "pandas", "polars"))

X = np.random.default_rng(1).standard_normal((6, 4), np.float32)
BIG = 2**53 + 1

# Each makes a column from an Arrow array.
COLUMNS = {
    "arrow": lambda lists: lists,
    "one chunk": lambda lists: pa.chunked_array([lists]),
    "pandas on arrow": lambda lists: pd.Series(pd.arrays.ArrowExtensionArray(lists)),
    "polars": pl.Series,
    "chunks": lambda lists: pa.chunked_array([lists[:1], lists[1:1], lists[1:]]),
    "polars chunks": lambda lists: pl.concat([pl.Series(lists[:1]), pl.Series(lists[1:])]),
    "pandas objects": lambda lists: lists.to_pandas(),
}
IN_PLACE = list(COLUMNS)[:4]
LAYOUTS = {
    "fixed": lambda flat: pa.FixedSizeListArray.from_arrays(flat, 4),
    "list": lambda flat: pa.ListArray.from_arrays(range(0, 25, 4), flat),
    "large": lambda flat: pa.LargeListArray.from_arrays(range(0, 25, 4), flat),
}


@pytest.fixture(params=COLUMNS)
def column(request):
    return COLUMNS[request.param]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", COLUMNS)
def test_lists_are_rows(kind, layout):
    x = COLUMNS[kind](LAYOUTS[layout](pa.array(X.ravel()))[1:5])
    assert_same(rowfold.nearest(x, X, 2), rowfold.nearest(X[1:5], X, 2))
    assert_same(rowfold.sum(x, 0), rowfold.sum(X[1:5], 0))
    if kind in IN_PLACE:
        assert np.shares_memory(as_array(x), X)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, 2], [3, 4], None, None], "row 2 has a null"),
        ([None, [1, 2]], "row 0 has a null"),
        (
            [[1, 2], [3, 4], [5], [6, 7, 8]],
            "row 2 has a list of length 1, but the first has length 2",
        ),
        ([[], [1]], "row 1 has a list of length 1"),
    ],
)
def test_a_null_or_ragged_list_is_refused_with_its_row(column, rows, message):
    with pytest.raises(ValueError, match=message):
        rowfold.sum(column(pa.array(rows)))


def test_python_lists_in_cells():
    assert_same(rowfold.sum(pd.Series([[BIG, 1 - BIG], (2, 3)]), 1), [1.0, 5.0])
    for cells in np.array([[1], [2], None], object), pd.Series([[1], [2], np.nan]):
        with pytest.raises(ValueError, match="row 2 has a null"):
            rowfold.sum(cells)


@pytest.mark.parametrize("kind", list(COLUMNS)[:-1])
def test_what_lists_may_hold(kind):
    def read(rows, *arrow_type):
        return as_array(COLUMNS[kind](pa.array(rows, *arrow_type)))

    assert_same(read([[1, None], [3, 4]]), [[1, np.nan], [3, 4]])
    assert_same(read([[BIG], [-1]]), [[BIG], [-1]])
    assert_same(read([[True], [False]]), [[True], [False]])
    assert_same(read(X.reshape(6, 2, 2).tolist()), X.reshape(6, 2, 2), "float64")
    assert read([[], []], pa.list_(pa.float32())).shape == (2, 0)
    with pytest.raises(ValueError, match="row 1 has a list of length 1"):
        read([[[1, 2], [3, 4]], [[5, 6], [7]]])
    with pytest.raises(ValueError, match=r"2\^53"):
        read([[BIG], [None]])
    with pytest.raises(TypeError, match="cannot read"):
        rowfold.sum(read([["a"], ["b"]]))


def test_tensors_and_no_rows():
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(X)
    assert_same(as_array(tensors), X)
    assert np.shares_memory(as_array(tensors), X)
    for none in tensors.storage[:0], pl.Series(X)[:0]:
        assert_same(rowfold.sum(none, 0), np.zeros(4, "float32"))


@pytest.mark.parametrize("frame", [pa.table, pl.DataFrame, lambda c: pa.table(c).to_pandas()])
def test_a_frame_lays_its_lists_side_by_side(frame):
    lists = LAYOUTS["fixed"](pa.array(X.ravel()))
    assert_same(as_array(frame({"v": lists})), X)
    assert_same(as_array(frame({"v": lists, "x": pa.array(X[:, 0])})), np.c_[X, X[:, 0]])


def test_polars_frames_and_series():
    by_column = np.asfortranarray(X)
    for frame in pl.DataFrame(by_column), pl.DataFrame({"v": X}), pl.DataFrame(X):
        assert_same(rowfold.pairs(frame), rowfold.pairs(X))
    assert np.shares_memory(as_array(pl.DataFrame(by_column)), by_column)
    assert np.shares_memory(as_array(pl.Series(X[0])), X)

    mixed = pl.DataFrame({"n": [1, None, 2**60], "x": [0.5, None, 0.25], "b": [True, True, None]})
    assert_same(rowfold.sum(mixed, 0, skip_nan=True), [2.0**60, 0.75, 2])
    assert_same(rowfold.sum(mixed.select("x"), 1), [0.5, np.nan, 0.25])
    assert_same(rowfold.sum(pl.Series([BIG, 1 - BIG], dtype=pl.Int128)), 1.0)
    assert_same(rowfold.sum(X[:2, 0], by=pl.Series([1, 0])), X[1::-1, 0])
    with pytest.raises(ValueError, match=r"2\^53"):
        rowfold.sum(pl.DataFrame({"a": [BIG], "b": [0.5]}))
    with pytest.raises(TypeError, match="collect"):
        rowfold.sum(mixed.lazy())
