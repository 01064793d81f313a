"""Matrix Market input."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse


def mtx(kind, *lines):
    return "\n".join([f"%%MatrixMarket matrix {kind}", *lines]) + "\n"


def general(*lines):
    return mtx("coordinate real general", *lines)


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("form", [np.array, scipy.sparse.coo_matrix])
@pytest.mark.parametrize("code", [float, int])
def test_what_scipy_writes(tmp_path, reads_as, symmetry, form, code):
    random = np.random.default_rng(1)
    x = (random.standard_normal((7, 7)) * 9 * random.integers(0, 2, (7, 7))).astype(code)
    x = {"general": x[:4], "symmetric": x + x.T, "skew-symmetric": x - x.T}[symmetry] + 0
    scipy.io.mmwrite(tmp_path / "x.mtx", form(x), symmetry=symmetry)
    assert reads_as(x.astype(float), "x.mtx") == ""
    reads_as(x.T.astype("f4"), "x.mtx", "-T", "--dtype", "f32")


def test_free_format_and_patterns(write, reads_as):
    text = "\ufeff%%matrixmarket  MATRIX Coordinate Pattern Symmetric\r\n% é\r\n\r\n 2 2 2\r\n"
    reads_as([[0, 1], [1, 1]], write(text + "2\t1\r\n\r\n% more\r\n  2  2 ", "x.txt"))
    reads_as([[-0.0, 0, 150]], write(general("1 3 2", "1 1 -0", "1 3 1.5D+02"), "x.mtx"))
    reads_as([[1.5]], write(mtx("array float general", "1 1", "1.5"), "x.mtx"))
    reads_as([[0, 0]], write(general("1 2 0"), "x.mtx"))


def test_runs_of_entries_stop_at_any_other_line(write, reads_as, refused):
    x = np.arange(60_000.0).reshape(300, 200) / 8 - 9
    x[[0, 150, 299]], x[77, 5] = 0, np.inf
    lines = [f"{i + 1} {j + 1} {x[i, j]}" for i, j in np.argwhere(x).tolist()]
    lines[30_000] = lines[30_000].replace(" ", "\t")
    sizes = f"300 200 {len(lines)}"
    for order in (lines, lines[1:] + lines[:1], [*lines[:-2], lines[-1], lines[-2]]):
        reads_as(x, write(general(sizes, *order), "x.mtx"), "--threads", 3)
    for line in ("301 1 5", "1 0 5", "1 1 5 5", "1 1"):
        refused(write(general(sizes, *lines[:50_000], line), "x.mtx"), "line 50003:")


def test_repeated_entries_are_summed_exactly(write, reads_as, refused):
    terms = [1e308, 1e308, 1, 2.0**-53, -1e308, 2.0**-200, -1e308]
    lines = [f"1 2 {term}" for term in terms] + ["1 1 -3", "1 1 3"]
    path = write(general("1 2 9", *lines), "x.mtx")
    assert "7 repeated" in reads_as([[0, 1 + 2.0**-52]], path)
    path = write(general("1 1 2", "1 1 1e308", "1 1 1e308"), "x.mtx")
    refused(path, "infinite")


def test_an_infinite_entry_is_no_overflow(write, reads_as, refused):
    lines = ["1 1 1e308", "1 1 inf", "2 1 1e308"]
    reads_as([[np.inf], [1e308]], write(general("2 1 3", *lines), "x.mtx"))
    path = write(general("2 1 4", *lines, "2 1 1e308"), "x.mtx")
    refused(path, "row 1, column 0", "infinite in f64", flags=["-T"])
    path = write(general("1 1 2", "1 1 3e38", "1 1 3e38"), "x.mtx")
    refused(path, "infinite in f32", flags=["--dtype", "f32"])


@pytest.mark.parametrize(
    ("kind", "lines", "total"),
    [
        ("integer general", [f"1 1 {2**53 + 1}", f"2 2 {-(2**53)}"], 1),
        ("integer general", [f"1 1 {2**53}", "1 1 1", f"2 2 {-(2**53)}"], 1),
        ("real general", [f"1 1 {2**63 - 1}", f"2 2 {-(2**63)}"], -1),
        ("integer general", [f"1 1 {2**64 - 1}", "2 2 1"], 2**64),
        ("integer symmetric", [f"2 1 {2**60 + 1}", f"2 2 {-(2**61)}"], 2),
        ("integer skew-symmetric", [f"2 1 {2**60 + 1}", "2 1 2"], 0),
    ],
)
def test_large_integer_entries_are_exact(write, command, kind, lines, total):
    path = write(mtx(f"coordinate {kind}", f"2 2 {len(lines)}", *lines), "x.mtx")
    assert float(command("sum", path).stdout) == total


def test_integer_entries_are_rounded_once_or_refused(write, reads_as, refused):
    def entries(*values):
        lines = (f"1 1 {value}" for value in values)
        return write(mtx("coordinate integer general", f"1 1 {len(values)}", *lines), "x.mtx")

    refused(entries(2**63 - 1, 2**63 - 1, -1), "overflows", "64-bit")
    refused(entries(2**53 + 1, 0.5), "2^53")
    beside_a_tie = entries(2**60, 2**36, 1)
    reads_as(np.array([[2**60 + 2**37]], "f4"), beside_a_tie, "--dtype", "f32")


def test_a_skew_diagonal_is_kept_as_scipy_keeps_it(write, reads_as):
    path = write(mtx("coordinate real skew-symmetric", "2 2 1", "2 2 5"), "x.mtx")
    assert "diagonal" in reads_as([[0, 0], [0, 5]], path, "--quiet")


def test_columns_past_32_bits(command, write):
    cols = [2**33 - 7 * k for k in range(100)]
    path = write(general(f"2 {2**33} 100", *(f"2 {col} 1" for col in cols)), "x.mtx")
    command("convert", path, "-o", "y.mtx")
    lines = (path.parent / "y.mtx").read_text().splitlines()
    assert lines[2:] == [f"2 {col} 1" for col in sorted(cols)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (general("2 2 1", "3 1 1"), ["line 3", '"3 1 1"', "outside"]),
        (general("2 2 1", "0 1 1"), ["count from 1"]),
        (general("2 2 2", "1 1 1", "1 2"), ["line 4", '"1 2"']),
        (general("2 2 1", "1 1.5"), ["line 3"]),
        (general("2 2 1", "1 1 1,5"), ['"1 1 1,5"']),
        (general("2 2 1", "1 1 1 0"), ["line 3"]),
        (general("2 2 1", "1 1 1", "2 2 1"), ["promises 1 entries, but 2"]),
        (general(f"2 2 {10**15}", "1 1 1"), ["cut short"]),
        (general(f"{10**9} {10**9} 1", "1 1 1"), ["limit"]),
        (general(f"{2**32} {2**32} 0"), ["2^63"]),
        (mtx("coordinate real symmetric", "2 2 2", "1 2 1", "2 1 1"), ["line 3", "general"]),
        (general("2 -2 0"), ["line 2"]),
        (general(), ["cut short"]),
        (mtx("array real general", f"{10**6} {10**6}", "1"), ["cut short"]),
        (mtx("array real symmetric", "2 3"), ["square"]),
        (mtx("coordinate complex general", "1 1 0"), ["complex"]),
        (mtx("array pattern general", "1 1"), ["line 1"]),
        ("2 2 1\n1 1 1\n", ["banner"]),
    ],
)
def test_faults(write, refused, text, words):
    refused(write(text, "x.mtx"), *words)
