"""A base that changes, beside preparing it again; and loading one, beside reading its file."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import rowfold

from ..harness import Array, Bench, Peer, benchmark, verify

ROWS, ADDED, ROUNDS, QUERIES = 1_000_000, 1000, 100, 4
GROWING = f"{ROUNDS} times, add {ADDED} rows to {ROWS:,} x {{cols}} and search for {QUERIES}"


def _joined(first: Array, second: Array) -> Array:
    if isinstance(first, np.ndarray):
        return np.concatenate([first, second])
    import torch

    return torch.cat([first, second])


@benchmark("cpu", GROWING, cols=[128])
@benchmark("cuda", GROWING, cols=(128, 768))
def growing(bench: Bench, cols: int) -> None:
    """Our time includes the first preparing, and every later one that the growth brings about."""
    first, step = bench.size(ROWS), bench.size(ADDED)
    x = bench.data.matrix("normal", first + ROUNDS * step + QUERIES, cols, "float32")
    rows, queries = x[:-QUERIES], x[-QUERIES:]

    def grow() -> Any:
        base = rowfold.prepare(rows[:first], copy=False, **bench.settings)
        for start in range(first, len(rows), step):
            base.add(rows[start : start + step])
            found = rowfold.nearest(queries, base)
        return found

    def prepare_again() -> Any:
        middle = first + ROUNDS // 2 * step
        longer = _joined(rows[:middle], rows[middle : middle + step])
        return rowfold.nearest(queries, rowfold.prepare(longer, copy=False, **bench.settings))

    bench.compare(
        grow,
        lambda found: verify.nearest(found, queries, rows),
        Peer("joining and preparing again", prepare_again, 5, scale=ROUNDS),
        wall_clock=True,
    )


@benchmark("cpu", f"load a base of {ROWS:,} x 128 from the page cache")
def loading(bench: Bench) -> None:
    x = bench.data.matrix("normal", bench.size(ROWS), 128, "float32")
    with tempfile.TemporaryDirectory() as folder:
        rowfold.prepare(x, copy=False).save(path := Path(folder, "base.safetensors"))
        bench.compare(
            lambda: rowfold.load(path, **bench.settings),
            lambda base: verify.nearest(rowfold.nearest(x[:QUERIES], base), x[:QUERIES], x),
            Peer("reading the file", lambda: np.fromfile(path, np.uint8), 1),
            nbytes=x.nbytes,
        )
