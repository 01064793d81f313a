"""Calling a kernel on chosen inputs until one shows a fault, and then narrowing that down."""

from __future__ import annotations

import dataclasses
import inspect
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ._check import check, name_of_call
from ._dispatch import place_of
from ._native import DeviceError
from ._operands import FLOATING_TYPES, chosen_type
from ._places import Array, Shape
from ._probe_inputs import CHOICES, DISTANCES, Problem
from ._report import VERDICTS, Report, failure

VAGUE = ("", "region")  # causes that only say where


class Case(NamedTuple):
    sizes: Shape
    kind: str
    report: Report


def _shows_fault(case: Case) -> bool:
    return case.report.verdict == "wrong" and case.report.cause != "exception"


def _takes_one(kernel: Callable[..., Any]) -> bool:
    try:
        inspect.signature(kernel).bind(None, None)
    except TypeError:
        return True
    except ValueError:  # a built-in that does not say
        pass
    return False


def _problem(
    kernel: Callable[..., Any], name: str, dtype: str, keywords: dict[str, Any]
) -> Problem:
    if name in ("nearest", "fill") or (
        keywords.get("cutoff") is not None and not keywords.get("dense")
    ):
        raise ValueError("probe covers the reductions, cumsum, paired, pairs and matmul")
    for key in ("by", "offsets", "weights", "allow", "within", "across"):
        if key in keywords:
            raise ValueError(f"probe chooses the shapes, so it cannot take {key}: use check")
    axis, compares = keywords.get("axis"), name in ("paired", "pairs")
    metric = keywords.get("metric", "sqeuclidean" if name == "paired" else "cosine")
    return Problem(
        name,
        down=axis in (0, -2),
        whole=name != "matmul" and not compares and not isinstance(axis, int),
        alone=name == "pairs" and _takes_one(kernel),
        narrow=dtype in FLOATING_TYPES[:2],
        cancels=name in ("var", "std") or (compares and metric in (*DISTANCES, "pearson")),
    )


@dataclasses.dataclass
class Prober:
    problem: Problem
    kernel: Callable[..., Any]
    call: Callable[..., Any]
    place: Callable[[Array], Array]
    keywords: dict[str, Any]

    def judge(self, arrays: list[Array]) -> Report:
        """The kernel gets copies, which it may overwrite."""
        inputs = tuple(map(self.place, arrays))
        copies = [self.place(x.copy()) for x in arrays]
        try:
            mine = self.kernel(*copies)
        except Exception as error:  # noqa: BLE001
            report = failure("exception", f"the kernel raised {type(error).__name__}: {error}")
        else:
            try:
                report = check(mine, self.call, *inputs, **self.keywords)
            except DeviceError as error:
                report = failure("exception", f"the GPU failed after the kernel ran: {error}")
        return dataclasses.replace(report, inputs=inputs)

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
                if (smaller := next(filter(_shows_fault, tries), None)) is None:
                    passing = size
                case = smaller or case
                size = (passing + case.sizes[axis]) // 2
        return case

    def most_telling(self, smallest: Case, first: Case, may_grow: bool) -> Case:
        """The smallest input fits many faults alike. One with more entries, and a ragged end well
        past the place that fails, tells them apart."""
        roomy = tuple(max(2 * n + n // 3 + 3, 11) if n < 5000 else n + 77 for n in smallest.sizes)
        kinds = dict.fromkeys(("normal values", first.kind))
        tries = [(sizes, kind) for sizes in [roomy] * may_grow + [first.sizes] for kind in kinds]
        for sizes, kind in tries:
            case = self.run(sizes, kind)
            if _shows_fault(case) and case.report.cause not in VAGUE:
                return case
        return first if first.report.cause else smallest

    def failing_term(self, case: Case) -> str:
        """Bisects for a term that fails with zeros for all the others."""
        problem = self.problem
        arrays = problem.draw(case.sizes, case.kind)
        first, end = 0, math.prod(case.sizes) if problem.whole else case.sizes[-1]

        def only(start: int, stop: int) -> Report:
            return self.judge(problem.only_terms(arrays, start, stop))

        if problem.name in CHOICES or end == 1 or only(0, 0).verdict == "wrong":
            return ""
        while end - first > 1:
            middle = (first + end) // 2
            first, end = (
                (first, middle) if only(first, middle).verdict == "wrong" else (middle, end)
            )
        report = only(first, end)
        if report.verdict != "wrong" or not (it := report.first):
            return ""
        return f"term {first} alone gives {it.found:g} in place of {it.expected:g}, at entry {it.entry}"

    def describe(self, case: Case) -> str:
        shapes = " and ".join(" x ".join(map(str, s)) for s in self.problem.shapes(case.sizes))
        return f"{shapes}, with {case.kind}"

    def report_fault(self, first: Case, may_change: bool) -> Report:
        """After an exception the GPU may be unusable, so nothing more is tried."""
        smallest = telling = first
        term = ""
        if first.report.cause not in ("exception", "shape"):
            smallest = self.shrink(first) if may_change else first
            telling = self.most_telling(smallest, first, may_change)
            term = self.failing_term(smallest)
        found = telling.report
        lines = {
            "smallest failure:": self.describe(smallest),
            "failing term:": term,
            "explanation:": found.explanation
            and found.explanation + f" (on {self.describe(telling)})" * (telling is not smallest),
        }
        text = "".join(f"{label:19}{words}\n" for label, words in lines.items() if words)
        clauses = found.explanation, term, f"it first fails on {self.describe(smallest)}"
        return dataclasses.replace(
            smallest.report,
            cause=found.cause,
            explanation="; ".join(filter(None, clauses)),
            text=text + smallest.report.text[smallest.report.text.find("wrong: ") :],
        )


def _report_passes(reports: list[Report]) -> Report:
    counts = {verdict: sum(r.verdict == verdict for r in reports) for verdict in VERDICTS[:3]}
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items() if count)
    verdict = VERDICTS[2 if not any(reports) else counts["identical"] < len(reports)]
    return Report(
        verdict, "", "", f"{verdict}: none of {len(reports)} inputs shows a fault ({tally})"
    )


def probe(
    kernel: Callable[..., Any],
    call: Callable[..., Any],
    /,
    *,
    dtype: Any = "float32",
    like: Any = None,
    shapes: Iterable[Shape] | None = None,
    **keywords: Any,
) -> Report:
    """Calls `kernel(x)` or `kernel(a, b)` on inputs that show faults, and checks it against `call`.

    Inputs are matrices of `dtype`, in the library and on the device of `like`. For a kernel that
    takes only some sizes, list `shapes`: (rows, columns), or (m, n, terms) for `pairs` and `matmul`.
    Other keywords go to `check`. The report names the smallest inputs that fail, and holds them.
    """
    dtype, place = chosen_type(dtype, FLOATING_TYPES), place_of(like)
    problem = _problem(kernel, name_of_call(call), dtype, keywords)
    prober = Prober(problem, kernel, call, lambda x: place.array(x, dtype), keywords)
    ladder = (
        problem.ladder() if shapes is None else sorted(map(problem.sizes, shapes), key=math.prod)
    )
    if not ladder:
        raise ValueError("shapes is empty")
    reports = []
    for sizes in ladder:
        for kind in problem.kinds():
            case = prober.run(sizes, kind)
            if case.report.verdict == "wrong":
                return prober.report_fault(case, shapes is None)
            reports.append(dataclasses.replace(case.report, inputs=()))
    return _report_passes(reports)
