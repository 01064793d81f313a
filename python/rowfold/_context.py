"""Contexts, which Python users never see.

A thread has one for each place and `device` that it uses. Those for PyTorch's and CuPy's GPU arrays
hold no workspace, so no stream or graph depends on how long one lives.
"""

from __future__ import annotations

import contextlib
import operator
import os
import re
import threading
from itertools import count, takewhile
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex, TypedDict

from . import _native
from ._progress import bar_for

if TYPE_CHECKING:
    from ._places import Place

SIZE_SHIFTS = {"": 0, "K": 10, "M": 20, "G": 30, "T": 40}


class Settings(TypedDict, total=False):
    """Keywords that every call takes. None of them changes a bit of the result."""

    device: str | None  # "auto", "cpu", "cpu:PATH", "cuda" or "cuda:N"
    threads: int | None
    memory: int | str | None  # a bound on working memory: bytes, or such as "256M"
    progress: bool  # whether a long call draws a bar on standard error


SETTING_NAMES = frozenset({"device", "threads", "memory", "progress"})


class Statistics(NamedTuple):
    device: str  # where the latest call ran
    fallbacks: int  # results so far that had to be redone exactly
    host_peak: int  # most working memory held at once, in bytes
    device_peak: int
    engine: str = ""  # that ran the latest call, if it compared all pairs


def whole(value: SupportsIndex, name: str, least: int = 0, bits: int = 64) -> int:
    """Checks an integer on its way to C."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not least <= number < 1 << (bits - 1):
        raise ValueError(f"{name} must be at least {least} and below 2**{bits - 1}, not {number}")
    return number


def check_keywords(settings: Settings) -> None:
    for name in settings:
        if name not in SETTING_NAMES:
            raise TypeError(f"unexpected keyword argument {name!r}")


def _size(memory: int | str) -> int:
    if isinstance(memory, str):
        if not (match := re.fullmatch(r"(\d+)([KMGT]?)(?:I?B)?", memory.upper())):
            raise ValueError(f"memory must be a size such as '256M', not {memory!r}")
        memory = int(match[1]) << SIZE_SHIFTS[match[2]]
    return whole(memory, "memory", 1)


def _parse_device(device: object, ordinal: int) -> tuple[int, int, str | None]:
    """The rf_device, the GPU and the CPU path."""
    match str("auto" if device is None else device).split(":"):
        case ["auto"]:
            return _native.AUTO, ordinal, None
        case ["cpu"]:
            return _native.CPU, ordinal, None
        case ["cpu", path]:
            return _native.CPU, ordinal, path
        case ["cuda"]:
            return _native.CUDA, ordinal, None
        case ["cuda", number] if number.isdecimal():
            return _native.CUDA, whole(int(number), "the GPU's number", bits=32), None
    raise ValueError(f"device must be auto, cpu, cpu:PATH, cuda or cuda:N, not {device!r}")


class Context(_native.Context):
    settings: Settings
    lock: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()  # a base's has one


def new_context(place: Place, settings: Settings) -> Context:
    check_keywords(settings)
    device, threads, memory = (
        settings.get("device"),
        settings.get("threads"),
        settings.get("memory"),
    )
    kind, ordinal, path = _parse_device(device, place.ordinal or 0)
    on_gpu = place.ordinal is not None
    if on_gpu and (kind == _native.CPU or ordinal != place.ordinal):
        raise ValueError(f"the data is on cuda:{place.ordinal}, so the device cannot be {device}")
    context = Context(
        kind,
        ordinal,
        0 if threads is None else whole(threads, "threads", 1, bits=32),
        0 if memory is None else _size(memory),
        path,
        place.lender,
        on_gpu and place.lender is None,
    )
    context.settings, context.progress = settings, bar_for(settings.get("progress"))
    return context


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.contexts: dict[object, Context] = {}
        self.latest: Context | None = None


this_thread = _ThreadState()
os.register_at_fork(after_in_child=this_thread.forget)  # a child cannot use its parent's GPU


def context_for(place: Place, settings: Settings) -> Context:
    """A context is busy if a signal handler or a finalizer calls from within a call."""
    key = (place, settings.get("device")) if settings else place
    context = this_thread.contexts.get(key)
    if context is None or context.settings != settings or context.busy:
        context = this_thread.contexts[key] = new_context(place, settings)
    this_thread.latest = context
    return context


def statistics() -> Statistics:
    """Reports on this thread's latest call, and those before it with the same settings.

    For GPU arrays it first waits for the current stream.
    """
    if (context := this_thread.latest) is None:
        raise RuntimeError("this thread has made no call yet")
    with context.lock:
        if context.busy:
            raise RuntimeError("the latest call has not ended")
        return Statistics(*context.statistics())


def trim() -> None:
    """Gives back the threads and memory that this thread's calls keep for the next one."""
    this_thread.forget()


def devices() -> dict[str, str]:
    """The values of `device` that work here, with names: CPU paths, fastest first, then GPUs."""
    paths = takewhile(bool, map(_native.cpu_path, count()))
    gpus = takewhile(bool, map(_native.gpu_name, count()))
    return {f"cpu:{path}": str(path) for path in paths} | {
        f"cuda:{ordinal}": str(name) for ordinal, name in enumerate(gpus)
    }
