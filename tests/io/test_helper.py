"""The helper's readers, run in this process so that each case need not start Python."""

import datetime
import decimal
import importlib
import struct
import types

import numpy as np
import pytest

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
h5py = pytest.importorskip("h5py")

X = np.random.default_rng(0).standard_normal((50, 6))
READERS = {
    ".parquet": ("Parquet", "arrow_files"),
    ".arrow": ("Arrow", "arrow_files"),
    ".arrows": ("Arrow", "arrow_files"),
    ".jsonl": ("JSON Lines", "json_lines"),
    ".h5": ("HDF5", "hdf5"),
}


@pytest.fixture
def read(root, monkeypatch):
    """Gives what the command would be sent. Batches and pieces are a few rows each."""
    monkeypatch.syspath_prepend(root / "src/io/helper")
    channel = importlib.import_module("channel")
    monkeypatch.setattr("gather.BATCH_BYTES", 200)
    monkeypatch.setattr("gather.LEAST_ROWS", 1)
    monkeypatch.setattr("hdf5.BATCH_BYTES", 200)
    monkeypatch.setattr("json_lines.PIECE_BYTES", 40)

    def run(path, member=None, **options):
        kind, module = READERS[path.suffix]
        settings = {"read": kind, "threads": "2", **({"member": member} if member else {})}
        for name, value in options.items():
            is_flag = name in ("columns", "id", "by", "dtype")
            settings["--" + name if is_flag else name.replace("_", " ")] = value
        sent, pieces, whole = {}, bytearray(1 << 16), path.read_bytes()

        def send(tag, *parts, after=b""):
            sent.setdefault(chr(tag), []).append(b"".join(parts))
            if tag == channel.Tag.PIECE:
                place, size, _, start = struct.unpack_from("4q", parts[0])
                pieces[place : place + size] = after if start < 0 else whole[start:][:size]

        with path.open("rb") as file:
            monkeypatch.setattr(channel, "FILE", file.fileno())
            monkeypatch.setattr(channel, "send", send)
            importlib.import_module(module).read(settings)
        offset, letter, size, big, *layout = struct.unpack("8q", sent["m"][0])
        dtype = f"{'<>'[big]}{chr(letter)}{size}"
        data = pieces if offset < 0 else whole
        lists = {tag: sent[tag][0].decode().split("\0")[:-1] for tag in "rck0123" if tag in sent}
        return types.SimpleNamespace(
            matrix=np.ndarray(layout[:2], dtype, data, max(offset, 0), layout[2:]),
            names=lists.get("r"),
            lists=lists,
            said=b"; ".join(sent.get("N", []) + sent.get("W", [])).decode(),
            in_place=offset >= 0,
        )

    run.refusal = lambda words: pytest.raises(channel.Refusal, match=words)
    return run


def save(path, table):
    table = pa.table(table)
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=7)
    else:
        codec = "lz4" if path.suffix == ".arrow" else None
        new = pa.ipc.new_file if path.suffix == ".arrow" else pa.ipc.new_stream
        with new(path, table.schema, options=pa.ipc.IpcWriteOptions(compression=codec)) as writer:
            writer.write_table(table, 7)
    return path


@pytest.fixture(params=[".parquet", ".arrow", ".arrows"])
def saved(request, tmp_path):
    return lambda table: save(tmp_path / f"x{request.param}", table)


def assert_same(found, expected):
    expected = np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes()


# ---- Parquet and Arrow ----


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u2", "i8", "u8", "?"])
def test_every_type_keeps_its_bits_in_columns_and_lists(read, saved, dtype):
    bits = np.random.default_rng(1).integers(0, 2 if dtype == "?" else 256, 50 * 48, "u1")
    x = bits.view(dtype)[: X.size].reshape(X.shape)
    element = pa.from_numpy_dtype(x.dtype)
    flat = pa.array(x.ravel(), element)
    table = {f"c{c}": x[:, c] for c in range(6)}
    table["fixed"] = pa.FixedSizeListArray.from_arrays(flat, 6)
    table["large"] = pa.LargeListArray.from_arrays(np.arange(0, 301, 6), flat)
    table["tensor"] = pa.ExtensionArray.from_storage(
        pa.fixed_shape_tensor(element, (2, 3)), table["fixed"]
    )
    inner = pa.ListArray.from_arrays(np.arange(0, 301, 3), flat)
    table["nested"] = pa.ListArray.from_arrays(np.arange(0, 101, 2), inner)
    path = saved(table)
    assert_same(read(path, columns="0-5").matrix, x)
    for member in ("fixed", "large", "tensor", "nested"):
        assert_same(read(path, member).matrix, x)


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        (None, 'row 23: "v" is null'),
        ([1.0, None], 'row 23: "v" holds a null'),
        ([1.0], 'row 23: "v" has a list of length 1, but row 0 has length 2'),
        ([], "row 23: .* length 0"),
    ],
)
def test_a_null_or_ragged_list_is_refused_with_its_row(read, saved, odd, words):
    rows = [[1.0, 2.0]] * 50
    rows[23] = rows[40] = odd
    with read.refusal(words):
        read(saved({"v": rows}))


