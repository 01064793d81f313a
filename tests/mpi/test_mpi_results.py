"""Any number of ranks, on any devices, writes the bytes that one process does."""

import itertools
import subprocess

import numpy as np
import pytest
import scipy.io
import scipy.sparse

REDUCTIONS = ["sum", "mean", "var", "std", "norm", "min", "max", "argmin", "argmax"]
METRICS = {"cosine": 0.6, "dot": 4, "sqeuclidean": 9, "euclidean": 3}


def write_inputs(folder):
    random = np.random.default_rng(6)

    def wild(*shape):
        return random.normal(size=shape) * 2.0 ** random.integers(-40, 40, shape)

    def coarse(*shape):
        """Few distinct values, so that extremes and neighbours tie across ranks."""
        return random.integers(-2, 3, shape).astype("f4")

    holes = coarse(4000, 5)
    holes[random.random(holes.shape) < 0.01] = np.nan
    holes[:, 1] = np.nan
    holes[:, 2] = coarse(4000)
    holes[[10, 3990], 2] = np.inf, -np.inf
    holes[:, 3] = random.choice([0.0, -0.0], 4000)
    points = coarse(700, 6)
    points[[3, 500], 2] = np.nan, np.inf
    arrays = {
        "wide": wild(5, 1003).astype("f4"),
        "tall": wild(4001, 3),
        "fortran": np.asfortranarray(coarse(37, 50)),
        "holes": holes,
        "line": wild(1000),
        "two": wild(1, 2),
        "none": wild(0, 4),
        "half": wild(30, 7).clip(-9, 9).astype("f2"),
        "bytes": random.integers(0, 256, (3000, 5, 10), "u1"),
        "swapped": wild(20, 9).astype(">f4"),
        "points": points,
        "many": random.integers(0, 9, (2500, 80), "u1"),
        "some": coarse(60, 6),
        "few": coarse(2, 6).astype("f8"),
        "pixels": random.integers(0, 3, (300, 6), "u1"),
        "offsets": np.array([2, 2, 3, 900, 900, 901, 950, 950]),
        "gaps": np.array([5, 5, 5]),
        "times": random.integers(17 * 10**17, 17 * 10**17 + 10**5, (4000, 3)),
        "species": random.integers(0, 3, 4000),
        "shops": random.zipf(1.5, 4000) % 90,
        "labels": random.integers(0, 40, 150),
        "weights": random.random(4000),
        "blobs": random.normal(size=(900, 9)).astype("f4") + random.integers(0, 4, (900, 1), "i1"),
        "start": wild(4, 6).clip(-2, 2),
        "sets": random.integers(0, 9, 700),
        "kinds": random.integers(0, 3, 700),
        "allowed": random.random(700) < 0.3,
        "least": random.random(700),
        "some_sets": random.integers(0, 9, 60),
        "some_least": random.random(60),
    }
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    rows = np.column_stack([np.full(200, 6, "i4").view("f4"), coarse(200, 6)])
    rows.tofile(folder / "rows.fvecs")
    scipy.io.mmwrite(folder / "sparse.mtx", scipy.sparse.coo_matrix(coarse(150, 6).clip(0)))


def reduction_lines():
    plain = ["wide.npy", "tall.npy", "fortran.npy", "holes.npy", "holes.npy --skip-nan"]
    overs = ["", "--per row", "--per column", "--block 333", "--offsets offsets.npy"]
    for name, file, over in itertools.product(REDUCTIONS, plain, overs):
        yield f"{name} {file} {over}"
    others = ["line.npy", "two.npy", "none.npy", "half.npy", "bytes.npy", "bytes.npy -T"]
    others += ["swapped.npy", "rows.fvecs", "sparse.mtx", "tall.npy --dtype f32"]
    for name, file, over in itertools.product(["std", "argmax"], others, overs[:4]):
        yield f"{name} {file} {over}"
    for name, over in itertools.product(["sum", "std", "norm", "argmin", "argmax"], overs[:4:2]):
        yield f"{name} times.npy {over}"
    yield "var tall.npy --per column --ddof 3"
    yield "sum tall.npy --per row --memory 100K"
    yield "mean wide.npy --offsets gaps.npy"
    yield "argmin points.npy --per column --mask"
    yield "norm pixels.npy --per row --tfidf"


def keyed_lines():
    for name, keys in itertools.product(REDUCTIONS, ["species.npy", "shops.npy"]):
        yield f"{name} holes.npy --by {keys} --skip-nan"
    for keys in ["species.npy", "shops.npy"]:
        yield f"var times.npy --by {keys} --ddof 1"
        yield f"max times.npy --by {keys} --result-type i64"
        yield f"mean holes.npy --by {keys} --result-type f16"
        yield f"mean holes.npy --by {keys} --weights weights.npy"
    yield "sum sparse.mtx --by labels.npy"
    yield "mean times.npy --per column --weights weights.npy"
    yield "sum bytes.npy --per row --result-type f16"
    yield "sum bytes.npy --result-type i64"
    yield "norm tall.npy --result-type f32"


