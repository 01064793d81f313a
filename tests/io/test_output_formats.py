"""Each output format, read back by other programs."""

import csv
import io
import re

import numpy as np
import pytest
import scipy.io

X = np.array([[1, 0], [0, 2], [3, 0.5]], "f4")
DOTS = "--metric", "dot"
NEAREST = "nearest", "x.npy", "-k", 3, "--cutoff", 1, *DOTS
TABLE = {"i": [0, 1, 2, 2], "j": [2, 2, 0, 1], "value": [3, 1, 3, 1]}


@pytest.fixture(autouse=True)
def x(tmp_path):
    np.save(tmp_path / "x.npy", X)


def test_text_arrays(command, tmp_path):
    assert command("convert", "x.npy").stdout == "1,0\n0,2\n3,0.5\n"
    assert command("sum", "x.npy", "--per", "row").stdout == "1\n2\n3.5\n"
    command("convert", "x.npy", "-o", "y.TSV")
    assert (tmp_path / "y.TSV").read_text() == "1\t0\n0\t2\n3\t0.5\n"


def test_npy_shapes(command, tmp_path):
    for flags, expected in ([], X.sum()), (["--per", "column"], X.sum(0)):
        command("sum", "x.npy", *flags, "-o", "y.npy")
        np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), expected, strict=True)


def test_mtx(command, tmp_path):
    def written(*arguments):
        command(*arguments, "-o", "y.mtx")
        return scipy.io.mmread(tmp_path / "y.mtx")

    assert written("convert", "x.npy").tolist() == X.tolist()
    assert written("sum", "x.npy", "--per", "row").tolist() == [[1], [2], [3.5]]
    assert written("sum", "x.npy").tolist() == [[6.5]]
    assert written(*NEAREST).toarray().tolist() == [[0, 0, 3], [0, 0, 1], [3, 1, 0]]
    (tmp_path / "y.mtx").rename(tmp_path / "sparse.mtx")
    assert written("convert", "sparse.mtx").data.tolist() == TABLE["value"]
    assert written("pairs", "x.npy", "--cutoff", 2).nnz == 0


def test_npz(needs, command, tmp_path):
    needs("libzip")
    command(*NEAREST, "-o", "y.npz")
    with np.load(tmp_path / "y.npz") as table:
        assert {name: table[name].tolist() for name in table} == TABLE
        assert [table[name].dtype for name in table] == ["i8", "i8", "f4"]
    command("pairs", "x.npy", "--cutoff", 2, "--groups", "-o", "y.npz")
    with np.load(tmp_path / "y.npz") as table:
        assert {name: table[name].shape for name in table} == {"i": (0,), "group": (0,)}


def test_npz_keeps_names_unchanged(needs, command, write, tmp_path):
    needs("libzip")
    table = write(",x\n=007,1\n東京 \U0001f5fc,2\n,4\n")
    command("nearest", table, "-k", 1, "--metric", "euclidean", "-o", "y.npz")
    with np.load(tmp_path / "y.npz") as found:
        assert found["i_name"].tolist() == ["=007", "東京 \U0001f5fc", ""]
        assert found["j_name"].tolist() == ["東京 \U0001f5fc", "=007", "東京 \U0001f5fc"]
    command("pairs", table, "--cutoff", 2, "--groups", "-o", "y.npz")
    with np.load(tmp_path / "y.npz") as found:
        assert found["group_name"].shape == (0,)


def test_fvecs_never_rounds_twice(command, write):
    job = "nearest", write("0.1\n3\n"), "-k", 1, "--metric", "dot", "-o", "y.fvecs"
    assert "--dtype f32" in command(*job, status=2).stderr
    command(*job, "--dtype", "f32")


def test_vecs_are_padded(command, tmp_path):
    command(*NEAREST, "-o", "y.ivecs")
    command(*NEAREST, "-o", "y.fvecs")
    indices = np.fromfile(tmp_path / "y.ivecs", "i4").reshape(3, 4)
    assert indices.tolist() == [[3, 2, -1, -1], [3, 2, -1, -1], [3, 0, 1, -1]]
    values = np.fromfile(tmp_path / "y.fvecs", "f4").reshape(3, 4)[:, 1:]
    assert (
        values.tobytes()
        == np.float32([[3, np.nan, np.nan], [1, np.nan, np.nan], [3, 1, np.nan]]).tobytes()
    )


@pytest.mark.parametrize(
    "arguments",
    [
        "sum -o y.npz",
        "sum -o y.png",
        "argmax -o y.npy",
        "argmax -o y.mtx",
        "pairs -o y.ivecs",
        "sum -o y",
    ],
)
def test_an_ending_that_cannot_hold_the_result(command, arguments):
    assert ".csv" in command(*arguments.split(), "x.npy", status=2).stderr


def test_names_stay_text_in_a_spreadsheet(command, write, tmp_path):
    guarded = ["=1+1", "+1", "-x", "@SUM(A1)", '=A1,"b"', "007", "1e5", "3/4", "1" * 16, "SEPT2"]
    plain = ["tech.001", "a;=1", 'say "hi"', "12", "2024-01-05", "marble1", "日本"]
    labels = write("\n".join(guarded + plain), "labels.txt")
    np.save(tmp_path / "rows.npy", np.ones((len(guarded + plain), 1)))
    printed = command("nearest", "rows.npy", "--labels", labels, "-k", 1).stdout
    names = [row["i_name"] for row in csv.DictReader(io.StringIO(printed))]
    assert names == ["'" + name for name in guarded] + plain
    assert '"a;=1"' in printed


@pytest.fixture
def picture(needs, command, tmp_path):
    """The lightness of each pixel of an array's heat map, and what was said about it."""
    needs("libpng")
    image = pytest.importorskip("PIL.Image")

    def run(array):
        np.save(tmp_path / "x.npy", array)
        said = command("convert", "x.npy", "-o", "y.png").stderr
        with image.open(tmp_path / "y.png") as png:
            return np.asarray(png.convert("RGB")) @ [0.2126, 0.7152, 0.0722], said

    return run


def test_heat_map_brightens_evenly_within_its_percentiles(picture):
    light, said = picture(np.append(np.arange(999.0), 1e9)[None])
    assert re.search(r"from 10 .* to 989 .*1 to 99", said)
    assert (np.diff(light[0, 10:990:10]) > 0).all()
    assert light[0, 0] == light[0, 10] < 30
    assert light[0, -1] == light[0, 989] > 220


def test_large_heat_maps_are_averaged(picture):
    stripes = np.tile(np.float32([0, 2]), (2400, 1200))
    stripes[:1200, :1200] = 1
    stripes[1200:, :1200] = 5
    light, said = picture(stripes)
    assert light.shape == (1200, 1200)
    assert "2 x 2" in said
    assert light[0, 0] == light[0, -1] < light[-1, 0]


def test_heat_map_of_special_values(picture):
    light, _ = picture(np.array([[-np.inf, -1e308, np.nan, 1e308, np.inf]]))
    low, least, missing, most, high = light[0, :: light.shape[1] // 5]
    assert low == least < missing < most == high
    light, _ = picture(np.ones((2, 2)))
    assert np.unique(light).size == 1
