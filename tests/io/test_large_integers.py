"""Integers that no double equals reach the library as they are stored."""

import io

import numpy as np
import pytest

# The variance of these is 200 / 3, and that of the nearest doubles is 0.
TIMES = 1_700_000_000_000_000_000 + np.array([0, 10, 20])


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def text(numbers, joint="\n"):
    return joint.join(map(str, numbers)) + "\n"


def array_file(kind, shape, numbers):
    return f"%%MatrixMarket matrix array integer {kind}\n{shape}\n{text(numbers)}"


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (npy(TIMES), ""),
        (npy(-TIMES.astype(">i8").reshape(1, 3, 1)), ""),
        (npy(TIMES.astype(">i8")), "-T"),
        (npy(TIMES.astype("u8") + np.uint64(2**63)), ""),
        (npy(np.stack([TIMES, TIMES // 7], 1)), "--columns 0"),
        (TIMES.tobytes(), "--raw i64 --shape 3x1"),
        (text(TIMES), ""),
        ("k,a,b,c\nx," + text(-TIMES, ","), ""),
        (text(int(time) + 2**63 for time in TIMES), ""),
        (array_file("general", "3 1", TIMES), ""),
        (array_file("general", "1 3", (int(time) + 2**63 for time in TIMES)), ""),
    ],
    ids=range(11),
)
def test_every_dense_format(write, command, content, flags):
    done = command("var", write(content, "x.dat"), *flags.split(), "--quiet")
    assert (float(done.stdout), done.stderr) == (200 / 3, "")


def test_mirrored_integers(write, command):
    symmetric = write(array_file("symmetric", "2 2", [-(2**54), 2**53 + 1, 0]), "x.mtx")
    assert command("sum", symmetric).stdout == "2\n"
    skew = write(array_file("skew-symmetric", "3 3", [2**53 + 1, -(2**53), 0]), "x.mtx")
    assert command("sum", skew, "--per", "row").stdout.splitlines()[0] == "-1"


def test_convert_rounds_them_once(write, reads_as):
    reads_as([[2**53, 2**64]], write(npy(np.array([2**53 + 1, 2**64 - 1], "u8")), "x.npy"))


@pytest.mark.parametrize(
    "numbers",
    [[2**53 + 1, 0.5], [2**53 + 1, "NA"], [2**63 + 1, -1], [2**64 + 1], [10**23]],
    ids=str,
)
def test_what_no_integer_type_holds_is_refused(write, refused, numbers):
    refused(write(text(numbers)), "line 1", str(numbers[0]), "2^53")


def test_comparisons_are_exact_or_refused(write, command):
    done = command("pairs", write(text(TIMES)), "--metric", "euclidean", status=None)
    assert done.stdout.startswith("0,10,20\n") or (done.returncode == 1 and "2^53" in done.stderr)


@pytest.mark.parametrize(
    "found",
    [
        text([2**53 + 1, 0.5]),
        npy(np.array([2**53 + 1, 0.5], np.longdouble)),
        array_file("general", "2 1", [2**53 + 1, 0.5]).replace("integer", "real"),
    ],
    ids=["text", "longdouble", "Matrix Market"],
)
def test_a_result_to_check_is_rounded(write, command, found):
    command("convert", write(text([2.0**53, 0.5])), "--check", write(found, "found.dat"))


def test_a_result_to_check_may_be_integers(write, command):
    x = write(text(TIMES))
    assert "identical" in command("convert", x, "--check", x).stdout
