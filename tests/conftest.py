"""What every test folder shares: the build under test, its command, and its devices."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("ROWFOLD_BUILD", ROOT / "build")).resolve()
os.environ["ROWFOLD_BUILD"] = str(BUILD)

CPU_PATHS = ["exact", "portable", "avx2", "avx512", "neon"]
COMMAND_SECONDS = 120

# Open MPI's settings, which MPICH ignores. Naming the transport saves its search for a network.
MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "ASAN_OPTIONS": "detect_leaks=0",  # MPI keeps memory until the process ends
}


@functools.cache
def devices():
    import rowfold

    return rowfold.devices()


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail if there is no GPU")
    parser.addoption(
        "--packages", type=Path, help="the folder of packages that test_dist.py installs"
    )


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
def command(tmp_path, pytestconfig):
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
        # Only `make gpu-test` does without the libraries of optional formats.
        if pytestconfig.getoption("--require-gpu") and "this build cannot" in str(done.stderr):
            pytest.skip(str(done.stderr))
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


@pytest.fixture
def mpirun(build, tmp_path):
    """Runs groups of ranks, each given as (count, program, arguments...), in the test's folder."""
    if not (build / "rowfold-mpi").exists() or not shutil.which("mpirun"):
        pytest.skip("no MPI")

    def run(*groups, status=0, env=None):
        words = [str(word) for group in groups for word in (":", "-n", *group)]
        done = subprocess.run(
            ["mpirun", *words[1:]],
            env=os.environ | MPI_SETTINGS | (env or {}),
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=COMMAND_SECONDS,
        )
        assert status is None or done.returncode == status, done.stdout + done.stderr
        return done

    return run
