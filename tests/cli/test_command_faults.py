"""Bad input, failing writes, signals and the terminal."""

import os
import pty
import re
import resource
import select
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from driving import f32, normal

ONES = np.ones((2, 3), f32)


@pytest.fixture
def older(tmp_path):
    """An output file that the test must leave as it was, with nothing beside it."""
    (folder := tmp_path / "results").mkdir()
    (path := folder / "out.csv").write_text("older")
    yield path
    assert list(folder.iterdir()) == [path]
    assert path.read_text() == "older"


@pytest.mark.parametrize(
    ("job", "causes"),
    [
        (("sum", "missing.npy"), ["missing.npy", "No such file"]),
        (("sum", b"1,2\n3,oops\n4,5\n6,7\n"), ["file0.txt", "oops"]),
        (("pairs", ONES, ONES.T), ["file0.npy is 2 x 3", "file1.npy is 3 x 2"]),
        (("nearest", ONES, ONES[:, :2], "-k", 1, "--tfidf"), ["2 x 3", "2 x 2", "-T"]),
        (("paired", ONES, np.ones((4, 3))), ["2 x 3", "4 x 3"]),
        (("sum", ONES, "--offsets", b"0 4 2"), ["file1.txt", "decrease"]),
        (("sum", ONES, "--offsets", b"0 7"), ["file1.txt", "0..6"]),
        (("sum", ONES, "--offsets", b"-1 3"), ["file1.txt", "-1"]),
        (("sum", ONES, "--offsets", b"0 1.5"), ["file1.txt", "1.5"]),
        (("sum", ONES, "--offsets", np.zeros(0, int)), ["file1.npy", "no offsets"]),
        (("nearest", ONES, "-k", 1, "--rows", 2), ["out of range", "2 rows"]),
        (("nearest", ONES, "-k", 1, "--rows", "first"), ["'first'", "--labels"]),
        (("sum", ONES, "--labels", "missing.txt"), ["missing.txt"]),
        (("sum", ONES, "--device", "cuda:4096"), ["GPU|CUDA"]),
        (("fill", "--shape", f"2x{2**52}", "--row-step", 1), ["out.csv", "room"]),
    ],
)
def test_bad_input_exits_1_and_loses_nothing(rowfold, older, job, causes):
    sanitizer = {"ASAN_OPTIONS": "allocator_may_return_null=1"}
    message = rowfold(*job, "-o", older, "--quiet", status=1, env=sanitizer).stderr
    assert all(re.search(cause, message) for cause in causes), message


def test_a_row_that_no_memory_holds(rowfold):
    job = "fill", "--shape", f"2x{2**52}", "--row-step", 1
    sanitizer = {"ASAN_OPTIONS": "allocator_may_return_null=1"}
    assert "no memory" in rowfold(*job, status=1, env=sanitizer).stderr


def test_a_cpu_path_that_is_not_there(rowfold):
    assert "'sse9'" in rowfold("sum", ONES, env={"ROWFOLD_ISA": "sse9"}, status=1).stderr


def test_a_forced_cpu_path_is_named(rowfold, cpu_path):
    assert f"cpu ({cpu_path}," in rowfold("pairs", ONES, env={"ROWFOLD_ISA": cpu_path}).stderr


def test_messages_carry_no_control_characters(rowfold):
    message = rowfold("sum", "a\033[2J\nb.npy", status=1).stderr
    assert "\033" not in message
    assert message.count("\n") == 1


@pytest.mark.parametrize(
    "job",
    [("fill", "--shape", "1000x1000"), ("pairs", normal((500, 2)), "--cutoff", -1)],
    ids=["array", "table"],
)
def test_a_write_that_fails_midway(rowfold, older, job):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    message = rowfold(*job, "-o", older, status=1, preexec_fn=limit_files).stderr
    assert "out.csv" in message
    assert "too large" in message


@pytest.mark.parametrize(
    "job", [("sum", ONES), ("--help",), ("info",), ("sum", ONES, "--check", b"6")]
)
def test_a_full_disk_behind_standard_output(rowfold, job):
    with Path("/dev/full").open("w") as full:
        assert "No space left" in rowfold(*job, stdout=full, status=1).stderr


def test_a_closed_pipe_does_not_hide_the_verdict(rowfold):
    reader, writer = os.pipe()
    os.close(reader)
    assert rowfold("sum", ONES, "--check", b"7", stdout=writer, status=3).stderr == ""
    os.close(writer)


def test_an_input_is_never_overwritten(rowfold, older, tmp_path):
    (tmp_path / "link.csv").symlink_to(older)
    for job in ("sum", older), ("sum", "link.csv"), ("pairs", ONES, "--labels", older):
        assert "also an input" in rowfold(*job, "-o", older, status=2).stderr


@pytest.fixture
def long_job(rowfold, build, older):
    """Starts minutes of work, with standard error on a terminal; gives the process and a reader."""
    terminal, far_end = pty.openpty()
    job = "pairs", rowfold.file(normal((20_000, 16))), "--cutoff", "0.999", "-o", older
    process = subprocess.Popen(
        [build / "rowfold", *job],
        stderr=far_end,
        env=os.environ | {"ROWFOLD_ISA": "exact", "TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )

    def read_until(ending):
        seen = b""
        while not seen.endswith(ending):
            assert select.select([terminal], [], [], 60)[0], seen
            seen += os.read(terminal, 1)
        return seen

    yield process, read_until
    process.kill()
    process.wait()
    os.close(terminal)
    os.close(far_end)


@pytest.mark.parametrize("stopper", [signal.SIGINT, signal.SIGTERM])
def test_a_terminal_shows_time_left_and_a_signal_cleans_up(long_job, stopper):
    process, read_until = long_job
    assert re.search(rb"\r\[#* *\] +\d+%, \d+ (s|min|h)", read_until(b" left"))
    process.send_signal(stopper)
    assert process.wait(60) == -stopper
    read_until(b"\r\033[K")


def test_a_pipe_gets_no_progress_bar(rowfold):
    with pytest.raises(subprocess.TimeoutExpired) as stopped:
        rowfold(
            "pairs", normal((20_000, 16)), "--cutoff", 2, env={"ROWFOLD_ISA": "exact"}, timeout=1
        )
    assert not stopped.value.stderr
