"""What the package makes of NumPy and SciPy inputs, and of bad arguments."""

import itertools
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from bits import REDUCTIONS, assert_same

import rowfold

RNG = np.random.default_rng(0)
X = RNG.standard_normal((12, 10)).astype(np.float32)


def unaligned(x):
    record = np.zeros(x.shape, [("pad", "u1"), ("value", x.dtype)])
    record["value"] = x
    return record["value"]


VIEWS = {
    "transposed": X.T,
    "reversed": X[::-1, ::-1],
    "stepped": X[1::2, ::3],
    "one column": X[:, 4:5],
    "broadcast": np.broadcast_to(X[0], (7, 10)),
    "windows": np.lib.stride_tricks.sliding_window_view(X.ravel(), 9),
    "big-endian": X.astype(">f4"),
    "unaligned": unaligned(X),
}


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_gives_what_its_copy_gives(name, device):
    view = VIEWS[name]
    copy = np.array(view, "float32", order="C")
    for reduction, over in itertools.product(
        REDUCTIONS, [{}, {"axis": 0}, {"axis": 1}, {"block": 7}]
    ):
        function = getattr(rowfold, reduction)
        assert_same(function(view, **over, device=device), function(copy, **over))
    assert_same(rowfold.paired(view, view[::-1], device=device), rowfold.paired(copy, copy[::-1]))
    assert_same(rowfold.pairs(view, device=device), rowfold.pairs(copy))
    assert_same(rowfold.nearest(view, k=3, device=device), rowfold.nearest(copy, k=3))


def test_views_are_not_copied():
    x = np.ones((1000, 2000), np.float32)[::-1, ::2].T
    tracemalloc.start()
    rowfold.sum(x), rowfold.sum(x, 0), rowfold.paired(x, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes // 20


@pytest.mark.parametrize("shape", [(), (5,), (4, 3), (2, 3, 4), (3, 1, 2, 2)])
def test_axis_follows_numpy(shape):
    x = np.array(RNG.integers(-4, 5, shape), np.float64, order="F")
    singles = [None, *range(-x.ndim, x.ndim)]
    for axis in singles:
        assert_same(rowfold.argmax(x, axis), np.argmax(x, axis))
        assert_same(rowfold.argmin(x, axis), np.argmin(x, axis))
    for axis in [*singles, (), *itertools.permutations(range(x.ndim), 2)]:
        assert_same(rowfold.sum(x, axis), np.sum(x, axis))
        assert_same(rowfold.max(x, axis), np.max(x, axis))
        assert type(rowfold.sum(x, axis)) is type(np.sum(x, axis))


def test_rows_of_more_axes_are_flattened():
    images = RNG.standard_normal((6, 3, 4))
    assert_same(rowfold.pairs(images), rowfold.pairs(images.reshape(6, 12)))
    assert_same(rowfold.paired([3, 4], [[0, 0], [3, 4]], "euclidean"), [5.0, 0.0])
    peaks = np.where(images == images.max(2, keepdims=True), images, 0)
    assert_same(rowfold.argmax(images, -1, mask=True), peaks)


def test_empty_arrays(device):
    none = np.empty((0, 3), np.float32)
    assert_same(rowfold.sum(none, 0, device=device), [0, 0, 0], "float32")
    assert_same(rowfold.argmax(none, device=device), -1)
    assert_same(rowfold.mean(none, 1, device=device), [], "float32")
    assert_same(rowfold.sum(none, block=2, device=device), [], "float32")
    assert rowfold.pairs(none, X[:2, :3], device=device).shape == (0, 2)
    assert [len(part) for part in rowfold.pairs(none, cutoff=0, device=device)] == [0, 0, 0]
    assert_same(rowfold.nearest(X[:1, :3], none, 2, device=device)[0], [[-1, -1]])


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "int64", "uint64"])
def test_integers_and_booleans_are_read_as_doubles(dtype):
    assert_same(rowfold.sum(np.ones((300, 2), dtype), 0), [300.0, 300.0])


def test_any_dlpack_producer_on_the_host():
    class Foreign:
        def __dlpack__(self, **options):
            return X.__dlpack__(**options)

        def __dlpack_device__(self):
            return X.__dlpack_device__()

    assert_same(rowfold.sum(Foreign(), 1), rowfold.sum(X, 1))


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.csr_array])
def test_every_sparse_format(kind, form):
    dense = np.where(abs(X) > 1, X, 0)
    sparse = kind(dense).asformat(form)
    assert_same(rowfold.var(sparse, 0), rowfold.var(dense, 0))
    assert_same(rowfold.pairs(sparse), rowfold.pairs(dense))


