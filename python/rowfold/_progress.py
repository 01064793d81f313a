"""The progress bar of `progress=True`, which looks like the command's."""

import contextlib
import math
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ._native import Context

DELAY_SECONDS = 0.5  # a shorter call shows nothing
PERIOD_SECONDS = 0.1
CELLS = 30
TEXT_COLUMNS = 30  # the most that the rest of the line takes


def _time_left(seconds: float) -> str:
    whole = math.ceil(min(seconds, 999 * 3600))
    if whole < 60:
        return f"{whole} s"
    if whole < 3600:
        return f"{whole // 60} min {whole % 60:02} s"
    return f"{whole // 3600} h {whole // 60 % 60:02} min"


def _cells_that_fit() -> int:
    """A bar that wrapped could not be erased."""
    try:
        columns = os.get_terminal_size(sys.stderr.fileno()).columns
    except (AttributeError, OSError, ValueError):
        return CELLS
    return min(max(columns - TEXT_COLUMNS, 0), CELLS) if columns else CELLS


def _write(text: str) -> None:
    """A closed or missing standard error is no reason to lose a long call's result."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(text)
        sys.stderr.flush()


class Bar:
    """It follows one call after another. It writes no escape codes, so notebooks show it too."""

    def __init__(self) -> None:
        self.started: float | None = None
        self.next_draw = 0.0
        self.width = 0  # of what is on the line

    def advance(self, fraction: float, /) -> None:
        now = time.monotonic()
        if self.started is None:
            self.started, self.next_draw = now, now + DELAY_SECONDS
        if now < self.next_draw:
            return
        self.next_draw, cells = now + PERIOD_SECONDS, _cells_that_fit()
        line = f"[{'#' * int(fraction * cells):{cells}}] {int(100 * fraction):3}%"
        if fraction > 0:
            line += f", {_time_left((now - self.started) * (1 - fraction) / fraction)} left"
        self.width = max(self.width, len(line))
        _write(f"\r{line:{self.width}}")

    def close(self) -> None:
        width, self.width, self.started = self.width, 0, None
        if width:
            _write(f"\r{'':{width}}\r")


def is_wanted(progress: object) -> bool:
    if progress is not None and not isinstance(progress, (bool, np.bool_)):
        raise TypeError(f"progress must be True or False, not {progress!r}")
    return bool(progress)


def bar_for(progress: object) -> Bar | None:
    return Bar() if is_wanted(progress) else None


def showing(context: Context, progress: object, method: Callable[..., Any]) -> Callable[..., Any]:
    """A method of the context, with this setting of `progress` in place of the context's own."""

    def run(*arguments: object) -> Any:
        own, context.progress = context.progress, bar_for(progress)
        try:
            return method(*arguments)
        finally:
            context.progress = own

    return run
