"""CuPy puts whatever it makes on the current GPU, which need not be that of the array."""

import importlib.util
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from rowfold import _operands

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
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_copies_stay_on_the_gpu_of_their_array(monkeypatch, dtype):
    cuda = SimpleNamespace(Device=Device)
    cupy = SimpleNamespace(ndarray=Array, cuda=cuda, asarray=np.asanyarray)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    spec = importlib.util.find_spec("rowfold._cupy")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    with Device(1):
        x = np.ones((2, 3, 4), dtype).view(Array)[:, :, :3]
    assert _operands.matrix_of(module.place_of(x), x, {}).owner.device.id == 1
