"""rowfold.testing.check: right kernels pass, and faults are caught and named."""

import numpy as np
import pytest
import scipy.sparse
from bits import METRICS

import rowfold
from rowfold.testing import assert_right, check

f16, f32, f64 = np.float16, np.float32, np.float64
RNG = np.random.default_rng(18)
X = RNG.standard_normal((40, 3000), f32)
A, B = RNG.standard_normal((70, 100), f32), RNG.standard_normal((100, 50), f32)
KEYS = RNG.integers(0, 7, len(X))

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=["numpy", pytest.param("torch", marks=pytest.mark.gpu)])
def checked(request):
    """`check`, with every array on the host or on a GPU."""
    if request.param == "numpy":
        return check
    torch = pytest.importorskip("torch")

    def moved(x):
        if isinstance(x, tuple):
            return tuple(map(moved, x))
        return torch.tensor(np.array(x)).cuda() if isinstance(x, np.ndarray | np.generic) else x

    return lambda *arguments, **keywords: check(*moved(arguments), **keywords)


def loop(x):
    return x.cumsum(-1, x.dtype)[..., -1]


def threads(x, count=256):
    """What each of so many threads that stride has added."""
    padded = np.pad(x, [(0, 0), (0, -x.shape[1] % count)])
    return padded.reshape(len(x), -1, count).cumsum(1, x.dtype)[:, -1]


def halving(sums):
    while sums.shape[1] > 1:
        sums = np.add(*np.split(sums, 2, 1))
    return sums[:, 0]


def tf32(x):
    return ((x.view("u4") + 0x1000) & 0xFFFFE000).view(f32)


def changed(x, place, value):
    x = x.copy()
    x[place] = value
    return x


def scattered(x, keys):
    sums = np.zeros((7, *x.shape[1:]), x.dtype)
    np.add.at(sums, keys, x)
    return sums


# ---- Right kernels ----


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (loop, "a left-to-right f32 loop"),
        (lambda x: loop(x[:, ::-1]), "a right-to-left f32 loop"),
        (lambda x: x.sum(1), "NumPy's pairwise"),
        (lambda x: halving(threads(x)), "256 striding threads, joined by a halving tree"),
    ],
)
def test_the_order_is_named(checked, kernel, words):
    report = checked(kernel(X), rowfold.sum, X, axis=1)
    assert (report.verdict, report.cause) == ("rounding", "order")
    assert words in report.explanation
    assert 0 < report.missable < 0.1


DATA = {
    "uniform": lambda n: RNG.random((3, n), f32),
    "normal": lambda n: RNG.standard_normal((3, n), f32),
    "constant": lambda n: np.full((3, n), 0.1, f32),
    "sorted": lambda n: np.sort(RNG.standard_normal((3, n), f32)),
    "alternating": lambda n: RNG.random((3, n), f32) * np.resize(f32([1, -1]), n),
}


@pytest.mark.parametrize("length", [1, 5, 1000, 300_000])
@pytest.mark.parametrize("kind", DATA)
def test_no_ordinary_order_is_wrong(checked, kind, length):
    x = DATA[kind](length)
    shuffled = RNG.permuted(x, axis=1)
    for found in loop(x), x.sum(1), loop(shuffled), loop(threads(x, 2)), halving(threads(x)):
        assert checked(found, rowfold.sum, x, axis=1).verdict != "wrong"
    assert checked(x.cumsum(1), rowfold.cumsum, x, axis=1)
    for name in "mean", "var", "std":
        assert checked(getattr(x, name)(1), getattr(rowfold, name), x, axis=1)


def test_the_precision_is_read_from_the_result(checked):
    wide = X.astype(f64) + 2.0**-30
    assert checked(loop(wide.astype(f32)), rowfold.sum, wide, axis=1).verdict == "rounding"
    assert checked(loop(X).astype(f64), rowfold.sum, wide, axis=1).verdict == "wrong"
    assert checked(loop(X).astype(f16), rowfold.sum, X, axis=1)
    assert checked(loop(X.astype(f16).astype(f32)).astype(f16), rowfold.sum, X, axis=1)
    narrow = halving(threads(X.astype(f16)))
    assert checked(narrow.astype(f32), rowfold.sum, X, axis=1).verdict == "wrong"
    assert checked(narrow, rowfold.sum, X, axis=1, accumulate="f16").verdict != "wrong"
    assert checked(tf32(A) @ tf32(B), rowfold.matmul, A, B, products="tf32").verdict == "rounding"


