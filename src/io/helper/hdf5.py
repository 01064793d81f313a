"""HDF5: a dataset of numbers, of records with named fields, or of lists."""

import itertools
import math
import os
from pathlib import Path
from typing import Any

import channel
import h5py
import numpy as np
from channel import Refusal, Settings, Tag, listing, quote
from choice import ASIDES, Choice, Field, Kind, choose, parse_range
from gather import BATCH_BYTES, Array, Gathering, in_order, pack_names, send_matrix, send_piece

NUMBERS = "biuf"
BUFFERS = 2  # one band is read while the one before is sent


def open_file() -> Any:
    """By its name, if it has one: HDF5 reads faster so, and finds the files that it links to."""
    path = Path(channel.file_path()).resolve()
    if path.exists():
        return h5py.File(path, "r", locking="best-effort")
    return h5py.File(os.fdopen(channel.FILE, "rb", closefd=False), "r")


def find_dataset(file: Any, name: str | None) -> Any:
    """The one of that name, or the only one in that group or the file."""
    found = file.get(name or "/")
    if not isinstance(found, h5py.Dataset):
        names: list[str] = []
        (found if isinstance(found, h5py.Group) else file).visititems(
            lambda _, item: names.append(item.name[1:]) if isinstance(item, h5py.Dataset) else None
        )
        if not names:
            raise Refusal("it holds no dataset" + f" in {quote(name or '')}" * bool(name))
        if found is None or len(names) > 1:
            raise Refusal(f"choose one of its datasets, as FILE:NAME: {listing(names)}")
        found = file[names[0]]
    if found.shape is None:
        raise Refusal(f"the dataset {quote(found.name)} has no shape")
    if found.is_virtual:  # HDF5 would silently fill the place of a source that is missing
        raise Refusal(f"the dataset {quote(found.name)} is virtual; read those that it is made of")
    return found


def field_of(name: str, dtype: np.dtype[Any]) -> Field:
    if h5py.check_string_dtype(dtype):
        return Field(name, Kind.TEXT)
    element = h5py.check_vlen_dtype(dtype) or dtype.base
    if element.kind not in NUMBERS:
        return Field(name, Kind.OTHER)
    return Field(name, Kind.LIST if dtype.kind in "OV" else Kind.NUMBER, element)


def read_names(dataset: Any) -> bytes:
    name = dataset.name[1:]
    if sum(length != 1 for length in dataset.shape) > 1 or field_of(
        name, dataset.dtype
    ).kind not in (Kind.TEXT, Kind.NUMBER):
        raise Refusal(f"the dataset {quote(name)} does not hold one text or number a row")
    return pack_names(np.ravel(dataset[()]).tolist(), name, 0)


def read_beside(dataset: Any, rows: int, settings: Settings) -> None:
    """An option for a column may name another dataset. An index is left to the command."""
    options = [(flag, flag, Tag.NAMES.value) for flag in ("--by", "--id")]
    options += [(f"aside {n}", settings.get(f"flag {n}", ""), Tag.ASIDE + n) for n in range(ASIDES)]
    for option, flag, tag in options:
        name = settings.get(option)
        if name is None or not flag:
            continue
        other = dataset.parent.get(name, dataset.file.get(name))
        if not isinstance(other, h5py.Dataset):
            if parse_range(name, 1) is None:
                names = listing(dataset.parent)
                raise Refusal(f"{flag}: no column or dataset is called {quote(name)}, of {names}")
            continue
        if other.size != rows:
            raise Refusal(f"{flag}: {quote(name)} has {other.size} elements for {rows} rows")
        channel.say(Tag.APPLIED, option)
        if "transpose" not in settings and not (option == "--id" and "--by" in settings):
            channel.send(tag, read_names(other))
            if option == "--by":
                channel.send(Tag.CORNER, pack_names([name], "a label", 0))


