"""Filters and saved bases, as a user of the command has them."""

import io
import resource
import signal

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from driving import counts, normal

import rowfold as package

X, QUERIES = normal((30, 4), np.float64), normal((6, 4), np.float64, seed=1)
SETS, LABELS, ALLOW = np.arange(30) // 10, np.arange(30) % 4, np.arange(30) % 3 != 1
CUTOFFS = np.linspace(-0.5, 0.5, 30)
IDS = 5 * np.arange(30)[::-1]


def table(lines):
    return np.loadtxt(lines[1:], delimiter=",", usecols=(0, 1, 2), ndmin=2).tolist()


def listed(found, values):
    rows, ranks = np.nonzero(found >= 0)
    return np.column_stack([rows, found[rows, ranks], values[rows, ranks]]).tolist()


def sheet(rows, delimiter=",", mark="."):
    """The filters lie before, among and after the numbers."""
    lines = [["set", "a", "b", "label", "c", "d", "ok", "least"]]
    for n, (a, b, c, d) in enumerate(rows.tolist()):
        lines.append([SETS[n], a, b, f"kind {LABELS[n]}", c, d, ALLOW[n], float(CUTOFFS[n])])
    return "\n".join(delimiter.join(map(str, line)) for line in lines).replace(".", mark).encode()


ALL = {"within": SETS, "across": LABELS, "allow": ALLOW, "cutoff": CUTOFFS}
AS_COLUMNS = ["--within", "set", "--across", "label", "--allow", "ok", "--cutoffs", "least"]


@pytest.mark.parametrize("way", ["columns", "decimal commas", "indices", "vectors", "lines"])
def test_a_filter_is_a_column_or_a_file(anywhere, way):
    flags = AS_COLUMNS[::2]
    if way == "indices":
        arguments = [np.column_stack([SETS, X[:, :2], LABELS, X[:, 2:], ALLOW, CUTOFFS])]
        arguments += [word for pair in zip(flags, "0367", strict=True) for word in pair]
    elif way in ("vectors", "lines"):
        arguments = [X]
        for flag, values in zip(flags, ALL.values(), strict=True):
            text = "\n".join(["heading", *map(str, values.tolist())]).encode()
            arguments += [flag, values if way == "vectors" else text]
    else:
        arguments = [sheet(X, *(";," if way == "decimal commas" else ",.")), *AS_COLUMNS]
    lines = anywhere.lines("nearest", *arguments, "-k", 3)
    assert lines[0] == "i,j,value"
    assert table(lines) == listed(*package.nearest(X, k=3, **ALL)) != []
    matches = np.column_stack(package.pairs(X, **ALL)).tolist()
    assert table(anywhere.lines("pairs", *arguments)) == matches


def test_two_files_share_the_names_of_their_columns(rowfold):
    both = {"within": (SETS[:6], SETS), "across": (LABELS[:6], LABELS), "cutoff": CUTOFFS[:6]}
    lines = rowfold.lines("nearest", sheet(QUERIES), sheet(X), "-k", 3, *AS_COLUMNS)
    assert table(lines) == listed(*package.nearest(QUERIES, X, 3, **ALL | both))
    lines = rowfold.lines(
        "nearest", QUERIES, X, "-k", 3, "--across", LABELS[:6], "--across-b", LABELS
    )
    assert table(lines) == listed(*package.nearest(QUERIES, X, 3, across=both["across"]))


def test_groups_take_filters(rowfold):
    groups = package.groups(X, 0.5, within=SETS)
    lines = rowfold.lines("pairs", X, "--cutoff", 0.5, "--groups", "--within", SETS)
    assert lines[1:] == [f"{i},{group}" for i, group in enumerate(groups) if group >= 0]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["pairs", X, "--allow", ALLOW], 2, "needs --cutoff"),
        (["pairs", X, "--cutoff", 0, "--cutoffs", CUTOFFS], 2, "do not go together"),
        (["pairs", QUERIES, X, "--cutoff", 0, "--within", SETS], 2, "--within-b"),
        (["pairs", X, "--cutoff", 0, "--within", SETS, "--within-b", SETS], 2, "second file"),
        (["pairs", X, "--cutoff", 0, "--allow", SETS], 1, "row 20 (from 0) has '2'"),
        (["pairs", X, "--cutoff", 0, "--allow", ALLOW[1:]], 1, "29 keys"),
        (["pairs", X, "--cutoffs", CUTOFFS[1:]], 1, "a list of 30"),
        (["pairs", sheet(X), "--cutoff", 0, "--within", "nope.txt"], 1, "Nor is there such a file"),
        (["pairs", b"x,y,s\n1,2,a\n3,4,\n", "--cutoff", 0, "--within", "s"], 1, "a key for each"),
        (["pairs", b"x;y;s\n1;2;0,5\n3;4;1\n", "--cutoffs", "s"], 1, "--decimal"),
        (["pairs", X, "--packed"], 2, "--packed needs --metric"),
        (["prepare", X], 2, "needs -o"),
        (["prepare", X, "-o", "base.npy"], 2, ".safetensors"),
        (["prepare", X, "--tfidf", "-o", "b.safetensors"], 2, "give it to the search"),
        (["prepare", b"id,x\n4,1\n4,2\n", "-o", "b.safetensors"], 1, "4 is given twice"),
        (["prepare", b"n,x\na,1\nb,2\n", "--id", "n", "-o", "b.safetensors"], 1, "--labels-b"),
    ],
)
def test_refusals_name_the_cause(rowfold, arguments, status, words):
    assert words in rowfold(*arguments, status=status).stderr