def test_every_way_of_reducing(checked):
    cube, weights = X.reshape(8, 50, 300), RNG.random(3000, f32)
    offsets = np.array([0, 0, 5, 7000, X.size])
    segments = f32([part.sum() for part in np.split(X.ravel(), offsets[1:-1])])
    for right, call, x, keywords in (
        (cube.sum((0, 2)), rowfold.sum, cube, {"axis": (0, 2)}),
        (cube.var(1, ddof=1, keepdims=True), rowfold.var, cube, {"axis": 1, "ddof": 1}),
        (cube.cumsum(1), rowfold.cumsum, cube, {"axis": 1}),
        (X.cumsum(0) - X, rowfold.cumsum, X, {"axis": 0, "exclusive": True, "accumulate": "f16"}),
        (X.sum(), rowfold.sum, X, {}),
        (segments, rowfold.sum, X, {"offsets": offsets}),
        (scattered(X, KEYS), rowfold.sum, X, {"by": KEYS}),
        (scattered(X, KEYS).T, rowfold.sum, X.T, {"by": KEYS, "axis": 1}),
        (X @ weights / weights.sum(), rowfold.mean, X, {"axis": 1, "weights": weights}),
        (np.linalg.norm(X, axis=0), rowfold.norm, X, {"axis": 0}),
        (X * np.equal(X, X.max()), rowfold.argmax, X, {"mask": True}),
    ):
        assert checked(right, call, x, **keywords), keywords
        assert checked(right * f32(1.5), call, x, **keywords).verdict == "wrong", keywords


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric(checked, metric):
    a, b = np.round(A, 1), np.round(B.T, 1)
    right = rowfold.pairs(a, b, metric)
    assert checked(right, rowfold.pairs, a, b, metric).verdict == "identical"
    assert checked(np.nextafter(right, 0), rowfold.pairs, a, b, metric).verdict == "rounding"
    short = rowfold.pairs(a[:, :-4], b[:, :-4], metric)
    assert checked(short, rowfold.pairs, a, b, metric).verdict == "wrong"


def test_a_plain_correlation_is_rounding(checked):
    rows = A + 3 - (A + 3).mean(1, keepdims=True)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    assert checked(rows @ rows.T, rowfold.pairs, A + 3, metric="pearson").verdict == "rounding"


def test_batches_of_products_and_sparse_operands(checked):
    a = A.reshape(7, 10, 100)
    assert checked(a @ B, rowfold.matmul, a, B)
    assert checked(np.roll(a @ B, 1, 0), rowfold.matmul, a, B).verdict == "wrong"
    sparse = scipy.sparse.csr_matrix(B * (B > 1))
    assert check(A @ sparse, rowfold.matmul, A, sparse)
    assert check(A[:, 1:] @ sparse[1:], rowfold.matmul, A, sparse).verdict == "wrong"


# ---- Faults ----

