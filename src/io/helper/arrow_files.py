"""Parquet, and Arrow's files and streams."""

import itertools
import mmap
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import channel
import pyarrow as pa
from arrow_columns import Batches, fields_of
from channel import Refusal, Settings
from choice import choose
from gather import Gathering, in_order

PAGE_BUFFER = 64 << 10
TASK_COLUMNS = 4
FEW_COLUMNS = 4
END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def check_end(mark: bytes, kind: str) -> None:
    """Both formats tell where their rows are at the end, so no row can be named."""
    size = os.fstat(channel.FILE).st_size
    if os.pread(channel.FILE, len(mark), 0) != mark:
        raise Refusal(f"it does not start as {kind} file does")
    if size < 2 * len(mark) or os.pread(channel.FILE, len(mark), size - len(mark)) != mark:
        raise Refusal(
            f"it is cut short, or something was appended: its {size} bytes do not end in the "
            f"footer of {kind} file, without which not even row 0 can be found"
        )


def damaged(row: int, error: Exception) -> Exception:
    if isinstance(error, MemoryError):
        return error
    return Refusal(f"it is cut short or damaged from row {row} on: {error}")


def numbered(batches: Iterator[Any], row: int) -> Iterator[tuple[int, Any]]:
    """Each batch with its first row."""
    try:
        for batch in batches:
            yield row, batch
            row += batch.num_rows
            del batch  # the next may then take its memory
    except (pa.ArrowException, OSError) as error:
        raise damaged(row, error) from None


def leaf_count(kind: Any) -> int:
    """How many of Parquet's columns hold one of Arrow's."""
    kind = getattr(kind, "storage_type", kind)
    return sum(leaf_count(kind.field(k).type) for k in range(kind.num_fields)) or 1


