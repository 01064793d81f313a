"""`progress=True`. The library reports at most every 50 ms, and first in a context's first call."""

import sys
import time

import numpy as np
import pytest
from bits import assert_same

import rowfold
from rowfold import _progress

X = np.random.default_rng(1).standard_normal((300, 8))
CALLS = {
    "nearest": lambda **settings: rowfold.nearest(X, **settings),
    "matmul": lambda **settings: rowfold.matmul(X, X.T, **settings),
    "kmeans": lambda **settings: tuple(rowfold.kmeans(X, 3, max_iter=1, **settings)),
}


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(_progress, "DELAY_SECONDS", 0)
    rowfold.trim()


def drew_and_erased(text):
    first, *lines, blank, last = text.split("\r") if text else ("", "", "")
    return bool(lines) and "%" in lines[0] and blank == " " * len(lines[-1]) and first == last == ""


@pytest.mark.parametrize("name", CALLS)
def test_a_bar_is_drawn_only_if_asked_for(name, capsys):
    expected = CALLS[name](device="cpu", progress=False)
    assert capsys.readouterr().err == ""
    assert_same(CALLS[name](device="cpu", progress=True), expected)
    assert drew_and_erased(capsys.readouterr().err)


def test_other_calls_take_it():
    assert_same(rowfold.sum(X, 0, progress=True), rowfold.sum(X, 0))
    assert_same(rowfold.cumsum(X, progress=True), rowfold.cumsum(X))
    assert_same(rowfold.fill((2, 2), progress=True), rowfold.fill((2, 2)))
    assert_same(rowfold.Accumulator().add(X, progress=True).round(), rowfold.sum(X))
    with pytest.raises(TypeError, match="progress must be True or False"):
        rowfold.sum(X, progress="yes")


@pytest.mark.parametrize(
    ("prepared", "asked", "drawn"),
    [({}, {"progress": True}, True), ({"progress": True}, {"progress": False}, False)],
)
def test_a_search_overrides_its_base_and_keeps_what_was_prepared(prepared, asked, drawn, capsys):
    base = rowfold.prepare(X, device="cpu:exact", **prepared)
    own = base._context.progress
    capsys.readouterr()
    time.sleep(0.05)  # until the next report is due
    assert base._context_for(asked) is base._context
    rowfold.nearest(X, base, **asked)
    assert drew_and_erased(capsys.readouterr().err) == drawn
    assert base._context.progress is own


def test_the_line(monkeypatch, capsys):
    times = iter([0, 30, 30.01, 7200, 7201])
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: next(times))
        bar = _progress.Bar()
        for fraction in 0, 0.1, 0.2, 0.5, 0.999:
            bar.advance(fraction)
    assert [line.rstrip() for line in capsys.readouterr().err.split("\r")[1:]] == [
        "[                              ]   0%",
        "[###                           ]  10%, 4 min 30 s left",
        "[###############               ]  50%, 2 h 00 min left",
        "[############################# ]  99%, 8 s left",
    ]


def test_an_interrupted_call_erases_its_bar(monkeypatch, capsys):
    def interrupted(bar, fraction, advance=_progress.Bar.advance):
        advance(bar, fraction)
        raise KeyboardInterrupt

    monkeypatch.setattr(_progress.Bar, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        rowfold.nearest(X, device="cpu", progress=True)
    assert drew_and_erased(capsys.readouterr().err)


def test_no_standard_error_is_no_error(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert_same(rowfold.nearest(X, device="cpu", progress=True), rowfold.nearest(X))


@pytest.mark.frameworks
def test_operators_draw_it_too(capsys):
    torch = pytest.importorskip("torch")

    def total(x):
        return rowfold.sum(rowfold.nearest(x, progress=True)[1], device="cpu", progress=True)

    x = torch.tensor(X, requires_grad=True)
    for run in total, torch.compile(total, backend="aot_eager", fullgraph=True):
        rowfold.trim()
        assert run(x).item() == rowfold.sum(rowfold.nearest(X)[1])
        assert "%" in capsys.readouterr().err
