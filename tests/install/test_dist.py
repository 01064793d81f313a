"""What `make dist` made, and a git URL, each installed by pip into a clean environment.

`make dist-test` runs this. It needs a package index, and compiles rowfold twice, without CUDA or
optimisation. The wheel is tried with each Python from 3.10 that is on the PATH.
"""

import gzip
import json
import re
import shutil
import sys
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from shell import QUICK, check_manual, run

pytestmark = pytest.mark.packaging

X = np.arange(12, dtype=np.float32).reshape(3, 4)
ORIGINS = [*(f"wheel-python3.{minor}" for minor in range(10, 16)), "sdist", "git"]


@pytest.fixture(scope="module")
def dist(request):
    if not request.config.getoption("--packages"):
        pytest.skip("`make dist-test` runs this")
    return request.config.getoption("--packages").resolve()


@pytest.fixture(scope="module")
def wheel(dist):
    [path] = dist.glob("rowfold-*-cp310-abi3-manylinux_2_28_*.whl")
    return path


def find_python(name):
    try:
        return run(name, "-c", "import sys; print(sys.executable)").strip()
    except (FileNotFoundError, AssertionError):
        pytest.skip(f"no {name}")


@pytest.fixture(scope="module", params=ORIGINS)
def prefix(request, dist, wheel, root, tmp_path_factory):
    origin, _, name = request.param.partition("-")
    python = find_python(name) if name else sys.executable
    [sdist] = dist.glob("rowfold-*.tar.gz")
    git = "git+" + root.as_uri().replace("//", "//localhost", 1)  # older pips insist on a host
    url = {"wheel": wheel.as_uri(), "sdist": sdist.as_uri(), "git": git}[origin]
    folder = tmp_path_factory.mktemp("environment")
    run(python, "-m", "venv", folder)
    variables = {"SKBUILD_CMAKE_ARGS": ";".join(QUICK), "SKBUILD_BUILD_DIR": "build"}
    variables |= {"TMPDIR": folder.parent, "CCACHE_BASEDIR": folder.parent}
    variables |= {"CMAKE_C_COMPILER_LAUNCHER": "ccache"}
    run(folder / "bin/pip", "install", "--no-compile", f"rowfold[formats] @ {url}", **variables)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def rowfold(prefix, tmp_path):
    """The installed command, with no Python on its PATH."""
    return lambda line: run(prefix / "bin/rowfold", *line.split(), cwd=tmp_path, PATH="/nowhere")


def test_the_wheel_needs_only_what_every_system_has(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path)
    [command] = tmp_path.glob("*.data/scripts/rowfold")
    for binary in (command, tmp_path / "rowfold/_native.abi3.so"):
        dynamic = run("readelf", "-d", binary)
        assert set(re.findall(r"\[lib(\w+)", dynamic)) <= {"c", "m", "dl", "pthread", "z"}
        assert "PATH" not in dynamic
    assert b"libzip.so" not in command.read_bytes()
    assert {path.stem for path in tmp_path.glob("*.dist-info/licenses/*")} >= {"libzip", "jansson"}


def test_the_five_jobs(rowfold, tmp_path):
    random = np.random.default_rng(0)
    a, b = random.integers(-50, 50, (2, 100, 1500)).astype(np.float32)
    hill = random.random((101, 50), np.float32)
    hill[62, 17] = 2
    terms = (random.random((9635, 300)) < 0.02).astype(float)
    terms[:, 200] = terms[:, 7]
    for name, array in {"a": a, "b": b, "x": np.arange(2**18, dtype="f4"), "hill": hill}.items():
        np.save(tmp_path / name, array)
    scipy.io.mmwrite(tmp_path / "terms.mtx", scipy.sparse.coo_matrix(terms))

    def result(line):
        rowfold(f"{line} -o result.npy")
        return np.load(tmp_path / "result.npy")

    assert np.array_equal(result("paired a.npy b.npy"), ((a - b) ** 2).sum(1))
    assert rowfold("sum x.npy --block 512").split()[65] == "17170176"
    assert rowfold("argmax hill.npy") == "index,row,column,value\n3117,62,17,2\n"
    assert np.array_equal(result("argmax hill.npy --mask"), np.where(hill == 2, hill, 0))
    dots = terms.T @ terms
    np.fill_diagonal(dots, 1)
    assert np.array_equal(result("pairs terms.mtx -T --metric dot --diagonal 1"), dots)
    assert rowfold("pairs terms.mtx -T --cutoff 0.9") == "i,j,value\n7,200,1\n"
    assert np.array_equal(result("fill --shape 200x361 --dtype f32"), [range(361)] * 200)


def write_every_format(folder):
    """Gives the arguments that name X in each file."""
    import h5py
    import pyarrow.feather
    import pyarrow.parquet
    import safetensors.numpy
    import sklearn.datasets

    table = pyarrow.table({"v": X.tolist()})
    pyarrow.parquet.write_table(table, folder / "x.parquet")
    pyarrow.feather.write_feather(table, folder / "x.arrow")
    with h5py.File(folder / "x.h5", "w") as file:
        file["v"] = X
    safetensors.numpy.save_file({"v": X}, folder / "x.safetensors")
    sklearn.datasets.dump_svmlight_file(X, [0, 1, 0], str(folder / "x.svm"))
    (folder / "x.jsonl").write_text("".join(json.dumps({"v": row}) + "\n" for row in X.tolist()))
    np.save(folder / "x.npy", X)
    np.savez_compressed(folder / "x.npz", v=X)
    np.savetxt(folder / "x.csv", X, delimiter=",", header="a,b,c,d", comments="")
    scipy.sparse.save_npz(folder / "sparse.npz", scipy.sparse.csr_matrix(X))
    scipy.io.mmwrite(folder / "x.mtx", X)
    binary = {
        "x.npy.gz": gzip.compress((folder / "x.npy").read_bytes()),
        "x.fvecs": b"".join(np.int32(4).tobytes() + row.tobytes() for row in X),
        "x.fbin": np.int32(X.shape).tobytes() + X.tobytes(),
        "words.bin": b"3 4\n" + b"".join(b"word " + row.tobytes() + b"\n" for row in X),
        "x.raw": X.tobytes(),
    }
    for name, content in binary.items():
        (folder / name).write_bytes(content)
    more = {"x.raw": " --raw f32 --shape 3x4"}
    more |= dict.fromkeys(["x.parquet", "x.arrow", "x.h5", "x.safetensors", "x.jsonl"], ":v")
    return [path.name + more.get(path.name, "") for path in folder.iterdir()]


def test_every_format(rowfold, tmp_path):
    for arguments in write_every_format(tmp_path):
        assert rowfold(f"convert {arguments}") == "0,1,2,3\n4,5,6,7\n8,9,10,11\n", arguments
    for ending in ("npz", "parquet", "png"):
        rowfold(f"{'pairs' if ending == 'png' else 'argmax --per row'} x.npy -o out.{ending}")
    assert np.load(tmp_path / "out.npz")["value"].tolist() == [3, 7, 11]
    assert rowfold("sum out.parquet --columns value") == "21\n"
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_python_shares_a_base_with_the_command(prefix, rowfold, tmp_path):
    np.save(tmp_path / "x.npy", X)
    rowfold("prepare x.npy --metric euclidean -o base.safetensors")
    script = """import rowfold
print(rowfold.nearest([4, 5, 6, 8], rowfold.load("base.safetensors"), k=1)[0], rowfold.__file__)"""
    assert run(prefix / "bin/python", "-c", script, cwd=tmp_path).startswith(f"[[1]] {prefix}/")


def test_the_manual(prefix):
    check_manual(prefix)
