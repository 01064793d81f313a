import pytest
from driving import Driver


@pytest.fixture
def rowfold(command, tmp_path):
    return Driver(command, tmp_path)


@pytest.fixture
def anywhere(command, tmp_path, device):
    """The same on each device."""
    return Driver(command, tmp_path, "--device", device)
