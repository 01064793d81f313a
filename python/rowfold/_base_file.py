"""A saved base: a safetensors file, as docs/formats.md describes it."""

from __future__ import annotations

import contextlib
import json
import math
import os
import secrets
import stat
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ._places import Array, Shape

try:  # the same function, fast enough to hide behind reading
    from zlib_ng.zlib_ng import crc32
except ImportError:
    from zlib import crc32

FORMAT, VERSION = "rowfold.base", 1
BLOCK_BYTES = 1 << 20  # each has a CRC of its own, so that threads can share the work
TASK_BLOCKS = (
    8  # threads that took neighbouring blocks would each clear the huge page that they share
)
LONGEST_HEADER = 100_000_000  # as in safetensors

# The names of the element types in safetensors, and here.
TYPES = {
    kind + str(bits): name + str(bits)
    for kind, name, sizes in (
        ("F", "float", (16, 32, 64)),
        ("BF", "bfloat", (16,)),
        ("I", "int", (8, 16, 32, 64)),
        ("U", "uint", (8, 16, 32, 64)),
    )
    for bits in sizes
}
CODES = {name: code for code, name in TYPES.items()}

# The tensors, in the order in which the checksum takes them.
DENSE, SPARSE = ("ids", "rows"), ("ids", "indptr", "indices", "data")


def item_size(dtype: str) -> int:
    return int(CODES[dtype].lstrip("BFIU")) // 8


class Tensor(NamedTuple):
    dtype: str
    shape: Shape
    content: Array  # its bytes, as uint8


def new_tensor(dtype: str, shape: Shape) -> Tensor:
    return Tensor(dtype, shape, np.empty(math.prod(shape) * item_size(dtype), np.uint8))


class Saved(NamedTuple):
    metric: str
    packed: bool
    columns: int
    next_id: int
    tensors: dict[str, Tensor]

    def facts(self) -> dict[str, str]:
        numbers = {"packed": self.packed, "columns": self.columns, "next_id": self.next_id}
        return {"metric": self.metric} | {name: str(int(n)) for name, n in numbers.items()}


