"""Failed writes lose nothing, and huge or hostile inputs stay within a small memory."""

import gzip
import io
import os
import resource
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest

MIB = 2**20
FILL = "fill", "--shape", "300x300", "--step", "0.1"


def limit(which, size):
    return {"preexec_fn": lambda: resource.setrlimit(which, (size, size))}


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("name", ["y.csv", "y.npy", "y.mtx", "y.npz", "y.ivecs"])
def test_a_full_disk_leaves_the_older_file(needs, command, write, tmp_path, name):
    if name == "y.npz":
        needs("libzip")
    np.save(tmp_path / "x.npy", np.ones((200, 2)))
    job = ["nearest", "x.npy", "-k", 99] if name in ("y.npz", "y.ivecs") else FILL
    older = write("older", name)
    said = command(*job, "-o", name, status=1, **limit(resource.RLIMIT_FSIZE, 5000)).stderr
    assert f"{name}: cannot write it: File too large" in said
    assert older.read_text() == "older"
    assert names(tmp_path) == ["x.npy", name]


@pytest.mark.parametrize(
    ("job", "name"),
    [
        *((f"fill --shape {10**9}x{10**9}", f"y.{end}") for end in ("npy", "csv", "tsv", "mtx")),
        ("pairs tall.mtx", "y.npy"),
        ("convert wide.mtx", "y.npy"),
        ("sum wide.mtx --per column", "y.csv"),
        ("argmax wide.mtx --mask", "y.csv"),
        *((f"nearest tall.mtx -k {2**30}", f"y.{end}") for end in ("csv", "npz", "mtx", "ivecs")),
    ],
)
def test_a_result_that_cannot_fit_is_refused_at_once(needs, command, write, job, name):
    if name == "y.npz":
        needs("libzip")
    banner = "%%MatrixMarket matrix coordinate real general\n"
    write(f"{banner}{2**23} 1 0\n", "tall.mtx")
    write(f"{banner}1 {2**55} 0\n", "wide.mtx")
    older = write("older", name)
    # The limit keeps a fault here from filling the disk.
    done = command(*job.split(), "-o", name, status=1, **limit(resource.RLIMIT_FSIZE, MIB))
    assert "the disk has room for" in done.stderr
    assert older.read_text() == "older"


def test_a_full_standard_output_is_an_error(command):
    with Path("/dev/full").open("w") as full:
        assert "No space left" in command(*FILL, stdout=full, status=1).stderr


def bytes_written(process):
    return int(Path(f"/proc/{process.pid}/io").read_text().split()[3])


def test_a_kill_leaves_the_older_file(build, write, tmp_path):
    older = write("older", "y.csv")
    long_job = [build / "rowfold", "fill", "--shape", "500x100000", "--step", "0.1", "-o", older]
    with subprocess.Popen(long_job) as process:
        try:
            while process.poll() is None and bytes_written(process) < MIB:
                time.sleep(0.001)
        finally:
            process.kill()
    assert process.returncode == -9
    assert older.read_text() == "older"
    assert [name for name in names(tmp_path) if not name.startswith(".rowfold-")] == ["y.csv"]


def test_links_and_permissions_are_kept(command, write, tmp_path):
    target = write("older", "target.csv")
    target.chmod(0o640)
    (tmp_path / "link.csv").symlink_to("target.csv")
    command("fill", "--shape", "1x2", "-o", "link.csv")
    assert (tmp_path / "link.csv").is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("0,1\n", 0o640)


def test_a_named_pipe_is_written_through(command, tmp_path):
    os.mkfifo(pipe := tmp_path / "y.csv")
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)
    reader.start()
    command("fill", "--shape", "1x2", "-o", pipe)
    reader.join()
    assert received == ["0,1\n"]


def test_an_input_is_never_replaced(command, write, tmp_path):
    path = write("a,b\n1,2\n")
    (tmp_path / "link.csv").symlink_to(path)
    command("sum", path, "-o", "link.csv", status=2)
    assert path.read_text() == "a,b\n1,2\n"


def test_a_missing_folder_is_named(command):
    assert "none/y.csv" in command(*FILL, "-o", "none/y.csv", status=1).stderr


@pytest.fixture
def small_memory(build):
    """Limits the heap, which mapped files do not count towards."""
    if b"__asan_init" in (build / "rowfold").read_bytes():
        pytest.skip("AddressSanitizer cannot run under a memory limit")
    return limit(resource.RLIMIT_DATA, 48 * MIB)


@pytest.mark.parametrize("code", ["f4", ">i2"])
def test_inputs_larger_than_memory(command, tmp_path, small_memory, code):
    """One is mapped as it lies. The other has to be converted, in a scratch file."""
    shape = (2**12, 2**12 if code == "f4" else 2**13)
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", code, shape)
    x[-1, -1] = 7
    x.flush()
    job = "max", "x.npy", "--device", "cpu", "--threads", 1
    assert command(*job, env={"TMPDIR": str(tmp_path)}, **small_memory).stdout == "7\n"
    assert names(tmp_path) == ["x.npy"]
    if code == ">i2":
        assert "TMPDIR" in command(*job, env={"TMPDIR": "none"}, status=1, **small_memory).stderr


@pytest.mark.parametrize(("byte", "word"), [(b"\0", "zero byte"), (b"1", "limit of 128 MiB")])
def test_gzip_bombs(needs, write, refused, small_memory, byte, word):
    needs("zlib")
    refused(write(gzip.compress(byte * 4 * MIB) * 2000, "x.csv.gz"), word, **small_memory)


def test_a_gzipped_promise_is_refused_unread(needs, write, refused, small_memory):
    needs("zlib")
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**9,)}
    np.lib.format.write_array_header_1_0(start := io.BytesIO(), header)
    bomb = gzip.compress(start.getvalue()) + gzip.compress(bytes(4 * MIB)) * 2000
    refused(write(bomb, "x.npy.gz"), "8000000", "limit", env={"TMPDIR": "none"}, **small_memory)
