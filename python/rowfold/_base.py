"""A prepared base: rows, with what a search needs of them built once."""

from __future__ import annotations

import os
import threading
import weakref
from typing import TYPE_CHECKING, Any

from ._context import Context, Settings, new_context, this_thread
from ._dispatch import place_of, untraced
from ._metrics import Metric, metric_code
from ._operands import call, matrix_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._native import Matrix
    from ._places import Place

_LIVING: weakref.WeakSet[Base] = weakref.WeakSet()
_BY_ROWS: weakref.WeakValueDictionary[object, Base] = weakref.WeakValueDictionary()


class Base:
    """What `prepare` returns. Threads may share it, and take turns."""

    def __init__(self, b: Any, metric: Metric, copy: bool, settings: Settings) -> None:
        self.metric: Metric = metric
        self._code, self._place, self._settings = metric_code(metric), place_of(b), settings
        self._rows = self._place.copy(b) if copy else b
        self._like = self._rows if self._place.owns(b) else b
        self._plain = matrix_of(self._place, self._rows, settings)
        self.shape: tuple[int, int] = self._plain.rows, self._plain.cols
        self._build()
        _LIVING.add(self)
        _BY_ROWS[_key(self._place, self._plain, metric)] = self

    def _build(self) -> None:
        context = this_thread.latest = new_context(self._place, self._settings)
        context.lock = threading.RLock()

        def build(rows: Any, code: int) -> None:
            self._prepared, self._plain = context.prepare(rows, code), rows

        call(build, self._settings, self._plain, self._code)
        context.synchronize()  # the rows' copy too is then ready for any stream
        weakref.finalize(self, _release, context, os.getpid()).atexit = False
        self._context: Context | None = context

    def _context_for(self, settings: Settings) -> Context | None:
        """What was prepared belongs to this base's context, so other settings go without it."""
        if settings and not settings.items() <= self._settings.items():
            return None
        if self._context is None:
            self._build()
        return self._context

    def __copy__(self) -> Base:
        """It never changes, so it is its own copy."""
        return self

    def __deepcopy__(self, memo: object) -> Base:
        return self

    def __repr__(self) -> str:
        return f"<rowfold.Base: {self.shape[0]} x {self.shape[1]}, {self.metric}>"


def _key(place: Place, rows: Matrix, metric: Metric) -> object:
    strides = rows.row_stride * (rows.rows > 1), rows.col_stride * (rows.cols > 1)
    return place.ordinal, rows.data, rows.type, rows.rows, rows.cols, strides, metric


def base_holding(rows: Any, metric: Metric) -> Base | None:
    """The living base, if any, whose rows are the very memory of this dense array."""
    place = place_of(rows)
    return _BY_ROWS.get(_key(place, matrix_of(place, rows, {}), metric))


def _release(context: Context, process: int) -> None:
    """The context lives on as a thread's latest, but without the base's memory."""
    if os.getpid() == process:
        with context.lock:
            context.release()


def _after_fork() -> None:
    """A thread that was using a base is gone in the child, and may have left it half changed."""
    for base in list(_LIVING):
        if base._context is not None:
            base._context.lock = threading.RLock()
            if base._context.busy:
                base._context = None


os.register_at_fork(after_in_child=_after_fork)


def _new_base(b: Any, metric: Metric, copy: bool, settings: Settings) -> Base:
    return Base(b, metric, copy, settings)


def prepare(
    b: Any, metric: Metric = "cosine", *, copy: bool = True, **settings: Unpack[Settings]
) -> Base:
    """Builds once what comparisons with `b` need. It stands for `b`, with this metric.

    The base has its own copy of the rows. With `copy=False` it borrows them, and they must not
    change while it is in use.
    """
    base: Base = untraced(_new_base)(b, metric, copy, settings)
    return base
