"""JSON Lines: an object on each line.

The first lines show the keys and their types. pyarrow then parses pieces of the file side by side,
with every number as the nearest double. Only where that may have changed an integer, or to find
the row of a fault, is a piece looked at again.
"""

import contextlib
import dataclasses
import functools
import json
import mmap
import re
from collections.abc import Iterator
from typing import Any

import channel
import numpy as np
import pyarrow as pa
import pyarrow.json
from arrow_columns import Batches, field_of
from channel import Refusal, Settings, quote
from choice import Choice, choose
from gather import Gathering, in_order

PIECE_BYTES = 1 << 20
SAMPLE_BYTES = 256 << 10
BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class LongInteger(Exception):
    """The matrix has an integer that no double equals."""


@dataclasses.dataclass
class Piece:
    start: int
    end: int


def pieces(text: mmap.mmap, size: int) -> Iterator[Piece]:
    """Whole lines."""
    start = len(BYTE_ORDER_MARK) if text[:3] == BYTE_ORDER_MARK else 0
    while start < len(text):
        end = text.find(b"\n", start + size) + 1 or len(text)
        yield Piece(start, end)
        start = end


def lines(text: mmap.mmap, piece: Piece) -> Iterator[tuple[int, bytes]]:
    """Those that are not blank, each with where it starts."""
    start = piece.start
    for line in text[piece.start : piece.end].split(b"\n"):
        if line.strip():
            yield start, line
        start += len(line) + 1


def place(text: mmap.mmap, row: int, start: int) -> str:
    blocks = (text[at : min(at + PIECE_BYTES, start)] for at in range(0, start, PIECE_BYTES))
    line = 1 + sum(block.count(b"\n") for block in blocks)
    return f"row {row} (line {line})"


def parse_line(text: mmap.mmap, row: int, start: int, line: bytes) -> dict[str, Any]:
    try:
        record = json.loads(line.decode(errors="surrogateescape"))
    except ValueError as error:
        cut = "is cut short" if start + len(line) == len(text) else "is not JSON"
        cause = getattr(error, "msg", error)
        if row == 0 and line.strip() in (b"[", b"{"):
            cause = "JSON Lines has a whole object on each line, as `jq -c` writes them"
        raise Refusal(f"{place(text, row, start)} {cut}: {cause}") from None
    if not isinstance(record, dict):
        raise Refusal(f'{place(text, row, start)} is not an object, such as {{"key": [1, 2]}}')
    return record


def type_of(value: object, number: Any) -> Any:
    """A null counts as a number."""
    if isinstance(value, list):
        return pa.list_(type_of(next((item for item in value if item is not None), None), number))
    return {bool: pa.bool_(), str: pa.string(), dict: pa.struct([])}.get(type(value), number)


def rank(value: object) -> int:
    """How much a value tells of its key. A column with text among its numbers is one of numbers,
    so that it is refused and not skipped."""
    if isinstance(value, list):
        return max(map(rank, value[:1]), default=0)
    return 0 if value is None else 2 if isinstance(value, int | float) else 1


def sample(text: mmap.mmap) -> dict[str, object]:
    """For each key, the first of the values that tell most."""
    found: dict[str, object] = {}
    for piece in pieces(text, SAMPLE_BYTES):
        for row, (start, line) in enumerate(lines(text, piece)):
            for key, value in parse_line(text, row, start, line).items():
                if found.get(key) is None or rank(value) > rank(found[key]):
                    found[key] = value
        if found:
            return found
    raise Refusal("it holds no object with a key")


