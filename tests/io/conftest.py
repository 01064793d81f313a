"""Reading a file through `rowfold convert`."""

import numpy as np
import pytest


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a file in the test's folder, and returns its path."""

    def run(content, name="x.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return run


@pytest.fixture
def reads_as(command, tmp_path):
    """Asserts the type, shape and bits of what a file reads as. Returns the messages."""

    def run(expected, *arguments, **options):
        done = command("convert", *arguments, "-o", "read.npy", **options)
        found = np.load(tmp_path / "read.npy")
        expected = expected if isinstance(expected, np.ndarray) else np.array(expected, float)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert found.tobytes() == expected.tobytes(), found
        return done.stderr

    return run


@pytest.fixture
def refused(command):
    """Asserts that a file is refused in one line that names it and holds each of `words`."""

    def run(path, *words, flags=(), **options):
        done = command("convert", path, *flags, status=1, **options)
        assert done.stdout == ""
        assert done.stderr.count("\n") == 1
        for word in (path.name, *words):
            assert word in done.stderr

    return run


@pytest.fixture
def needs(command):
    """Skips the test if the build lacks a library."""

    def run(library):
        if library not in command("info").stdout:
            pytest.skip(f"built without {library}")

    return run