def read_array(dataset: Any, is_own: bool, settings: Settings) -> None:
    """The command maps a dataset that lies in one piece, unless a link leads to another file."""
    dtype, shape = dataset.dtype.base, dataset.shape + dataset.dtype.shape
    rows, cols = (shape[0], math.prod(shape[1:])) if len(shape) > 1 else (1, math.prod(shape))
    read_beside(dataset, rows, settings)
    offset, memory_type = dataset.id.get_offset(), h5py.h5t.py_create(dataset.dtype)
    if is_own and offset is not None and dataset.id.get_type() == memory_type:
        return send_matrix(dtype, rows, cols, offset=offset)
    if rows * cols == 0 or not dataset.shape:
        send_piece(np.asarray(dataset[()], dtype), 0, 0)
        return send_matrix(dtype, rows, cols)
    # Bands of whole chunks, across the axis that makes them thinner.
    chunks = dataset.chunks or [1] * len(shape)
    axis = int(
        len(shape) == dataset.ndim == 2 and chunks[0] > max(rows / 8, chunks[1] * rows / cols)
    )
    length, chunk = shape[axis], chunks[axis]
    stride = rows * cols // length
    step = chunk * max(BATCH_BYTES // (chunk * stride * dtype.itemsize), 1)
    buffers = itertools.cycle([np.empty(min(step, length) * stride, dtype) for _ in range(BUFFERS)])

    def read_band(first: int) -> Array:
        count = min(step, length - first)
        band = next(buffers)[: count * stride]
        start, extent = [0] * dataset.ndim, list(dataset.shape)
        start[axis], extent[axis] = first, count
        space = dataset.id.get_space()
        space.select_hyperslab(tuple(start), tuple(extent))
        dataset.id.read(h5py.h5s.create_simple(tuple(extent)), space, band, memory_type)
        return band.reshape(rows, count).T if axis else band

    for n, band in enumerate(in_order(read_band, range(0, length, step), 1)):
        send_piece(band, n * step * stride, rows * cols)
    return send_matrix(dtype, rows, cols, by_columns=axis == 1)


def stacked(lists: Array, field: Field, first: int, length: int | None) -> Array:
    length = len(lists[0]) if length is None else length
    for row, values in enumerate(lists, first):
        if len(values) != length:
            raise Refusal(
                f"row {row}: {quote(field.name)} has a list of length {len(values)}, but row 0 "
                f"has length {length}"
            )
    return np.stack(list(lists))


def read_table(dataset: Any, settings: Settings) -> None:
    """A dataset of lists counts as a table of one column."""
    names = dataset.dtype.names
    if len(dataset.shape) != 1:
        raise Refusal(f"the dataset {quote(dataset.name)} holds records or lists, but is not 1-D")
    settings = {name: value for name, value in settings.items() if name != "member"}
    if names:
        fields = [field_of(name, dataset.dtype[name]) for name in names]
        choice = choose(fields, settings)
    else:
        fields, choice = [field_of(dataset.name[1:], dataset.dtype)], Choice([0], {}, None, [])
        read_beside(dataset, len(dataset), settings)
    gathering = Gathering(fields, choice, settings, len(dataset))

    def put(first: int, batch: Array) -> None:
        def numbers(c: int) -> Array:
            column = batch[fields[c].name] if names else batch
            if column.dtype.kind == "O":
                return stacked(column, fields[c], first, gathering.cols)
            return column

        def texts(c: int, optional: bool) -> bytes:
            return pack_names(batch[fields[c].name].tolist(), fields[c].name, first, optional)

        gathering.put(first, len(batch), gathering.columns, numbers, texts)

    first = 0
    while first < len(dataset):
        count = gathering.batch_rows(len(fields)) if first else 1
        put(first, dataset[first : first + count])
        first += count
    gathering.finish()


def read(settings: Settings) -> None:
    try:
        file = open_file()
    except OSError as error:
        if "truncated" not in str(error):
            raise
        raise Refusal(f"it is cut short, so HDF5 reads none of its rows: {error}") from None
    dataset = find_dataset(file, settings.get("member"))
    kind = field_of("", dataset.dtype).kind
    if "keys" in settings and not dataset.dtype.names:
        channel.say(Tag.APPLIED, "keys")
        channel.send(Tag.NAMES, read_names(dataset))
    elif dataset.dtype.base.kind in NUMBERS:
        read_array(dataset, dataset.id.fileno == file.id.fileno, settings)
    elif dataset.dtype.names or kind == Kind.LIST:
        read_table(dataset, settings)
    else:
        held = "text" if kind == Kind.TEXT else dataset.dtype
        raise Refusal(f"the dataset {quote(dataset.name)} holds {held}, not real numbers")