SUMS, PRODUCT, DOTS = X.sum(1), A @ B, A @ A.T
FAR = X + 1000
ROW_FAULTS = [
    (X[:, :-1].sum(1), "lost terms", "the last element of each row is missing"),
    (X[:, 1:].sum(1), "lost terms", "the first element of each row is missing"),
    (X[:, :1024].sum(1), "lost terms", "after the first 1024"),
    (SUMS - X[:, 77], "lost terms", "element 77 of each row is missing"),
    (threads(X)[:, :32].sum(1), "lost terms", "of 256 that stride"),
    (
        SUMS + X[:, :32].sum(1),
        "doubled terms",
        "the first 32 elements of each row are counted twice",
    ),
    (SUMS + np.roll(X[:, 0], -1), "shifted terms", "takes in the first element of the next"),
    (np.roll(SUMS, 1), "shifted entries", "rows are shifted by one"),
    (changed(SUMS, slice(32, None), 0), "unwritten", "right up to row 31"),
    (changed(SUMS, 3, np.nan), "NaN", "there is NaN in entry 3"),
    (SUMS * 0, "unwritten", "all zeros"),
    (-SUMS, "sign", "the sign is flipped"),
    (X.mean(1), "divisor", "divided by the count"),
    (SUMS + 5, "offset", "off by a constant"),
    (halving(threads(X.astype(f16))).astype(f32), "narrow sums", "as if summed in f16"),
    (X.astype(f16).sum(1, f32), "narrow products", "first rounded to f16"),
]
FAULTS = [
    *[(found, rowfold.sum, (X, 1), *rest) for found, *rest in ROW_FAULTS],
    (X.var(1, ddof=1), rowfold.var, (X, 1), "divisor", "n - 1"),
    ((FAR * FAR).mean(1) - FAR.mean(1) ** 2, rowfold.var, (FAR, 1), "cancellation", "one-pass"),
    ((-abs(X)).max(1, initial=0), rowfold.max, (-abs(X), 1), "initial value", "starts at 0"),
    (X.argmax(1) % 256, rowfold.argmax, (X, 1), "shifted indices", "a block of 256"),
    (X[:, :2048].argmax(1), rowfold.argmax, (X, 1), "lost terms", "whole block of 1024"),
    (X.cumsum(1) - X, rowfold.cumsum, (X, 1), "lost terms", "exclusive"),
    (X.reshape(-1, 500).cumsum(1), rowfold.cumsum, (X.reshape(-1, 500), 0), "", ""),
    (tf32(A) @ tf32(B), rowfold.matmul, (A, B), "narrow products", "as if multiplied in TF32"),
    (A[:, :96] @ B[:96], rowfold.matmul, (A, B), "lost terms", "missing"),
    (PRODUCT.T.ravel(), rowfold.matmul, (A, B), "transposed", "transposed"),
    (
        changed(PRODUCT, np.s_[64:, 32:], 0),
        rowfold.matmul,
        (A, B),
        "unwritten",
        "rows 64 to 69, columns 32 to 49",
    ),
    (np.triu(DOTS), rowfold.pairs, (A, None, "dot"), "triangle", "only one triangle"),
    (
        (FAR * FAR).sum(1)[:, None] + (FAR * FAR).sum(1) - 2 * FAR @ FAR.T,
        rowfold.pairs,
        (FAR, None, "sqeuclidean"),
        "cancellation",
        "dot products",
    ),
    (((X - X[::-1]) ** 2).sum(1), rowfold.paired, (X, X[::-1], "euclidean"), "formula", "root"),
    (np.tile(np.arange(9.0), (5, 1)) % 4, rowfold.fill, ((5, 9),), "repeated entries", "first 4"),
]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault[-1])
def test_a_fault_is_named(checked, fault):
    found, call, arguments, cause, words = fault
    report = checked(found, call, *arguments)
    assert (report.verdict, report.cause) == ("wrong", cause), report
    assert words in report.explanation


def test_noise_is_given_no_cause(checked):
    for found in SUMS + RNG.standard_normal(len(X), f32), RNG.permutation(SUMS):
        report = checked(found, rowfold.sum, X, axis=1)
        assert (report.verdict, report.explanation) == ("wrong", "")


def test_a_fault_that_reproduces_the_result_overrules_the_likely_error(checked):
    x = np.random.default_rng(0).random((8, 1 << 18), f32)
    assert checked(x.sum(1) + 0.4, rowfold.sum, x, axis=1).verdict != "rounding"
    report = checked(x[:, 32:].sum(1), rowfold.sum, x, axis=1)
    assert report.verdict == "wrong"
    assert "the first 32 elements" in report.explanation


@pytest.mark.parametrize("kind", ["uniform", "sorted", "constant"])
def test_the_drift_of_tensor_cores_is_no_fault(checked, kind):
    """They cut each partial sum toward zero, so every entry is short by about as much."""
    a, b = (np.vstack([DATA[kind](30_000) for _ in range(2)]) for _ in range(2))
    steps = (tf32(a)[:, None].astype(f64) * tf32(b)).reshape(6, 6, -1, 8).sum(-1)
    sums = np.zeros((6, 6))
    for step in np.moveaxis(steps, -1, 0):
        sums = ((sums + step).view("u8") >> 29 << 29).view(f64)
    assert checked(sums.astype(f32), rowfold.matmul, a, b.T, products="tf32").verdict != "wrong"


def test_parts_of_the_depth_that_are_rounded_to_the_result_are_narrow_sums(checked):
    a, b = A.astype(f16), B.astype(f16)
    parts = [(a[:, k::4].astype(f32) @ b[k::4].astype(f32)).astype(f16) for k in range(4)]
    found = np.sum(parts, 0, f32).astype(f16)
    assert "as if summed in f16" in checked(found, rowfold.matmul, a, b).explanation
    assert checked(found, rowfold.matmul, a, b, accumulate="f16")


def test_marks_show_where(checked):
    found = changed(rowfold.matmul(A, B), np.s_[:2], 9e9)
    found[5, 5] = np.nextafter(found[5, 5], 0)
    marks = changed(np.zeros(found.shape), np.s_[:2], 2)
    marks[5, 5] = 1
    report = checked(found, rowfold.matmul, A, B, marks=True)
    assert report.marks.tolist() == marks.tolist()
    assert report.first[:3] == (0, rowfold.matmul(A, B)[0, 0], f32(9e9))


# ---- Lists ----


