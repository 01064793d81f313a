"""Results leave in windows of rows: the same bytes, in little memory."""

import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from driving import assert_bits, counts, normal

TALL, SQUARE = normal((70_000, 2)), normal((400, 70))
SPARSE = scipy.sparse.coo_matrix(counts((400, 90), 0.1))

JOBS = {
    "rows": ("std", TALL, "--per", "row"),
    "columns": ("argmax", TALL, "-T", "--per", "column"),
    "blocks": ("sum", TALL.ravel()[:-1], "--block", 2),
    "blocks of a view": ("sum", TALL, "-T", "--block", 2),
    "segments": ("argmin", TALL, "--offsets", np.arange(5, 100_000, 2)),
    "paired": ("paired", TALL, TALL[:1]),
    "fill": ("fill", "--shape", "900x70", "--start", 0.3, "--step", 0.1, "--row-step", -0.7),
    "long rows": ("fill", "--shape", "2x40000", "--start", 0.3, "--step", 0.1),
    "convert": ("convert", TALL, "-T"),
    "matrix": ("pairs", SQUARE, "--cutoff", 0.1, "--dense", "--diagonal", 5),
    "matrix with b": ("pairs", SPARSE, SPARSE.tocsr()[:200], "--metric", "euclidean"),
    "neighbours": ("nearest", SQUARE, "-k", 100),
    "listed neighbours": ("nearest", SPARSE, "-k", 100, "--rows", "300-399,0-199"),
}


@pytest.mark.parametrize("job", JOBS)
def test_windows_do_not_change_the_result(anywhere, job):
    whole = anywhere(*JOBS[job]).stdout
    assert len(whole) > 100_000
    assert anywhere(*JOBS[job], "--memory", "1M").stdout == whole


def test_a_base_that_outgrows_the_memory_limit_is_not_prepared(anywhere):
    job = "pairs", normal((12, 128)), normal((30_000, 128))
    assert_bits(anywhere.array(*job, "--memory", "4M"), anywhere.array(*job))


@pytest.mark.parametrize(
    "job",
    [
        ("fill", "--shape", "1000000x100000", "--row-step", 0.1),
        ("fill", "--shape", f"1x{2**40}"),
        ("pairs", normal((200_000, 2))),
        ("pairs", normal((200_000, 2)), "--cutoff", -1),
        ("nearest", normal((50_000, 2)), "-k", 50_000, "--memory", "32M"),
        ("argmax", scipy.sparse.coo_matrix((10**6, 10**6)), "--mask"),
    ],
    ids=["fill", "row", "matrix", "matches", "neighbours", "mask"],
)
def test_a_huge_result_starts_at_once_and_ends_quietly_with_its_reader(rowfold, build, job):
    arguments = [build / "rowfold", *map(str, map(rowfold.file, job)), "--quiet", "--device", "cpu"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (60, 60))
        assert len(process.stdout.read(1 << 20)) == 1 << 20
        assert peak_memory(process.pid) < 1 << 30
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


def peak_memory(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])