def kmeans_lines():
    for options in ["-k 1", "-k 5", "-k 40 --seed 3 --max-iter 4", "-k 3 --max-iter 0"]:
        yield f"kmeans blobs.npy {options}"
    for file in ["pixels.npy", "sparse.mtx", "rows.fvecs"]:
        yield f"kmeans {file} -k 4 --init start.npy"
    yield "kmeans few.npy -k 2"
    yield "kmeans fortran.npy -k 30 --memory 1M"


def search_lines():
    operands = ["points.npy", "some.npy points.npy", "points.npy some.npy", "few.npy", "sparse.mtx"]
    operands += ["sparse.mtx points.npy", "rows.fvecs sparse.mtx", "pixels.npy", "fortran.npy"]
    for files, (metric, cutoff) in zip(operands * 2, itertools.cycle(METRICS.items())):
        yield f"pairs {files} --metric {metric} --cutoff {cutoff}"
        yield f"nearest {files} --metric {metric} -k 5"
    yield "pairs points.npy --cutoff 0.95 --groups"
    yield "pairs points.npy --cutoff 0 --memory 2M"
    yield "pairs points.npy some.npy --cutoff -1 --memory 2M"
    yield "pairs many.npy --metric sqeuclidean --cutoff 700 --memory 4M"
    yield "pairs many.npy --dtype f32 --cutoff 0.77 --memory 3M"
    yield "pairs none.npy --cutoff 0"
    yield "pairs sparse.mtx --tfidf --cutoff 0.9"
    yield "nearest points.npy -k 90 --cutoff 0.5 --memory 2M"
    yield "nearest some.npy -k 1000"
    yield "nearest pixels.npy -k 3 --rows 299,0,7-9,0"
    yield "nearest pixels.npy few.npy -k 3 --rows 299,0,7-9,0"
    yield "paired some.npy some.npy"
    yield "pairs some.npy"


def filtered_lines():
    alone = "points.npy --within sets.npy --across kinds.npy --allow allowed.npy"
    by_base = "some.npy points.npy --within some_sets.npy --within-b sets.npy --allow allowed.npy"
    by_queries = "points.npy some.npy --across sets.npy --across-b some_sets.npy"
    for operands, least in (alone, "least"), (by_base, "some_least"), (by_queries, "least"):
        yield f"nearest {operands} -k 4"
        yield f"nearest {operands} -k 4 --cutoffs {least}.npy --rows 59,0,7-9"
        yield f"pairs {operands} --cutoffs {least}.npy --memory 2M"
    yield f"pairs {alone} --cutoff 0.8 --groups"


@pytest.fixture(scope="module")
def expected(build, tmp_path_factory):
    """The folder of inputs, and what one process prints for each command line."""
    folder = tmp_path_factory.mktemp("mpi")
    write_inputs(folder)
    lines = [*reduction_lines(), *keyed_lines(), *kmeans_lines(), *search_lines()]
    lines += filtered_lines()
    options = {"cwd": folder, "capture_output": True, "check": True}
    return folder, {
        line: subprocess.run([build / "rowfold", *line.split()], **options).stdout for line in lines
    }


@pytest.fixture
def compare(build, mpirun, expected, tmp_path):
    """Runs every `step`th line on groups of ranks, each given as (count, device)."""
    folder, printed = expected

    def run(*groups, step=1, env=None):
        lines = list(printed)[::step]
        for file in folder.iterdir():
            (tmp_path / file.name).symlink_to(file)
        script = "".join(f"{line} -o {n}.csv --quiet\n" for n, line in enumerate(lines))
        (tmp_path / "lines").write_text(script)
        batch = (build / "mpi_batch", "lines", "--device")
        mpirun(*[(count, *batch, device) for count, device in groups], env=env)
        written = [(tmp_path / f"{n}.csv").read_bytes() for n in range(len(lines))]
        assert [
            line for line, got in zip(lines, written, strict=True) if got != printed[line]
        ] == []

    return run


@pytest.mark.parametrize("ranks", [1, 2, 3, 7])
def test_ranks(compare, ranks):
    compare((ranks, "cpu"))


@pytest.mark.gpu
def test_gpu_and_cpu_ranks(compare):
    compare((1, "cpu"), (2, "cuda"), (1, "cpu"))


def test_simulated_gpu_and_cpu_ranks(compare, build):
    if not (build / "simulator/libcuda.so.1").exists():
        pytest.skip("no simulator")
    simulator = {"LD_LIBRARY_PATH": str(build / "simulator")}
    compare((1, "cuda"), (2, "cpu"), step=11, env=simulator)


@pytest.mark.parametrize("ranks", [1, 2, 3, 7])
def test_library(build, mpirun, ranks):
    mpirun((ranks, build / "mpi_library_test"))
