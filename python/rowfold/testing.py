"""Is it rounding, or is my kernel wrong?

>>> rowfold.testing.assert_right(my_sum(x), rowfold.sum, x, axis=1)
>>> print(rowfold.testing.probe(my_sum, rowfold.sum, axis=1, like=x))
"""

from collections.abc import Callable
from typing import Any

from ._check import check
from ._probe import probe
from ._report import Difference, Report

__all__ = ["Difference", "Report", "assert_right", "check", "probe"]


def assert_right(mine: Any, call: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> None:
    """`check`, with an AssertionError that holds the report unless it is identical or rounding."""
    __tracebackhide__ = True  # for pytest
    if not (report := check(mine, call, *arguments, **keywords)):
        raise AssertionError(f"the result is not shown to be rowfold.{call.__name__}'s\n{report}")
