"""Right values as the command gives them: the five jobs, and faults known from other libraries."""

from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
from driving import METRICS, assert_bits, counts, f32, f64, normal

# ---- The five jobs ----


def test_block_sums(anywhere):
    ramp = np.arange(1 << 18, dtype=f32)
    sums = anywhere.array("sum", ramp, "--block", 512)
    assert sums[65] == 17170176
    assert_bits(sums, ramp.reshape(-1, 512).sum(1, f64).astype(f32))


def test_paired_rows_wider_than_a_block(anywhere):
    a, b = counts((9, 3000), 0.9, 1).astype(f32), counts((9, 3000), 0.9, 2).astype(f32)
    assert_bits(anywhere.array("paired", a, b), ((a - b) ** 2).sum(1))
    assert_bits(anywhere.array("paired", a[:1], b), ((a[:1] - b) ** 2).sum(1))
    assert_bits(anywhere.array("paired", a, b[0], "--metric", "dot"), a @ b[0])


def test_peak_and_its_mask(anywhere):
    grid = counts((101, 50), 0.9).astype(f32)
    grid[50, 25] = 1000
    assert anywhere.lines("argmax", grid) == ["index,row,column,value", "2525,50,25,1000"]
    assert_bits(anywhere.array("argmax", grid, "--mask"), grid * (grid == 1000))


def test_documents_with_a_diagonal(anywhere):
    terms = counts((200, 30), 0.1)
    dots = terms.T @ terms
    np.fill_diagonal(dots, 1)
    job = "pairs", scipy.sparse.coo_matrix(terms), "-T", "--metric", "dot", "--diagonal", 1
    assert_bits(anywhere.array(*job), dots)
    assert_bits(
        anywhere.array(*job, "--cutoff", 9, "--dense"),
        dots * ((dots >= 9) | np.eye(30, dtype=bool)),
    )


@pytest.mark.parametrize("rows", [200, 4000])
def test_fill(anywhere, rows):
    found = anywhere.array("fill", "--shape", f"{rows}x361", "--dtype", "f32")
    assert_bits(found, np.tile(np.arange(361, dtype=f32), (rows, 1)))


# ---- Reductions ----


def test_tall_columns_do_not_stall_at_two_to_the_24(anywhere):
    assert anywhere.lines("sum", np.ones((20_000_000, 1), np.float16), "--per", "column") == [
        "20000000"
    ]


def test_a_sum_just_beyond_a_tie(anywhere):
    total = anywhere.array("sum", np.array([1, 2**-24, 2**-60], f32))
    assert (total.shape, total.view(np.uint32)) == ((), 0x3F800001)


def test_argmax_takes_the_first_nan_or_the_first_peak(anywhere):
    assert anywhere.lines("argmax", np.array([0, np.nan]))[1] == "1,0,1,nan"
    assert anywhere.lines("argmax", np.array([0, np.nan]), "--skip-nan")[1] == "0,0,0,0"
    assert anywhere.lines("argmax", np.array([-np.inf]))[1] == "0,0,0,-inf"
    ties = np.array([[2, 3, 0, 3, 3], [1, 3, 1, 3, 1]], f32)
    assert anywhere.lines("argmax", ties, "--per", "row") == ["index,value", "1,3", "1,3"]


def test_an_index_beyond_32_bits(anywhere):
    last = scipy.sparse.coo_matrix(([1.0], ([65535], [65535])), (65536, 65536))
    assert anywhere.lines("argmax", last)[1] == "4294967295,65535,65535,1"


def test_empty_segments(anywhere):
    x, offsets = np.array([1, 2, 3, 4], f32), b"0,2,2,4"
    assert anywhere.lines("sum", x, "--offsets", offsets, "-T") == ["3", "0", "7"]
    assert anywhere.lines("mean", x, "--offsets", offsets) == ["1.5", "nan", "3.5"]
    assert anywhere.lines("argmin", x, "--offsets", offsets)[1:] == ["0,1", "-1,nan", "0,3"]


