"""What a check found."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Literal, NamedTuple, get_args

Verdict = Literal["identical", "rounding", "inconclusive", "wrong"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


class Difference(NamedTuple):
    entry: int  # in row-major order
    expected: float
    found: float
    ulps: float
    likely_error: float


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """It prints as the whole report, and is true if the verdict is identical or rounding."""

    verdict: Verdict
    cause: str  # the kind of explanation, such as "lost terms", or ""
    explanation: str
    text: str
    entries: int = 0
    equal: int = 0
    missable: float = 0.0  # a fault smaller than about this may pass for rounding
    recall: float = math.nan  # of neighbours and matches, with ties counted as found
    first: Difference | None = None  # that earns the verdict
    marks: Any = None  # if asked for, one for each entry: 0 equal, 1 near, 2 off
    inputs: tuple[Any, ...] = ()  # from `probe`: the smallest that fail

    def __bool__(self) -> bool:
        return self.verdict in VERDICTS[:2]

    def __repr__(self) -> str:
        return self.text


def failure(cause: str, explanation: str) -> Report:
    """For a result that no entry of could be compared."""
    return Report("wrong", cause, explanation, f"wrong: {explanation}")