def _checksum(saved: Saved, fill: Callable[[str, int, Array], None] | None = None) -> str:
    """With `fill`, each block is read first, and is then still in the cache."""

    def of_block(name: str, start: int) -> int:
        block = saved.tensors[name].content[start : start + BLOCK_BYTES]
        if fill:
            fill(name, start, block)
        return int(crc32(block))

    def of_task(first: int) -> bytes:
        return np.array(
            [of_block(*at) for at in blocks[first : first + TASK_BLOCKS]], "<u4"
        ).tobytes()

    blocks: list[tuple[str, int]] = []
    words = [*saved.facts().values()]
    for name, (dtype, shape, content) in saved.tensors.items():
        words += [name, CODES[dtype], *map(str, shape)]
        blocks += [(name, start) for start in range(0, len(content), BLOCK_BYTES)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        crcs = b"".join(pool.map(of_task, range(0, len(blocks), TASK_BLOCKS)))
    return f"{crc32(' '.join(words).encode() + crcs):08x}"


# ---- Writing ----


def pieces(saved: Saved) -> list[Any]:
    """The bytes of the file, in parts. Wider types come first, which keeps each aligned."""
    facts = {"format": FORMAT, "version": str(VERSION), **saved.facts()}
    header: dict[str, object] = {"__metadata__": facts | {"checksum": _checksum(saved)}}
    contents, end = [], 0
    for name, tensor in sorted(saved.tensors.items(), key=lambda item: -item_size(item[1].dtype)):
        span = [end, end := end + len(tensor.content)]
        header[name] = {"dtype": CODES[tensor.dtype], "shape": tensor.shape, "data_offsets": span}
        contents.append(tensor.content)
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return [len(text).to_bytes(8, "little"), text, *contents]


def _open_nameless(folder: Path) -> BinaryIO | None:
    """A file that vanishes with the process unless it is given a name, if the system has such."""
    with contextlib.suppress(OSError):
        if os.access("/proc/self/fd", os.X_OK):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is whole and on the disk. It has a hidden
    name just before that, or from the start if it cannot do without one."""
    target = Path(path).resolve()
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise OSError(f"cannot save to {os.fspath(path)}: it is not a writable, regular file")
    unfinished = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        nameless = _open_nameless(target.parent)
        with nameless or unfinished.open("xb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
            if nameless:  # Python follows the link only if it is given a descriptor too
                os.link(f"/proc/self/fd/{file.fileno()}", unfinished, src_dir_fd=file.fileno())
        unfinished.replace(target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            unfinished.unlink()
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


# ---- Reading ----

Fetch = Callable[[int, Array], None]  # fills bytes from an offset in the file


def _whole(number: object) -> int:
    if type(number) is not int or not 0 <= number < 2**63:
        raise ValueError(f"{number!r} is not a size")
    return number


def _header(fetch: Fetch, size: int, name: str) -> tuple[dict[str, Any], int]:
    """The header of a base that this release can read, and where the tensors start."""
    first = np.zeros(8, np.uint8)
    fetch(0, first[:size])
    if not (length := int(first.view("<u8")[0])) <= min(size - 8, LONGEST_HEADER):
        raise ValueError(f"{name} is not a safetensors file, or is cut off in its header")
    fetch(8, text := np.empty(length, np.uint8))
    try:
        header = json.loads(text.tobytes())
        facts = header.get("__metadata__", {})
        format_name, version = facts.get("format"), facts.get("version")
    except (ValueError, AttributeError, RecursionError) as error:
        raise ValueError(f"{name} is damaged: its header cannot be read ({error})") from None
    if format_name != FORMAT:
        raise ValueError(f"{name} is not a saved base: give its rows to rowfold.prepare")
    if version != str(VERSION):
        raise ValueError(
            f"{name} is a base of format version {version}, and this rowfold reads version "
            f"{VERSION}: upgrade rowfold"
        )
    return header, 8 + length


def _lay_out(header: dict[str, Any], size: int) -> tuple[Saved, dict[str, int]]:
    """Room for the tensors, which must fill `size` bytes, and where each starts."""
    facts, names = header.pop("__metadata__"), DENSE if "rows" in header else SPARSE
    if set(header) != set(names):
        raise ValueError(f"its tensors are {', '.join(header)}, not {', '.join(names)}")
    end = 0
    for name in sorted(names, key=lambda name: header[name]["data_offsets"]):
        entry = header[name]
        length = math.prod(map(_whole, entry["shape"])) * item_size(TYPES[entry["dtype"]])
        if entry["data_offsets"] != [end, end := end + length]:
            raise ValueError(f"the place of {name} does not fit its shape")
    if end != size:
        raise ValueError(f"its tensors take {end} bytes, but it has {size}")
    tensors = {n: new_tensor(TYPES[header[n]["dtype"]], (*header[n]["shape"],)) for n in names}
    numbers = (_whole(int(facts[fact])) for fact in ("packed", "columns", "next_id"))
    packed, columns, next_id = numbers
    saved = Saved(str(facts["metric"]), bool(packed), columns, next_id, tensors)
    if saved.facts().items() - facts.items():
        raise ValueError("its metadata is misspelt")
    return saved, {name: _whole(header[name]["data_offsets"][0]) for name in names}


def _check_shapes(saved: Saved) -> None:
    ids, *rest = saved.tensors.values()
    (rows,) = ids.shape
    if len(rest) == 1:
        fit = rest[0].shape == (rows, saved.columns)
    else:
        offsets, columns, values = rest
        fit = offsets.shape == (rows + 1,) and columns.shape == values.shape == values.shape[:1]
        fit &= offsets.dtype == columns.dtype in ("int32", "int64") and len(values.shape) == 1
    if not fit or ids.dtype != "int64":
        raise ValueError("the shapes or types of its tensors do not fit together")


def read(fetch: Fetch, size: int, name: str) -> Saved:
    header, start = _header(fetch, size, name)
    try:
        checksum = header["__metadata__"]["checksum"]
        saved, starts = _lay_out(header, size - start)
        _check_shapes(saved)
    except (KeyError, TypeError) as error:
        raise ValueError(f"{name} is damaged: its header is wrong at {error}") from None
    except ValueError as error:
        raise ValueError(f"{name} is damaged: {error}") from None
    if checksum != _checksum(saved, lambda n, at, block: fetch(start + starts[n] + at, block)):
        raise ValueError(f"{name} is damaged: its checksum does not match")
    return saved


def read_file(path: str | os.PathLike[str]) -> Saved:
    with Path(path).open("rb") as file:

        def fetch(offset: int, into: Array) -> None:
            if os.preadv(file.fileno(), [into], offset) < len(into):
                raise ValueError(f"{os.fspath(path)} was cut off while it was read")

        return read(fetch, os.fstat(file.fileno()).st_size, os.fspath(path))


def read_bytes(content: bytes) -> Saved:
    def fetch(offset: int, into: Array) -> None:
        into[:] = np.frombuffer(content, np.uint8, len(into), offset)

    return read(fetch, len(content), "the pickled base")