def test_nothing_to_reduce(anywhere):
    empty = np.zeros((0, 3), f32)
    assert anywhere.lines("norm", empty) == ["0"]
    assert anywhere.lines("argmax", empty)[1] == "-1,-1,-1,nan"
    assert anywhere.lines("argmax", empty, "--per", "row") == ["index,value"]
    assert anywhere.lines("max", empty, "--per", "column") == ["nan"] * 3
    assert anywhere.array("argmax", empty, "--mask").shape == (0, 3)


@pytest.mark.parametrize("name", ["sum", "std", "norm"])
def test_a_row_is_the_same_alone_and_in_a_batch(anywhere, name):
    x = normal((40, 777))
    assert_bits(anywhere.array(name, x[17]), anywhere.array(name, x, "--per", "row")[17, ...])


def test_ddof(anywhere):
    x = np.array([1.0, 2, 3, 4])
    found = [anywhere.lines("var", x, "--ddof", ddof)[0] for ddof in (0, 2, 4)]
    assert found == ["1.25", "2.5", "nan"]


@pytest.mark.parametrize(
    ("flags", "places"),
    [
        (["--per", "row"], [1, 3, 8]),
        (["--per", "column"], [1, 3, 8]),
        (["--block", 5], [3, 8]),
        (["--offsets", b"2 3 3 6"], [2, 3]),
    ],
)
def test_masks_keep_each_choice_in_its_place(anywhere, flags, places):
    x = np.array([[5, -0.0, 7], [-2, 9, 8], [6, 4, -3]], f32)
    mask = np.zeros(9, f32)
    mask[places] = x.flat[places]
    assert_bits(anywhere.array("argmin", x, "--mask", *flags), mask.reshape(3, 3))


# ---- Similarity ----


@pytest.mark.parametrize("queries", [1, 20_000])
def test_distances_far_from_the_origin(anywhere, queries):
    a, b = np.full((queries, 1), 512695, f32), np.array([[512804]], f32)
    found = anywhere.lines("nearest", a, b, "-k", 1, "--metric", "sqeuclidean")
    assert found[1:] == [f"{i},0,11881" for i in range(queries)]
    apart = np.array([[1e8], [1e8 + 1]])
    assert anywhere.lines("pairs", apart, "--metric", "sqeuclidean") == ["0,1", "1,0"]


def test_a_row_is_exactly_like_itself(anywhere):
    x = normal((30, 100)) + 1000
    cosines = anywhere.array("pairs", x)
    assert (cosines.diagonal() == 1).all()
    assert cosines.max() == 1
    assert not anywhere.array("pairs", x, "--metric", "euclidean").diagonal().any()


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize(("rows", "cutoff"), [(b"1,1,0\n1,0,1", 0.5), (b"1,2\n2,1", 0.8)])
def test_a_cosine_on_the_cutoff_passes(anywhere, rows, cutoff, dtype):
    found = anywhere.lines("pairs", rows, "--cutoff", cutoff, "--dtype", dtype)
    assert found == ["i,j,value", f"0,1,{cutoff}"]


def test_every_duplicate_is_found_at_cutoff_1(anywhere):
    documents = counts((40, 300), 0.2)
    twice = scipy.sparse.coo_matrix(np.vstack([documents, 3 * documents]))
    assert anywhere.lines("pairs", twice, "--cutoff", 1)[1:] == [
        f"{i},{i + 40},1" for i in range(40)
    ]


def test_ties_go_to_the_lower_index_and_any_k_is_allowed(anywhere):
    query, base = np.ones((1, 2), f32), np.ones((4, 2), f32)
    assert anywhere.lines("nearest", query, base, "-k3")[1:] == ["0,0,1", "0,1,1", "0,2,1"]
    assert len(anywhere.lines("nearest", query, base, "-k", 10**30)) == 5
    assert anywhere.lines("nearest", query, "-k", 3) == ["i,j,value"]


def test_groups_follow_chains(anywhere):
    points = np.array([[9], [0], [50], [2], [10], [1]], f32)
    job = "pairs", points, "--metric", "euclidean", "--groups", "--cutoff"
    assert anywhere.lines(*job, 1) == ["i,group", "0,0", "1,1", "3,1", "4,0", "5,1"]
    assert anywhere.lines(*job, 0.5) == ["i,group"]


