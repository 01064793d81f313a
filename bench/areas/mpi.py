"""rowfold-mpi with a rank on each core, beside the command on one core: whole runs, from a file.

The one core's time is divided by the number of ranks, so the ratio is the parallel efficiency.
"""

import os
import shutil
import tempfile
from pathlib import Path
from subprocess import run

import numpy as np

from ..harness import Array, Bench, Peer, Skip, benchmark, build_folder, verify

# Open MPI's settings, which MPICH ignores: it may run as root, on every hardware thread.
SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_hwloc_base_use_hwthreads_as_cpus": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":hwtcpus",
}


def _scaling(bench: Bench, x: Array, line: str, target: float | None) -> None:
    if not (build_folder() / "rowfold-mpi").exists() or not shutil.which("mpirun"):
        raise Skip("no MPI")
    ranks = bench.threads
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "x.npy"), x)

        def output_of(*program: str | Path) -> Array:
            words = [*line.split(), "--device", "cpu", "--threads", "1", "--quiet", "-o", "out.csv"]
            run([*program, *words], cwd=folder, env=os.environ | SETTINGS, check=True)
            return np.fromfile(Path(folder, "out.csv"), np.uint8)

        def alone() -> Array:
            return output_of(build_folder() / "rowfold")

        bench.compare(
            lambda: output_of("mpirun", "-n", str(ranks), build_folder() / "rowfold-mpi"),
            lambda output: verify.same(output, alone(), "the output"),
            Peer(f"one core's time / {ranks}", alone, target, scale=1 / ranks),
        )


@benchmark("cpu", "cut-off self-join, 100,000 x 384")
def self_join(bench: Bench) -> None:
    x = bench.data.matrix("near-duplicates", bench.size(100_000), 384)
    _scaling(bench, x, "pairs x.npy --cutoff 0.9", target=0.8)


@benchmark("cpu", "10 nearest of 10,000 in 400,000 x 128")
def nearest(bench: Bench) -> None:
    x = bench.data.matrix("normal", bench.size(400_000), 128)
    _scaling(bench, x, f"nearest x.npy -k 10 --rows 0-{bench.size(10_000) - 1}", target=None)
