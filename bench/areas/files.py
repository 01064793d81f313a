"""Reading and writing files. rowfold's times are those of a whole command, start-up included."""

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import rowfold

from ..harness import Array, Bench, Peer, benchmark, build_folder, verify

MEGABYTE = 10**6
COLUMNS = 50
WIDTH = 384  # of an embedding
HELPER_TARGET = 1 / 1.2
# How each kind of CSV file spells a number, and about how many bytes that takes.
SPELLINGS = {"17 digits": ("%.17g", 20), "6 digits": ("%.6g", 9), "integers": ("%d", 4)}


@functools.cache
def scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="rowfold-bench-")


def file(name: str) -> Path:
    return Path(scratch().name, name)


def command(bench: Bench, *arguments: object) -> str:
    settings = ["--device", "cpu", "--threads", bench.threads, "--quiet"]
    line = [str(word) for word in (build_folder() / "rowfold", *arguments, *settings)]
    return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout


def compare_reading(bench: Bench, path: Path, values: Array, *peers: Peer) -> None:
    """The command reads the file and sums it; `values` are what it holds."""
    bench.compare(
        lambda: command(bench, "sum", path),
        lambda printed: verify.same(values.dtype.type(printed), rowfold.sum(values, device="cpu")),
        *peers,
        nbytes=path.stat().st_size,
    )