@pytest.mark.parametrize("metric", METRICS)
def test_rows_that_are_not_finite_match_nothing_and_are_counted(anywhere, metric):
    x = np.array([[1, 2], [np.nan, 1], [1, 3], [2, np.inf]], f32)
    done = anywhere("nearest", x, "-k", 9, "--metric", metric, "--quiet")
    assert [line[:3] for line in done.stdout.splitlines()[1:]] == ["0,2", "2,0"]
    assert "2 rows hold NaN or infinity" in done.stderr
    done = anywhere("paired", x[:2], x[:1], "--metric", metric)
    assert done.stdout.splitlines()[1] == "nan"
    assert "1 row holds NaN or infinity (row 1)" in done.stderr


def test_empty_inputs_give_empty_results(anywhere):
    none, some = np.zeros((0, 3), f32), np.ones((2, 3), f32)
    assert anywhere.array("pairs", none, some).shape == (0, 2)
    assert anywhere.array("pairs", some, none).shape == (2, 0)
    assert anywhere.array("paired", none, some[:1]).shape == (0,)
    assert anywhere.array("fill", "--shape", "0x5").shape == (0, 5)
    assert anywhere.lines("pairs", none, "--cutoff", 0) == ["i,j,value"]
    assert anywhere.lines("nearest", some, none, "-k", 2) == ["i,j,value"]


def test_one_line_says_what_ran(anywhere, device):
    a, b = normal((3, 7)), normal((5, 7), f64)
    (line,) = anywhere("pairs", a, b, "--metric", "dot").stderr.splitlines()
    assert all(word in line for word in ("dot", "3 x 7", "5 x 7", "f64", device))
    assert anywhere("nearest", a, b, "-k", 1, "--quiet").stderr == ""


# ---- tf-idf ----


def weight(rows, holders):
    with localcontext() as context:
        context.prec = 60
        return float(1 + (Decimal(1 + rows) / (1 + holders)).ln())


def test_every_weight_is_the_nearest_double(rowfold):
    rows = 700
    stairs = np.tri(rows, rows + 1)
    found = rowfold.array("convert", stairs, "--tfidf")[-1, :-1]
    assert found.tolist() == [weight(rows, rows - column) for column in range(rows)]


def test_weights_come_from_b_after_transposing(rowfold):
    a, b = np.array([[1.0], [0]]), np.array([[1.0, 0, 0], [1, 1, 1]])
    for base in b, scipy.sparse.coo_matrix(b):
        found = rowfold.array("pairs", a, base, "-T", "--tfidf", "--metric", "dot")
        assert found.tolist() == [[weight(3, 1) * weight(3, 1), 0, 0]]


def test_weighted_f32_is_rounded_once(rowfold):
    x = np.abs(normal((50, 40))) * (counts((50, 40), 0.5) > 0)
    found = rowfold.array("convert", x, "--tfidf")
    assert found.dtype == f32
    for (row, column), value in np.ndenumerate(found):
        exact = Fraction(float(x[row, column])) * Fraction(
            weight(50, np.count_nonzero(x[:, column]))
        )
        assert abs(Fraction(float(value)) - exact) <= Fraction(float(np.spacing(value))) / 2


def test_weighting_refuses_to_overflow(rowfold):
    done = rowfold("convert", np.array([[1, 0], [1, 3e38]], f32), "--tfidf", status=1)
    assert not done.stdout
    assert "row 1, column 1" in done.stderr


def test_weights_follow_the_entries(rowfold):
    """A weight for each column would take 8 TB."""
    x = scipy.sparse.coo_matrix(([2.0, 3, 5], ([0, 0, 1], [7, 2**39, 2**39])), (3, 2**40))
    found = rowfold.array("max", x, "--per", "row", "--tfidf")
    assert found.ravel().tolist() == [3 * weight(3, 2), 5 * weight(3, 2), 0]
