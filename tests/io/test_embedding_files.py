""".fbin and its kin, binary word2vec and svmlight in; safetensors and .fvecs out."""

import gzip
import io
import json

import numpy as np
import pytest
import scipy.sparse

X = np.random.default_rng(0).standard_normal((5, 3)).astype("f4")


def fbin(x):
    return np.array(x.shape, "<u4").tobytes() + x.tobytes()


def word2vec(x, words, end=b"\n"):
    rows = (word + b" " + row.tobytes() + end for word, row in zip(words, x, strict=True))
    return b"%d %d\n" % x.shape + b"".join(rows)


@pytest.mark.parametrize(
    ("ending", "dtype", "result"),
    [
        ("fbin", "f4", "f4"),
        ("f16bin", "f2", "f4"),
        ("ibin", "i4", "f8"),
        ("u8bin", "u1", "f8"),
        ("i8bin", "i1", "f8"),
    ],
)
def test_fbin(reads_as, write, ending, dtype, result):
    x = (np.abs(X) * 50 if dtype == "u1" else X * 50).astype(dtype)
    reads_as(x.astype(result), write(fbin(x), f"x.{ending}"))
    reads_as(x[:, 1:].astype(result), write(fbin(x), f"x.{ending}"), "--columns", "1-")


def test_fbin_of_the_wrong_length(refused, write):
    refused(write(fbin(X)[:-13], "x.fbin"), "cut short in row 3", "5 x 3")
    refused(write(fbin(X) + b"\0", "x.fbin"), "left over")
    refused(write(b"\xff" * 8, "x.fbin"), "cut short in row 0")
    refused(write(b"\1\0\0", "x.fbin"), "cut short")


def test_a_format_without_parts_takes_no_name(command, write):
    for path in (write(fbin(X), "x.fbin"), write("1,2\n")):
        assert 'no parts for "v"' in command("sum", f"{path}:v", status=1).stderr


WORDS = [b"</s>", "é".encode(), b"12", b"a,b", b"#"]


@pytest.mark.parametrize("end", [b"\n", b""])
def test_binary_word2vec(command, reads_as, needs, write, end):
    needs("zlib")
    x = X.copy()
    x[0, 0], x[1, 2] = np.frombuffer(b"\n\n  ", "f4")[0], np.frombuffer(b" \n \n", "f4")[0]
    data = word2vec(x, WORDS, end)
    reads_as(x, "-", input=gzip.compress(data), text=False)
    reads_as(x.T.copy(), write(data, "x.bin"), "-T")
    lines = command("nearest", "x.bin", "-k", 1, "--rows", "é").stdout.splitlines()
    assert lines[1].split(",")[::3] == ["1", "é"]


def test_word2vec_faults_and_encodings(command, reads_as, refused, write):
    data = word2vec(X, WORDS)
    refused(write(data[:-3], "x.bin"), "cut short in row 4 of 5")
    refused(write(data + b"x", "x.bin"), "left over")
    refused(write(b"9" * 15 + data, "x.bin"), "cut short in row 5")
    reads_as([[1, 2], [3, 4.5]], write("2 2\né 1 2\nb 3 4.5\n", "text.bin"))
    path = write(word2vec(X[:2], [b"a", b"caf\xe9"]), "x.bin")
    assert "line 3" in command("nearest", path, "-k", 1, status=1).stderr
    assert "café" in command("nearest", path, "-k", 1, "--encoding", "latin1").stdout


@pytest.mark.parametrize(
    "text",
    [
        "1 1:0.5 3:0.25\n-1 2:2\n",
        "# made by hand: 1\n+1 0:1e-3\t4:-2 # a:b\r\n\r\n2.5\n-1 qid:3 2:inf",
        "1,2 qid:1 7:1\n 2:3\n",
    ],
)
def test_svmlight_reads_as_in_scikit_learn(reads_as, write, text):
    datasets = pytest.importorskip("sklearn.datasets")
    x = datasets.load_svmlight_file(io.BytesIO(text.encode()), multilabel=True)[0].toarray()
    reads_as(x, "-", input=text)
    reads_as(x.T.copy(), write(text, "x.svm"), "-T")