def write_csv(name: str, size: int, spelling: str) -> tuple[Path, Array]:
    """A file of about `size` bytes that repeats one block of rows, and a view of its values."""
    pattern, width = SPELLINGS[spelling]
    normal = np.random.default_rng(0).standard_normal((500, COLUMNS))
    block = np.char.mod(pattern, normal * 300 if pattern == "%d" else normal)
    text = "".join(",".join(row) + "\n" for row in block).encode()
    copies = max(size // (block.size * width), 1)
    with file(name).open("wb") as out:
        out.writelines([text] * copies)
    return file(name), np.broadcast_to(block.astype(float).ravel(), (copies, block.size))


def read_with_pandas(path: Path, **options: Any) -> object:
    import pandas as pd

    return pd.read_csv(path, header=None, **options)


def on_threads(bench: Bench) -> Any:
    """SciPy's Matrix Market module, set to as many threads as rowfold has."""
    import scipy.io._fast_matrix_market as matrix_market

    matrix_market.PARALLELISM = bench.threads
    return matrix_market


def random_sparse(bench: Bench, order: str) -> Any:
    import scipy.sparse

    count = bench.size(3_000_000)
    random = np.random.default_rng(0)
    side = count // 30
    places = np.unique(random.integers(0, side * side, count))
    rows, cols = np.divmod(random.permutation(places) if order == "shuffled" else places, side)
    indices = (cols, rows) if order == "by columns" else (rows, cols)
    return scipy.sparse.coo_matrix((random.standard_normal(len(places)), indices), (side, side))


@benchmark("cpu", "read 30 MB of CSV, {spelling}", spelling=SPELLINGS)
def read_csv(bench: Bench, spelling: str) -> None:
    path, values = write_csv("x.csv", bench.size(30 * MEGABYTE), spelling)
    compare_reading(bench, path, values, Peer("pandas", lambda: read_with_pandas(path), target=1))


@benchmark("cpu", "read 1 GB of CSV")
def read_large_csv(bench: Bench) -> None:
    small, _ = write_csv("x.csv", bench.size(100 * MEGABYTE), "17 digits")
    large, values = write_csv("large.csv", bench.size(1000 * MEGABYTE), "17 digits")
    scale = large.stat().st_size / small.stat().st_size
    tenth = Peer("100 MB, ten times", lambda: command(bench, "sum", small), scale=scale)
    compare_reading(bench, large, values, tenth)
    large.unlink()


@benchmark(
    "cpu", "read 100 MB of Matrix Market, {order}", order=("by rows", "by columns", "shuffled")
)
def read_mtx(bench: Bench, order: str) -> None:
    x, path = random_sparse(bench, order), file("x.mtx")
    on_threads(bench).mmwrite(path, x)
    mmread = functools.partial(on_threads(bench).mmread, path)
    peers = Peer("mmread", mmread, target=1), Peer("mmread to CSR", lambda: mmread().tocsr())
    compare_reading(bench, path, x.data, *peers)


def compare_helper(bench: Bench, path: Path, x: Array, module: str, statement: str) -> None:
    """The peer starts a new Python, as the command does. A quick run saves that time."""
    library = module.split(".")[0]
    setup = f"pyarrow.set_cpu_count({bench.threads})" if library == "pyarrow" else "pass"
    line = [sys.executable, "-c", f"import {module}, sys; {setup}; {statement}", str(path)]
    peer = Peer(library, lambda: subprocess.run(line, check=True), target=HELPER_TARGET)
    compare_reading(bench, path, x, *[peer] * (not bench.quick))
    path.unlink()


def embeddings(bench: Bench, size: int) -> Array:
    return bench.data.matrix("normal", max(bench.size(size) // (4 * WIDTH), 1), WIDTH, "float32")


def table_of(x: Array, layout: str) -> Any:
    import pyarrow as pa

    if layout == "columns":
        return pa.table({f"c{c}": column for c, column in enumerate(np.ascontiguousarray(x.T))})
    return pa.table({"emb": pa.ListArray.from_arrays(np.arange(0, x.size + 1, WIDTH), x.ravel())})


@benchmark("cpu", "read 400 MB of Parquet, {layout}", layout=("lists", "columns"))
def read_parquet(bench: Bench, layout: str) -> None:
    import pyarrow.parquet

    x, path = embeddings(bench, 400 * MEGABYTE), file("x.parquet")
    pyarrow.parquet.write_table(table_of(x, layout), path)
    compare_helper(bench, path, x, "pyarrow.parquet", "pyarrow.parquet.read_table(sys.argv[1])")


@benchmark("cpu", "read 400 MB of Arrow, lists")
def read_arrow(bench: Bench) -> None:
    import pyarrow.feather

    x, path = embeddings(bench, 400 * MEGABYTE), file("x.arrow")
    pyarrow.feather.write_feather(table_of(x, "lists"), path)
    compare_helper(bench, path, x, "pyarrow.feather", "pyarrow.feather.read_table(sys.argv[1])")


@benchmark("cpu", "read 400 MB of HDF5, {layout}", layout=("contiguous", "chunked"))
def read_hdf5(bench: Bench, layout: str) -> None:
    import h5py

    x, path = embeddings(bench, 400 * MEGABYTE), file("x.h5")
    with h5py.File(path, "w") as out:
        out.create_dataset("x", data=x, chunks=layout == "chunked" or None)
    compare_helper(bench, path, x, "h5py", "h5py.File(sys.argv[1])['x'][()]")


@benchmark("cpu", "read 200 MB of JSON Lines")
def read_json_lines(bench: Bench) -> None:
    x, path = embeddings(bench, 40 * MEGABYTE).astype(float), file("x.jsonl")
    with path.open("w") as out:
        out.writelines(json.dumps({"emb": row.tolist()}) + "\n" for row in x)
    compare_helper(bench, path, x, "pyarrow.json", "pyarrow.json.read_json(sys.argv[1])")


@benchmark("cpu", "read 70 MB of svmlight")
def read_svmlight(bench: Bench) -> None:
    from sklearn.datasets import dump_svmlight_file, load_svmlight_file

    x, path = random_sparse(bench, "by rows").tocsr(), str(file("x.svm"))
    dump_svmlight_file(x, np.ones(x.shape[0]), path)
    peer = Peer("scikit-learn", lambda: load_svmlight_file(path), target=1)
    compare_reading(bench, Path(path), load_svmlight_file(path)[0].data, peer)


@benchmark("cpu", "write CSV, 1 million numbers")
def write_text(bench: Bench) -> None:
    x = bench.data.matrix("normal", bench.size(10**6) // COLUMNS, COLUMNS, "float64")
    np.save(file("x.npy"), x)

    def with_pandas() -> None:
        import pandas as pd

        pd.DataFrame(x).to_csv(os.devnull, header=False, index=False)

    command(bench, "convert", file("x.npy"), "-o", file("x.csv"))
    bench.compare(
        lambda: command(bench, "convert", file("x.npy"), "-o", os.devnull),
        lambda _: verify.same(np.loadtxt(file("x.csv"), delimiter=","), x),
        Peer("pandas", with_pandas, target=1),
        nbytes=file("x.csv").stat().st_size,
    )