def test_neighbours(checked):
    base = np.vstack([B.T, B.T[:25]])
    indices, values = rowfold.nearest(A, base, 5)
    job = rowfold.nearest, A, base, 5
    assert checked((indices, values), *job).verdict == "identical"
    twins = np.where(indices < 25, indices + 50, indices % 50)
    for found in twins, (indices, np.nextafter(values, 0)):
        report = checked(found, *job)
        assert (report.verdict, report.recall) == ("rounding", 1)
    farthest = rowfold.nearest(-A, base, 1)[0][:, 0]
    report = checked(changed(indices, np.s_[:, 4], farthest), *job)
    assert (report.verdict, report.recall) == ("wrong", 0.8)
    assert "count from 1" in checked(indices + 1, *job).explanation
    assert "listed twice" in checked(changed(indices, (0, 1), indices[0, 0]), *job).text
    assert checked((indices, values * f32(1.01)), *job).verdict == "wrong"
    allow = np.arange(len(base)) != indices[0, 0]
    assert "left out by a filter" in checked(indices, *job, allow=allow).text


def test_matches_in_any_order(checked):
    i, j = np.nonzero(np.triu(DOTS >= 10, 1))
    order = RNG.permutation(len(i))
    found, job = (i[order], j[order], DOTS[i, j][order]), {"metric": "dot", "cutoff": 10}
    assert checked(found, rowfold.pairs, A, **job).verdict == "rounding"
    assert checked(found[:2], rowfold.pairs, A, **job).verdict == "identical"
    report = checked(tuple(column[1:] for column in found), rowfold.pairs, A, **job)
    assert (report.verdict, report.recall) == ("wrong", 1 - 1 / len(i))
    assert "i >= j" in checked(np.nonzero(DOTS >= 10), rowfold.pairs, A, **job).explanation
    edge = {"metric": "dot", "cutoff": rowfold.pairs(A, metric="dot", cutoff=10)[2].min()}
    inside = rowfold.pairs(A, metric="dot", cutoff=np.nextafter(edge["cutoff"], np.inf))
    assert checked(inside, rowfold.pairs, A, **edge).verdict == "rounding"


# ---- The interface ----


def test_a_result_of_another_shape_is_reported(checked):
    for found in PRODUCT.T, PRODUCT[1:], None:
        report = checked(found, rowfold.matmul, A, B)
        assert (report.verdict, report.cause) == ("wrong", "shape")
    assert "(50, 70), and the result has (70, 50)" in str(checked(PRODUCT.T, rowfold.matmul, A, B))
    assert checked(PRODUCT.ravel(), rowfold.matmul, A, B)


def test_assert_right_shows_the_report():
    assert_right(float(X.sum()), rowfold.sum, X)
    with pytest.raises(AssertionError, match="the sign is flipped\nwrong: entry 0"):
        assert_right(-SUMS, rowfold.sum, X, axis=1)


def test_bad_arguments_are_refused_and_leave_calls_working():
    for call, arguments, keywords, words in (
        (np.sum, (X,), {}, "give one of rowfold's"),
        (rowfold.kmeans, (X, 2), {}, "give one of rowfold's"),
        (rowfold.sum, (X,), {"order": "any"}, "order must be"),
        (rowfold.sum, (X,), {"products": "f32"}, "products must be"),
        (rowfold.sum, (X,), {"accumulate": "int8"}, "accumulate must be"),
        (rowfold.sum, (X, 2), {}, "out of bounds"),
        (rowfold.pairs, (A, rowfold.prepare(A)), {}, "in place of the base"),
    ):
        with pytest.raises((ValueError, TypeError), match=words):
            check(SUMS, call, *arguments, **keywords)
    assert rowfold.sum([1, 2]) == 3


@pytest.mark.frameworks
@pytest.mark.parametrize(
    "library", ["torch", "jax.numpy", pytest.param("cupy", marks=pytest.mark.gpu)]
)
def test_other_libraries_and_a_mixture(library):
    xp = pytest.importorskip(library)
    x = xp.asarray(X)
    for given in x, X:
        assert check(x.sum(1), rowfold.sum, given, axis=1)
        assert not check(x[:, 1:].sum(1), rowfold.sum, given, axis=1)
    assert check(SUMS, rowfold.sum, x, axis=1)


@pytest.mark.frameworks
def test_tensors_that_record_gradients_in_bf16():
    torch = pytest.importorskip("torch")
    a, b = (torch.tensor(x).bfloat16().requires_grad_() for x in (A, B))
    assert check(a @ b, rowfold.matmul, a, b)
    assert not check(a[:, 1:] @ b[1:], rowfold.matmul, a, b)
