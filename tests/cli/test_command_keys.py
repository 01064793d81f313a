"""--by, --weights, --result-type, cumsum, matmul and kmeans, as a user runs them."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import rowfold

IRIS = """Id,length,width,species
1,5,3.5,setosa
2,7,3,versicolor
3,4,2.5,setosa
4,6,1,"=virginica, wild"
"""
MEANS = """species,length,width
setosa,4.5,3
versicolor,7,3
"'=virginica, wild",6,1
"""
X = np.float32([[1, 2], [3, 4], [5, 7], [8, 0]])


@pytest.fixture(autouse=True)
def _files(tmp_path):
    (tmp_path / "iris.csv").write_text(IRIS)
    np.save(tmp_path / "x.npy", X)


@pytest.mark.parametrize(
    "key", [["--by", "species"], ["--by", "3"], ["--by", "species", "--id", "Id"]]
)
def test_a_column_of_keys(command, key, device):
    assert command("mean", "iris.csv", *key, "--device", device).stdout == MEANS


def test_a_column_wins_over_a_file_without_a_mark(command, tmp_path):
    (tmp_path / "species").write_text("a\na\na\na\n")
    assert command("mean", "iris.csv", "--by", "species").stdout == MEANS
    assert "put ./ before it" in command("sum", "x.npy", "--by", "species", status=1).stderr
    assert command("sum", "x.npy", "--by", "./species").stdout == "key,0,1\na,17,13\n"


def test_a_result_by_key_reads_back_unless_its_header_is_an_ordinary_row(command):
    assert command("sum", "-", input="key,0,1,2\na,1,2,4\n").stdout == "7\n"
    for first in "key,0,1\na,1,2\n", "key,0,1,3\na,1,2,4\n":
        assert "--header" in command("sum", "-", input=first, status=1).stderr


@pytest.mark.parametrize(
    "text", ["b\na\nb\n007\n", 'kind\r\n"b"\r\na\r\nb\r\n007\r\n', "\ufeffb\n a\nb\n007\n\n"]
)
def test_a_file_of_keys_as_people_save_it(command, tmp_path, text):
    (tmp_path / "keys.csv").write_bytes(text.encode())
    assert command("sum", "x.npy", "--by", "keys.csv").stdout == "key,0,1\nb,6,9\na,3,4\n'007,8,0\n"


@pytest.mark.parametrize(
    ("pair", "alike"),
    [
        (("setosa", "Setosa."), True),
        (("caf\u00e9", "cafe\u0301"), True),
        (("1", "1.0"), True),
        (("\u6771", "\u897f"), False),
        (("a1", "a2"), False),
    ],
)
def test_keys_that_look_alike_stay_apart_with_a_warning(command, tmp_path, pair, alike):
    (tmp_path / "keys.txt").write_bytes("\n".join(pair * 2).encode())
    done = command("sum", "x.npy", "--by", "keys.txt", "--quiet", "--verbatim-names", text=False)
    assert done.stdout.decode() == "key,0,1\n{},6,9\n{},11,4\n".format(*pair)
    assert (b"spelt differently" in done.stderr) == alike


def test_numbers_as_keys(command, tmp_path):
    np.save(tmp_path / "keys.npy", [2**60 + 1, -1, 2**60 + 1, 2**60])
    command("argmax", "x.npy", "--by", "keys.npy", "-o", "rows.npz")
    saved = np.load(tmp_path / "rows.npz")
    assert {name: saved[name].tolist() for name in saved} == {
        "key": [2**60 + 1, -1, 2**60],
        "0": [2, 1, 3],
        "1": [2, 1, 3],
    }
    np.save(tmp_path / "y.npy", [[-1.5, 1], [2, 2], [-1.5, 4]])
    assert command("sum", "y.npy", "--by", "0").stdout == "key,0\n-1.5,5\n2,2\n"


def test_keyed_results_in_each_format(command, tmp_path):
    for ending in ("npz", "npy", "tsv"):
        command("max", "iris.csv", "--by", "species", "-o", f"out.{ending}")
    saved = np.load(tmp_path / "out.npz")
    assert [*saved] == ["species", "length", "width"]
    assert saved["species"].tolist() == ["setosa", "versicolor", "=virginica, wild"]
    assert saved["width"].tolist() == [3.5, 3, 1]
    assert np.load(tmp_path / "out.npy").tolist() == [[5, 3.5], [7, 3], [6, 1]]
    assert command("sum", "out.tsv", "--per", "column").stdout == "18\n7.5\n"


@pytest.mark.parametrize(
    ("text", "arguments", "status", "words"),
    [
        (
            "a\nb\n",
            ["sum", "x.npy", "--by", "k.txt"],
            1,
            "2 keys, one a line or element, but x.npy has 4",
        ),
        ("a\na\nb\nb\nb\n", ["sum", "x.npy", "--by", "k.txt"], 1, "5 keys"),
        (",kind\n0,a\n1,a\n2,b\n3,b\n", ["sum", "x.npy", "--by", "k.txt"], 1, "several columns"),
        ("", ["sum", "x.npy", "--by", "x.npy"], 1, "not a 4 x 2 matrix"),
        ("", ["sum", "iris.csv", "--by", "kind.txt"], 1, "Nor is there such a file"),
        ("", ["sum", "iris.csv", "--by", "species", "-T"], 2, "after -T"),
        ("", ["sum", "iris.csv", "--by", "species", "--per", "row"], 2, "do not go together"),
        ("", ["sum", "x.npy", "--weights", "k.txt"], 2, "--weights is for mean"),
        ("1\n2\n", ["mean", "x.npy", "--per", "column", "--weights", "k.txt"], 1, "a list of 4"),
        ("", ["mean", "x.npy", "--result-type", "i64"], 2, "is for sum, cumsum"),
        ("1\n2.5\n", ["sum", "k.txt", "--result-type", "i64"], 1, "is 2.5"),
        (f"{2**62}\n{2**62}\n", ["cumsum", "k.txt", "--result-type", "i64"], 1, "does not fit i64"),
        ("0\n3\n", ["cumsum", "x.npy", "--offsets", "k.txt"], 1, "cover every element"),
        ("", ["matmul", "x.npy", "x.npy"], 1, "pairs --metric dot"),
        ("", ["kmeans", "x.npy"], 2, "needs -k"),
        ("", ["kmeans", "x.npy", "-k", "5"], 1, "only 4 rows"),
        ("", ["kmeans", "x.npy", "-k", "2", "--init", "x.npy"], 1, "x.npy is 4 x 2"),
        ("1,2\nnan,3\n", ["kmeans", "k.txt", "-k", "1"], 1, "row 1"),
        ("", ["kmeans", "x.npy", "-k", "2", "--centres", "x.npy"], 2, "would be lost"),
        (
            "",
            ["kmeans", "x.npy", "-k", "2", "--centres", "o.csv", "-o", "./o.csv"],
            2,
            "would both",
        ),
    ],
)
def test_refusals_name_their_cause(command, tmp_path, text, arguments, status, words):
    (tmp_path / "k.txt").write_text(text)
    assert words in command(*arguments, status=status).stderr


def test_weights(command, tmp_path, device):
    def mean(weights, *arguments):
        np.savetxt(tmp_path / "w.txt", weights)
        return command("mean", "x.npy", "--weights", "w.txt", *arguments, "--device", device).stdout

    (tmp_path / "keys.txt").write_text("a\nb\na\nb\n")
    assert mean([1, 3], "--per", "row") == "1.75\n3.75\n6.5\n2\n"
    assert mean([1, 1, 2, 0], "--per", "column") == "3.5\n5\n"
    assert mean([3, 0, 1, 0], "--by", "keys.txt") == "key,0,1\na,2,3.25\nb,nan,nan\n"
    assert mean(np.eye(4, 2)) == mean(np.eye(4, 2).ravel()) == "2.5\n"


def test_every_f16_is_printed_in_its_fewest_digits(command, tmp_path):
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16)
    np.save(tmp_path / "h.npy", halves[:, None])
    lines = command("sum", "h.npy", "--per", "row", "--result-type", "f16").stdout.split()
    whole = halves == np.floor(halves)
    shortest = [float(np.format_float_scientific(x)) for x in halves]
    assert np.float64(lines).tolist() == np.where(whole, np.float64(halves), shortest).tolist()


@pytest.mark.parametrize(
    ("name", "dtype", "expected"),
    [("f16", "float16", 2052), ("bf16", "float32", 2048), ("i64", "int64", 2051)],
)
def test_result_types_in_files(command, tmp_path, name, dtype, expected):
    (tmp_path / "n.csv").write_text("2048,3\n")
    for ending in ("npy", "mtx"):
        command("cumsum", "n.csv", "--result-type", name, "-o", f"out.{ending}")
    saved = np.load(tmp_path / "out.npy")
    assert (saved.dtype, saved.tolist()) == (dtype, [[2048, expected]])
    assert scipy.io.mmread(tmp_path / "out.mtx").tolist() == [[2048, expected]]


def test_cumsum(command, device):
    def run(*arguments):
        return command("cumsum", "x.npy", *arguments, "--device", device).stdout.split()

    assert run() == ["1,3", "6,10", "15,22", "30,30"]
    assert run("--per", "column", "--exclusive") == ["0,0", "1,2", "4,6", "9,13"]
    assert run("--block", "3") == ["1,3", "6,4", "9,16", "8,8"]


def test_sparse_rows_leave_in_windows(command, tmp_path, device):
    a = scipy.sparse.random(700, 200, 0.05, "csr", random_state=1)
    b = np.random.default_rng(1).standard_normal((200, 200))
    scipy.sparse.save_npz(tmp_path / "a.npz", a)
    np.save(tmp_path / "b.npy", b)
    for arguments, expected in [
        (["cumsum", "a.npz", "--per", "row"], rowfold.cumsum(a, 1)),
        (["matmul", "a.npz", "b.npy"], rowfold.pairs(a, b.T, "dot")),
    ]:
        command(*arguments, "--memory", "3M", "--device", device, "-o", "out.npy")
        assert np.load(tmp_path / "out.npy").tobytes() == expected.tobytes()


def test_kmeans(command, tmp_path, device):
    (tmp_path / "x.csv").write_text("name,x\na,0\nb,10\nc,1\nd,12\n")
    (tmp_path / "start.csv").write_text("0\n1\n")
    done = command(
        "kmeans", "x.csv", "-k", 2, "--init", "start.csv", "--centres", "c.csv", "--device", device
    )
    assert done.stdout == "i,label,value,i_name\n0,0,0.25,a\n1,1,1,b\n2,0,0.25,c\n3,1,1,d\n"
    assert (tmp_path / "c.csv").read_text() == "0.5\n11\n"
    assert "squared distances of 2.5" in done.stderr
    command("kmeans", "x.npy", "-k", 3, "--seed", 2**64 - 1, "--max-iter", 1, "--centres", "c.npy")
    expected = rowfold.kmeans(X, 3, seed=2**64 - 1, max_iter=1).centres
    assert np.load(tmp_path / "c.npy").tobytes() == expected.tobytes()
