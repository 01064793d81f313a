"""What a job prints, holds, and does when a rank fails."""

import sys

import numpy as np
import pytest

MIB = 1 << 20


@pytest.fixture
def program(build, tmp_path):
    x = np.random.default_rng(1).normal(size=(500, 8))
    x[400, 0] = np.nan
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "shorter.npy", x[1:])
    np.save(tmp_path / "start.npy", x[:2])
    np.save(tmp_path / "large.npy", np.arange(40).reshape(40, 1) << 57)
    np.save(tmp_path / "keys.npy", np.arange(40) // 2)
    return build / "rowfold-mpi"


def said(done):
    return [line for line in done.stderr.splitlines() if line.startswith("rowfold:")]


def test_the_job_speaks_once(mpirun, command, program):
    line = ["nearest", "x.npy", "-k", 2, "--device", "cpu", "--threads", 1]
    alone, together = command(*line), mpirun((3, program, *line))
    assert together.stdout == alone.stdout
    assert said(together) == said(alone)
    assert any("row 400" in line for line in said(alone))


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("sum absent.npy", 1),
        ("sum x.npy --per rwo", 2),
        ("kmeans x.npy -k 2 --init start.npy", 1),
        ("sum large.npy --by keys.npy --result-type i64", 1),
    ],
    ids=["input", "usage", "row", "overflow"],
)
def test_a_common_failure_is_that_of_one_process(mpirun, command, program, line, status):
    done = mpirun((3, program, *line.split()), status=status)
    assert said(done) == said(command(*line.split(), status=status))


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        ("absent.npy", "rank 2: absent.npy"),
        ("shorter.npy", "the ranks disagree"),
        ("x.npy --device cuda:99", "rank 2: "),
        ("x.npy --memory 3K", "rank 2: "),
    ],
)
def test_one_failing_rank_ends_the_job(mpirun, program, tmp_path, odd, words):
    (tmp_path / "out.csv").write_text("older")
    before = set(tmp_path.iterdir())
    line = (program, "pairs", "--cutoff", 0.5, "-o", "out.csv")
    done = mpirun((2, *line, "x.npy"), (1, *line, *odd.split()), status=1)
    errors = [line for line in said(done) if "error" in line]
    assert len(errors) == 1
    assert words in errors[0]
    assert set(tmp_path.iterdir()) == before
    assert (tmp_path / "out.csv").read_text() == "older"


def test_kmeans_has_the_centres_and_words_of_one_process(mpirun, command, program, tmp_path):
    np.save(tmp_path / "rows.npy", np.random.default_rng(3).normal(size=(600, 5)).astype("f4"))
    line = ["kmeans", "rows.npy", "-k", 20, "--device", "cpu", "--threads", 1, "--centres"]
    alone, together = command(*line, "one.npy"), mpirun((3, program, *line, "three.npy"))
    assert together.stdout == alone.stdout
    assert said(together) == said(alone)
    assert (tmp_path / "three.npy").read_bytes() == (tmp_path / "one.npy").read_bytes()


def test_a_killed_rank_leaves_no_output(mpirun, program, tmp_path):
    np.save(tmp_path / "long.npy", np.random.default_rng(2).normal(size=(100_000, 4)))
    before = set(tmp_path.iterdir())
    line = (program, "pairs", "long.npy", "--cutoff", 0.99, "--memory", "8M", "-o", "out.csv")
    doomed = ("sh", "-c", 'ulimit -t 1; exec "$@"', "sh")
    done = mpirun((1, *line), (1, *doomed, *line), status=None, env={"ROWFOLD_ISA": "exact"})
    assert done.returncode != 0
    assert set(tmp_path.iterdir()) == before


def test_ranks_take_the_gpus_in_turn(mpirun, program, build):
    if not (build / "simulator/libcuda.so.1").exists():
        pytest.skip("no simulator")
    simulator = {"LD_LIBRARY_PATH": str(build / "simulator"), "ROWFOLD_SIMULATOR_GPUS": "3"}
    line = (program, "sum", "x.npy", "--device", "cuda:2")
    done = mpirun((3, *line), env=simulator | {"ROWFOLD_SIMULATOR_ANNOUNCE": "1"})
    assert sorted(line for line in done.stderr.splitlines() if "GPU" in line) == [
        f"GPU simulator: GPU {n} is in use" for n in range(3)
    ]


PEAK = """
import os, sys
child = os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:])
_, status, usage = os.wait4(child, 0)
open(f"peak.{child}", "w").write(str(usage.ru_maxrss * 1024))
sys.exit(status != 0)
"""


@pytest.mark.parametrize(
    ("dtype", "line"),
    [
        ("f4", "sum big.npy --per column"),
        ("f4", "nearest one.npy big.npy -k 1"),
        ("u1", "pairs big.npy one.npy --dtype f32 --cutoff 0.9"),
    ],
)
def test_a_rank_holds_its_share(mpirun, program, tmp_path, dtype, line):
    ranks, matrix_bytes, shape = 4, 256 * MIB, (1 << 18, 256)
    np.lib.format.open_memmap(tmp_path / "big.npy", "w+", dtype, shape)  # zeros, as a hole
    np.save(tmp_path / "one.npy", np.ones(shape[1], "f4"))
    mpirun((ranks, sys.executable, "-c", PEAK, program, *line.split(), "--device", "cpu"))
    peaks = [int(file.read_text()) for file in tmp_path.glob("peak.*")]
    assert len(peaks) == ranks
    assert max(peaks) < 1.75 * matrix_bytes / ranks


def test_an_inconclusive_check_exits_4(mpirun, program, tmp_path):
    np.save(tmp_path / "terms.npy", np.float32([3e38, 3e38, -3e38]))
    np.save(tmp_path / "found.npy", np.float32(np.inf))
    done = mpirun((2, program, "sum", "terms.npy", "--check", "found.npy"), status=4)
    assert done.stdout.splitlines()[-1].startswith("inconclusive")
