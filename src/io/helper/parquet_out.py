"""Writes a result as Parquet.

The command sends the labels of the columns. For a table, the names of rows i and j follow, and then
batches: each column, and the rows of each column that has names. For a result by key, the keys
follow, and then the values in row-major order.
"""

import os
from collections.abc import Iterator
from typing import Any

import channel
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from channel import Settings, Tag
from gather import Array

GROUP_LINES = 1 << 20
INDEX = np.dtype("i8")


def column_of(values: Array) -> Any:
    """pa.array would import pandas."""
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def strings_of(names: list[bytes]) -> Any:
    offsets = np.cumsum([0, *map(len, names)], dtype=INDEX)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(names))]
    return pa.Array.from_buffers(pa.large_string(), len(names), buffers)


def receive_column(dtype: np.dtype[Any]) -> Any:
    data = channel.receive()
    return None if data is None else column_of(np.frombuffer(data, dtype))


def table_parts(labels: list[str], dtype: np.dtype[Any]) -> Iterator[Any]:
    """The first is empty, and each later one is a row group."""
    lists = [channel.receive_list(), channel.receive_list()]
    names = {f"{labels[c]}_name": strings_of(lists[c]) for c in (0, 1) if lists[c]}
    types = [dtype if label == "value" else INDEX for label in labels]
    fields = [(label, pa.from_numpy_dtype(types[c])) for c, label in enumerate(labels)]
    schema = pa.schema(fields + [(label, pa.large_string()) for label in names])
    yield pa.Table.from_batches([], schema)
    batches, lines = [], 0
    while (first := receive_column(types[0])) is not None:
        columns = [first, *map(receive_column, types[1:])]
        columns += [strings.take(receive_column(INDEX)) for strings in names.values()]
        batches.append(pa.RecordBatch.from_arrays(columns, schema=schema))
        lines += len(first)
        while lines >= GROUP_LINES:
            table = pa.Table.from_batches(batches)
            yield table.slice(0, GROUP_LINES).combine_chunks()
            batches, lines = table.slice(GROUP_LINES).to_batches(), lines - GROUP_LINES
    if lines:
        yield pa.Table.from_batches(batches).combine_chunks()


def keyed_table(labels: list[str], dtype: np.dtype[Any], whole_keys: bool) -> Any:
    keys, data = channel.receive_list(), bytearray()
    for part in iter(channel.receive, None):
        data += part
    values = np.frombuffer(data, dtype).reshape(len(keys), len(labels) - 1)
    first = column_of(np.array(list(map(int, keys)), INDEX)) if whole_keys else strings_of(keys)
    columns = [column_of(np.ascontiguousarray(column)) for column in values.T]
    return pa.Table.from_arrays([first, *columns], labels)


def write(settings: Settings) -> None:
    channel.send(Tag.DONE)  # ready
    labels = [label.decode() for label in channel.receive_list()]
    dtype = np.dtype(settings["type"])
    if settings["write"] == "keyed":
        parts = iter([keyed_table(labels, dtype, "whole keys" in settings)])
    else:
        parts = table_parts(labels, dtype)
    first = next(parts)
    repeating = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    with os.fdopen(channel.FILE, "wb") as file:
        # Without Arrow's own schema, names read back as plain strings.
        writer = pq.ParquetWriter(file, first.schema, use_dictionary=repeating, store_schema=False)
        if first.num_rows:
            writer.write_table(first)
        for part in parts:
            writer.write_table(part, GROUP_LINES)
        writer.close()
