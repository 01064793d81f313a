"""--check: honest loops are never wrong, and a lost term is never rounding."""

import json

import numpy as np
import plain
import pytest
import scipy.sparse
from driving import METRICS, counts, f32, f64, normal

FORMULAS = ["sum", "mean", "var", "std", "norm"]
RAMP = np.arange(1 << 18, dtype=f32)
BLOCK_SUMS = "sum", RAMP, "--block", 512

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def after(x, steps):
    """The float `steps` places further from zero."""
    return (x.view(f"i{x.itemsize}") + steps).view(x.dtype)


# ---- The report ----


def test_a_plain_loop_is_rounding_and_the_report_says_where(anywhere):
    right = RAMP.reshape(-1, 512).sum(1, f64).astype(f32)
    assert anywhere.verdict(right, *BLOCK_SUMS) == "identical"
    right[65] = 17170172
    report = anywhere(*BLOCK_SUMS, "--check", right).stdout
    facts = "511 of 512", "2 units in the last place", "entry 65", "17170172, expected 17170176"
    assert all(fact in report for fact in (*facts, "likely error:", "\nrounding: "))


def test_the_manual_shows_a_real_report(rowfold, root):
    report = rowfold(*BLOCK_SUMS, "--check", plain.forward(RAMP.reshape(-1, 512))).stdout
    assert f"--check-raw f32\n{report}```" in (root / "docs/checking.md").read_text()


def test_wrong_names_the_first_entry_and_not_the_worst(rowfold):
    found = np.tile(np.arange(5.0), (20_000, 1))
    found[7000, 2], found[19_000, 1] = 2.5, 1e9
    lines = rowfold("fill", "--shape", "20000x5", "--check", found, status=3).stdout.splitlines()
    assert "(row 19000, column 1)" in lines[1]
    assert lines[-1].startswith("wrong: entry 35002 (row 7000, column 2) is 2.5, expected 2")


def test_all_zeros_is_always_mentioned(rowfold):
    for x, found, status in (
        (RAMP, np.zeros(512), 3),
        (RAMP, np.zeros(9), 3),
        (RAMP * 0, np.zeros(512), 0),
    ):
        report = rowfold("sum", x, "--block", 512, "--check", found, status=status).stdout
        assert "all zeros" in report
    assert "all zeros" not in rowfold("sum", b"1,2", "--check", b"3").stdout


def test_a_different_number_of_entries_is_wrong(rowfold):
    report = rowfold(*BLOCK_SUMS, "--check", np.ones(511), status=3).stdout
    assert report == "wrong: it has 511 entries, and the result has 512\n"


def test_the_file_may_be_raw_text_or_sparse(rowfold):
    x = np.array([[0.1, 0], [0.2, 0.3]], f32)
    assert rowfold.verdict(x.tobytes(), "convert", x, "--check-raw", "f32") == "identical"
    assert rowfold.verdict(b"0.1 -0 0.2 0.3", "convert", x) == "identical"
    assert rowfold.verdict(scipy.sparse.coo_matrix(x.astype(f64)), "convert", x) == "identical"
    assert (
        rowfold.verdict(b"3\n7\n", "sum", b"1,2\n1,2\n3,4", "--header", "--per", "row")
        == "identical"
    )


def test_plain_binary_is_pointed_to_its_flag(rowfold):
    assert "--check-raw" in rowfold("sum", b"1", "--check", bytes(range(8)), status=1).stderr


def test_the_precision_is_that_of_the_file_or_the_options(rowfold):
    x, narrow = normal((9, 50), f64), np.float16
    job = "sum", x, "--per", "row"
    found = plain.forward(x.astype(f32))
    assert rowfold.verdict(found, *job) == "rounding"
    assert rowfold.verdict(found.astype(f64), *job) == "wrong"
    assert rowfold.verdict(found.astype(f64), *job, "--dtype", "f32") == "rounding"
    raw = found.astype(narrow).tobytes()
    assert rowfold.verdict(raw, *job, "--check-raw", "f16") == "identical"
    found = plain.forward(x.astype(narrow)).astype(f32)
    assert rowfold.verdict(found, *job) == "wrong"
    assert rowfold.verdict(found, *job, "--accumulate", "f16") != "wrong"
    found = x.astype(narrow).astype(f32) @ x.T.astype(narrow).astype(f32)
    assert rowfold.verdict(found, "matmul", x, x.T) == "wrong"
    assert rowfold.verdict(found, "matmul", x, x.T, "--products", "tf32") == "rounding"


