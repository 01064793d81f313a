"""rowfold as PyTorch operators: gradients, compilers, tracers, and the layouts of tensors."""

import io
import subprocess
import sys

import numpy as np
import pytest
from bits import METRICS, assert_same

import rowfold

torch = pytest.importorskip("torch")
pytest.importorskip("torch.utils.checkpoint")
pytestmark = [
    pytest.mark.frameworks,
    pytest.mark.filterwarnings("ignore:Sparse:UserWarning", "ignore::DeprecationWarning"),
]

DIFFERENTIABLE = ["sum", "mean", "var", "std", "norm", "min", "max"]
WAYS = {
    "whole": {},
    "middle axis": {"axis": 1},
    "two axes": {"axis": (2, 0)},
    "blocks": {"block": 5},
    "segments": {"offsets": [2, 6, 9, 20]},
    "kept axes": {"axis": (0, 1), "keepdims": True},
}


def random(*shape, device="cpu", dtype="float64", seed=0):
    x = np.random.default_rng(seed).standard_normal(shape).astype(dtype)
    return torch.tensor(x, device=device, requires_grad=True)


def same(found, expected):
    def plain(x):
        return tuple(map(plain, x)) if isinstance(x, tuple | list) else x.detach().cpu().numpy()

    assert_same(plain(found), plain(expected))


def test_importing_rowfold_leaves_pytorch_alone(root):
    script = "import sys, rowfold; rowfold.nearest([[1.0]]); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=root / "python", check=True)


def test_compiling_does_not_trace_the_table_of_modules():
    """PyTorch may import a module while it goes through that table, and then fails."""

    def program(x):
        return rowfold.sum(x), rowfold.nearest(x, k=1), rowfold.sum(np.ones(3))

    guards = torch._dynamo.explain(program)(torch.eye(3)).out_guards
    assert guards
    assert not [guard.name for guard in guards if ".modules" in guard.name]


# ---- Gradients ----


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_reductions_pass_gradcheck(name, way, device):
    options = way | ({"ddof": 1} if name in ("var", "std") else {})
    function, x = getattr(rowfold, name), random(2, 3, 4, device=device)
    assert torch.autograd.gradcheck(lambda x: function(x, **options), x, fast_mode=True)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_reductions_by_key_pass_gradcheck(name, device):
    function, x = getattr(rowfold, name), random(2, 7, 3, device=device)
    keys = [2, 0, -1, 2, 0, 0, 2]  # group 1 is empty
    assert torch.autograd.gradcheck(lambda x: function(x, 1, by=keys)[:, ::2], x, fast_mode=True)


@pytest.mark.parametrize(
    ("shape", "way"),
    [
        ((2, 3, 4), {}),
        ((3,), {"axis": 1}),
        ((2, 3, 4), {"block": 5}),
        ((4,), {"axis": -1, "by": [1, -1, 0, 1]}),
    ],
)
def test_weighted_means_pass_gradcheck(shape, way, device):
    x, w = random(2, 3, 4, device=device), random(*shape, device=device, seed=1)
    assert torch.autograd.gradcheck(lambda x, w: rowfold.mean(x, weights=w * w + 1, **way), (x, w))


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize(
    "way", [{}, {"axis": 1}, {"block": 5}, {"block": 99}, {"offsets": [0, 6, 6, 24]}]
)
def test_cumsum_passes_gradcheck(way, exclusive, device):
    x = random(2, 3, 4, device=device)
    assert torch.autograd.gradcheck(lambda x: rowfold.cumsum(x, exclusive=exclusive, **way), x)


@pytest.mark.parametrize(
    "shapes",
    [
        [(3, 4), (4, 2)],
        [(4,), (4,)],
        [(4,), (2, 4, 3)],
        [(2, 3, 4), (4,)],
        [(2, 1, 3, 4), (3, 4, 2)],
    ],
)
def test_matmul_passes_gradcheck(shapes, device):
    operands = [random(*shape, device=device, seed=seed) for seed, shape in enumerate(shapes)]
    assert torch.autograd.gradcheck(rowfold.matmul, operands)