# ---- Saved bases ----


@pytest.fixture
def saved(tmp_path):
    package.prepare(X, "euclidean", IDS).save(path := tmp_path / "base.safetensors")
    return path


@pytest.mark.parametrize(
    "rows", [X.astype("float16"), np.asfortranarray(X), scipy.sparse.csr_array(counts((9, 7), 0.3))]
)
def test_the_command_and_python_write_the_same_file(rowfold, rows, tmp_path):
    rowfold("prepare", rows, "--metric", "dot", "-o", "ours.safetensors")
    package.prepare(rows, "dot").save(tmp_path / "python.safetensors")
    ours, theirs = (tmp_path / f"{name}.safetensors" for name in ("ours", "python"))
    assert ours.read_bytes() == theirs.read_bytes()
    assert rowfold.lines("pairs", ours) == rowfold.lines("pairs", rows, "--metric", "dot")


def test_a_base_brings_its_metric_and_ids(anywhere, saved, tmp_path):
    found, values = package.nearest(QUERIES, package.load(saved), 3)
    search = "nearest", QUERIES, saved, "-k", 3
    assert table(anywhere.lines(*search)) == listed(found, values)
    assert table(anywhere.lines("nearest", QUERIES.T, saved, "-k", 3, "-T")) == listed(
        found, values
    )
    names = "".join(f"row {n}\n" for n in IDS).encode()
    assert anywhere.lines(*search, "--labels-b", names)[1].endswith(f",row {found[0, 0]}")
    for ending in "npz", "ivecs", "mtx":
        anywhere(*search, "--labels-b", names, "-o", f"out.{ending}")
    archive = np.load(tmp_path / "out.npz")
    assert archive["j"].tolist() == found.ravel().tolist()
    assert archive["j_name"].tolist() == [f"row {n}" for n in found.flat]
    assert (
        np.fromfile(tmp_path / "out.ivecs", "<i4").reshape(6, 4)[:, 1:].tolist() == found.tolist()
    )
    assert scipy.io.mmread(tmp_path / "out.mtx").tocsr()[0, found[0, 0]] == values[0, 0]
    matches = np.column_stack(package.pairs(package.load(saved), cutoff=1.5)).tolist()
    assert table(anywhere.lines("pairs", saved, "--cutoff", 1.5)) == matches
    assert "prepared for euclidean" in anywhere(*search, "--metric", "dot", status=2).stderr
    assert "saved base" in anywhere("pairs", saved, "-T", status=2).stderr


def test_a_base_is_changed_in_place(rowfold, saved):
    older = saved.read_bytes()
    assert (
        "1 is not in" in rowfold("prepare", saved, "--remove", b"1\n", "-o", saved, status=1).stderr
    )
    assert saved.read_bytes() == older
    rowfold("prepare", saved, "--remove", IDS[:2], "--add", QUERIES, "-o", saved)
    rowfold("prepare", saved, "--add", b"id,a,b,c,d\n7,1,2,3,4\n", "-o", saved)
    base = package.load(saved)
    assert (base.metric, base.ids.tolist()) == ("euclidean", [*IDS[2:], *range(146, 152), 7])
    rows = np.vstack([X[2:], QUERIES, [1, 2, 3, 4]])
    assert rowfold.array("convert", saved).tolist() == rows.tolist()


def test_damaged_and_newer_bases_are_refused_by_name(rowfold, saved):
    whole = saved.read_bytes()
    for damaged, words in [
        (whole[:-1] + bytes([whole[-1] ^ 1]), "checksum"),
        (whole.replace(b"euclidean", b"manhattan"), "checksum"),
        (whole.replace(b'"version":"1"', b'"version":"2"'), "upgrade"),
        (whole.replace(b'"ids":', b'"ids" '), "not JSON"),
        (whole[:-8], "cut short"),
        (whole[:50], "cut short"),
        (whole + b"\n", "appended"),
    ]:
        saved.write_bytes(damaged)
        message = rowfold("nearest", QUERIES, saved, "-k", 1, status=1).stderr
        assert saved.name in message
        assert words in message


@pytest.mark.parametrize("size", [0, 100, 1000])
def test_a_prepare_that_is_cut_off_leaves_the_older_file(rowfold, saved, size):
    older = saved.read_bytes()

    def limit_files():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    done = rowfold("prepare", X + 1, "-o", saved, status=None, preexec_fn=limit_files)
    assert done.returncode in (1, -signal.SIGXFSZ)
    assert saved.read_bytes() == older


def test_any_tensor_of_a_file_is_a_matrix(rowfold, tmp_path):
    safetensors = pytest.importorskip("safetensors.numpy")
    safetensors.save_file({"x": X, "ok": ALLOW}, path := tmp_path / "two.safetensors")
    assert rowfold.array("convert", f"{path}:x").tolist() == X.tolist()
    assert rowfold.lines("sum", f"{path}:ok") == ["20"]
    assert '"x", "ok"' in rowfold("sum", path, status=1).stderr
    piped = rowfold("convert", "-", input=safetensors.save({"x": X}), text=False).stdout
    assert np.loadtxt(io.BytesIO(piped), delimiter=",").tolist() == X.tolist()
