"""A kernel, the call that it stands for, and the ways to run both on one input."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ._check import check, on_host
from ._native import DeviceError
from ._places import Array, Shape
from ._probe_inputs import CHOICES, Problem
from ._report import Report, failure


class Case(NamedTuple):
    sizes: Shape
    kind: str
    report: Report

    @property
    def shows_fault(self) -> bool:
        return self.report.verdict == "wrong" and self.report.cause not in ("exception", "shape")


def _numbers(x: Array) -> Array:
    x = on_host(x)
    return np.asarray(x.detach().double() if hasattr(x, "double") else x, np.float64).ravel()


@dataclasses.dataclass
class Prober:
    problem: Problem
    kernel: Callable[..., Any]
    call: Callable[..., Any]
    place: Callable[[Array], Array]
    keywords: dict[str, Any]  # of the call
    precision: dict[str, Any]  # and those that only `check` takes

    def inputs(self, arrays: list[Array]) -> tuple[Array, ...]:
        """Copies, which the kernel may overwrite."""
        return tuple(self.place(x.copy()) for x in arrays)

    def theirs(self, arrays: list[Array]) -> Array:
        return _numbers(self.kernel(*self.inputs(arrays)))

    def ours(self, arrays: list[Array]) -> Array:
        return _numbers(self.call(*self.inputs(arrays), **self.keywords))

    def judge(self, arrays: list[Array]) -> Report:
        inputs, copies = self.inputs(arrays), self.inputs(arrays)
        try:
            mine = self.kernel(*copies)
        except Exception as error:
            report = failure("exception", f"the kernel raised {type(error).__name__}: {error}")
        else:
            try:
                report = check(mine, self.call, *inputs, **self.keywords, **self.precision)
            except DeviceError as error:
                report = failure("exception", f"the GPU failed after the kernel ran: {error}")
        return dataclasses.replace(report, inputs=inputs)

    def fails(self, arrays: list[Array]) -> bool:
        return self.judge(arrays).verdict == "wrong"

    def run(self, sizes: Shape, kind: str) -> Case:
        return Case(sizes, kind, self.judge(self.problem.draw(sizes, kind)))

    def shrink(self, case: Case) -> Case:
        """Each size in turn, to one that fails where one less does not."""
        kinds = dict.fromkeys([case.kind] + ["a last extreme"] * (self.problem.name in CHOICES))
        for axis in reversed(range(len(case.sizes))):
            passing, size = 0, 1
            while passing + 1 < case.sizes[axis]:
                sizes = (*case.sizes[:axis], size, *case.sizes[axis + 1 :])
                tries = (self.run(sizes, kind) for kind in kinds)
                if (smaller := next((tried for tried in tries if tried.shows_fault), None)) is None:
                    passing = size
                case = smaller or case
                size = (passing + case.sizes[axis]) // 2
        return case

    def failing_term(self, case: Case) -> tuple[int, str] | None:
        """Bisects for a term that fails with zeros for all the others."""
        arrays = self.problem.draw(case.sizes, case.kind)
        first, end = 0, self.problem.depth(case.sizes)

        def only(start: int, stop: int) -> list[Array]:
            return self.problem.only_terms(arrays, start, stop)

        if self.problem.name in CHOICES or end == 1 or self.fails(only(0, 0)):
            return None
        while end - first > 1:
            middle = (first + end) // 2
            first, end = (first, middle) if self.fails(only(first, middle)) else (middle, end)
        report = self.judge(only(first, end))
        if report.verdict != "wrong" or not (it := report.first):
            return None
        contrast = f"{it.found:g} in place of {it.expected:g}"
        return first, f"term {first} alone gives {contrast}, at entry {it.entry}"
