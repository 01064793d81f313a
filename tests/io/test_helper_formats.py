"""Parquet, Arrow, HDF5 and JSON Lines through the command. test_helper.py has the many cases."""

import gzip
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
h5py = pytest.importorskip("h5py")

X = np.random.default_rng(0).standard_normal((6, 4)).astype("f4")
IDS = ["a", "é", "=c", "d,", "e", "f"]
TABLE = pa.table({"text": ["t"] * 6, "doc": IDS, "set": list("xxyyxy"), "emb": list(X)})


@pytest.fixture(autouse=True)
def this_python(monkeypatch):
    monkeypatch.setenv("ROWFOLD_PYTHON", sys.executable)


def test_a_search_takes_names_and_filters_from_parquet_and_writes_it(command, tmp_path):
    pq.write_table(TABLE, tmp_path / "x.parquet", row_group_size=4)
    np.save(tmp_path / "x.npy", X[:, 1:])
    (tmp_path / "sets.txt").write_text("\n".join("xxyyxy"))
    options = "--id", "doc", "--within", "set", "--columns", "1-"
    command("nearest", "x.parquet:emb", "-k", 5, *options, "-o", "out.parquet")
    plain = command("nearest", "x.npy", "-k", 5, "--within", "sets.txt").stdout
    found = pq.read_table(tmp_path / "out.parquet")
    i, j, value = np.loadtxt(plain.splitlines()[1:], delimiter=",").T
    assert found.schema.types == [pa.int64(), pa.int64(), pa.float32(), pa.string(), pa.string()]
    assert found.to_pydict() == {
        "i": i.tolist(),
        "j": j.tolist(),
        "value": value.astype("f4").tolist(),
        "i_name": [IDS[int(row)] for row in i],
        "j_name": [IDS[int(row)] for row in j],
    }


def test_a_result_by_key_from_gzipped_json_on_standard_input(command, tmp_path):
    rows = [{"k": 7, "a": 1, "b": 0.5}, {"k": -2, "a": 2, "b": 0}, {"b": 1, "a": 4, "k": 7}]
    packed = gzip.compress("\n".join(map(json.dumps, rows)).encode())
    command("sum", "-", "--by", "k", "-o", "out.parquet", input=packed, text=False)
    found = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert found == {"k": [7, -2], "a": [5, 2], "b": [1.5, 0]}


def test_an_arrow_stream_on_standard_input(reads_as):
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), TABLE.schema) as writer:
        writer.write_table(TABLE, 4)
    reads_as(X.T.copy(), "-:emb", "-T", input=sink.getvalue().to_pybytes(), text=False)


def test_hdf5_is_mapped_and_its_keys_read(command, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w", userblock_size=512) as file:
        file["data/x"], file["kind"] = np.array([[1, 2], [3, 4], [5, 6]], ">i2"), ["p", "q", "p"]
    done = command("sum", "x.h5:data/x", "--by", "x.h5:kind")
    assert done.stdout == "key,0,1\np,6,8\nq,3,4\n"


def test_a_matrix_of_unknown_size_grows_as_it_comes(reads_as, tmp_path):
    x = np.arange(3 * 10**6, dtype="f4").reshape(-1, 100)
    table = pa.table({"v": pa.FixedSizeListArray.from_arrays(x.ravel(), 100)})
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.ipc.new_file(tmp_path / "x.arrow", table.schema, options=options) as writer:
        writer.write_table(table, 1000)
    reads_as(x, "x.arrow")


@pytest.mark.parametrize(("codec", "wrapped"), [("lz4", False), ("lz4", True), (None, False)])
def test_large_pieces_come_from_memory_the_socket_or_the_file(reads_as, write, codec, wrapped):
    """The command does not read the memory of a process that it has not started itself."""
    x = np.arange(3_000_000, dtype="f4").reshape(-1, 3)
    table = pa.table({"v": pa.FixedSizeListArray.from_arrays(x.ravel(), 3)})
    path, options = write(b"", "x.arrow"), pa.ipc.IpcWriteOptions(compression=codec)
    with pa.ipc.new_file(path, table.schema, options=options) as writer:
        writer.write_table(table, 499_999)
    (wrapper := write(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit', "py")).chmod(0o700)
    reads_as(x, path, env={"ROWFOLD_PYTHON": str(wrapper) if wrapped else sys.executable})


def test_a_refusal_names_the_file_and_the_row(refused, tmp_path):
    pq.write_table(pa.table({"emb": [[1.0], [2.0], None]}), path := tmp_path / "x.parquet")
    refused(path, 'row 2: "emb" is null')


def test_nothing_is_imported_from_the_current_folder(reads_as, tmp_path):
    for name in ("pyarrow", "numpy", "channel", "sitecustomize", "struct"):
        (tmp_path / f"{name}.py").write_text("import os; os._exit(9)")
    pq.write_table(TABLE, tmp_path / "x.parquet")
    reads_as(X, "x.parquet", env={"PYTHONPATH": ":.:" + os.environ.get("PYTHONPATH", "")})


def test_an_installed_command_finds_the_python_that_pip_names(root, build, tmp_path):
    shutil.copy(build / "rowfold", tmp_path)
    script = (root / "python/rowfold-python").read_text().replace("python", sys.executable, 1)
    (tmp_path / "rowfold-python").write_text(script)
    (tmp_path / "rowfold-python").chmod(0o755)
    (tmp_path / "numpy.py").write_text("import os; os._exit(9)")
    (tmp_path / "x.jsonl").write_text('{"v": [1, 2.5]}')
    env = os.environ | {"PATH": "/nowhere", "ROWFOLD_PYTHON": ""}
    assert (
        subprocess.check_output(["./rowfold", "sum", "x.jsonl"], cwd=tmp_path, env=env) == b"3.5\n"
    )


def test_a_missing_library_says_what_to_install_and_leaves_no_file(command, tmp_path):
    (tmp_path / "lacking").mkdir()
    (tmp_path / "lacking/numpy.py").write_text("raise ImportError('not here')")
    (tmp_path / "x.csv").write_text("1,2\n3,4\n")
    env = {"PYTHONPATH": str(tmp_path / "lacking")}
    done = command("pairs", "x.csv", "--cutoff", 0, "-o", "out.parquet", env=env, status=1)
    assert "rowfold[formats]" in done.stderr
    assert f"{sys.executable} -m pip install" in done.stderr
    assert not (tmp_path / "out.parquet").exists()


@pytest.mark.parametrize(("python", "words"), [("./none", "need Python"), ("false", "ended early")])
def test_a_python_that_does_not_work_is_reported(refused, write, python, words):
    refused(write("{}", "x.jsonl"), words, env={"ROWFOLD_PYTHON": python})


def test_parquet_holds_no_array(command, write):
    assert ".safetensors" in command("convert", write("1,2\n"), "-o", "x.parquet", status=2).stderr