def test_a_tree_is_held_to_less(rowfold):
    x = 1.5 + normal(1 << 16) / 8
    found = np.array(x.sum(dtype=f64) + 3.3, f32)
    assert rowfold.verdict(found, "sum", x) == "inconclusive"
    assert rowfold.verdict(found, "sum", x, "--order", "tree") == "wrong"


def test_json(rowfold):
    found = np.array([3, np.nan, 11])
    done = rowfold("sum", b"1,2\n3,4\n5,6", "--per", "row", "--check", found, "--json", status=3)
    report = json.loads(done.stdout)
    assert (report["verdict"], report["cause"], report["equal"]) == ("wrong", "NaN", 2)
    assert [report["first"][key] for key in ("entry", "expected", "found")] == [1, 7, "nan"]
    assert report["text"].splitlines()[-1].startswith("wrong: entry 1")


def test_the_map_shows_one_wrong_entry_among_many(rowfold, tmp_path):
    image = pytest.importorskip("matplotlib.image")
    found = np.tile(np.arange(2400, dtype=f32), (100, 1))
    found[70, 1001] = 0
    rowfold("fill", "--shape", "100x2400", "--check", found, "--check-map", "map.png", status=3)
    green = image.imread(tmp_path / "map.png")[..., 1]
    assert np.argwhere(green > 0.5).tolist() == [[70, 500]]


def test_keys_weights_prefix_sums_and_products(anywhere):
    x, keys = normal((6, 40)), b"b\na\nb\nb\na\nc\n"
    by_key = np.array([x[[0, 2, 3]].sum(0), x[[1, 4]].sum(0), x[5]])
    (anywhere.folder / "keys.txt").write_bytes(keys)
    for right, *job in (
        (by_key, "sum", x, "--by", "keys.txt"),
        (x @ abs(x[0]) / abs(x[0]).sum(), "mean", x, "--per", "row", "--weights", abs(x[0])),
        (x.cumsum(0), "cumsum", x, "--per", "column"),
        (x @ x.T, "matmul", x, x.T),
    ):
        assert anywhere.verdict(right, *job) == "rounding"
        assert anywhere.verdict(right[::-1], *job) == "wrong"


def test_neighbours_and_matches(anywhere):
    x = normal((30, 8))
    dots = x @ x.T
    ranked = np.argsort(-dots + 1e9 * np.eye(30))
    job = "nearest", x, "--metric", "dot", "-k", 3
    assert anywhere.verdict(ranked[:, :3], *job) == "identical"
    assert anywhere.verdict(ranked[4:6, :3], *job, "--rows", "4-5") == "identical"
    assert (
        "recall:            0.666667" in anywhere(*job, "--check", ranked[:, 1:4], status=3).stdout
    )
    job = "pairs", x, "--metric", "dot", "--cutoff", 2
    kept = scipy.sparse.coo_matrix(np.triu(dots, 1) * (dots >= 2))
    assert anywhere.verdict(anywhere(*job).stdout.encode(), *job) == "identical"
    assert anywhere.verdict(kept, *job) == "rounding"
    assert anywhere.verdict(np.c_[kept.row, kept.col][::-1], *job) == "identical"
    assert anywhere.verdict(np.c_[kept.row, kept.col][1:], *job) == "wrong"
    assert anywhere.verdict(b"i,j,value\n", *job) == "wrong"


# ---- Honest loops ----


@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize("name", FORMULAS)
def test_honest_reductions_are_never_wrong(rowfold, name, dtype):
    for width in 2, 7, 1000:
        x = plain.samples(dtype, (8, width), width)
        found = np.concatenate([plain.reduction(name, x, add) for add in plain.ORDERS])
        job = name, np.tile(x, (len(plain.ORDERS), 1)), "--per", "row"
        assert rowfold.verdict(found, *job) != "wrong"


