""".npy, .npz, raw, .?vecs and gzip, against what NumPy and SciPy write."""

import gzip
import io
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse

X = np.array([[1, 0, 2, 0], [0, 3, 0, 0], [4, 5, 0, 100], [0, 0, 0, 0]], float)[
    :, [0, 1, 2, 3, 1, 2]
]


def saved(save, *arguments, **options):
    save(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def npy(array):
    return saved(np.save, array)


def with_header(header, data=b""):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + data


def shaped(shape, data=b""):
    return with_header(f"{{'descr': '<f8', 'fortran_order': False, 'shape': {shape}}}", data)


def widened(x):
    return x.astype("f4" if x.dtype.kind == "f" and x.itemsize <= 4 else "f8")


@pytest.mark.parametrize("code", "?bhiqBHIQefdg")
def test_npy_types_and_orders(write, reads_as, code):
    for bytes_order, axis_order in "<C", ">C", "<F", ">F":
        x = (X - 2 * (code in "bhiqefdg")).astype(bytes_order + code, order=axis_order)
        assert reads_as(widened(x), write(npy(x), "x.npy")) == ""
    reads_as(x.T.astype("f4"), "x.npy", "-T", "--dtype", "f32")


@pytest.mark.parametrize("shape", [(), (5,), (0,), (0, 3), (3, 0), (2, 3, 4), (3, 1, 5, 7000)])
def test_npy_shapes(write, reads_as, shape):
    x = np.arange(np.prod(shape), dtype=float).reshape(shape)
    flat = x.reshape(shape[0], np.prod(shape[1:])) if x.ndim > 1 else x.reshape(1, -1)
    for order in "CF":
        reads_as(flat, write(npy(x.copy(order)), "x.npy"))


def test_npy_versions_and_spellings(write, reads_as):
    for version in (1, 0), (2, 0), (3, 0):
        reads_as(X, write(saved(np.lib.format.write_array, X, version), "x.npy"))
    unaligned = with_header('{"shape":(4L,6L,),"fortran_order":False,"descr":"=f8"} ', X.tobytes())
    reads_as(X, write(unaligned, "named otherwise.dat"))


def test_dtype_rounds_once_but_never_to_infinity(write, reads_as, refused):
    path = write(npy(np.array([[0, 1], [2**60 + 2**36 + 1, 2]])), "x.npy")
    assert "row 1, column 0" in reads_as([[0, 1], [2**60 + 2**36, 2]], path, "--dtype", "f64")
    reads_as(np.array([[0, 1], [2**60 + 2**37, 2]], "f4"), path, "--dtype", "f32")
    path = write(npy(np.array([np.inf, 0.1, -1e300])), "x.npy")
    refused(path, "row 0, column 2", "infinite in f32", flags=["--dtype", "f32"])


def test_long_doubles_are_exact_or_refused(write, reads_as, refused):
    path = write(npy(np.array([1, 1 + np.longdouble(2) ** -60])), "x.npy")
    refused(path, "column 1", "2^53", "--dtype f64")
    reads_as([[1, 1]], path, "--dtype", "f64")


@pytest.mark.parametrize(
    ("content", "word"),
    [
        (npy(X)[:-1], "promises 192 bytes"),
        (npy(X)[:40], "cut short"),
        (npy(X) * 2, "several arrays"),
        (npy(X) + b"\n", "more bytes follow"),
        (b"1,2\n", "does not start"),
        (b"\x93NUMPY\4\0\0\0\0\0", "version 4"),
        (b"\x93NUMPY\2\0\xff\xff\xff\x7f", "limit"),
        (npy(np.array([{}])), "pickled"),
        (npy(X.astype(complex)), "complex"),
        (npy(np.array(["a"])), "<U1"),
        (npy(np.zeros(2, "f4,f4")), "structured"),
        (shaped((10**6, 10**6)), "promises 8000000000000 bytes"),
        (shaped((2**62, 4)), "too large"),
        (shaped((-1, 4)), "not valid"),
        (shaped((1,) * 65, bytes(8)), "not valid"),
        (with_header("{'descr': '<f8'}"), "not valid"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_npy(write, refused, content, word):
    refused(write(content, "x.npy"), word)


@pytest.mark.parametrize(
    "name", ["f16", "f32", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]
)
def test_raw(write, reads_as, refused, name):
    x = X.astype(f"{name[0]}{int(name[1:]) // 8}")
    reads_as(widened(x), write(x.tobytes(), "x.bin"), "--raw", name, "--shape", "4x6")
    flags = "--raw", name, "--shape", "4x5"
    refused(write(x.tobytes(), "x.bin"), str(x.nbytes), str(20 * x.itemsize), flags=flags)


def test_raw_may_start_like_anything(write, reads_as):
    for start in b"\x1f\x8b\x08\x00\0\0", b"\x93NUMPY":
        reads_as([list(start)], write(start, "x.bin"), "--raw", "u8", "--shape", "1x6")
    halves = (X.astype("f4").view("u4") >> 16).astype("u2")
    reads_as(X.astype("f4"), write(halves.tobytes(), "x.bin"), "--raw", "bf16", "--shape", "4x6")


@pytest.mark.parametrize(
    ("name", "code"), [("x.fvecs", "f4"), ("x.ivecs", "i4"), ("X.BVECS", "u1")]
)
def test_vecs(write, reads_as, refused, name, code):
    rows = [len(row).to_bytes(4, "little") + row.tobytes() for row in X.astype(code)]
    reads_as(widened(X.astype(code)), write(b"".join(rows), name))
    refused(write(b"".join(rows)[:-1], name), "cut short", "row 3")
    refused(write(rows[0] + b"\5" + rows[1][1:], name), "row 1 has length 5")
    refused(write(b"\xff\xff\xff\x7f" + bytes(8), name), "promises 2147483647")
    refused(write(b"\xff" * 8, name), "-1")


def test_npz(needs, write, reads_as, refused, command):
    needs("libzip")
    reads_as(X, write(saved(np.savez, X), "x.npz"))
    path = write(saved(np.savez_compressed, first=X, second=X.T.astype("f4")), "x.npz")
    reads_as(X.T.astype("f4"), f"{path}:second")
    refused(path, '"first", "second"', ":NAME")
    assert '"first"' in command("convert", f"{path}:third", status=1).stderr
    whole = saved(np.savez, X)
    refused(write(whole + b"\n", "x.npz"), "more bytes follow")
    refused(write(whole + saved(np.savez, -X), "x.npz"), "several archives")
    with path.open("wb") as file:
        np.savez(file, X)
        np.savez(file, -X)
    refused(path, "several archives")
    refused(write(whole[:-30], "x.npz"), "cut short")
    refused(write(whole.replace(np.float64(100).tobytes(), bytes(8)), "x.npz"), "CRC")
    refused(write(saved(np.savez, np.array([{}])), "x.npz"), "pickled")
    with zipfile.ZipFile(path, "w") as workbook:
        workbook.writestr("[Content_Types].xml", "")
    refused(path, "CSV")


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_an_array_appended_to_an_npz_replaces_its_namesake(needs, write, reads_as):
    needs("libzip")
    path = write(saved(np.savez, x=X), "x.npz")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("x.npy", npy(X + 1))
    with np.load(path) as arrays:
        reads_as(arrays["x"], f"{path}:x")


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia"])
@pytest.mark.parametrize("code", ["f4", "f8", "i2", "?"])
def test_scipy_npz(needs, write, reads_as, form, code):
    needs("libzip")
    x = scipy.sparse.coo_matrix(X.astype(code))
    path = write(saved(scipy.sparse.save_npz, x.tobsr((2, 3)).asformat(form)), "x.npz")
    reads_as(widened(x.toarray()), path)
    reads_as(x.T.toarray().astype("f4"), path, "-T", "--dtype", "f32")


@pytest.mark.parametrize("shape", [(24,), (4, 6), (2, 3, 4), (2, 1, 6, 2)])
def test_scipy_npz_of_any_axes(needs, write, reads_as, refused, shape):
    needs("libzip")
    x = X.astype("f8").reshape(shape)
    coords = np.array(np.nonzero(x))
    parts = {"format": b"coo", "shape": shape, "data": x[x != 0], "coords": coords}
    reads_as(x.reshape(len(x) if x.ndim > 1 else 1, -1), write(saved(np.savez, **parts), "x.npz"))
    coords[-1, 0] = shape[-1]
    refused(write(saved(np.savez, **parts), "x.npz"), f"on axis {x.ndim - 1}")


@pytest.mark.parametrize("code", ["<i8", ">i8", "<u8"])
def test_large_integer_entries_are_exact(needs, write, command, code):
    needs("libzip")
    data = np.array([2**62, 1, 2**62 + 2, 2**62 + 1], code)
    parts = {"format": b"coo", "shape": [1, 3], "data": data, "row": [0] * 4, "col": [0, 0, 1, 2]}
    path = write(saved(np.savez, **parts), "x.npz")
    assert float(command("var", path).stdout) == 2 / 9


def test_repeated_booleans_stay_true(needs, write, reads_as):
    needs("libzip")
    x = scipy.sparse.coo_matrix(([True, True, False, True], ([0, 0, 1, 1], [1, 1, 0, 0])))
    path = write(saved(scipy.sparse.save_npz, x), "x.npz")
    reads_as(x.toarray().astype("f8"), path)
    reads_as(x.toarray().astype("f4"), path, "--dtype", "f32")


def test_scipy_npz_out_of_order_or_broken(needs, write, reads_as, refused):
    needs("libzip")
    parts = {"format": "csr", "shape": [2, 3], "data": [1e30, 2, 1, -1e30]}
    parts |= {"indices": [2, 0, 2, 2], "indptr": [0, 4, 4]}
    reads_as([[2, 0, 1], [0, 0, 0]], write(saved(np.savez, **parts), "x.npz"))
    for change, word in [
        ({"indices": [2, 0, 3, 2]}, "column 3"),
        ({"indptr": [0, 4, 3]}, "indptr"),
        ({"indptr": [0, 4]}, "indptr"),
        ({"shape": [2, -3]}, "negative"),
        ({"format": "lil"}, "format"),
    ]:
        refused(write(saved(np.savez, **parts | change), "x.npz"), word)


CONTENTS = {
    "x.npy": npy(X),
    "x.csv": saved(np.savetxt, X, delimiter=","),
    "x.mtx": b"%%MatrixMarket matrix array real general\n4 6\n" + saved(np.savetxt, X.T.ravel()),
}


@pytest.mark.parametrize("name", CONTENTS)
def test_standard_input(reads_as, name):
    reads_as(X, "-", input=CONTENTS[name], text=False)


@pytest.mark.parametrize("name", CONTENTS)
def test_gzip(needs, write, reads_as, refused, name):
    needs("zlib")
    packed = gzip.compress(CONTENTS[name][:50]) + gzip.compress(CONTENTS[name][50:])
    reads_as(X, write(packed + bytes(9), name + ".gz"))
    reads_as(X, "-", input=packed, text=False)
    refused(write(packed[:-3], name + ".gz"), "cut short")
    refused(write(packed[:-8] + bytes(8), name + ".gz"), "damaged")


def test_damage_that_lengthens_an_array_is_refused(needs, write, reads_as, refused):
    needs("zlib libzip")
    longer = npy(X) + bytes(1 << 20)
    packed = gzip.compress(longer)
    refused(write(packed, "x.npy.gz"), "more bytes follow")
    refused(write(packed[:-8] + bytes(4) + packed[-4:], "x.npy.gz"), "damaged")
    path = write(b"", "x.npz")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", longer)
    refused(path, "more bytes follow")
    refused(write(path.read_bytes().replace(np.float64(100).tobytes(), bytes(8)), "x.npz"), "CRC")


@pytest.mark.parametrize("name", ["x.npy", "x.mtx", "sparse.mtx"])
def test_columns_of_any_format(write, reads_as, refused, name):
    sparse = saved(scipy.io.mmwrite, scipy.sparse.coo_matrix(X))
    path = write(CONTENTS.get(name, sparse), name)
    for columns, chosen in ("2", [2]), ("3-", [3, 4, 5]), ("5, 0-1,3", [5, 0, 1, 3]):
        reads_as(X[:, chosen], path, "--columns", columns)
        reads_as(X[:, chosen].T, path, "--columns", columns, "-T")
    reads_as(X[:, [0, 1, 3, 4, 5]], path, "--id", 2)
    for columns, word in ("6", "0 to 5"), ("a", '"a"'), ("0-2,2", "twice"), ("1,", '""'):
        refused(path, word, flags=["--columns", columns])
    refused(path, "--id", flags=["--columns", "1-", "--id", 2])


def test_signed_bytes_keep_their_sign_as_ids_and_offsets(write, command):
    path = write(npy(np.array([[-128, 5], [-7, -6]], "i1")), "x.npy")
    job = "nearest", path, "-k", 1, "--metric", "euclidean", "--id", 0, "--verbatim-names"
    assert command(*job).stdout.splitlines()[1] == "0,1,11,-128,-7"
    offsets = write(npy(np.array([-1, 2], "i1")), "offsets.npy")
    assert "is -1" in command("sum", path, "--offsets", offsets, status=1).stderr


def test_ids_of_an_array_keep_their_digits(write, command):
    path = write(npy(np.array([[2**60 + 1, 5], [-7, 6]])), "x.npy")
    job = "nearest", path, "-k", 1, "--metric", "euclidean", "--id", 0, "--verbatim-names"
    assert command(*job).stdout.splitlines()[1] == f"0,1,1,{2**60 + 1},-7"
    assert "rounded" in command(*job, "--dtype", "f32", status=1).stderr


@pytest.mark.parametrize(
    "flags",
    ["--header", "--delimiter ,", "--totals drop", "--encoding latin1", "--raw f64 --shape 4x6"],
)
def test_an_option_that_cannot_apply_is_an_error(write, command, flags):
    path = write(npy(X), "x.npy")
    assert flags.split()[0] in command("sum", path, *flags.split(), status=2).stderr


def test_an_option_may_apply_to_one_of_two_inputs(write, command):
    files = write(npy(X[:1, :2]), "x.npy"), write("7,8\n1,3\n")
    assert command("paired", *files, "--header").stdout == "9\n"


def test_missing_file_and_folder(refused, tmp_path):
    refused(tmp_path / "none.npy", "No such file")
    refused(tmp_path, "directory")
