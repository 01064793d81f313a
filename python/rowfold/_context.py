"""Contexts, which Python users never see: each thread keeps one for each choice of settings."""

import ctypes
import os
import re
import threading
import weakref
from collections.abc import Callable, Generator
from itertools import count, takewhile
from typing import NamedTuple, TypedDict

from . import _library as c
from ._library import check, lib, whole
from ._places import Place

CONTEXTS_KEPT = 8
SIZE_SHIFTS = {"": 0, "K": 10, "M": 20, "G": 30, "T": 40}


class Settings(TypedDict, total=False):
    """Keywords that every call takes. None of them changes a bit of the result."""

    device: str | None  # "auto", "cpu", "cpu:PATH", "cuda" or "cuda:N"
    threads: int | None
    memory: int | str | None  # a bound on working memory: bytes, or such as "256M"


class Statistics(NamedTuple):
    device: str  # where the latest call ran
    fallbacks: int  # results so far that had to be redone exactly
    host_peak: int  # most working memory held at once, in bytes
    device_peak: int


def _watch_signals(raised: list[BaseException]) -> Generator[int, None, None]:
    """The progress callback: lets signal handlers run, and cancels the call if one raises.

    It is a generator because that resumes inside its `try`. A function would meet the exception
    on entry, where ctypes prints it and goes on.
    """
    while True:
        try:
            while True:
                yield len(raised)
        except GeneratorExit:
            return
        except BaseException as error:
            raised.append(error)


def release_with(owner: object, destroy: Callable[[object], None], handle: object) -> None:
    """Destroys `handle` when `owner` goes, though not in a forked child, which only has a copy."""
    process = os.getpid()

    def release() -> None:
        if os.getpid() == process:
            destroy(handle)

    weakref.finalize(owner, release).atexit = False


def _size(memory: int | str) -> int:
    if isinstance(memory, str):
        if not (match := re.fullmatch(r"(\d+)([KMGT]?)(?:I?B)?", memory.upper())):
            raise ValueError(f"memory must be a size such as '256M', not {memory!r}")
        memory = int(match[1]) << SIZE_SHIFTS[match[2]]
    return whole(memory, "memory", 1)


def _configure(
    ordinal: int | None,
    /,
    device: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
) -> c.Config:
    config = c.Config(ordinal=ordinal or 0)
    match str("auto" if device is None else device).split(":"):
        case ["auto"]:
            config.device = c.AUTO
        case ["cpu"]:
            config.device = c.CPU
        case ["cpu", path]:
            config.device, config.isa = c.CPU, path.encode()
        case ["cuda"]:
            config.device = c.CUDA
        case ["cuda", number] if number.isdecimal():
            config.device, config.ordinal = c.CUDA, whole(int(number), "the GPU's number", bits=32)
        case _:
            raise ValueError(f"device must be auto, cpu, cpu:PATH, cuda or cuda:N, not {device!r}")
    if ordinal is not None and (config.device == c.CPU or config.ordinal != ordinal):
        raise ValueError(f"the data is on cuda:{ordinal}, so the device cannot be {device}")
    if threads is not None:
        config.threads = whole(threads, "threads", 1, bits=32)
    if memory is not None:
        config.memory = _size(memory)
    return config


class Context:
    def __init__(self, place: Place, settings: Settings) -> None:
        if unknown := settings.keys() - Settings.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        self.handle = ctypes.c_void_p()
        check(lib.rf_create(_configure(place.ordinal, **settings), ctypes.byref(self.handle)))
        release_with(self, lib.rf_destroy, self.handle)
        self.lock = threading.Lock()
        self.stream: tuple[int, object] = (0, None)
        self.raised: list[BaseException] = []
        watcher = _watch_signals(self.raised)
        next(watcher)
        self.progress = c.ProgressFunction(watcher.__next__)
        check(lib.rf_set_progress(self.handle, self.progress, None))

    def call(self, place: Place, function: Callable[..., int], *arguments: object) -> None:
        """Calls `function` with this context, on the current stream of `place`."""
        _thread.latest = self
        with self.lock:
            if place.ordinal is not None:
                stream = place.stream()
                if stream[0] != self.stream[0]:
                    check(lib.rf_set_stream(self.handle, stream[0]))
                self.stream = stream
            status = function(self.handle, *arguments)
            if self.raised:
                raise self.raised.pop()
            if status:
                check(status)

    def await_faults(self, place: Place) -> None:
        """A GPU checks its own offsets and CSR. Waiting makes the call at fault raise."""
        if place.ordinal is not None:
            self.call(place, lib.rf_synchronize)


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.contexts: dict[object, Context] = {}
        self.latest: Context | None = None


_thread = _ThreadState()
os.register_at_fork(after_in_child=_thread.forget)  # a child cannot use its parent's GPU


def context_for(place: Place, settings: Settings) -> Context:
    contexts, key = _thread.contexts, (place.ordinal, *settings.items())
    context = contexts.get(key)
    if context is None or context.lock.locked():  # locked: a signal handler is calling
        context = contexts[key] = Context(place, settings)
        if len(contexts) > CONTEXTS_KEPT:
            del contexts[next(iter(contexts))]
    return context


def statistics() -> Statistics:
    """Waits for this thread's latest call, and reports on it and others with the same settings."""
    if (context := _thread.latest) is None:
        raise RuntimeError("this thread has made no call yet")
    report = c.Statistics()
    with context.lock:
        check(lib.rf_get_statistics(context.handle, report))
    return Statistics(
        report.device.decode(), report.fallbacks, report.host_peak, report.device_peak
    )


def devices() -> dict[str, str]:
    """The values of `device` that work here, with names: CPU paths, fastest first, then GPUs."""
    paths = [path.decode() for path in takewhile(bool, map(lib.rf_cpu_path, count()))]
    found = {f"cpu:{path}": path for path in paths}
    info = c.GpuInfo()
    for ordinal in count():
        if lib.rf_get_gpu_info(ordinal, info):
            break
        found[f"cuda:{ordinal}"] = info.name.decode()
    return found