@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize("name", METRICS)
def test_honest_metrics_are_never_wrong(rowfold, name, dtype):
    for width in 1, 7, 300:
        a, b = (plain.samples(dtype, (2, width), seed) for seed in (1, 2))
        for add in plain.ORDERS:
            found = plain.metric(name, a[:, None], b[None], add)
            assert rowfold.verdict(found, "pairs", a, b, "--metric", name) != "wrong"


@pytest.mark.parametrize("name", FORMULAS + METRICS)
def test_ordinary_data_gets_a_clear_rounding(anywhere, name):
    a, b = normal((50, 400), seed=1), normal((50, 400), seed=2)
    if name in FORMULAS:
        verdict = anywhere.verdict(plain.reduction(name, a), name, a.T, "--per", "column")
    else:
        verdict = anywhere.verdict(
            plain.metric(name, a, b[:1]), "paired", a, b[:1], "--metric", name
        )
    assert verdict == "rounding"


def test_cosine_distances_and_counts_are_judged(rowfold):
    x = (counts((20, 64), 0.4) * np.linspace(1, 9, 64)).astype(f32)
    unit, bits = x / np.linalg.norm(x, axis=1, keepdims=True), (x != 0).astype(f32)
    common = bits @ bits.T
    either = bits.sum(1) + bits.sum(1, keepdims=True) - common
    packed = np.packbits(x != 0, 1)
    for rows, options, found, verdict in [
        (x, ["cosine_distance"], 1 - unit @ unit.T, "rounding"),
        (x, ["jaccard"], 1 - common / either, "rounding"),
        (x, ["hamming"], (x[:, None] != x).sum(2).astype(f32), "identical"),
        (packed, ["hamming", "--packed"], (either - common).astype(f64), "identical"),
    ]:
        job = "pairs", rows, "--metric", *options
        assert rowfold.verdict(found, *job) == verdict
        found[3, 5] += 1 if "hamming" in options else 1 / 64
        assert rowfold.verdict(found, *job) == "wrong"


def test_scaling_rows_first_and_blas_are_rounding(rowfold):
    x = (counts((120, 500), 0.1) * np.linspace(1, 9, 500)).astype(f32)
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    for stored in x, scipy.sparse.coo_matrix(x.astype(f64)):
        job = "pairs", stored, "--dtype", "f32", "--memory", "1M"
        assert rowfold.verdict(unit @ unit.T, *job) == "rounding"


@pytest.mark.parametrize("name", FORMULAS)
def test_sparse_storage_and_skipped_nan_have_the_same_bounds(rowfold, name):
    x = counts((30, 200), 0.3) * 0.1
    x[3, 5] = np.nan
    for flags in ["--per", "column"], ["--block", 333], ["--offsets", b"7 7 450 3001"]:
        job = *flags, "--skip-nan"
        found = rowfold.array(name, x, *job) * 1.0001
        dense, sparse = (
            rowfold(name, stored, *job, "--check", found, status=3).stdout
            for stored in (x, scipy.sparse.coo_matrix(x))
        )
        assert dense == sparse


def test_a_plain_fill_and_plain_weights_are_rounding(rowfold):
    rows, cols = np.indices((9, 50), f32)
    job = "fill", "--shape", "9x50", "--start", 0.3, "--step", 0.1, "--row-step", -0.7
    found = f32(0.3) + cols * f32(0.1) - rows * f32(0.7)
    assert rowfold.verdict(found, *job, "--dtype", "f32") == "rounding"
    x = counts((50, 40), 0.3).astype(f32)
    found = x * (1 + np.log(f32(51) / (1 + (x != 0).sum(0, f32))))
    assert rowfold.verdict(found, "convert", x, "--tfidf") == "rounding"


# ---- Bugs ----