def test_svmlight_over_many_chunks(reads_as, refused, write):
    x = scipy.sparse.random(4000, 50, 0.2, "lil", random_state=0)
    pairs = (zip(*row, strict=True) for row in zip(x.rows, x.data, strict=True))
    text = "".join("1 " + " ".join(f"{c + 1}:{v!r}" for c, v in row) + "\n" for row in pairs)
    reads_as(x.toarray(), write(text, "train"))
    refused(write(text + "1 2:", "train"), "line 4001", '"2:"')


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("1 3:1 3:2", "higher index"),
        ("1 -1:2", "INDEX:VALUE"),
        ("1 1:2:3", "INDEX:VALUE"),
        ("1 4000000000:2", "INDEX:VALUE"),
        ("cat 1:2", "not a label"),
        ("1 1:1e999", "infinite"),
        ("1 1:9007199254740993", "2^53"),
    ],
)
def test_bad_svmlight(refused, write, line, words):
    refused(write(f"1 1:1\n{line}\n", "x.svm"), "line 2", words)


def test_svmlight_labels_and_queries(command, write):
    path = write("1 qid:7 1:1 2:2\n-1 qid:7 2:4\n1 qid:8 1:8\n", "x.svm")
    assert command("sum", path, "--by", "label").stdout == "label,0,1\n1,9,2\n-1,0,4\n"
    assert command("sum", path, "--by", "qid", "--columns", 1).stdout == "qid,0\n7,6\n8,0\n"
    found = command("nearest", path, "-k", 2, "--metric", "dot", "--within", "qid").stdout
    assert found == "i,j,value,i_name,j_name\n0,1,8,1,-1\n1,0,8,-1,1\n".replace(",-1", ",'-1")
    done = command("sum", write("1 1:1\n", "y.svm"), "--by", "qid", status=1)
    assert "no qid" in done.stderr


def test_two_svmlight_files_share_their_columns(command, write):
    a, b = write("1 1:2\n", "a.svm"), write("1 0:3 1:5 4:7\n", "b.svm")
    assert command("paired", a, b, "--metric", "dot").stdout == "10\n"
    assert "--columns" in command("paired", a, b, "--columns", 0, status=1).stderr


def test_a_column_of_times_is_not_svmlight(reads_as, write):
    reads_as([[7], [8]], write("7 12:30\n8 9:05\n", "x.txt"), "--columns", 0)


def tensor_of(path):
    data = path.read_bytes()
    length = int.from_bytes(data[:8], "little")
    assert length % 8 == 0
    return json.loads(data[8 : 8 + length])["data"], data[8 + length :]


def test_arrays_as_safetensors(command, tmp_path):
    load_file = pytest.importorskip("safetensors.numpy").load_file
    np.save(tmp_path / "x.npy", X)
    for arguments in (["convert"], ["max"], ["max", "--per", "row"], ["convert", "--dtype", "f64"]):
        for name in ("out.npy", "out.safetensors"):
            command(*arguments, "x.npy", "-o", name)
        found, expected = load_file(tmp_path / "out.safetensors"), np.load(tmp_path / "out.npy")
        assert [(k, v.dtype, v.shape, v.tobytes()) for k, v in found.items()] == [
            ("data", expected.dtype, expected.shape, expected.tobytes())
        ]
    for name in ("out.npy", "out.safetensors"):
        command("cumsum", "x.npy", "--result-type", "bf16", "-o", name)
    entry, data = tensor_of(tmp_path / "out.safetensors")
    assert entry == {"dtype": "BF16", "shape": [5, 3], "data_offsets": [0, 30]}
    assert data == np.load(tmp_path / "out.npy").view("u2")[:, 1::2].tobytes()


def test_arrays_as_fvecs(command, reads_as, tmp_path):
    x = np.random.default_rng(0).standard_normal((300, 1100)).astype("f4")
    np.save(tmp_path / "x.npy", x)
    command("convert", "x.npy", "-o", "x.fvecs")
    found = np.fromfile(tmp_path / "x.fvecs", "i4").reshape(300, 1101)
    assert (found[:, 0] == 1100).all()
    assert found[:, 1:].tobytes() == x.tobytes()
    command("max", "x.npy", "--per", "row", "-o", "row.fvecs")
    reads_as(x.max(axis=1)[None], "row.fvecs")
    assert "--dtype f32" in command("fill", "--shape", "2x2", "-o", "y.fvecs", status=2).stderr
    assert not (tmp_path / "y.fvecs").exists()
