"""Runs cases in several processes until a deadline. A failure or a crash costs one case."""

import contextlib
import multiprocessing
import os
import sys
import time
import traceback
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any, Protocol

Record = dict[str, Any]


class Case(Protocol):
    @property
    def job(self) -> object:
        """Cases with equal jobs run in one process, in their order."""

    def describe(self) -> Record: ...

    def run(self) -> Record: ...


def attempt(case: Case) -> Record:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of overflows, which are part of the test
            return case.run()
    except Exception:
        return {"verdict": "error", "text": traceback.format_exc(-3)}


def _raise_if_gpu_is_lost() -> None:
    """After some errors, CUDA refuses all further work of the process."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.synchronize()


def _serve(connection: Connection, core: int) -> None:
    os.sched_setaffinity(0, {core})
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    while True:
        case = connection.recv()
        record = attempt(case)
        if record["verdict"] == "error":
            _raise_if_gpu_is_lost()
        connection.send(record)


class _Worker:
    def __init__(self, core: int) -> None:
        self.core = core
        self.cases: deque[Case] = deque()
        self.start()

    def start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, self.core), daemon=True)
        self.process.start()
        theirs.close()

    def send_next(self, jobs: deque[list[Case]]) -> None:
        if not self.cases and jobs:
            self.cases.extend(jobs.popleft())
        if self.cases:
            with contextlib.suppress(OSError):  # `receive` will find that it has died
                self.connection.send(self.cases[0])

    def receive(self) -> Record:
        try:
            record: Record = self.connection.recv()
        except (EOFError, OSError):
            self.process.join()
            record = {"verdict": "error", "text": f"exit status {self.process.exitcode}"}
            self.start()
        return self.cases.popleft().describe() | record


def run(cases: Iterable[Case], processes: int, deadline: float) -> Iterator[Record]:
    """A record for each case. The deadline is by `time.monotonic`; later cases are "left out"."""
    grouped: dict[object, list[Case]] = {}
    for case in cases:
        grouped.setdefault(case.job, []).append(case)
    jobs, cores = deque(grouped.values()), sorted(os.sched_getaffinity(0))
    workers = [_Worker(cores[n % len(cores)]) for n in range(min(processes, len(jobs)))]
    try:
        for worker in workers:
            worker.send_next(jobs)
        while (busy := [w for w in workers if w.cases]) and (
            left := deadline - time.monotonic()
        ) > 0:
            ready = wait([worker.connection for worker in busy], min(left, 60))
            for worker in (worker for worker in busy if worker.connection in ready):
                record = worker.receive()
                worker.send_next(jobs)
                yield record
    finally:
        for worker in workers:
            worker.process.kill()
        for worker in workers:
            worker.process.join()
    for job in (*(worker.cases for worker in workers), *jobs):
        yield from (case.describe() | {"verdict": "left out"} for case in job)
