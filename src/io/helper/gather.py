"""Puts batches of a table's rows together, and hands the result to the command."""

import collections
import os
import struct
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import channel
import numpy as np
from channel import Refusal, Settings, Tag, quote
from choice import Choice, Field, Kind
from numpy.typing import NDArray

Array = NDArray[Any]
Item = TypeVar("Item")
Result = TypeVar("Result")

BATCH_BYTES = 2 << 20
LEAST_ROWS = 8192
LEAST_LENT_BYTES = 1 << 20  # less fits in the socket's buffer, which saves waiting for an answer
DTYPES: dict[str, np.dtype[Any]] = {"f32": np.dtype("f4"), "f64": np.dtype("f8")}


def in_order(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """`map` on threads, with no more results waiting than there are threads."""
    pool = ThreadPoolExecutor(threads)
    waiting: collections.deque[Future[Result]] = collections.deque()
    for item in items:
        waiting.append(pool.submit(function, item))
        if len(waiting) > threads:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def send_piece(values: Array, place: int, total: int, mapped: range = range(0)) -> None:
    """`place` and `total` count elements. The command itself reads what lies in the file, if that
    is `mapped` at these addresses."""
    data = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
    address, size = data.__array_interface__["data"][0], values.itemsize
    offset = address - mapped.start if address in mapped else -1
    lent = offset < 0 and data.size >= LEAST_LENT_BYTES
    where = offset, address if lent else 0, os.getpid()
    head = struct.pack("=6q", place * size, data.size, total * size, *where)
    if lent:
        channel.lend(Tag.PIECE, head, data.data)
    elif data.size:
        channel.send(Tag.PIECE, head, after=data.data if offset < 0 else b"")


def send_matrix(
    dtype: np.dtype[Any], rows: int, cols: int, by_columns: bool = False, offset: int = -1
) -> None:
    """It lies in the file from `offset` on, or else was sent in pieces."""
    size = dtype.itemsize
    strides = (size, rows * size) if by_columns else (cols * size, size)
    scalar = ord(dtype.kind), size, dtype.byteorder == ">"
    channel.send(Tag.MATRIX, struct.pack("=8q", offset, *scalar, rows, cols, *strides))


def text_of(value: object) -> str:
    """Numbers are spelt as the command spells the keys of other formats."""
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**64:
        return f"{value:.0f}"
    return str(value)


def pack_names(values: Sequence[object], name: str, first: int, optional: bool = False) -> bytes:
    """A list of names for the command."""
    texts = []
    for row, value in enumerate(values, first):
        if value is None and not optional:
            raise Refusal(f"row {row}: {quote(name)} is null")
        try:
            text = value if type(value) is str else "" if value is None else text_of(value)
        except UnicodeDecodeError:
            raise Refusal(f"row {row}: {quote(name)} is not UTF-8") from None
        if "\0" in text:
            raise Refusal(f"row {row}: {quote(name)} holds a zero byte")
        texts.append(text)
    return "\0".join([*texts, ""]).encode()


def common_type(types: Sequence[np.dtype[Any]]) -> np.dtype[Any]:
    """As for two inputs, floats beside integers give f64."""
    mixed = len({dtype.kind == "f" for dtype in types}) > 1
    return np.result_type(*set(types), *[np.float64] * mixed).newbyteorder("=")


def first_changed(integers: Array, floats: Array) -> int | None:
    """The first place where floats differ from the 64-bit integers that they were made of."""
    doubtful = np.flatnonzero(np.abs(floats) >= 2.0 ** (np.finfo(floats.dtype).nmant + 1))
    differs = integers[doubtful].astype(np.longdouble) != floats[doubtful]
    return int(doubtful[differs.argmax()]) if differs.any() else None


class Gathering:
    """Takes batches in any order and on any thread, once the first row of lists has been put.

    Columns of numbers stay columns if `rows` is known, and may then come apart. Anything else is
    laid out by rows.
    """

    def __init__(
        self, fields: Sequence[Field], choice: Choice, settings: Settings, rows: int | None
    ) -> None:
        self.fields, self.choice, self.settings, self.rows = fields, choice, settings, rows
        chosen = [fields[c] for c in choice.numbers]
        self.of_lists = any(field.kind == Kind.LIST for field in chosen)
        self.by_columns = rows is not None and not self.of_lists
        self.dtype = common_type([field.dtype for field in chosen] or [DTYPES["f64"]])
        self.cols = None if self.of_lists else len(chosen)
        self.places = {c: place for place, c in enumerate(choice.numbers)}
        self.mapped = range(0)  # as for send_piece
        self.counts: dict[int, dict[int, int]] = {c: {} for c in self.columns}
        self.names: dict[int, dict[int, bytes]] = {tag: {} for tag in choice.texts}
        self.rounded: dict[int, str] = {}

    @property
    def columns(self) -> list[int]:
        """Those to read."""
        return sorted({*self.choice.numbers, *self.choice.texts.values()})

    def batch_rows(self, columns: int) -> int:
        """For batches of so many columns. Small enough for the cache, if the calls allow."""
        width, least = (self.cols or 1, 1) if self.of_lists else (columns, LEAST_ROWS)
        return max(BATCH_BYTES // (max(width, 4) * self.dtype.itemsize), least)

    def allow_rounding(self, row: int, what: str) -> None:
        """As rf_settle_losses."""
        if "--dtype" not in self.settings and "may round" not in self.settings:
            raise Refusal(
                f"row {row}: {what} changes when rounded to f64, which has 53 bits; past 2^53, "
                "only a file of nothing but 64-bit integers is read exactly. Give --dtype f64 to "
                "round it"
            )
        self.rounded[row] = what

    def converted(self, values: Array, field: Field, first: int) -> Array:
        if values.dtype.kind in "iu" and values.itemsize == 8 and self.dtype.kind == "f":
            floats = values.astype(DTYPES[self.settings.get("--dtype", "f64")])
            if (place := first_changed(values, floats)) is not None:
                self.allow_rounding(first + place, f"{values[place]} in {quote(field.name)}")
            values = floats
        return np.ascontiguousarray(values, self.dtype)

    def put_numbers(self, first: int, columns: Mapping[int, Array]) -> None:
        """A vector for each column of numbers, or a matrix for the one of lists."""
        rows = self.rows or 0
        parts = {
            self.places[c]: self.converted(x, self.fields[c], first) for c, x in columns.items()
        }
        if self.by_columns:
            for place, values in parts.items():
                send_piece(values, place * rows + first, rows * len(self.places), self.mapped)
        elif parts:
            ordered = [parts[place] for place in sorted(parts)]
            block = ordered[0] if len(parts) == 1 else np.stack(ordered, axis=1)
            self.cols = block.size // len(block)
            send_piece(block, first * self.cols, rows * self.cols, self.mapped)

    def put(
        self,
        first: int,
        count: int,
        columns: Collection[int],
        numbers: Callable[[int], Array],
        names: Callable[[int, bool], bytes],
    ) -> None:
        """The functions give a column of the batch. The second is told if it may hold nulls."""
        if count == 0:
            return
        self.put_numbers(first, {c: numbers(c) for c in columns if c in self.places})
        for tag, c in self.choice.texts.items():
            if c in columns:
                self.names[tag][first] = names(c, c == self.choice.optional)
        for c in columns:
            self.counts[c][first] = count

    def send_labels(self) -> None:
        labels = pack_names([self.fields[c].name for c in self.choice.numbers], "a label", 0)
        picked = "--columns" in self.settings and "--columns" not in self.choice.applied
        if "transpose" in self.settings:
            if not self.of_lists and not picked:
                channel.send(Tag.NAMES, labels)
        elif "names columns" in self.settings:
            if not self.of_lists:
                channel.send(Tag.COLUMN_NAMES, labels)
            if Tag.NAMES in self.choice.texts:
                corner = self.fields[self.choice.texts[Tag.NAMES]].name
                channel.send(Tag.CORNER, pack_names([corner], "a label", 0))

    def finish(self) -> None:
        rows = min(
            (sum(counts.values()) for counts in self.counts.values()), key=lambda n: n == self.rows
        )
        if self.rows not in (None, rows):
            raise Refusal(f"it is damaged: it promises {self.rows} rows, but has {rows}")
        if self.rounded and "may round" not in self.settings:
            row = min(self.rounded)
            change = f"changes when rounded to {self.settings['--dtype']}"
            channel.say(Tag.WARNING, f"row {row}: {self.rounded[row]} {change}")
        for name in self.choice.applied:
            channel.say(Tag.APPLIED, name)
        for tag, parts in self.names.items():
            channel.send(tag, *(parts[first] for first in sorted(parts)))
        self.send_labels()
        send_matrix(self.dtype, rows, self.cols or 0, self.by_columns)
