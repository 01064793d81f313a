"""How long a check of a large product takes on the GPU, and a probe."""

import functools
from collections.abc import Callable, Iterator

import rowfold

from ..harness import timing
from ..harness.report import Row

AREA, SIDE = "cuda_checker_speed", 4096


def _timed(work: str, run: Callable[[], object], rounds: int, target: str) -> Row:
    measure = timing.clock_for("cuda", wall_clock=True).measure
    try:
        median = sorted(measure(run) for _ in range(rounds))[rounds // 2]
    except Exception as error:
        return Row(AREA, work, "cuda", note=f"FAILED: {' '.join(str(error).split())}")
    return Row(AREA, work, "cuda", median, note=f"target: {target}")


def rows(quick: bool) -> Iterator[Row]:
    """A probe is timed once, as a test would run it."""
    import torch

    from rowfold.testing import check, probe

    side = SIDE // 16 if quick else SIDE
    a, b = torch.randn(2, side, side, device="cuda")
    checking = functools.partial(check, a @ b, rowfold.matmul, a, b)
    yield _timed(f"check of an f32 product of {side} x {side} x {side}", checking, 5, "0.2 s")
    probing = functools.partial(probe, lambda x: x.sum(1), rowfold.sum, axis=1, like=a)
    yield _timed("probe of PyTorch's row sums", probing, 1, "10 s")
    probing = functools.partial(probe, torch.matmul, rowfold.matmul, like=a)
    yield _timed("probe of PyTorch's product", probing, 1, "10 s")
