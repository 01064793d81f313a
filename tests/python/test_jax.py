"""JAX arrays are computed where they lie, and JAX gets JAX back."""

import os

import numpy as np
import pytest
from bits import assert_same

import rowfold

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")
pytestmark = pytest.mark.frameworks

X = np.random.default_rng(6).standard_normal((30, 4, 5), np.float32)

CALLS = {
    "whole": lambda x: (rowfold.sum(x), rowfold.mean(x)),
    "middle axis": lambda x: (rowfold.var(x, 1),),
    "indices": lambda x: (rowfold.argmax(x, offsets=[0, 7, 99]),),
    "matches": lambda x: rowfold.pairs(x, cutoff=0.3),
    "base": lambda x: rowfold.nearest(x, rowfold.prepare(x), 3),
    "fill": lambda x: (rowfold.fill((2, 3), 0.1, like=x),),
}


@pytest.fixture
def home(device):
    try:
        return jax.devices(device)[0]
    except RuntimeError:
        pytest.skip(f"JAX has no {device}")


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32", "int8", "uint8"])
def test_results_keep_their_bits_and_their_device(dtype, call, home, device):
    """Those of integers are float64, which JAX would narrow if it were asked to make them."""
    x = jax.device_put(X * 9, home).astype(dtype)
    found = call(x)
    assert rowfold.statistics().device.startswith(device)
    assert all(isinstance(part, jax.Array) and part.devices() == {home} for part in found)
    assert_same(found, call(np.asarray(x)))


def test_a_traced_array_is_refused_with_the_way_round():
    x = jax.numpy.asarray(X)
    with pytest.raises(TypeError, match="pure_callback"):
        jax.jit(rowfold.sum)(x)
    result = jax.ShapeDtypeStruct((), "float32")
    assert_same(jax.jit(lambda x: jax.pure_callback(rowfold.sum, result, x))(x), rowfold.sum(X))
