"""Bases of format version 1 still open. Each had a fourth row, with id 41, which was removed."""

import pickle
from pathlib import Path

import pytest

import rowfold

SAVED = Path(__file__).parent / "base-1"
FILES = ["dense.safetensors", "sparse.safetensors"]


@pytest.mark.parametrize("name", [*FILES, "base.pickle"])
def test_python_gets_all_of_it(name):
    path = SAVED / name
    base = rowfold.load(path) if name in FILES else pickle.loads(path.read_bytes())
    assert (base.metric, base.packed, base.ids.tolist()) == ("euclidean", False, [7, 2, 40])
    found, distances = rowfold.nearest([0, 3, 0], base, 3)
    assert (found.tolist(), distances.tolist()) == ([[2, 7, 40]], [[3, 14**0.5, 4]])
    assert base.add([1, 1, 1]).tolist() == [42]


@pytest.mark.parametrize("name", FILES)
def test_the_command_gets_all_of_it(command, name):
    assert command("convert", SAVED / name).stdout == "1,0,2\n0,0,0\n0,3,4\n"
    lines = command("nearest", "-", SAVED / name, "-k", 1, input="0,3,5\n").stdout
    assert lines == "i,j,value\n0,40,1\n"