@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize("width", [3, 500, 50_000])
@pytest.mark.parametrize("name", FORMULAS + METRICS)
def test_a_lost_term_is_never_rounding(rowfold, name, width, dtype):
    a = 1 + normal((1, width), dtype) / 100
    a[:, 1::2] *= -1 if name in ("var", "std") else 1
    b = -a / 3

    def lossy(terms):
        return terms[..., :-1].sum(-1, f64).astype(dtype)

    if name == "cosine":
        found, job = lossy(a * b) / np.linalg.norm(a) / np.linalg.norm(b), ("paired", a, b)
    elif name in METRICS:
        found, job = plain.metric(name, a, b, lossy), ("paired", a, b)
    else:
        found, job = plain.reduction(name, a, lossy), (name, a)
    verdict = rowfold.verdict(found, *job, *["--metric", name] * (name in METRICS))
    assert verdict == ("inconclusive" if (width, dtype) == (50_000, f32) else "wrong")


@pytest.mark.parametrize("dtype", [f32, f64])
def test_a_maximum_is_allowed_one_rounding(anywhere, dtype):
    a, b = normal((50, 400), dtype, seed=1), normal((50, 400), dtype, seed=2)
    job, gaps = ("paired", a, b, "--metric", "chebyshev"), np.sort(np.abs(a - b))
    assert anywhere.verdict(gaps[:, -1], *job) == "identical"
    assert anywhere.verdict(np.nextafter(gaps[:, -1], 0), *job) == "rounding"
    assert anywhere.verdict(gaps[:, -1] * (1 + 4 * np.finfo(dtype).eps), *job) == "wrong"
    assert anywhere.verdict(gaps[:, -2], *job) == "wrong"


def test_the_suggested_test_settles_what_was_inconclusive(rowfold):
    near = np.array([RAMP.sum(dtype=f64) + 1.234e6], f32)
    last = rowfold("sum", RAMP, "--check", near, status=4).stdout.splitlines()[-1]
    assert last.startswith("inconclusive")
    assert "small whole numbers" in last
    ones = np.ones(1 << 22, f32)
    assert rowfold.verdict(np.array([ones.size - 1], f32), "sum", ones) == "wrong"


@pytest.mark.parametrize("name", FORMULAS + METRICS)
def test_the_likely_error_grows_as_the_root_and_decides(rowfold, name):
    """For n terms of one sign, 6 u sqrt(V) is 3.5 sqrt(n) u times their sum, and drift adds about
    as much. The worst case is 64 sqrt(n) u here."""
    x = 1.5 + normal(4096) / 8
    job = ("paired", x, x / 3, "--metric", name) if name in METRICS else (name, x)
    right = rowfold.array(*job).astype(f64)
    report = json.loads(rowfold(*job, "--check", np.array(right * 3), "--json", status=3).stdout)
    likely = report["first"]["likely_error"]
    assert 1.7 <= likely / right / 2.0**-24 / 64 <= 12
    for side in -1, 1:
        assert rowfold.verdict(np.array(right + side * 0.98 * likely), *job) == "rounding"
        assert rowfold.verdict(np.array(right + side * 1.02 * likely), *job) == "wrong"


def test_four_units_in_the_last_place_are_rounding_whatever_the_terms(rowfold):
    x = np.full(1 << 22, 1.5, f32)
    total = np.array([1.5 * x.size], f32)
    assert rowfold.verdict(after(total, 4), "sum", x) == "rounding"
    assert rowfold.verdict(after(total, 5), "sum", x) == "inconclusive"


def test_shortcuts_that_cancel_are_wrong(rowfold):
    x = normal((20, 100)) + 1000
    one_pass = (x * x).mean(1) - x.mean(1) ** 2
    assert rowfold.verdict(one_pass, "var", x, "--per", "row") == "wrong"
    expanded = (x * x).sum(1)[:, None] + (x * x).sum(1) - 2 * x @ x.T
    assert rowfold.verdict(expanded, "pairs", x, "--metric", "sqeuclidean") == "wrong"


