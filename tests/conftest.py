"""What every test folder shares: the build under test, its command, and its devices."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("ROWFOLD_BUILD", ROOT / "build")).resolve()
os.environ["ROWFOLD_BUILD"] = str(BUILD)

CPU_PATHS = ["exact", "portable", "avx2", "avx512", "neon"]
COMMAND_SECONDS = 120


@functools.cache
def devices():
    import rowfold

    return rowfold.devices()


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail if there is no GPU")


def pytest_sessionstart(session):
    if session.config.getoption("--require-gpu") and "cuda:0" not in devices():
        pytest.exit("there is no usable GPU; `rowfold info` says why", returncode=1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and "cuda:0" not in devices():
        pytest.skip("no GPU")


@pytest.fixture(scope="session")
def root():
    """The checkout."""
    return ROOT


@pytest.fixture(scope="session")
def build():
    """The build folder: $ROWFOLD_BUILD, or build/."""
    return BUILD


@pytest.fixture
def command(tmp_path):
    """Runs `rowfold ARGUMENTS` in the test's folder, and asserts its exit status unless None.

    Output is text unless `text=False`; `env` adds to the environment; other keywords, such as
    `input`, go to subprocess.run.
    """

    def run(*arguments, status=0, env=None, **options):
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        done = subprocess.run(
            [BUILD / "rowfold", *map(str, arguments)],
            env=os.environ | (env or {}),
            **defaults | {"cwd": tmp_path, "timeout": COMMAND_SECONDS} | options,
        )
        assert status is None or done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Each value of `--device`, or of `device=` in Python."""
    return request.param


@pytest.fixture(params=CPU_PATHS)
def cpu_path(request):
    """Each value of ROWFOLD_ISA that runs here. In Python: `device=f"cpu:{cpu_path}"`."""
    if f"cpu:{request.param}" not in devices():
        pytest.skip(f"this processor has no {request.param}")
    return request.param


@pytest.fixture(scope="session")
def paths():
    """Every value of `device=` that works here, the reference first, for tests that loop."""
    return sorted(devices(), key=lambda device: device != "cpu:exact")
