"""From Arrow's columns to numbers and text."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from channel import Refusal, quote
from choice import Field, Kind
from gather import Array, Gathering, pack_names

LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
TEXTS = (pa.string(), pa.large_string(), pa.string_view())
BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())


def plain_type(kind: Any) -> Any:
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    return plain_type(kind.value_type) if pa.types.is_dictionary(kind) else kind


def plain(column: Any) -> Any:
    if isinstance(column.type, pa.BaseExtensionType):
        return plain(column.storage)
    return plain(column.dictionary_decode()) if pa.types.is_dictionary(column.type) else column


def stored_type(kind: Any) -> np.dtype[Any] | None:
    """The type of the numbers that a column gives, if it gives any."""
    if pa.types.is_boolean(kind):
        return np.dtype(bool)
    if pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return np.dtype("f8")
    if pa.types.is_floating(kind):
        return np.dtype(f"f{kind.byte_width}")
    if pa.types.is_integer(kind) or (pa.types.is_temporal(kind) and not pa.types.is_interval(kind)):
        return np.dtype(f"{'u' if pa.types.is_unsigned_integer(kind) else 'i'}{kind.byte_width}")
    return None


def field_of(name: str, kind: Any, is_index: bool = False) -> Field:
    element = outer = plain_type(kind)
    while isinstance(element, LISTS):
        element = plain_type(element.value_type)
    dtype = stored_type(element)
    if dtype is None:
        is_text = outer in TEXTS + BYTES or getattr(kind, "extension_name", "") == "arrow.uuid"
        return Field(name, Kind.TEXT if is_text else Kind.OTHER, is_index=is_index)
    single = Kind.TIME if pa.types.is_temporal(outer) else Kind.NUMBER
    return Field(name, Kind.LIST if isinstance(outer, LISTS) else single, dtype, is_index)


def fields_of(schema: Any) -> list[Field]:
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return [field_of(field.name, field.type, field.name in index) for field in schema]


def as_numpy(column: Any, dtype: np.dtype[Any]) -> Array:
    """A view of a column with no nulls. Its own `to_numpy` would import pandas."""
    data, start = column.buffers()[1] or b"", column.offset
    if dtype.kind == "b":
        bits = np.unpackbits(np.frombuffer(data, np.uint8)[start // 8 :], bitorder="little")
        return bits[start % 8 :][: len(column)].view(bool)
    return np.frombuffer(data, dtype, len(column), start * dtype.itemsize if len(column) else 0)


def offsets_of(column: Any) -> Array:
    """Of lists or strings that follow each other."""
    large = pa.types.is_large_list(column.type) or column.type == pa.large_string()
    offsets = np.frombuffer(column.buffers()[1], np.uint8)
    size = 8 if large else 4
    return offsets[column.offset * size :][: (len(column) + 1) * size].view(f"i{size}")


def split_lists(column: Any) -> tuple[Array, Any]:
    """Their lengths and elements. The usual kinds do without pyarrow.compute, a slow import."""
    if isinstance(column.type, pa.FixedSizeListType):
        size = column.type.list_size
        elements = column.values.slice(column.offset * size, len(column) * size)
        return np.full(len(column), size), elements
    if isinstance(column.type, pa.ListType | pa.LargeListType):
        offsets = offsets_of(column)
        return np.diff(offsets), column.values[int(offsets[0]) : int(offsets[-1])]
    return as_numpy(column.value_lengths().cast(pa.int64()), np.dtype("i8")), column.flatten()


class Batches:
    """Puts Arrow's batches into a gathering. The one with the first row must come first."""

    def __init__(self, gathering: Gathering) -> None:
        self.gathering = gathering
        self.lengths: dict[int, int] = {}  # of the lists at each depth

    def decimals(self, column: Any, first: int, width: int, name: str) -> Array:
        """pyarrow's own cast does not always give the nearest double."""
        exact = column.to_pylist()
        values = [float(value) for value in exact]
        place = next((k for k, value in enumerate(values) if value != exact[k]), None)
        if place is not None:
            row, what = first + place // width, f"the decimal {exact[place]} in {quote(name)}"
            self.gathering.allow_rounding(row, what)
        return np.array(values)

    def numbers(self, column: Any, field: Field, first: int) -> Array:
        rows, width, depth = len(column), 1, 0
        while True:
            column = plain(column)
            if column.null_count:
                place = int(as_numpy(column.is_null(), np.dtype(bool)).argmax())
                fault = "holds a null" if depth else "is null"
                raise Refusal(f"row {first + place // width}: {quote(field.name)} {fault}")
            if not isinstance(column.type, LISTS) or len(column) == 0:
                break
            lengths, elements = split_lists(column)
            length = self.lengths.setdefault(depth, int(lengths[0]))
            if (odd := lengths != length).any():
                place = int(odd.argmax())
                raise Refusal(
                    f"row {first + place // width}: {quote(field.name)} has a list of length "
                    f"{lengths[place]}, but row 0 has length {length}"
                )
            column, width, depth = elements, width * length, depth + 1
        if width == 0:
            return np.empty((rows, 0), field.dtype)
        if pa.types.is_decimal(column.type):
            values = self.decimals(column, first, width, field.name)
        else:
            values = as_numpy(column, field.dtype)
        return values.reshape(rows, width) if depth else values

    def put(
        self,
        first: int,
        count: int,
        columns: Mapping[int, Any],
        exact: Mapping[int, Sequence[object]] | None = None,
    ) -> None:
        """As text, a column is taken from `exact` if it is there."""
        fields = self.gathering.fields

        def names(c: int, optional: bool) -> bytes:
            if exact and c in exact:
                return pack_names(exact[c], fields[c].name, first, optional)
            return names_of(columns[c], fields[c].name, first, optional)

        self.gathering.put(
            first, count, columns, lambda c: self.numbers(columns[c], fields[c], first), names
        )


def pack_strings(column: Any) -> bytes | None:
    """As pack_names, with no loop; but None for what needs one, such as a fault."""
    if column.type == pa.string_view():
        return None
    offsets = offsets_of(column)
    text = np.frombuffer(column.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
    packed = np.insert(text, offsets[1:] - offsets[0], 0).tobytes()
    try:
        packed.decode()
    except UnicodeDecodeError:
        return None
    return packed if text.all() and not column.null_count else None


def names_of(column: Any, name: str, first: int, optional: bool) -> bytes:
    if getattr(column.type, "extension_name", "") != "arrow.uuid":
        column = plain(column)
    if pa.types.is_temporal(column.type) or pa.types.is_integer(column.type):
        column = column.cast(pa.large_string())
    if column.type in TEXTS:
        if packed := pack_strings(column):
            return packed
        column = column.view(BYTES[TEXTS.index(column.type)])
    return pack_names(column.to_pylist(), name, first, optional)