def test_columns_are_chosen_as_in_text(read, saved):
    table = {
        "name": ["p", None],
        "meta": [{"u": 1, "v": [2]}] * 2,
        "a": pa.array([1, 2], pa.int8()),
        "b,c": pa.array([0.5, 1.5], pa.float32()),
        "kind": pa.array(["x", "y"]).dictionary_encode(),
        "when": [datetime.date(1970, 1, 2), datetime.date(1970, 1, 9)],
        "ok": [True, False],
    }
    path = saved(table)
    found = read(path)
    assert_same(found.matrix, [[1, 0.5, 1], [2, 1.5, 0]])
    assert found.names == ["p", ""]
    assert '"meta", "kind", "when"' in found.said
    filters = {"aside_0": "ok", "flag_0": "--allow", "aside_1": "b,c", "flag_1": "--within"}
    found = read(path, by="kind", id="when", names_columns="", **filters)
    assert_same(found.matrix, np.array([[1], [2]], "i1"))
    assert found.lists == {
        "r": ["x", "y"],
        "c": ["a"],
        "k": ["kind"],
        "0": ["true", "false"],
        "1": ["0.5", "1.5"],
    }
    found = read(path, columns='when, "b,c",2', transpose="")
    assert_same(found.matrix, [[1, 0.5, 1], [8, 1.5, 2]])
    assert found.names == ["when", "b,c", "a"]
    assert read(path, "when", keys="").names == ["1970-01-02", "1970-01-09"]
    for options, words in [
        ({"id": "name"}, 'row 1: "name" is null'),
        ({"id": "meta"}, "does not hold one text or number"),
        ({"by": "nope"}, '--by: no column is called "nope"'),
        ({"columns": "a,2"}, "asked for twice"),
        ({"columns": "2-7"}, "0 to 6"),
        ({"columns": "kind"}, "neither numbers nor lists"),
        ({"columns": "a", "id": "a"}, "which --id takes"),
        ({"keys": ""}, "choose the column of keys"),
    ]:
        with read.refusal(words):
            read(path, **options)


def test_what_could_be_read_two_ways_is_refused(read, saved):
    with read.refusal('FILE:COLUMN: "v"; or columns of numbers'):
        read(saved({"n": [1], "v": [[1.0]]}))
    with read.refusal("could be data, or only number the rows"):
        read(saved({"a": [1], "id": [2]}))
    assert read(saved({"id": [2**60 + 1], "v": [[1.0]]})).names == [str(2**60 + 1)]
    assert_same(read(saved({"index": [4], "value": [0.5]})).matrix, [[4, 0.5]])


def test_the_index_of_pandas_is_no_data(read, saved):
    pd = pytest.importorskip("pandas")
    found = read(saved(pa.Table.from_pandas(pd.DataFrame({"a": [0.5, 1, 2]}, index=[9, 4, 7]))))
    assert_same(found.matrix, [[0.5], [1], [2]])
    assert found.names == ["9", "4", "7"]


def test_no_number_changes_unasked(read, saved):
    path = saved({"a": [2**53, 2**60 + 2**36 + 1], "b": [0.5, 1.5]})
    with read.refusal(r"row 1: .* 2\^53"):
        read(path)
    found = read(path, dtype="f32")
    assert found.matrix[1, 0] == 2**60 + 2**37  # by way of f64 it would be a tie
    assert "row 1" in found.said
    with read.refusal(r"row 0: .* 2\^53"):
        read(saved({"a": [-1], "b": pa.array([2**64 - 1], pa.uint64())}))
    path = saved({"a": [decimal.Decimal("0.25"), decimal.Decimal("0.1")]})
    with read.refusal("row 1: the decimal 0.10"):
        read(path)
    assert_same(read(path, dtype="f64").matrix, [[0.25], [0.1]])


def test_no_rows_and_empty_lists(read, saved):
    assert read(saved({"a": X[:0, 0], "b": X[:0, 1]})).matrix.shape == (0, 2)
    assert read(saved({"v": pa.array([[], []], pa.list_(pa.float32()))})).matrix.shape == (2, 0)


