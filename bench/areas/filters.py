"""Searches with `allow`, `within` and `across`, beside the plain search and batched PyTorch."""

import functools
from typing import Any

import numpy as np

import rowfold

from ..harness import Array, Bench, Peer, benchmark, verify
from ..harness.cases import Device

K, COLS = 10, 128
SHAPES = {"cpu": (2000, 200_000), "cuda": (10_000, 1_000_000)}

# The per cent of rows that are allowed, and the target as a ratio to the plain search.
SHARES = {90: 0.85, 50: None, 10: None, 1: 10, 0: None}

# Sets, their rows and columns, neighbours, and the GPU's target as a ratio to PyTorch.
SETS = {
    "32 sets of 1024 x 64": (32, 1024, 64, 20, 2),
    "256 sets of 1024 x 3": (256, 1024, 3, 20, None),
    "20,000 sets of 16 x 64": (20_000, 16, 64, 5, None),
    "4 sets of 8192 x 64": (4, 8192, 64, 20, None),
}


def _kept(filters: dict[str, Any], row: int, rows: int) -> Array:
    """Which rows of the base a query may have."""
    keep = verify.host(filters["allow"]).copy() if "allow" in filters else np.ones(rows, bool)
    for name, meet in ("within", np.equal), ("across", np.not_equal):
        if name in filters:
            keys = filters[name] if isinstance(filters[name], tuple) else (filters[name],) * 2
            keep &= meet(int(keys[0][row]), verify.host(keys[1]))
    return keep


def _check(a: Array, b: Array, metric: Any, filters: dict[str, Any], result: Any) -> None:
    """Some queries, against their rows of the full matrix."""
    base = a if b is None else b
    for row in {0, len(a) // 3, len(a) - 1}:
        indices, values = (verify.host(part[row]) for part in result)
        scores = verify.host(rowfold.paired(a[row : row + 1], base, metric))
        others = np.flatnonzero(_kept(filters, row, len(base)))
        others = others[others != row] if b is None else others
        order = np.argsort(-verify.nearness(metric) * scores[others], kind="stable")
        best = others[order[: len(indices)]]
        verify.same(indices[indices >= 0], best, f"the list of neighbours of row {row}")
        verify.same(values[: len(best)], scores[best], f"the neighbours' values of row {row}")


def _beside_plain(bench: Bench, a: Array, b: Array, target: float | None, **filters: Any) -> None:
    search = functools.partial(rowfold.nearest, a, b, K, "cosine", **bench.settings)
    bench.compare(
        functools.partial(search, **filters),
        functools.partial(_check, a, b, "cosine", filters),
        Peer("rowfold without filters", search, target),
        wall_clock=True,
    )


def _normal(bench: Bench) -> tuple[Array, Array]:
    queries, rows = SHAPES[bench.case.device]
    return bench.data.queries_and_base("normal", bench.size(queries), bench.size(rows), COLS)


def allowed(bench: Bench, share: int) -> None:
    a, b = _normal(bench)
    _beside_plain(bench, a, b, SHARES[share], allow=bench.data.picks(len(b), 100) < share)


def across_labels(bench: Bench) -> None:
    a, b = _normal(bench)
    labels = bench.data.picks(len(a) + len(b), 100)
    _beside_plain(bench, a, b, 0.85, across=(labels[: len(a)], labels[len(a) :]))


def across_clusters(bench: Bench, labels: int) -> None:
    """Each label's rows lie around a centre of their own, so the nearest are all left out."""
    a, b = _normal(bench)
    keys = bench.data.picks(len(a) + len(b), labels)
    of_a, of_b = keys[: len(a)], keys[len(a) :]
    centres = bench.data.matrix("normal", labels, COLS, seed=1)
    _beside_plain(bench, a + centres[of_a], b + centres[of_b], None, across=(of_a, of_b))


def within_labels(bench: Bench, labels: int) -> None:
    a, b = _normal(bench)
    keys = bench.data.picks(len(a) + len(b), labels)
    _beside_plain(bench, a, b, None, within=(keys[: len(a)], keys[len(a) :]))


def within_skewed(bench: Bench) -> None:
    """Half of the rows are one set, and the rest are in sets of about ten."""
    a, b = _normal(bench)
    keys = bench.data.picks(len(a) + len(b), len(b) // 10)
    keys = keys * (keys % 2)
    _beside_plain(bench, a, b, None, within=(keys[: len(a)], keys[len(a) :]))


def _batched_torch(batch: Array, k: int) -> Any:
    import torch

    batch = torch.as_tensor(batch)
    return torch.cdist(batch, batch).topk(k + 1, largest=False)


def many_sets(bench: Bench, work: str) -> None:
    sets, rows, cols, k, target = SETS[work]
    sets, rows = (max(bench.size(sets), 2), min(rows, 64)) if bench.quick else (sets, rows)
    x, keys = bench.data.matrix("normal", sets * rows, cols), bench.data.arange(sets * rows) // rows
    batch = x.reshape(sets, rows, cols)
    search = functools.partial(rowfold.nearest, k=k, metric="euclidean", **bench.settings)
    peers = [Peer("a call for each set", lambda: [search(one) for one in batch])]
    if bench.data.on_gpu:
        peers = [Peer("PyTorch, batched cdist and topk", lambda: _batched_torch(batch, k), target)]
    bench.compare(
        lambda: search(x, within=keys),
        functools.partial(_check, x, None, "euclidean", {"within": keys}),
        *peers,
        wall_clock=True,
    )


def _declare(device: Device) -> None:
    search = "{} nearest of {:,} in {:,} x {}".format(K, *SHAPES[device], COLS)
    benchmark(device, search + ", {share}% allowed", share=SHARES)(allowed)
    benchmark(device, search + ", across 100 labels")(across_labels)
    benchmark(device, search + ", across {labels} clusters", labels=(100, 4))(across_clusters)
    benchmark(device, search + ", within {labels} labels", labels=(100, 10_000))(within_labels)
    benchmark(device, search + ", within one large set and many small")(within_skewed)
    benchmark(device, "neighbours within {work}", work=SETS)(many_sets)


_declare("cpu")
_declare("cuda")