def parse(data: Any, schema: Any) -> Any:
    return pyarrow.json.read_json(
        pa.BufferReader(data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
    )


def refuse_piece(text: mmap.mmap, piece: Piece, first: int, schema: Any, error: Any) -> Refusal:
    for row, (start, line) in enumerate(lines(text, piece), first):
        parse_line(text, row, start, line)
        try:
            parse(line, schema)
        except pa.ArrowInvalid as own:
            cause = re.sub(r"^JSON parse error: | in row 0$", "", str(own))
            record = parse_exactly(line)
            for number in flatten([record.get(name) for name in schema.names]):
                if isinstance(number, Infinite):
                    cause = "a finite number would be infinite in f64"
                elif isinstance(number, float) and not np.isfinite(number):
                    cause = "NaN and Infinity are not JSON, and this pyarrow does not read them"
            return Refusal(f"{place(text, row, start)}: {cause}")
    return Refusal(f"from {place(text, first, piece.start)} on: {error}")


def has_large_numbers(column: Any) -> bool:
    """Whether a double is infinite, or could have been another integer."""
    data = column.buffers()[-1]
    while pa.types.is_list(column.type):
        column = column.values
    if column.type != pa.float64() or len(column) == 0:
        return False
    return bool((np.abs(np.frombuffer(data, float, len(column))) >= 2.0**53).any())


def flatten(value: Any) -> list[Any]:
    return [x for item in value for x in flatten(item)] if isinstance(value, list) else [value]


class Infinite(float):
    """A finite number that is too large for a double."""


def parse_exactly(line: bytes) -> Any:
    """Integers stay such."""

    def parse_float(spelling: str) -> float:
        value = float(spelling)
        return Infinite(value) if np.isinf(value) else value

    return json.loads(line.decode(errors="surrogateescape"), parse_float=parse_float)


def check_numbers(values: list[Any], name: str, first: int, gathering: Gathering) -> None:
    for row, value in enumerate(values, first):
        for number in flatten(value):
            if isinstance(number, Infinite) or (isinstance(number, int) and abs(number) >> 1023):
                raise Refusal(f"row {row}: a finite number in {quote(name)} would be infinite")
            if isinstance(number, int) and float(number) != number:
                try:
                    gathering.allow_rounding(row, f"{number} in {quote(name)}")
                except Refusal as refusal:
                    raise LongInteger(refusal) from None


def gather(
    text: mmap.mmap, values: dict[str, object], choice: Choice, settings: Settings, number: Any
) -> None:
    """The matrix is parsed as `number`."""
    types = [
        type_of(value, number if c in choice.numbers else pa.float64())
        for c, value in enumerate(values.values())
    ]
    fields = [field_of(name, kind) for name, kind in zip(values, types, strict=True)]
    gathering = Gathering(fields, choice, settings, None)
    batches = Batches(gathering)
    schema = pa.schema([(fields[c].name, types[c]) for c in gathering.columns])
    whole = pa.py_buffer(text)

    def parse_piece(piece: Piece) -> tuple[Piece, Any]:
        try:
            return piece, parse(whole[piece.start : piece.end], schema)
        except pa.ArrowInvalid as error:
            return piece, error

    first = 0
    for piece, table in in_order(parse_piece, pieces(text, PIECE_BYTES), int(settings["threads"])):
        if isinstance(table, Exception):
            raise refuse_piece(text, piece, first, schema, table)
        if table.num_rows:
            put(text, piece, first, table, batches)
        first += table.num_rows
        text.madvise(mmap.MADV_DONTNEED)
    gathering.finish()


def put(text: mmap.mmap, piece: Piece, first: int, table: Any, batches: Batches) -> None:
    gathering = batches.gathering
    parts = (column.chunk(0) for column in table.combine_chunks().columns)
    columns = dict(zip(gathering.columns, parts, strict=True))
    records = functools.cache(lambda: [parse_exactly(line) for _, line in lines(text, piece)])
    exact: dict[int, list[object]] = {}
    for c, column in columns.items():
        if has_large_numbers(column):
            name = gathering.fields[c].name
            exact[c] = [record.get(name) for record in records()]
            if c in gathering.choice.numbers:
                check_numbers(exact[c], name, first, gathering)
    batches.put(first, table.num_rows, columns, exact)


def read(settings: Settings) -> None:
    text = mmap.mmap(channel.FILE, 0, prot=mmap.PROT_READ)
    values = sample(text)
    fields = [field_of(name, type_of(value, pa.float64())) for name, value in values.items()]
    choice = choose(fields, settings)
    try:
        return gather(text, values, choice, settings, pa.float64())
    except LongInteger as error:
        refusal = error.args[0]
    for integer in (pa.int64(), pa.uint64()):
        with contextlib.suppress(Refusal):
            return gather(text, values, choice, settings, integer)
    raise refusal
