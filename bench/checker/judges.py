"""What rowfold's checker and the usual tolerances say of one result."""

import importlib.util
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import rowfold

from .data import Array, cast, is_tensor

Record = dict[str, Any]

PASSING = ("identical", "rounding")
TOLERANCE = 1e-2
ASSERT_CLOSE, PLAIN_TOLERANCE = "assert_close", "tolerance of 1e-2"


def ask(judge: Callable[..., Any], *arguments: Any, **options: Any) -> Record:
    """The report of `check` or `probe`, and how long it took."""
    start = time.perf_counter()
    report = judge(*arguments, **options)
    said = {name: getattr(report, name) for name in ("verdict", "cause", "explanation")}
    return said | {"text": str(report), "seconds": time.perf_counter() - start}


def _tensor(x: Array) -> Array:
    import torch

    if is_tensor(x):
        return x
    return (
        torch.from_numpy(np.asarray(x))
        if isinstance(x, np.ndarray | np.generic)
        else (torch.from_dlpack(x))
    )


def tolerances(mine: Array, call: str, inputs: list[Array], options: Record) -> dict[str, bool]:
    """Whether each passes `mine`, against the f64 result rounded to the type of `mine`.

    Of a search they judge the values, as indices may differ among ties. They need PyTorch.
    """
    if not importlib.util.find_spec("torch"):
        return {}
    import torch

    reference = getattr(rowfold, call)(*(cast(x, "float64") for x in inputs), **options)
    if call == "nearest":
        mine, reference = mine[1], reference[1]
    actual = _tensor(mine)
    expected = _tensor(reference).to(actual.dtype)

    def passes(**limits: float) -> bool:
        try:
            torch.testing.assert_close(actual, expected, equal_nan=True, **limits)
        except AssertionError:
            return False
        return True

    return {ASSERT_CLOSE: passes(), PLAIN_TOLERANCE: passes(rtol=TOLERANCE, atol=TOLERANCE)}


def judge(mine: Array, call: str, inputs: list[Array], options: Record, **hints: Any) -> Record:
    from rowfold.testing import check

    record = ask(check, mine, getattr(rowfold, call), *inputs, **options, **hints)
    return record | {"passes": tolerances(mine, call, inputs, options)}
