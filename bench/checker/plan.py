"""Which cases a device gets, and in what order."""

import importlib.util
import random
from collections.abc import Sequence

from . import pool, right, trials

TESTS = ("right", "check", "probe")

Case = right.Right | trials.Checked | trials.Probed


def _installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def _rank(case: Case) -> tuple[bool, bool, bool]:
    """Jobs that compile start first, and the many short probes fill the end."""
    return case.library != "Triton", isinstance(case, trials.Probed), case.library != "CuPy"


def plan(device: str, quick: bool, tests: Sequence[str] = TESTS) -> list[pool.Case]:
    """Shuffled within each rank, so that a budget leaves a fair sample."""
    libraries = ["NumPy", *["PyTorch"] * _installed("torch")]
    cases: list[Case] = []
    if device == "cuda":
        libraries += ["cuBLAS", "CuPy", "Triton"]
        cases += trials.cases(quick)
    cases += right.cases(libraries, device, quick)
    random.Random(0).shuffle(cases)
    cases.sort(key=_rank)
    return [case for case in cases if case.describe()["test"].split()[0] in tests]
