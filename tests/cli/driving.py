"""Running the command on arrays, and reading what it gives."""

import itertools

import numpy as np
import scipy.sparse

f32, f64 = np.float32, np.float64
METRICS = ["dot", "cosine", "sqeuclidean", "euclidean", "manhattan"]


class Driver:
    """Arguments that are arrays, sparse matrices or bytes become files first."""

    def __init__(self, command, folder, *options):
        self.command, self.folder, self.options = command, folder, options
        self.serial = itertools.count()

    def new_path(self, ending):
        return self.folder / f"file{next(self.serial)}{ending}"

    def file(self, content):
        if isinstance(content, np.ndarray):
            np.save(path := self.new_path(".npy"), content)
        elif scipy.sparse.issparse(content):
            entries = content.tocoo()
            lines = [
                "%%MatrixMarket matrix coordinate real general",
                f"{entries.shape[0]} {entries.shape[1]} {entries.nnz}",
                *map("{} {} {!r}".format, entries.row + 1, entries.col + 1, entries.data.tolist()),
            ]
            (path := self.new_path(".mtx")).write_text("\n".join(lines) + "\n")
        elif isinstance(content, bytes):
            (path := self.new_path(".txt")).write_bytes(content)
        else:
            return content
        return path

    def __call__(self, *arguments, **options):
        return self.command(*map(self.file, arguments), *self.options, **options)

    def lines(self, *arguments):
        return self(*arguments).stdout.splitlines()

    def array(self, *arguments):
        self(*arguments, "-o", "out.npy")
        return np.load(self.folder / "out.npy")

    def verdict(self, found, *arguments):
        """The first word of the last line of --check, which must agree with the exit status."""
        done = self(*arguments, "--check", found, status=None)
        assert done.stdout, done.stderr
        word = done.stdout.splitlines()[-1].partition(":")[0]
        assert done.returncode == {"wrong": 3, "inconclusive": 4}.get(word, 0), done.stderr
        return word


def assert_bits(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes(), (found, expected)


def normal(shape, dtype=f32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def counts(shape, density, seed=0):
    """A mostly-zero f64 matrix of small whole numbers."""
    random = np.random.default_rng(seed)
    return (random.integers(1, 5, shape) * (random.random(shape) < density)).astype(f64)
