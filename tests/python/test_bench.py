"""The benchmark harness: its checks notice one wrong bit, and its rows say what happened."""

import json
import subprocess
import sys

import numpy as np
import pytest

import rowfold
from bench.harness import Bench, Peer, verify
from bench.harness.cases import Case
from bench.harness.data import KINDS, Data
from bench.harness.report import Row, save

X = np.random.default_rng(5).standard_normal((4, 6), np.float32)
OFFSETS = np.array([0, 0, 7, 24])
KEYS = np.array([1, 0, 1, 1])

CHECKS = {
    "whole": (lambda: rowfold.sum(X)[...], lambda r: verify.reduction(r, rowfold.sum, X)),
    "columns": (lambda: rowfold.std(X, 0), lambda r: verify.reduction(r, rowfold.std, X, 0)),
    "segments": (
        lambda: rowfold.sum(X, offsets=OFFSETS),
        lambda r: verify.reduction(r, rowfold.sum, X, offsets=OFFSETS),
    ),
    "by key": (
        lambda: rowfold.sum(X[:, :4], by=KEYS),
        lambda r: verify.by_key(r, rowfold.sum, X[:, :4], KEYS),
    ),
    "cumsum": (lambda: rowfold.cumsum(X, 0), lambda r: verify.cumsum(r, X, 0)),
    "paired": (lambda: rowfold.paired(X, X[:1]), lambda r: verify.paired(r, X, X[:1])),
    "fill": (lambda: rowfold.fill((100, 3)), verify.fill),
    "pairs": (lambda: rowfold.pairs(X), lambda r: verify.pairs(r, X)),
    "matches": (lambda: rowfold.pairs(X, cutoff=-1), lambda r: verify.matches(r, X, cutoff=-1)),
    "nearest": (lambda: rowfold.nearest(X, k=2), lambda r: verify.nearest(r, X)),
    "nearest in place": (
        lambda: rowfold.nearest(X, k=2),
        lambda r: verify.nearest(r, X, in_place=True),
    ),
}


@pytest.mark.parametrize(("compute", "check"), CHECKS.values(), ids=CHECKS)
def test_a_check_notices_the_last_bit(compute, check):
    check(result := compute())
    values = result[-1] if isinstance(result, tuple) else result
    values.flat[-1] = np.nextafter(values.flat[-1], np.inf, dtype=values.dtype)
    with pytest.raises(verify.Mismatch):
        check(result)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(40, 5), (3, 33)])
def test_every_kind_of_data_is_a_plain_finite_matrix(kind, shape):
    x = Data("cpu", None).matrix(kind, *shape)
    assert (x.shape, x.dtype, x.flags.c_contiguous) == (shape, np.float32, True)
    assert np.isfinite(x).all()


@pytest.mark.parametrize("labels", [[0, 0, 0, 0, -1], [0, 0, 2, -1, -1], [1, 1, 2, 2, -1]])
def test_wrong_groups_are_noticed(labels):
    x = np.array([[0.0], [1], [5], [6], [9]])
    verify.groups(rowfold.groups(x, 1, "euclidean"), x, "euclidean", cutoff=1)
    with pytest.raises(verify.Mismatch):
        verify.groups(np.array(labels), x, "euclidean", cutoff=1)


def test_a_peer_may_choose_among_ties():
    a, b = np.zeros((4, 1)), np.array([[1.0], [2], [-2], [3]])
    values = rowfold.nearest(a, b, 2, "euclidean")[1]
    theirs = np.array([[0, 1], [1, 0], [0, 2], [0, 3]])
    assert verify.wrong_neighbours(values, theirs, a, b, "euclidean") == 0.25


def test_a_small_sweep_verifies_every_problem(root):
    options = ["--device", "cpu", "--count", "20", "--scale", "0.0001"]
    command = [sys.executable, "-m", "bench.sweep", *options]
    run = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True)
    assert run.stdout.count("20 problems, 0 failed") == 2


def test_a_run_replaces_its_own_tables(root, tmp_path):
    rows = [
        Row(
            "cuda_reductions", f"paired cosine, float32, width {width}", "cuda", 1, 0, "copy", *rest
        )
        for width, rest in ((512, (0.95, 0.9)), (16, (0.5, 0.9)))
    ]
    save(tmp_path / "run.json", {}, rows, quick=False)
    kept = "Text.\n\n<!-- CPU worst -->\n\n| old |\n\n<!-- GPU paired -->\n\n"
    (page := tmp_path / "page.md").write_text(kept + "| old |\n\nEnd.\n")
    script = [sys.executable, root / "scripts/tables.py", "run.json", "--page", page]
    subprocess.run(script, cwd=tmp_path, check=True)
    table = "| Width | 16 | 512 |\n| --- | --: | --: |\n| cosine, f32 | **50** | 95 |\n"
    assert page.read_text() == kept + table + "\nEnd.\n"


def test_rows_and_their_chart(root, tmp_path):
    bench = Bench(Case("area", "work", "cpu", print), Data("cpu", None), quick=True, threads=1)
    bench.compare(
        *CHECKS["pairs"],
        Peer("slow", X.sum, target=1, scale=1e9, headline=True),
        Peer("fast", X.sum, target=1, scale=1e-9),
        Peer("absent", lambda: __import__("no_such_peer"), target=1),
    )
    assert [row.verdict.split(":")[0] for row in bench.rows] == ["met", "missed", "skipped"]
    save(tmp_path / "run.json", {"cpu": "a processor"}, bench.rows, quick=True)
    assert json.loads((tmp_path / "run.json").read_text())["rows"][0]["ratio"] > 1

    pytest.importorskip("matplotlib")
    chart = [sys.executable, root / "scripts/chart.py", "run.json", "-o", "chart.svg"]
    subprocess.run(chart, cwd=tmp_path, check=True)
    drawn = (tmp_path / "chart.svg").read_text()
    assert "against slow" in drawn
    assert "against fast" not in drawn