def test_gradients_of_cumsum_and_matmul_are_rounded_once(device):
    grad = torch.tensor([1e30, 1, -1e30], device=device)
    x, w = random(3, device=device, dtype="float32"), random(1, 1, device=device, dtype="float32")
    assert torch.autograd.grad(rowfold.cumsum(x), x, grad)[0][0] == 1
    product = rowfold.matmul(torch.ones(3, 1, 1, device=device), w)
    assert torch.autograd.grad(product, w, grad[:, None, None])[0] == 1


def test_bfloat16_results(device):
    x = torch.tensor([1, 2**-8, 2**-40], device=device, requires_grad=True)
    total = rowfold.sum(x, by=[0, 0, 0], dtype=torch.bfloat16)
    assert total.dtype == torch.bfloat16
    assert total.tolist() == [1 + 2**-7]
    assert rowfold.cumsum(x, dtype="bfloat16").tolist() == [1, 1, 1 + 2**-7]
    assert torch.autograd.grad(total, x)[0].tolist() == [1] * 3


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_skipped_nans_have_no_gradient(name, device):
    function, x = getattr(rowfold, name), random(7, device=device)
    holed = torch.cat([x[:3], x.new_full([2], np.nan), x[3:]])
    whole, gapped = torch.autograd.grad(function(holed, skip_nan=True), [x, holed])
    same(whole, torch.autograd.grad(function(x), x)[0])
    assert gapped[3:5].tolist() == [0, 0]


def test_corners_follow_the_first_extreme_and_zero(device):
    x = torch.tensor([[1.0, 3, 3], [0, 0, 0]], device=device, requires_grad=True)
    for call, expected in [
        (lambda: rowfold.max(x, 1), [[0, 1, 0], [1, 0, 0]]),
        (lambda: rowfold.norm(x[1]) + rowfold.std(x[1]), [[0] * 3] * 2),
        (lambda: rowfold.paired(x, x, "euclidean"), [[0] * 3] * 2),
        (lambda: rowfold.pairs(x[1], x[0], "cosine"), [[0] * 3] * 2),
    ]:
        assert torch.autograd.grad(call().sum(), x)[0].tolist() == expected


def test_second_derivatives_of_reductions():
    assert torch.autograd.gradgradcheck(lambda x: rowfold.std(x, 1), random(2, 4))