@pytest.mark.parametrize("index_type", ["int32", "int64"])
def test_unsorted_and_repeated_entries_are_read_and_left_alone(index_type):
    x = scipy.sparse.csr_array(([1, 2, 4, 8], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    x.indices, x.indptr = x.indices.astype(index_type), x.indptr.astype(index_type)
    assert_same(rowfold.max(x, 0), [2.0, 8.0, 5.0])
    assert x.indices.tolist() == [2, 0, 2, 1]


def test_a_column_out_of_range_is_refused(device):
    x = scipy.sparse.csr_array(np.eye(3))
    x.indices[2] = 3
    with pytest.raises(ValueError, match="column"):
        rowfold.sum(x, 0, device=device)


def test_results_go_to_out():
    for function, shape, dtype in [
        (lambda **out: rowfold.sum(X, **out), (), "float32"),
        (lambda **out: rowfold.argmin(X, 0, **out), 10, "int64"),
        (lambda **out: rowfold.argmin(X, 0, mask=True, **out), (12, 10), "float32"),
        (lambda **out: rowfold.paired(X, X[0], **out), 12, "float32"),
        (lambda **out: rowfold.pairs(X, **out), (12, 12), "float32"),
        (lambda **out: rowfold.fill((2, 3), **out), (2, 3), "float64"),
    ]:
        out = np.full(shape, 7, dtype)
        assert function(out=out) is out
        assert_same(out, function())
    out = np.empty((12, 2), "int64"), np.empty((12, 2), "float32")
    rowfold.nearest(X, k=2, out=out)
    assert_same(out, rowfold.nearest(X, k=2))


def test_ddof_may_be_a_whole_float():
    assert_same(rowfold.var([1.0, 3.0], ddof=1.0), 2.0)


def test_fill(device):
    ramps = np.tile(np.arange(361), (200, 1))
    assert_same(rowfold.fill((200, 361), dtype="float32", device=device), ramps, "float32")
    assert_same(rowfold.fill(3, 1, 0.5, device=device), [1.0, 1.5, 2.0])


@pytest.mark.parametrize(
    ("error", "cause", "call"),
    [
        (TypeError, "complex", lambda: rowfold.sum([1j])),
        (TypeError, "cannot read", lambda: rowfold.sum(["1"])),
        (TypeError, "cannot read", lambda: rowfold.sum(None)),
        (TypeError, "'x.npy' as an array", lambda: rowfold.sum("x.npy")),
        (TypeError, "k must be an integer, not 'dot'", lambda: rowfold.nearest(X, X, "dot")),
        (TypeError, "np.unique", lambda: rowfold.sum([1, 2], by=np.array(["a", "b"], object))),
        (TypeError, "None for k-means", lambda: rowfold.kmeans(X, 1, init="k-means++")),
        (TypeError, "seed must be an integer", lambda: rowfold.kmeans(X, 1, seed=None)),
        (TypeError, "mask", lambda: rowfold.sum(np.ma.masked_less(X, 0))),
        (TypeError, "ddof", lambda: rowfold.sum(X, ddof=1)),
        (TypeError, "wheer", lambda: rowfold.sum(X, wheer=X > 0)),
        (TypeError, "wheer", lambda: rowfold.nearest(X, rowfold.prepare(X), wheer=[1])),
        (ValueError, "whole", lambda: rowfold.var(X, ddof=0.5)),
        (TypeError, "thread", lambda: rowfold.pairs(X, thread=1)),
        (TypeError, "integer", lambda: rowfold.sum(X, 1.0)),
        (TypeError, "integers", lambda: rowfold.sum(X, offsets=[0.0, 1.5])),
        (ValueError, "out of bounds", lambda: rowfold.sum(X, 2)),
        (ValueError, "twice", lambda: rowfold.sum(X, (1, -1))),
        (ValueError, "only one", lambda: rowfold.sum(X, 1, block=2)),
        (ValueError, "block", lambda: rowfold.sum(X, block=0)),
        (ValueError, "block", lambda: rowfold.sum(X, block=2**64 + 2)),
        (ValueError, "ddof", lambda: rowfold.var(X, ddof=-1)),
        (ValueError, "offset", lambda: rowfold.sum(X, offsets=[])),
        (ValueError, "offset", lambda: rowfold.sum(X, offsets=[3, 2])),
        (ValueError, "offset", lambda: rowfold.sum(X, offsets=[0, 121])),
        (ValueError, "12", lambda: rowfold.paired(X, X[:5])),
        (ValueError, "10", lambda: rowfold.pairs(X, X.T)),
        (ValueError, "minkowski", lambda: rowfold.pairs(X, metric="minkowski")),
        (ValueError, "dense=True", lambda: rowfold.pairs(X, cutoff=0, diagonal=1)),
        (ValueError, "k must", lambda: rowfold.nearest(X, k=0)),
        (ValueError, "row", lambda: rowfold.nearest(X, rows=[12])),
        (ValueError, "finite", lambda: rowfold.fill(3, np.inf)),
        (ValueError, "int32", lambda: rowfold.fill(3, dtype="int32")),
        (ValueError, "float32 of shape", lambda: rowfold.sum(X, 1, out=np.empty(12))),
        (ValueError, "contiguous", lambda: rowfold.sum(X, 1, out=X.copy()[:, 0])),
        (ValueError, "writable", lambda: rowfold.sum(X, 0, out=np.frombuffer(bytes(40), "f4"))),
        (ValueError, "tpu", lambda: rowfold.sum(X, device="tpu")),
        (ValueError, "threads", lambda: rowfold.sum(X, threads=0)),
        (ValueError, "256M", lambda: rowfold.sum(X, memory="plenty")),
        (MemoryError, "memory", lambda: rowfold.nearest(X, memory=1)),
        (rowfold.DeviceError, "GPU|CUDA", lambda: rowfold.sum(X, device="cuda:99")),
    ],
)
def test_bad_arguments_raise_ordinary_exceptions(error, cause, call):
    with pytest.raises(error, match=cause):
        call()
    assert rowfold.sum([1, 2]) == 3