def test_a_file_of_the_wrong_length_is_refused(read, saved):
    path = saved({"v": list(X)})
    whole = path.read_bytes()
    for size in (len(whole) - 1, len(whole) - 8, len(whole) // 2):
        path.write_bytes(whole[:size])
        with read.refusal(r"cut short.* row \d+"):
            read(path)
    path.write_bytes(whole + b"more")
    with read.refusal("appended|left over"):
        read(path)


# ---- JSON Lines ----


def test_json_numbers_are_the_nearest_doubles(read, write):
    spellings = ["-0", "-0.0", "1", "2.47032822920623272e-324", "9007199254740993.0", "1e22"]
    spellings += ["0.1000000000000000055511151231257827", str(2**63)]
    text = "".join(f'{{"x": {{"y": 1}}, "v": [{s}, 1]}}\r\n\r\n' for s in spellings)
    found = read(write("\ufeff" + text, "x.jsonl"), "v")
    assert_same(found.matrix, [[float(s), 1] for s in spellings])


def test_long_json_integers_are_exact_or_refused(read, write):
    path = write(f'{{"id": 1, "v": [1]}}\n{{"id": {2**63 + 1}, "v": [{2**53 + 1}]}}', "x.jsonl")
    found = read(path)
    assert_same(found.matrix, [[1], [2**53 + 1]])
    assert found.names == ["1", str(2**63 + 1)]
    assert_same(read(path, "id").matrix, np.array([[1], [2**63 + 1]], "u8"))
    path = write(f'{{"v": [0.5]}}\n{{"v": [{2**53 + 1}]}}', "x.jsonl")
    with read.refusal(r"row 1: .* 2\^53"):
        read(path)
    assert "row 1" in read(path, dtype="f64").said


@pytest.mark.parametrize("sample", [10, 10**6])
@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"v": [1, 2', r"row 9 \(line 11\) is cut short"),
        ('{"v": [1,, 2]}\n', r"row 9 \(line 11\) is not JSON"),
        ("[1, 2]", "row 9 .* not an object"),
        ('{"v": [1, "2"]}', "row 9 .* string"),
        ('{"w": [1, 2]}', 'row 9: "v" is null'),
        ('{"v": [1, null]}', "row 9: .* null"),
        ('{"v": [1, 2, 3]}', "row 9: .* length 3"),
        ('{"v": [1, 2e308]}', "row 9.* infinite"),
    ],
)
def test_a_bad_json_line_is_refused_with_its_row(read, write, monkeypatch, sample, line, words):
    monkeypatch.setattr("json_lines.SAMPLE_BYTES", sample)
    with read.refusal(words):
        read(write('{"v": [1, 2]}\n' * 9 + "\n" + line, "x.jsonl"), "v")


def test_json_text_among_numbers_is_not_skipped(read, write):
    with read.refusal("row 0 .* string"):
        read(write('{"a": 1, "b": "n/a"}\n{"a": 2, "b": 3}\n', "x.jsonl"))


# ---- HDF5 ----


@pytest.mark.parametrize("dtype", ["<f2", ">f4", "f8", "g", "i1", ">i8", "u8", "?"])
def test_hdf5_datasets_of_every_type_and_layout(read, tmp_path, dtype):
    x = np.abs(X * 20).astype(dtype)
    with h5py.File(path := tmp_path / "x.h5", "w") as file:
        file["plain"], file["g/cube"], file["vector"] = x, x.reshape(50, 2, 3), x[0]
        file["one"], file["none"] = x[0, 0], x[:0]
        file.create_dataset("packed", data=x, chunks=(7, 4), compression="gzip", shuffle=True)
        file.create_dataset("columns", data=x, chunks=(50, 1))
    cases = {
        "columns": x,
        "plain": x,
        "g": x,
        "/g/cube": x,
        "packed": x,
        "vector": x[:1],
        "none": x[:0],
    }
    for name, expected in cases.items():
        found = read(path, name).matrix
        assert found.dtype == x.dtype
        assert np.array_equal(found, expected)
    assert read(path, "one").matrix.tolist() == x[:1, :1].tolist()
    assert read(path, "plain").in_place


def test_hdf5_records_lists_and_names(read, tmp_path):
    records = np.array(
        [(b"p", 1, 0.5, [1, 2]), (b"q", 2, 1.5, [3, 4])],
        [("name", "S4"), ("a", ">i4"), ("b", "f4"), ("v", "f4", 2)],
    )
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["x"] = X
    with h5py.File(path := tmp_path / "x.h5", "w") as file:
        file["records"], file["x"], file["names"] = records, X[:2], ["é", "b"]
        file["linked"], file["complex"] = h5py.ExternalLink("other.h5", "x"), [1j]
        for name, rows in {"lists": [X[0], X[1]], "ragged": [X[0], X[1], X[2, :3]]}.items():
            lists = file.create_dataset(name, (len(rows),), h5py.vlen_dtype(float))
            for row, values in enumerate(rows):
                lists[row] = values
    found = read(path, "records", columns="b,a")
    assert_same(found.matrix, [[0.5, 1], [1.5, 2]])
    assert found.names == ["p", "q"]
    assert_same(read(path, "records", columns="v").matrix, records["v"])
    assert_same(read(path, "lists").matrix, X[:2])
    assert_same(read(path, "linked").matrix, X)
    assert read(path, "x", id="names").names == ["é", "b"]
    for member, options, words in [
        (None, {}, 'FILE:NAME: "complex", "lists"'),
        ("ragged", {}, "row 2: .* length 3, but row 0 has length 6"),
        ("names", {}, "holds text"),
        ("complex", {}, "not real numbers"),
        ("linked", {"id": "/nope"}, "no column or dataset"),
        ("x", {"id": "ragged"}, "3 elements for 2 rows"),
    ]:
        with read.refusal(words):
            read(path, member, **options)
    path.write_bytes(path.read_bytes()[:-9])
    with read.refusal("cut short"):
        read(path, "x")
