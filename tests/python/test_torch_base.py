"""Bases with ids, and filters, where PyTorch sees the call."""

import copy

import numpy as np
import pytest
from bits import assert_same

import rowfold

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore::DeprecationWarning")]

ROWS = torch.from_numpy(np.random.default_rng(0).standard_normal((60, 6), np.float32))
IDS = 2 * torch.arange(60).flip(0)


def same(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert one.device == other.device
        assert_same(one.detach().cpu(), other.detach().cpu())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_base_keeps_its_library_and_device(dtype, device, tmp_path):
    rows, ids = ROWS.to(device, dtype), IDS.to(device)
    base = rowfold.prepare(rows[:50], ids=ids[:50])
    base.add(rows[50:55], ids[50:55])
    base.add(rows[55:].float().cpu().numpy(), IDS[55:])
    base.remove(ids[:10])
    base.save(path := tmp_path / "base.safetensors")
    found, values = rowfold.nearest(rows[:20], rows[10:], 3)
    i, j, close = rowfold.pairs(rows[10:], cutoff=0.7)
    for each in base, copy.deepcopy(base), rowfold.load(path, like=rows):
        same(rowfold.nearest(rows[:20], each, 3), (ids[10:][found], values))
        same(rowfold.pairs(each, cutoff=0.7), (ids[10:][i], ids[10:][j], close))


def test_a_gradient_is_for_the_rows_at_the_time_of_the_call(device):
    rows, ids = ROWS.to(device), IDS.to(device)
    queries, twins = (rows[:4].add(1).requires_grad_() for _ in range(2))
    base = rowfold.prepare(rows, ids=ids)
    found, values = rowfold.nearest(queries, base, 70)
    base.remove(ids[:30])
    positions, expected = rowfold.nearest(twins, rows, 70)
    values.nansum().backward(), expected.nansum().backward()
    same((found, queries.grad), (ids[positions].where(positions >= 0, -1), twins.grad))


def test_a_compiled_function_follows_changes():
    base = rowfold.prepare(ROWS[:50])
    search = torch.compile(lambda x: rowfold.nearest(2 * x, base, 2), backend="eager")
    same(search(ROWS), rowfold.nearest(ROWS, ROWS[:50], 2))
    base.add(ROWS[50:])
    same(search(ROWS), rowfold.nearest(ROWS, ROWS, 2))


def test_no_gradient_is_dropped_in_silence():
    learnt = ROWS.clone().requires_grad_()
    for call in (
        lambda: rowfold.prepare(learnt, ids=IDS),
        lambda: rowfold.prepare(learnt).add(ROWS),
        lambda: rowfold.prepare(ROWS).add(learnt),
    ):
        with pytest.raises(NotImplementedError, match="gradient"):
            call()


@pytest.mark.parametrize("name", ["allow", "within", "across", "cutoff"])
def test_a_filter_gives_the_gradient_of_masking(name, device):
    keys = torch.arange(60, device=device) % 3
    given = {"allow": keys > 0, "cutoff": keys / 4}.get(name, keys)
    filters = {"cutoff": 0.1} | {name: given}
    rows, twins = (ROWS.to(device).clone().requires_grad_() for _ in range(2))
    matrix = rowfold.pairs(rows, dense=True, **filters)
    masked = rowfold.pairs(twins).where(matrix != 0, 0)
    matrix.sum().backward(), masked.sum().backward()
    same((matrix, rows.grad), (masked, twins.grad))
    search = torch.compile(
        lambda x, f: rowfold.nearest(x, k=3, **f), fullgraph=True, backend="aot_eager"
    )
    same(search(rows, filters), rowfold.nearest(rows.detach(), k=3, **filters))


def test_a_compiled_search_takes_a_cutoff_that_changes(device):
    rows = ROWS.to(device)
    search = torch.compile(
        lambda x, cutoff: rowfold.nearest(x, k=3, cutoff=cutoff),
        fullgraph=True,
        backend="aot_eager",
    )
    for cutoff in 0.1, 0.3, 0.5:
        same(search(rows, cutoff), rowfold.nearest(rows, k=3, cutoff=cutoff))
