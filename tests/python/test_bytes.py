"""int8 and uint8 are read where they lie, and give the bits that their doubles give."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from bits import REDUCTIONS, assert_same

import rowfold

BYTES = np.random.default_rng(8).integers(0, 256, (70, 45), np.uint8)

CALLS = {
    "whole": lambda x, **on: tuple(getattr(rowfold, name)(x, **on) for name in REDUCTIONS),
    "rows": lambda x, **on: tuple(getattr(rowfold, name)(x, 1, **on) for name in REDUCTIONS),
    "columns": lambda x, **on: tuple(getattr(rowfold, name)(x, 0, **on) for name in REDUCTIONS),
    "segments": lambda x, **on: rowfold.var(x, offsets=[0, 5, 5, 300], **on),
    "paired": lambda x, **on: rowfold.paired(x, np.float32(np.arange(x.shape[1]) / 7), **on),
    "pairs": lambda x, **on: rowfold.pairs(x, metric="manhattan", **on),
    "matches": lambda x, **on: rowfold.pairs(x, cutoff=0.2, **on),
    "nearest": lambda x, **on: rowfold.nearest(x, k=3, metric="euclidean", rows=[5, 2], **on),
    "base": lambda x, **on: rowfold.nearest(x, rowfold.prepare(x, "dot", **on), 4),
}
FORMS = {
    "packed": lambda x: x,
    "strided": lambda x: x[::-1, 1::2].T,
    "csr": scipy.sparse.csr_matrix,
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_results_are_those_of_doubles(dtype, form, call, device):
    x = BYTES.view(dtype)
    assert_same(call(form(x), device=device), call(form(x.astype("float64")), device=device))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_no_copy_is_made(dtype):
    x = np.tile(BYTES, (500, 1)).view(dtype)
    tracemalloc.start()
    rowfold.mean(x, 0)
    rowfold.nearest(x[:2], x, 1)
    rowfold.Accumulator().add_products(x, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4
