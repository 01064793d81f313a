"""CuPy puts whatever it makes on the current GPU, which need not be that of the array."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from rowfold import _operands, _places

CURRENT = [0]


class Device:
    def __init__(self, ordinal):
        self.id = ordinal

    def __enter__(self):
        CURRENT.append(self.id)

    def __exit__(self, *_):
        CURRENT.pop()


class Array(np.ndarray):
    """Stands in for CuPy's, so that no second GPU is needed."""

    def __array_finalize__(self, source):
        self.device_id = CURRENT[-1]
        assert getattr(source, "device_id", self.device_id) == self.device_id

    @property
    def device(self):
        return Device(self.device_id)

    @property
    def __cuda_array_interface__(self):
        return self.__array_interface__


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_copies_stay_on_the_gpu_of_their_array(monkeypatch, dtype):
    cuda = SimpleNamespace(Device=Device)
    cupy = SimpleNamespace(ndarray=Array, cuda=cuda, asarray=np.asanyarray, where=np.where)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(_places, "_cupy_place", _places.CuPy)
    with Device(1):
        x = np.ones((2, 3, 4), dtype).view(Array)[:, :, :3]
    assert _operands.operand(x).owner.device.id == 1
