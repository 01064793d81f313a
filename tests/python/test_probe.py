"""rowfold.testing.probe finds the smallest input on which a kernel fails."""

import re

import numpy as np
import pytest

import rowfold
from rowfold.testing import check, probe

f32 = np.float32

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def tiled(a, b, tile=16):
    """The depth's last part is lost unless it fills a tile."""
    whole = max(a.shape[1] // tile, 1) * tile
    return a[:, :whole] @ b[:whole]


def restarting(x):
    return np.hstack([part.cumsum(1) for part in np.split(x, range(1024, x.shape[1], 1024), 1)])


@pytest.mark.parametrize(
    ("kernel", "call", "keywords"),
    [
        (lambda x: x.sum(0), rowfold.sum, {"axis": 0}),
        (lambda x: x.mean(), rowfold.mean, {"dtype": "float64"}),
        (lambda x: x.sum(1, f32).astype(x.dtype), rowfold.sum, {"axis": 1, "dtype": "float16"}),
        (lambda x: x.std(1), rowfold.std, {"axis": 1}),
        (lambda x: x.argmin(1), rowfold.argmin, {"axis": 1}),
        (lambda x: x.cumsum(1), rowfold.cumsum, {"axis": 1}),
        (lambda a, b: ((a - b) ** 2).sum(1), rowfold.paired, {}),
        (lambda a: a @ a.T, rowfold.pairs, {"metric": "dot"}),
        (np.matmul, rowfold.matmul, {}),
    ],
)
def test_a_right_kernel_passes(kernel, call, keywords):
    report = probe(kernel, call, **keywords)
    assert report, report
    assert "inputs shows a fault" in report.text


@pytest.mark.parametrize(
    ("kernel", "call", "shape", "words"),
    [
        (
            lambda x: x[:, :1024].sum(1),
            rowfold.sum,
            (1, 1025),
            ["first 1024", "term 1024 alone gives 0"],
        ),
        (lambda x: x.sum(1) + x[:, 40:41].sum(1), rowfold.sum, (1, 41), ["twice", "term 40"]),
        (lambda x: x.sum(1) * (np.arange(len(x)) < 65535), rowfold.sum, (65536, 1), ["row 65534"]),
        (lambda x: x.astype("f2").sum(1, f32), rowfold.sum, (1, 1), ["f16"]),
        (lambda x: x.max(1, initial=0), rowfold.max, (1, 1), ["starts at 0"]),
        (lambda x: x[:, :512].argmax(1), rowfold.argmax, (1, 513), ["512"]),
        (lambda x: (x * x).mean(1) - x.mean(1) ** 2, rowfold.var, (1, 2), ["one-pass"]),
        (restarting, rowfold.cumsum, (1, 1025), ["starts again at each block of 1024"]),
    ],
)
def test_the_smallest_failure_is_found_and_explained(kernel, call, shape, words):
    report = probe(kernel, call, axis=1)
    assert (report.verdict, report.inputs[0].shape) == ("wrong", shape), report
    assert all(word in report.explanation for word in words), report
    assert not check(kernel(*report.inputs), call, *report.inputs, axis=1)


def unsteady(x):
    return x.sum(1) + x[:, 0] * np.random.default_rng().integers(1, 99, len(x))


def weighted(weights):
    return lambda x: x @ np.resize(f32(weights), x.shape[1])


@pytest.mark.parametrize(
    ("kernel", "cause", "words"),
    [
        (unsteady, "race", "from run to run"),
        (weighted([1, 1, 0, 1, 0]), "lost terms", "leaves out terms 2, 4, 7 and others"),
        (weighted([1, 1, 3]), "doubled terms", "3 times"),
        (lambda x: x.reshape(x.shape[::-1]).sum(0), "transposed", "none of its terms"),
        (lambda x: x.sum(1) + np.arange(len(x), dtype=f32) ** 2, "initial value", "only zeros"),
        (lambda x: (x * abs(x)).sum(1), "formula", "another formula"),
        (lambda x: np.sort(x.astype("f2")).cumsum(1)[:, -1].astype(f32), "narrow sums", "f16|sums"),
    ],
)
def test_experiments_name_what_no_guess_reproduces(kernel, cause, words):
    report = probe(kernel, rowfold.sum, axis=1)
    assert report.cause == cause, report
    assert re.search(words, report.explanation)


def test_a_product_and_the_shapes_that_it_takes():
    report = probe(tiled, rowfold.matmul)
    assert [x.shape for x in report.inputs] == [(1, 17), (17, 1)]
    assert "term 16 alone" in report.text
    assert probe(tiled, rowfold.matmul, shapes=[(3, 5, 16), (8, 8, 64)])
    assert probe(tiled, rowfold.matmul, shapes=[(3, 5, 40)]).inputs[1].shape == (40, 5)


@pytest.mark.parametrize(
    ("kernel", "cause", "words"),
    [
        (lambda x: x.reshape(-1, 4).sum(1), "exception", "raised ValueError"),
        (lambda x: x.sum(0), "shape", "has the shape"),
        (lambda x: None, "shape", "None"),
        (lambda x: x.sum(1) * np.nan, "NaN", "NaN"),
    ],
)
def test_a_kernel_that_gives_no_result_gets_a_report(kernel, cause, words):
    report = probe(kernel, rowfold.sum, axis=1)
    assert (report.verdict, report.cause) == ("wrong", cause)
    assert words in report.text


def test_a_kernel_may_overwrite_its_input():
    assert probe(lambda x: np.cumsum(x, 1, out=x), rowfold.cumsum, axis=1, shapes=[(3, 9)])


@pytest.mark.frameworks
def test_inputs_are_like_those_given(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_bf16_reduced_precision_reduction", False)
    like = torch.empty(0, device="cuda" if torch.cuda.is_available() else "cpu")
    assert probe(torch.matmul, rowfold.matmul, like=like, dtype=torch.bfloat16)
    report = probe(lambda x: x[:, 1:].sum(1), rowfold.sum, axis=1, like=like)
    assert report.inputs[0].device == like.device


def test_what_cannot_be_probed_is_refused():
    for call, keywords in (
        (rowfold.nearest, {}),
        (rowfold.sum, {"by": [0]}),
        (rowfold.sum, {"shapes": [(3,)]}),
    ):
        with pytest.raises(ValueError, match=r"probe|shapes"):
            probe(np.sum, call, **keywords)
