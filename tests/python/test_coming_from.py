"""Both sides of each row in docs/coming-from.md, run as they are printed.

A peer gets float64, so that its result, rounded to float32, is the exact one. FAISS has only
float32, and gets multiples of 1/64, whose sums of squares that holds.
"""

import re

import numpy as np
import pytest

import rowfold

SECTIONS = [
    ("NumPy and SciPy", ["scipy.spatial"]),
    pytest.param("PyTorch", ["torch"], marks=pytest.mark.frameworks),
    ("FAISS", ["faiss"]),
    ("scikit-learn", ["sklearn.cluster", "sklearn.metrics", "sklearn.neighbors"]),
]


def variables(modules, dtype):
    random = np.random.default_rng(0)
    x, a, b = (random.integers(-128, 128, (3, 40, 16)) / 64).astype(dtype)
    arrays = {"x": x, "a": a, "b": b, "keys": random.integers(0, 4, 40)}
    names = {"np": np, "rowfold": rowfold}
    for module in modules:
        pytest.importorskip(module)
        names[module.partition(".")[0]] = __import__(module)
    if "torch" in names:
        arrays = {name: names["torch"].from_numpy(array) for name, array in arrays.items()}
    return names | arrays


def value_of(code, names):
    """The last statement's value as float32, or None if it is not an expression."""
    *before, last = code.split("; ")
    exec("\n".join(before), names)
    if re.match(r"\w+ = ", last):
        return exec(last, names)
    value = eval(last, names)
    return None if value is None else np.asarray(value).astype(np.float32)


@pytest.mark.parametrize(("heading", "modules"), SECTIONS)
def test_both_sides_agree(root, tmp_path, monkeypatch, heading, modules):
    monkeypatch.chdir(tmp_path)
    page = (root / "docs/coming-from.md").read_text()
    assert page.count("\n## ") == len(SECTIONS)
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(.*?)` \| `(.*?)` \|", section, re.M)
    assert len(rows) == section.count("\n| ") - 1
    theirs = variables(modules, np.float32 if heading == "FAISS" else np.float64)
    ours = variables(modules, np.float32)
    for old, new in rows:
        expected, found = value_of(old, theirs), value_of(new, ours)
        if expected is None:
            assert found is None
        else:
            assert expected.size
            assert (found.shape, found.tobytes()) == (expected.shape, expected.tobytes()), new
