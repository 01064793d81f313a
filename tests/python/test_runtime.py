"""The package as part of a process: threads, signals and forks."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import typing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from bits import assert_same

import rowfold

X = np.random.default_rng(3).standard_normal((1000, 300), np.float32)
PATIENCE = 60


def test_the_version_is_the_projects(root):
    assert (
        f"project(rowfold VERSION {rowfold.__version__} " in (root / "CMakeLists.txt").read_text()
    )


def test_statistics_follow_the_latest_call(cpu_path):
    rowfold.nearest(X[:50, :20], device=f"cpu:{cpu_path}", memory="1M")
    report = rowfold.statistics()
    assert cpu_path in report.device
    assert 0 < report.host_peak <= 1 << 20


def test_statistics_name_the_engine():
    rowfold.nearest(X[:50], metric="manhattan", device="cpu")
    assert rowfold.statistics().engine == "plain"
    rowfold.sum(X, device="cpu")
    assert rowfold.statistics().engine == ""


def test_the_type_of_metrics_lists_the_librarys():
    unpacked = {name.removeprefix("packed_") for name in rowfold._metrics.CODES}
    assert set(typing.get_args(rowfold.Metric)) == unpacked


def test_the_gil_is_released():
    """Forced switches are put off, so the other thread runs only if a call lets go of the GIL."""
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(PATIENCE)
    try:
        rowfold.sum(X, device="cpu")
        go.set()
        for _ in range(10_000):
            rowfold.sum(X, device="cpu")
            if ran:
                break
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_threads_call_side_by_side(device):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda x: rowfold.std(x, 1, device=device), np.split(X, 50)))
    assert_same(np.concatenate(found), rowfold.std(X, 1))


def test_idle_threads_do_not_pile_up():
    def work():
        rowfold.sum(X, device="cpu", threads=3)

    before = len(list(Path("/proc/self/task").iterdir()))
    for memory in range(40):
        rowfold.sum(X, device="cpu", threads=2, memory=f"{memory + 10}M")
        (thread := threading.Thread(target=work)).start()
        thread.join()
    gc.collect()
    assert len(list(Path("/proc/self/task").iterdir())) < before + 20


INTERRUPTED = """
import os, signal, threading
import numpy as np, rowfold
endless = np.broadcast_to(np.float32(0.1), (1 << 22, 1 << 22))
many = np.random.default_rng(0).standard_normal((1 << 21, 8), np.float32)
signal.signal(signal.SIGINT, signal.default_int_handler)
for call in [
    lambda: rowfold.sum(endless, device="cpu"),
    lambda: rowfold.paired(endless, endless, device="cpu"),
    lambda: rowfold.pairs(many, cutoff=0.995, device="cpu"),
    lambda: rowfold.nearest(many, k=1, device="cpu"),
]:
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        call()
    except KeyboardInterrupt:
        print(rowfold.sum([1, 2], device="cpu"))
"""


def test_ctrl_c_ends_hours_of_work(root):
    done = subprocess.run(
        [sys.executable, "-c", INTERRUPTED],
        env=os.environ | {"PYTHONPATH": str(root / "python")},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (done.stdout.split(), done.stderr) == (["3.0"] * 4, "")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_works_with_what_its_parent_made():
    base = rowfold.prepare(X, device="cpu", threads=2)

    def work():
        return rowfold.sum(X, 1, threads=2), *rowfold.nearest(X[:200], base)

    expected = work()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same(work(), expected)
    )
    child.start()
    child.join(PATIENCE)
    child.kill()
    assert child.exitcode == 0
    assert_same(work(), expected)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_uses_what_another_thread_was_using():
    base, total = rowfold.prepare(X, device="cpu", threads=2), rowfold.Accumulator()
    expected, stop = rowfold.nearest(X[:9], base), threading.Event()

    def keep_using(call):
        while not stop.is_set():
            call()

    def in_child():
        assert_same(rowfold.nearest(X[:9], base), expected)
        assert total.add([0.5]).round() % 1 == 0.5

    ones = np.broadcast_to(1.0, (2000, 2000))
    with ThreadPoolExecutor(2) as pool:
        pool.submit(keep_using, lambda: rowfold.nearest(X, base))
        pool.submit(keep_using, lambda: total.add(ones, threads=1))
        try:
            for _ in range(5):
                while not base._context.busy:
                    stop.wait(0.001)
                (child := multiprocessing.get_context("fork").Process(target=in_child)).start()
                child.join(PATIENCE)
                child.kill()
                assert child.exitcode == 0
        finally:
            stop.set()


def test_a_signal_handler_may_call_during_a_call():
    def handler(*_):
        raise KeyboardInterrupt(rowfold.sum([1, 2], device="cpu"))

    before = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt, match="3"):
            rowfold.sum(np.broadcast_to(0.1, (1 << 22, 1 << 22)), device="cpu")
    finally:
        signal.signal(signal.SIGALRM, before)


def test_trim_ends_this_threads_workers():
    rowfold.trim()
    before = len(list(Path("/proc/self/task").iterdir()))
    rowfold.pairs(X, device="cpu", threads=3)
    assert len(list(Path("/proc/self/task").iterdir())) > before
    rowfold.trim()
    end = time.monotonic() + PATIENCE  # Linux lists a thread for a moment after it is joined
    while len(list(Path("/proc/self/task").iterdir())) > before:
        assert time.monotonic() < end


def test_a_driver_that_is_too_old_is_named_once(build, command):
    if not (build / "simulator").exists():
        pytest.skip("this build has no simulated GPU")
    old = {"LD_LIBRARY_PATH": str(build / "simulator"), "ROWFOLD_SIMULATOR_VERSION": "11080"}
    message = command("fill", "--shape", "1x1", "--device", "cuda", status=1, env=old).stderr
    assert message.count("too old") == message.count("supports CUDA 11.8") == 1
