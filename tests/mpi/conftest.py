"""Starting MPI jobs on one machine, with Open MPI or MPICH."""

import os
import shutil
import subprocess

import pytest

# Open MPI's settings, which MPICH ignores. Naming the transport saves its search for a network.
SETTINGS = {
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


@pytest.fixture
def mpirun(build, tmp_path):
    """Runs groups of ranks, each given as (count, program, arguments...), in the test's folder."""
    if not (build / "rowfold-mpi").exists() or not shutil.which("mpirun"):
        pytest.skip("no MPI")

    def run(*groups, status=0, env=None):
        words = [str(word) for group in groups for word in (":", "-n", *group)]
        done = subprocess.run(
            ["mpirun", *words[1:]],
            env=os.environ | SETTINGS | (env or {}),
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert status is None or done.returncode == status, done.stdout + done.stderr
        return done

    return run