def median(a, b, metric):
    """A cut-off between two values, which a small step does not cross."""
    values = rowfold.pairs(a.detach(), b.detach(), metric).flatten().sort().values
    return values[len(values) // 2 :][:2].mean().item()


COMPARISONS = {
    "paired": lambda a, b, metric, cutoff: rowfold.paired(a, b[:4], metric),
    "one row": lambda a, b, metric, cutoff: rowfold.paired(a[0], b, metric),
    "matrix": lambda a, b, metric, cutoff: rowfold.pairs(a, b, metric),
    "self": lambda a, b, metric, cutoff: rowfold.pairs(a, None, metric, diagonal=2),
    "dense": lambda a, b, metric, cutoff: rowfold.pairs(a, b, metric, cutoff=cutoff, dense=True),
    "matches": lambda a, b, metric, cutoff: rowfold.pairs(a, b, metric, cutoff=cutoff)[2],
    "nearest": lambda a, b, metric, cutoff: rowfold.nearest(a, b, 2, metric, rows=[3, 0, 3])[1],
    "padded": lambda a, b, metric, cutoff: rowfold.nearest(a, None, 5, metric)[1].nan_to_num(),
    "base": lambda a, b, metric, cutoff: rowfold.nearest(a, rowfold.prepare(b, metric), 2)[1],
}


@pytest.mark.parametrize("call", COMPARISONS.values(), ids=COMPARISONS)
@pytest.mark.parametrize("metric", METRICS)
def test_comparisons_pass_gradcheck(metric, call, device):
    a, b = random(4, 3, device=device), random(5, 3, device=device, seed=1)
    cutoff = median(a, b, metric)
    assert torch.autograd.gradcheck(lambda a, b: call(a, b, metric, cutoff), (a, b), fast_mode=True)


@pytest.mark.parametrize("call", [rowfold.paired, rowfold.pairs])
@pytest.mark.parametrize(
    ("metric", "mean", "noise"), [("pearson", 1e4, 1), ("cosine_distance", 0, 1e-4)]
)
def test_gradients_keep_their_digits_for_large_means_and_twins(call, metric, mean, noise, device):
    a = random(1, 16, device=device, dtype="float32") + mean
    b = (a + noise * random(1, 16, device=device, dtype="float32", seed=1)).detach()
    found, expected = (
        torch.autograd.grad(call(x, b.to(x.dtype), metric).sum(), x)[0] for x in (a, a.double())
    )
    assert (found - expected).norm() < 1e-5 * expected.norm()


def test_a_row_of_nan_spoils_no_other_gradient(device):
    x = random(6, 3, device=device)
    spoilt = torch.cat([x, x.new_full([1, 3], np.nan)])
    for call in (
        lambda x: rowfold.nearest(x, k=2)[1],
        lambda x: rowfold.pairs(x, cutoff=0.1, dense=True),
    ):
        found, expected = (torch.autograd.grad(call(y).nansum(), x)[0] for y in (spoilt, x))
        assert found.isfinite().all()
        same(found.float(), expected.float())


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_distances_keep_their_gradient_among_outliers_and_near_twins(dtype, metric, device):
    a = random(1, 3, device=device, dtype=dtype)
    twin = torch.nextafter(a.detach(), a.new_tensor([9, 0, -9]))
    b = torch.cat([twin, a.new_tensor([[1e20] * 3, [1e9] * 3])])
    found = torch.autograd.grad(rowfold.pairs(a, b, metric)[0, 0], a)
    same(found, torch.autograd.grad(rowfold.paired(a, twin, metric), a))


def test_a_deviation_below_the_rounding_of_the_mean_has_its_gradient():
    x = torch.tensor([1, 1 + 2**-23, 1, 1], requires_grad=True)
    assert_same(torch.autograd.grad(rowfold.var(x), x)[0] * 2**26, [-1, 3, -1, -1], "float32")


@pytest.mark.parametrize("call", COMPARISONS.values(), ids=COMPARISONS)
def test_gradients_under_checkpointing(call):
    def loss(a, b):
        return call(a, b, "dot", 0.1).sum()

    a, b = random(4, 3), random(5, 3, seed=1)
    found = torch.utils.checkpoint.checkpoint(loss, a, b, use_reentrant=False)
    same(torch.autograd.grad(found, a), torch.autograd.grad(loss(a, b), a))


def test_gradients_repeat_their_bits(device):
    """Thousands of queries share a few neighbours, where atomic sums would differ."""
    a, b = (random(rows, 16, device=device, dtype="float32", seed=rows) for rows in (5000, 8))

    def gradients():
        loss = rowfold.nearest(a, b, 3)[1].sum() + rowfold.pairs(a, b, "euclidean").sum()
        return torch.autograd.grad(loss + rowfold.std(a, block=77).sum(), (a, b))

    first = gradients()
    for _ in range(3):
        same(gradients(), first)


def test_gradients_reach_narrow_types_and_pass_other_libraries():
    a, b = random(2, 3, dtype="float16"), np.array([[1.0, 2, 4]])[:, ::-1]
    rowfold.pairs(a, b, "dot").sum().backward()
    rowfold.pairs(b, a, "dot").sum().backward()
    repeats = torch.sparse_coo_tensor([[0] * 3] * 2, [1e30, 1, -1e30], (1, 3))
    rowfold.pairs(a, repeats, "dot").sum().backward()
    assert_same(a.grad, [[9, 4, 2]] * 2, "float16")


@pytest.mark.parametrize("form", [np.array, torch.tensor])
def test_an_operator_uses_what_a_base_has_prepared(form):
    base = rowfold.prepare(form(np.eye(3)), threads=3)
    rowfold.sum([1.0], threads=1)
    rowfold.nearest(random(2, 3), base)
    assert "3 threads" in rowfold.statistics().device


@pytest.mark.parametrize(
    "call",
    [
        lambda x: rowfold.argmax(x, mask=True),
        lambda x: rowfold.sum(x.to_sparse()),
        lambda x: rowfold.pairs(x.to_sparse()),
        lambda x: torch.autograd.grad(rowfold.pairs(x).sum(), x, create_graph=True)[0],
    ],
    ids=["mask", "sparse sum", "sparse pairs", "second derivative"],
)
def test_what_has_no_gradient_raises_in_backward(call):
    result = call(random(2, 3))
    with pytest.raises(NotImplementedError, match="no gradient"):
        result.sum().backward()


def test_forward_mode_is_refused():
    x = random(3).detach()
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(rowfold.sum, (x,), (x,))
    with pytest.raises(Exception, match="forward-mode"):
        torch.compile(torch.func.jacfwd(lambda x: rowfold.sum(x)), backend="eager")(x)


def test_out_counts_as_a_change(device):
    weights, buffer = random(4, device=device), torch.ones(4, dtype=torch.float64, device=device)
    loss = (weights * buffer).sum()
    rowfold.sum(buffer.new_ones(4, 9), 1, out=buffer)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    rowfold.sum(weights[:, None], 1, out=buffer).sum().backward()
    assert weights.grad.tolist() == [1] * 4


# ---- Compilers and tracers ----


class Everything(torch.nn.Module):
    def __init__(self, rows):
        super().__init__()
        self.base = rowfold.prepare(rows, "euclidean")

    def forward(self, x):
        x = x * 2
        return (
            rowfold.var(x, 1, ddof=1),
            rowfold.argmax(x, (0, 1), threads=1, memory="64M"),
            rowfold.mean(x, block=7, skip_nan=True),
            rowfold.max(x, offsets=[0, 4, 9]),
            rowfold.sum(x, 0, out=x.new_empty(x.shape[1])),
            rowfold.mean(x, by=(x[:, 0] > 0).int(), num_groups=3, weights=x[:, 1]),
            rowfold.sum(x, 1, keepdims=True, dtype=torch.float16),
            rowfold.cumsum(x, 0, exclusive=True),
            rowfold.matmul(x.T, x),
            *rowfold.kmeans(x, 2, seed=3),
            rowfold.paired(x, x[0]),
            rowfold.pairs(x, diagonal=0.0),
            *rowfold.pairs(x, cutoff=0.2),
            rowfold.groups(x, 0.6),
            *rowfold.nearest(x, self.base, 3),
            rowfold.fill(x.shape, 0.1, like=x),
        )


def reloaded(program):
    torch.export.save(program, file := io.BytesIO())
    return torch.export.load(file)


RECORDERS = {
    "compile": lambda module, x: torch.compile(module, fullgraph=True, backend="aot_eager"),
    "export": lambda module, x: reloaded(torch.export.export(module, (x,))).module(),
    "trace": lambda module, x: torch.jit.trace(module, x),
}


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("record", RECORDERS.values(), ids=RECORDERS)
def test_a_recorded_program_gives_the_same_bits(record, device):
    rows, example, x = (
        random(9, 5, device=device, dtype="float32", seed=seed).detach() for seed in range(3)
    )
    module = Everything(rows)
    same(record(module, example)(x), module(x))


def test_compiled_gradients_with_changing_shapes(device):
    def loss(x):
        return rowfold.std(x, 1).sum() + rowfold.max(x) + rowfold.nearest(x, k=2)[1].sum()

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager", dynamic=True)
    for rows in (5, 8):
        x = random(rows, 3, device=device)
        found, expected = (torch.autograd.grad(f(x), x)[0].float() for f in (compiled, loss))
        same(found, expected)


def test_calls_that_are_no_operators_run_between_graphs():
    def work(x):
        return rowfold.nearest(x, rowfold.prepare(x * 2), 2)[0], rowfold.Accumulator().add(x)

    x = random(5, 3).detach()
    (found, total), (expected, _) = torch.compile(work, backend="eager")(x), work(x)
    same(found, expected)
    assert_same(total.round(), rowfold.sum(x))


def test_a_compiled_function_takes_any_base_and_rounds_no_list():
    search = torch.compile(
        lambda x, base: rowfold.nearest(x, base, 1)[0], fullgraph=True, backend="eager"
    )
    rows = torch.eye(12)
    assert [search(rows[:1], rowfold.prepare(rows.roll(n, 0))).item() for n in range(12)] == [
        *range(12)
    ]
    dot = torch.compile(lambda x: rowfold.pairs(x, [[2**24 + 1]], "dot"), backend="eager")
    assert_same(dot(torch.ones(1, 1)), [[2.0**24 + 1]])


def test_other_arrays_in_a_compiled_function_are_read_as_ever():
    def work(x):
        counts = np.array([[2**53 + 1, -(2**53)]])
        found = rowfold.nearest(x.numpy(), rowfold.prepare(x.numpy()), 1)[0]
        return rowfold.sum(counts, 1), rowfold.sum([0.1, 0.2]), rowfold.fill(2, 0.1), found

    assert_same(torch.compile(work, backend="eager")(torch.eye(2)), work(torch.eye(2)))


def test_vmap_and_meta_tensors():
    x = random(3, 4, 5).detach()
    same(torch.vmap(lambda y: rowfold.norm(y, 0))(x), rowfold.norm(x, 1))
    assert rowfold.nearest(x.to("meta"), k=2)[1].shape == (3, 2)


# ---- Layouts ----

DENSE = np.float32([[0, 1, 0, 2], [0, 0, 0, 0], [3, 0, 0, 4], [0, 5, 6, 0]])
LAYOUTS = {
    "coo": lambda x: x.to_sparse(),
    "uncoalesced": lambda x: x.T.contiguous().to_sparse().t(),
    "csr": lambda x: x.to_sparse_csr(),
    "csc": lambda x: x.to_sparse_csc(),
    "bsr": lambda x: x.to_sparse_bsr((2, 2)),
}


@pytest.mark.parametrize("convert", LAYOUTS.values(), ids=LAYOUTS)
def test_sparse_layouts(convert, device):
    for dense in (DENSE, DENSE * 0):
        x = convert(torch.tensor(dense, device=device))
        assert_same(rowfold.argmax(x, 1).cpu(), dense.argmax(1))
        assert_same(rowfold.pairs(rowfold.prepare(x, "dot")).cpu(), dense @ dense.T)


def test_unsorted_repeated_and_one_dimensional_entries(device):
    values = torch.tensor([1e30, 1, 5, -1e30], device=device)
    columns, offsets = (torch.tensor(part, device=device) for part in ([2, 2, 0, 2], [0, 4]))
    vector = torch.sparse_coo_tensor(columns[None], values, (3,))
    matrix = torch.sparse_csr_tensor(offsets, columns, values, (1, 3))
    for x in (vector, matrix):
        assert_same(rowfold.sum(x, block=1).cpu(), [5, 0, 1], "float32")


@pytest.mark.parametrize(
    ("error", "cause", "convert"),
    [
        (TypeError, "sparse_bsc", lambda x: x.to_sparse_bsc((2, 2))),
        (TypeError, "nested", lambda x: torch.nested.as_nested_tensor(list(x))),
        (ValueError, "1 dense", lambda x: x.to_sparse(1)),
        (ValueError, "one or two axes", lambda x: x.reshape(2, 2, 4).to_sparse()),
        (TypeError, "complex", lambda x: x * 1j),
    ],
)
@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
def test_other_layouts_are_refused(error, cause, convert):
    with pytest.raises(error, match=cause):
        rowfold.sum(convert(torch.tensor(DENSE)))
