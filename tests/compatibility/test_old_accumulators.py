"""Accumulators that 0.1.0 saved still load. Each holds 1e100 + 1 - 1e100 - 3.5 + 2^-1074."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import rowfold

SAVED = Path(__file__).parent / "0.1.0"


@pytest.mark.parametrize(
    ("name", "load"),
    [("accumulator.bin", rowfold.Accumulator), ("accumulator.pickle", pickle.loads)],
)
def test_every_bit_comes_back(name, load):
    total = load((SAVED / name).read_bytes())
    assert bytes(total) == (SAVED / "accumulator.bin").read_bytes()
    assert total.round() == -2.5
    total.add(np.array([2.5]))
    assert total.round() == 2.0**-1074
