"""A prepared base: rows and their ids, with what a search needs of them built once."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _base_file, _base_tensors, _native
from ._base_file import Saved, Tensor
from ._context import Context, Settings, new_context, this_thread
from ._dispatch import operators_for, place_of, untraced
from ._metrics import PACKED, Metric, full_name, metric_code
from ._operands import call, check_together, indices, matrix_of
from ._places import NUMPY, Array

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._native import Matrix
    from ._places import Place

_NOTHING = contextlib.nullcontext()
_LIVING: weakref.WeakSet[Base] = weakref.WeakSet()
_BY_ROWS: weakref.WeakValueDictionary[object, Base] = weakref.WeakValueDictionary()


class Base:
    """What `prepare` and `load` return. Threads may share it, and take turns."""

    def __init__(
        self, rows: Matrix, like: Any, metric: str, settings: Settings, ids: Any, next_id: int = 0
    ) -> None:
        self._metric, self.packed = metric, metric.startswith(PACKED)
        self.metric: Any = metric.removeprefix(PACKED)
        self._code, self._place, self._settings = metric_code(metric), place_of(like), settings
        # What results are made like. An empty array does not keep replaced rows alive.
        owned = self._place.owns(like)
        self._like = (
            self._place.deliver(self._place.empty((0,), "float32"), like) if owned else like
        )
        # The rows as an array, while they are named by position. PyTorch can then trace a search.
        self._rows: Any = None
        self._matrix = rows
        self._lock = threading.RLock()  # for any use
        self._change_lock = threading.RLock()  # for changing and saving; it is taken first
        self._readers = 0  # on the thread that has the lock
        self._unbuilt: tuple[Array | None, int] | None = (_ids_for(ids, rows.rows), next_id)
        _LIVING.add(self)

    def _built(self) -> Context:
        """The base's own context. Its lock is held, or nobody else knows it yet."""
        if self._unbuilt is not None:
            (ids, next_id), context = self._unbuilt, new_context(self._place, self._settings)
            context.lock, this_thread.latest = self._lock, context
            listed = None if ids is None else NUMPY.address(ids)
            matrix = call(
                context.prepare, self._settings, self._matrix, self._code, listed, next_id
            )
            context.synchronize()  # the rows' copy too is then ready for any stream
            weakref.finalize(self, _release, context, os.getpid()).atexit = False
            self._context, self._matrix, self._unbuilt = context, matrix, None
        return self._context

    def _context_for(self, settings: Settings) -> Context | None:
        """What was prepared belongs to this base's context, so other settings go without it."""
        own = self._built()
        if not settings:
            return own
        others = {item[0] for item in settings.items() if item not in self._settings.items()}
        return own if others <= {"progress"} else None

    @property
    def shape(self) -> tuple[int, int]:
        return self._matrix.rows, self._matrix.cols

    def __len__(self) -> int:
        return self._matrix.rows

    @property
    def ids(self) -> Array:
        """The id of each row, in the order in which they were added, as a new NumPy array."""
        with self._change_lock:
            return self._read_ids()[0]

    def _read_ids(self) -> tuple[Array, int]:
        """And the next id."""
        if (unbuilt := self._unbuilt) is not None:
            return np.array(unbuilt[0]), unbuilt[1]
        ids = np.empty(len(self), np.int64)
        return ids, self._context.ids(NUMPY.address(ids))

    # ---- Changes ----

    def add(self, rows: Any, ids: Any = None) -> Array:
        """Appends a copy of `rows`, and gives their ids: by default, from one past the highest ever
        used. The base's type must hold their values. A refused change changes nothing."""
        added: Array = untraced(self._add)(rows, ids)
        return added

    def _add(self, rows: Any, ids: Any) -> Array:
        if getattr(rows, "requires_grad", False) and operators_for(rows):
            raise NotImplementedError("no gradient reaches added rows: detach them")
        place = place_of(rows)
        if place.ordinal is not None:
            check_together(self._place, place)
        matrix = matrix_of(place, rows, self._settings if place is self._place else {})
        ids = _ids_for(ids, matrix.rows)
        listed = None if ids is None else NUMPY.address(ids)
        with self._change_lock, self._lock:
            if ids is None:
                ids = np.arange(matrix.rows, dtype=np.int64) + self._built().ids(None)
            if matrix.rows or matrix.cols != self.shape[1]:
                self._change(lambda own: call(own.add, {}, matrix, listed))
            if place.ordinal is not None and not place.owns(rows):
                self._context.synchronize()  # their library knows nothing of this stream
        return ids

    def remove(self, ids: Any) -> None:
        """Takes out the rows with these ids, all of which must be in the base. It copies the other
        rows, so remove many at a time."""
        if len(listed := untraced(_id_list)(ids)):
            untraced(self._change)(lambda own: own.remove(NUMPY.address(listed), len(listed)))

    def _change(self, change: Callable[[Context], None]) -> None:
        if getattr(self._rows, "requires_grad", False):
            raise NotImplementedError("a base whose rows need a gradient cannot be changed")
        with self._change_lock, self._lock:
            if self._readers or self._built().busy:
                raise RuntimeError("a base cannot be changed from within a use of it")
            rows, self._rows = self._rows, None
            try:
                change(self._context)
            except (ValueError, MemoryError):
                self._rows = rows
                raise

    # ---- Saving ----

    @contextlib.contextmanager
    def _pieces(self) -> Iterator[list[Any]]:
        """The bytes of its file. Searches go on while they are in use, and changes wait."""
        with self._change_lock:
            if _base_tensors.is_packed_on_host(self._matrix):
                tensors = _base_tensors.tensors_in_place(self._matrix)
            else:
                tensors = _base_tensors.tensors_like(self._matrix)
                with holding(self):
                    addresses = (NUMPY.address(each.content) for each in tensors.values())
                    self._built().rows(_native.HOST, *addresses)
            matrix, (ids, next_id) = self._matrix, self._read_ids()
            tensors["ids"] = Tensor("int64", ids.shape, ids.view(np.uint8))
            names = _base_file.SPARSE if matrix.storage else _base_file.DENSE
            ordered = {name: tensors[name] for name in names}
            yield _base_file.pieces(Saved(self.metric, self.packed, matrix.cols, next_id, ordered))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the rows, ids and metric as safetensors. The file appears whole or not at all."""
        with self._pieces() as pieces, _base_file.replacing(path) as file:
            file.writelines(pieces)

    def __reduce__(self) -> tuple[Any, ...]:
        with self._pieces() as pieces:
            return _unpickle, (b"".join(pieces), self._like, self._settings)

    def __repr__(self) -> str:
        return f"<rowfold.Base: {self.shape[0]} x {self.shape[1]}, {self.metric}>"


def _id_list(ids: Any) -> Array:
    if isinstance(ids, set | frozenset):
        ids = sorted(ids)
    single = isinstance(ids, int) or getattr(ids, "ndim", None) == 0
    return indices(NUMPY, [ids if isinstance(ids, int) else ids.item()] if single else ids, "ids")


def _ids_for(ids: Any, rows: int) -> Array | None:
    if isinstance(ids, set | frozenset):
        raise TypeError("ids must be in the order of the rows, so they cannot be a set")
    if ids is not None and len(ids := _id_list(ids)) != rows:
        raise ValueError(f"there are {len(ids)} ids for {rows} rows")
    return ids


@contextlib.contextmanager
def holding(first: Any, second: Any = None) -> Iterator[None]:
    """Keeps the bases among them from changing. All threads take their locks in one order."""
    if type(second) is Base and (type(first) is not Base or id(second) < id(first)):
        first, second = second, first
    if type(first) is not Base:
        yield
        return
    with first._lock, holding(second) if type(second) is Base else _NOTHING:
        readers = first._readers
        try:
            first._readers = readers + 1
            yield
        finally:
            first._readers = readers


# ---- Finding a base from PyTorch's operators, which are given only its rows ----


def _key(place: Place, rows: Matrix, metric: str) -> object:
    strides = rows.row_stride * (rows.rows > 1), rows.col_stride * (rows.cols > 1)
    return place.ordinal, rows.data, rows.type, rows.rows, rows.cols, strides, metric


def base_holding(rows: Any, metric: str) -> Base | None:
    """The living base, if any, that was made with the very memory of this dense array."""
    place = place_of(rows)
    return _BY_ROWS.get(_key(place, matrix_of(place, rows, {}), metric))


# ---- Ends and forks ----


def _release(context: Context, process: int) -> None:
    """The context lives on as a thread's latest, but without the base's memory."""
    if os.getpid() == process:
        with context.lock:
            context.release()


_forking = threading.local()


def _before_fork() -> None:
    _forking.bases = sorted(_LIVING, key=id)
    for base in _forking.bases:
        base._change_lock.acquire()


def _after_fork_in_parent() -> None:
    for base in vars(_forking).pop("bases"):
        base._change_lock.release()


def _after_fork_in_child() -> None:
    """A thread that was searching a base is gone, and may have left its context half changed. The
    rows and ids are whole, and a busy context never frees them."""
    for base in vars(_forking).pop("bases"):
        base._lock, base._change_lock, base._readers = threading.RLock(), threading.RLock(), 0
        if base._unbuilt is None:
            base._context.lock = base._lock
            if base._context.busy:
                base._unbuilt = base._read_ids()


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)


# ---- Making one ----


def _prepare(b: Any, metric: str, ids: Any, copy: bool, settings: Settings) -> Base:
    place = place_of(b)
    if ids is not None and getattr(b, "requires_grad", False) and operators_for(b):
        raise NotImplementedError("no gradient reaches a base with ids: detach its rows")
    rows = place.copy(b) if copy else b
    base = Base(matrix_of(place, rows, settings), b, metric, settings, ids)
    base._built()
    if ids is None:
        base._rows = rows
        _BY_ROWS[_key(place, base._matrix, metric)] = base
    return base


def prepare(
    b: Any,
    metric: Metric = "cosine",
    ids: Any = None,
    copy: bool = True,
    *,
    packed: bool = False,
    **settings: Unpack[Settings],
) -> Base:
    """Builds once what comparisons with `b` need. It stands for `b`, with this metric.

    Results name its rows by `ids`: distinct whole numbers from 0, by default their positions.
    The base has its own copy of the rows. With `copy=False` it borrows them until its first change,
    and they must stay as they are meanwhile.
    """
    base: Base = untraced(_prepare)(b, full_name(metric, packed), ids, copy, settings)
    return base


def _restore(saved: Saved, like: Any, settings: Settings) -> Base:
    """Dense rows on the host are prepared at the first search, so loading only reads."""
    like = np.empty(0) if like is None else like
    place, ids = place_of(like), saved.tensors["ids"].content.view(np.int64)
    rows, metric = _base_tensors.matrix_in(place, saved), full_name(saved.metric, saved.packed)
    base = Base(rows, like, metric, settings, ids, max(saved.next_id, int(ids.max(initial=-1)) + 1))
    if place.ordinal is not None or rows.storage:
        base._built()
    else:
        new_context(place, settings)  # to refuse bad settings now
    return base


def _unpickle(content: bytes, like: Any, settings: Settings) -> Base:
    """Pickles name this function."""
    return _restore(_base_file.read_bytes(content), like, settings)


def _load(path: str | os.PathLike[str], like: Any, settings: Settings) -> Base:
    return _restore(_base_file.read_file(path), like, settings)


def load(path: str | os.PathLike[str], *, like: Any = None, **settings: Unpack[Settings]) -> Base:
    """Opens a saved base, on the host or in the library and on the device of the array `like`."""
    base: Base = untraced(_load)(path, like, settings)
    return base