@pytest.mark.parametrize(
    ("x", "found", "verdict"),
    [
        ([1, np.nan], -np.nan, "identical"),
        ([1, -1], -0.0, "identical"),
        ([1, np.nan], 1, "wrong"),
        ([1, 2], np.nan, "wrong"),
        ([1, 2], np.inf, "wrong"),
        ([1, np.inf], -np.inf, "wrong"),
        ([3e38, 3e38, 3e38], 3e38, "wrong"),
        ([3e38, 3e38, -3e38], np.inf, "inconclusive"),
    ],
)
def test_values_that_are_not_finite(rowfold, x, found, verdict):
    assert rowfold.verdict(np.array(found, f32), "sum", np.array(x, f32)) == verdict


def test_copies_are_allowed_no_error(rowfold):
    x = normal((4, 5))
    mask = x * (x == x.max())
    for right, *job in (
        (x.max(1), "max", x, "--per", "row"),
        (x, "convert", x),
        (mask, "argmax", x, "--mask"),
    ):
        assert rowfold.verdict(right, *job) == "identical"
        assert rowfold.verdict(after(right, 1), *job) == "wrong"


def test_a_cutoff_and_a_diagonal(rowfold):
    x = np.array([[1, 2], [2, 1], [-1, 1]], f32)
    job = "pairs", x, "--dense", "--diagonal", 7, "--cutoff"

    def matrix(value, diagonal=7):
        return np.array([[diagonal, value, 0], [value, 7, 0], [0, 0, 7]], f32)

    above = after(np.array(0.8, f32), 1)
    assert rowfold.verdict(matrix(0.8), *job, 0.8) == "identical"
    assert rowfold.verdict(matrix(0.8, diagonal=1), *job, 0.8) == "wrong"
    assert rowfold.verdict(matrix(above), *job, 0.8) == "rounding"
    assert rowfold.verdict(matrix(0), *job, 0.8) == "inconclusive"
    assert rowfold.verdict(matrix(above), *job, float(above)) == "inconclusive"
    assert rowfold.verdict(matrix(0.8), *job, float(above)) == "wrong"
    assert rowfold.verdict(matrix(0), *job, 0.79) == "wrong"


def test_an_overflow_may_hide_behind_a_cutoff(rowfold):
    """A plain loop squares 1e20 and gets infinity, which fails the cut-off and becomes 0."""
    zero = np.zeros((1, 1), f32)
    job = zero, "--metric", "euclidean", "--dense", "--cutoff", 1e30
    assert rowfold.verdict(zero, "pairs", zero + f32(1e20), *job) == "inconclusive"
    assert rowfold.verdict(zero, "pairs", zero + f32(1e10), *job) == "wrong"


def test_a_zero_that_passes_the_cutoff_is_not_said_to_cross_it(rowfold):
    x = np.tile(np.array([[0.1, -0.1]], f32), 60_000)
    job = "pairs", x, np.ones_like(x), "--metric", "dot", "--dense", "--cutoff", -1
    verdict = rowfold(*job, "--check", np.full((1, 1), 0.0765, f32), status=4).stdout.splitlines()[
        -1
    ]
    assert verdict.startswith("inconclusive")
    assert "cut-off" not in verdict


# ---- Indices ----


@pytest.mark.parametrize(
    ("indices", "verdict"),
    [
        ([1, 1], "identical"),
        ([4, 3], "rounding"),
        ([1, 0], "wrong"),
        ([6, 1], "wrong"),
        ([-1, 1], "wrong"),
        ([1], "wrong"),
    ],
)
def test_another_index_of_an_equal_value_is_rounding(anywhere, indices, verdict):
    x, found = np.array([[2, 3, 0, 3, 3], [1, 3, 1, 3, 1]], f32), np.array(indices, np.int32)
    assert anywhere.verdict(found, "argmax", x, "--per", "row") == verdict
    columns = "argmin", scipy.sparse.coo_matrix(-x.T), "--per", "column", "--check-raw", "i32"
    assert anywhere.verdict(found.tobytes(), *columns) == verdict


def test_the_index_of_a_whole_matrix_is_row_major(rowfold):
    x = np.array([[0, 1, 9], [3, 4, 5]], f32)
    assert rowfold.verdict(b"4", "argmax", x, "-T") == "identical"
    last = rowfold("argmax", x, "--check", b"4", status=3).stdout.splitlines()[-1]
    assert "index 4 (value 4), expected index 2 (value 9)" in last