def read_parquet(settings: Settings) -> None:
    """A task reads a few columns of some row groups, a batch at a time: one group may be the whole
    file, and each column that is open holds pages of its own."""
    import pyarrow.parquet as pq

    check_end(b"PAR1", "a Parquet")
    file = pq.ParquetFile(pa.OSFile(channel.file_path()))
    metadata, schema = file.metadata, file.schema_arrow
    fields = fields_of(schema)
    sizes = [metadata.row_group(g).num_rows for g in range(metadata.num_row_groups)]
    gathering = Gathering(fields, choose(fields, settings), settings, sum(sizes))
    batches, threads = Batches(gathering), int(settings["threads"])
    starts = [0, *itertools.accumulate(sizes)]
    groups = [g for g, size in enumerate(sizes) if size]
    # By index, since names may repeat, or be the start of another's dotted path.
    leaves = [0, *itertools.accumulate(leaf_count(field.type) for field in schema)]
    own = threading.local()

    def read_part(
        run: list[int], columns: list[int], batch_rows: int, most: int | None = None
    ) -> None:
        if not hasattr(own, "file"):
            own.file = pq.ParquetFile(
                pa.OSFile(channel.file_path()),
                metadata=metadata,
                buffer_size=PAGE_BUFFER,
                pre_buffer=False,
                page_checksum_verification=True,
            )
        indices = [leaves[c] for c in columns]
        found = own.file.reader.iter_batches(batch_rows, run, indices, use_threads=False)
        for first, batch in itertools.islice(numbered(found, starts[run[0]]), most):
            batches.put(first, batch.num_rows, dict(zip(columns, batch.columns, strict=True)))

    if groups and gathering.of_lists:
        read_part(groups[:1], gathering.choice.numbers, 1, most=1)
    every = gathering.columns
    width = min(TASK_COLUMNS, -(-len(every) // threads))
    batch_rows = gathering.batch_rows(width)
    # Small groups go together, up to a batch or a thread's share.
    share = max(min(batch_rows, sum(sizes) // threads), 1)
    runs = [list(run) for _, run in itertools.groupby(groups, lambda g: starts[g] // share)]
    pool, parts = (
        ThreadPoolExecutor(threads),
        [every[c : c + width] for c in range(0, len(every), width)],
    )
    for task in [pool.submit(read_part, run, part, batch_rows) for run in runs for part in parts]:
        task.result()
    gathering.finish()


class ArrowSource:
    """A mapped Arrow file or stream, whose pages are given back once they are used."""

    def __init__(self) -> None:
        self.bytes = mmap.mmap(channel.FILE, 0, prot=mmap.PROT_READ)
        self.buffer = pa.py_buffer(self.bytes)
        self.is_stream = self.bytes[:4] == END_OF_STREAM[:4]
        if not self.is_stream:
            check_end(b"ARROW1", "an Arrow")

    def open(self, columns: list[int] | None = None) -> tuple[Any, Any]:
        stream = pa.BufferReader(self.buffer)
        opener = pa.ipc.open_stream if self.is_stream else pa.ipc.open_file
        return opener(stream, options=pa.ipc.IpcReadOptions(included_fields=columns)), stream

    def stream_batches(self, columns: list[int]) -> Iterator[Any]:
        reader, stream = self.open(columns)
        yield from reader
        end = stream.tell()
        if self.bytes[end - len(END_OF_STREAM) : end] != END_OF_STREAM:
            raise OSError("the mark that ends a stream is missing")
        if end < len(self.bytes):
            raise Refusal(f"{len(self.bytes) - end} bytes are left over after its rows")

    def file_batches(self, columns: list[int], threads: int) -> Iterator[Any]:
        """pyarrow copies the columns if it is to leave some out. So where those may be a small
        part, a whole batch is read to see if they are."""
        reader, _ = self.open()
        rest = range(reader.num_record_batches)
        whole = len(columns) == len(reader.schema)
        if rest and not whole and len(reader.schema) - len(columns) <= FEW_COLUMNS:
            batch, rest = reader.get_batch(0), rest[1:]
            size, batch = batch.get_total_buffer_size(), batch.select(columns)
            whole = batch.get_total_buffer_size() > size * 3 / 4
            yield batch
            del batch

        def read_batch(number: int) -> Any:
            """A reader serves one thread."""
            found = self.open(None if whole else columns)[0].get_batch(number)
            return found.select(columns) if whole else found

        # At most about a quarter of the file is inflated at once.
        threads = max(min(threads, len(rest) // 4), 1)
        found = in_order(read_batch, rest, threads)
        for left in reversed(range(len(rest))):
            if left < threads:  # no later batch would use what is free, and the matrix still grows
                pa.default_memory_pool().release_unused()
            yield next(found)

    def batches(self, columns: list[int], settings: Settings) -> Iterator[Any]:
        if self.is_stream:
            return self.stream_batches(columns)
        return self.file_batches(columns, int(settings["threads"]))

    def checked(self, columns: list[int], settings: Settings) -> Iterator[Any]:
        """pyarrow trusts a file's offsets unless it is asked to check them."""
        for batch in self.batches(columns, settings):
            batch.validate(full=True)
            yield batch
            del batch
            self.bytes.madvise(mmap.MADV_DONTNEED)


def read_arrow(settings: Settings) -> None:
    source = ArrowSource()
    fields = fields_of(source.open()[0].schema)
    choice = choose(fields, settings)
    rows = None
    if len(choice.numbers) > 1:
        counted = numbered(source.batches(choice.numbers[:1], settings), 0)
        rows = sum(batch.num_rows for _, batch in counted)
    gathering = Gathering(fields, choice, settings, rows)
    gathering.mapped = range(source.buffer.address, source.buffer.address + source.buffer.size)
    batches, columns = Batches(gathering), gathering.columns
    for first, batch in numbered(source.checked(columns, settings), 0):
        batches.put(first, batch.num_rows, dict(zip(columns, batch.columns, strict=True)))
        del batch
    gathering.finish()


def read(settings: Settings) -> None:
    (read_parquet if settings["read"] == "Parquet" else read_arrow)(settings)
