"""Calling a kernel on chosen inputs until one shows a fault, and then narrowing that down."""

from __future__ import annotations

import dataclasses
import inspect
import math
from collections.abc import Callable, Iterable
from typing import Any

from ._check import name_of_call
from ._dispatch import place_of
from ._experiments import Entry, Finding, find_race, find_rounding, find_start
from ._operands import FLOATING_TYPES, chosen_type
from ._places import Shape
from ._probe_inputs import CHOICES, FAR, NORMAL, WHOLE, Problem
from ._prober import Case, Prober
from ._report import VERDICTS, Report

# Many faults look like these in one result, so experiments may tell more.
WEAK = ("", "region", "unwritten", "scale", "offset", "NaN")
NARROW = ("narrow sums", "narrow products", "narrow result")
LARGEST_TRIED = 1 << 21  # elements, or terms of a product, in a case that only serves to explain
SMALL_ERROR = 2**-6  # of the entry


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
    lists = keywords.get("cutoff") is not None and not keywords.get("dense")
    if name in ("nearest", "fill") or lists:
        raise ValueError("probe covers the reductions, cumsum, paired, pairs and matmul")
    for key in ("by", "offsets", "weights", "allow", "within", "across"):
        if key in keywords:
            raise ValueError(f"probe chooses the shapes, so it cannot take {key}: use check")
    axis, compares = keywords.get("axis"), name in ("paired", "pairs")
    usual = {"paired": "sqeuclidean", "pairs": "cosine"}.get(name, name)
    return Problem(
        name,
        formula=keywords.get("metric") or usual,
        down=axis in (0, -2),
        whole=name != "matmul" and not compares and not isinstance(axis, int),
        block=keywords.get("block"),
        alone=name == "pairs" and _takes_one(kernel),
        narrow=dtype in FLOATING_TYPES[:2],
    )


def _failures(prober: Prober, smallest: Case, first: Case, ladder: list[Shape]) -> list[Case]:
    """The smallest input fits many faults alike. Ones with more entries, and a ragged end well past
    the place that fails, tell them apart."""
    roomy = tuple(
        max(2 * n + n // 3 + 3, 11 + 6 * axis) if n < 5000 else n + 77
        for axis, n in enumerate(smallest.sizes)
    )
    long = (*roomy[:-1], max(roomy[-1], 1100))
    shapes = [roomy, first.sizes, long] if prober.problem.any_shape else [first.sizes, ladder[-1]]
    tried = [sizes for sizes in shapes if sizes == first.sizes or math.prod(sizes) <= LARGEST_TRIED]
    kinds = dict.fromkeys([NORMAL, first.kind, WHOLE] + [FAR] * (FAR in prober.problem.kinds()))
    cases = (prober.run(sizes, kind) for sizes in dict.fromkeys(tried) for kind in kinds)
    return [*(case for case in cases if case.shows_fault), first, smallest]


def _experiment(prober: Prober, cases: list[Case], term: int | None) -> tuple[Finding, Case] | None:
    """A kernel that gives nothing for short rows may only have lost their terms."""
    nothing, chooses = None, prober.problem.name in CHOICES
    if start := find_start(prober, cases[0]):
        return start, cases[0]
    for case in cases:
        if (case.kind == NORMAL if chooses else case.kind != WHOLE) or (
            first := case.report.first
        ) is None:
            continue
        finding = Entry(prober, case, first.entry).explain(term)
        if finding and finding.cause == "unwritten":
            nothing = nothing or (finding, case)
            continue
        if not finding and abs(first.found - first.expected) <= SMALL_ERROR * abs(first.expected):
            finding = find_rounding(prober, case)
        return finding and (finding, case)
    if nothing or cases[-1].kind != NORMAL or cases[-1].report.cause in ("unwritten", "NaN"):
        return nothing
    return find_rounding(prober, cases[-1]), cases[-1]


def _explain(prober: Prober, cases: list[Case], term: int | None) -> tuple[Finding, Case]:
    if race := find_race(prober, cases[0]):
        return race, cases[0]
    told = min(
        cases, key=lambda case: WEAK.count(case.report.cause) + (case.report.cause in WEAK[:2])
    )
    finding = Finding(told.report.cause, told.report.explanation)
    if finding.cause not in WEAK + NARROW:
        return finding, told
    tested = _experiment(prober, cases, term)
    if (
        not tested
        or tested[0].cause == finding.cause
        or (finding.cause in NARROW and tested[0].cause != "narrow sums")
    ):
        return finding, told
    return tested


def _report_fault(prober: Prober, first: Case, ladder: list[Shape]) -> Report:
    """After an exception the GPU may be unusable, so nothing more is tried."""
    smallest = telling = first
    term, finding = None, Finding(first.report.cause, first.report.explanation)
    if first.shows_fault:
        smallest = prober.shrink(first) if prober.problem.any_shape else first
        term = prober.failing_term(smallest)
        cases = _failures(prober, smallest, first, ladder)
        finding, telling = _explain(prober, cases, term[0] if term else None)
    least, other = (prober.problem.describe(case.sizes, case.kind) for case in (smallest, telling))
    words = finding.words and finding.words + f" (on {other})" * (other != least)
    lines = {"smallest failure:": least, "failing term:": term and term[1], "explanation:": words}
    text = "".join(f"{label:19}{line}\n" for label, line in lines.items() if line)
    clauses = words, term and term[1], f"it first fails on {least}"
    return dataclasses.replace(
        smallest.report,
        cause=finding.cause,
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
    takes only some sizes, list `shapes`: (rows, columns), or (m, n, terms) for a matrix of results.
    Other keywords go to `check`. The report names the smallest inputs that fail, and holds them.
    """
    dtype, place = chosen_type(dtype, FLOATING_TYPES), place_of(like)
    problem = _problem(kernel, name_of_call(call), dtype, keywords)._replace(
        any_shape=shapes is None
    )
    precision = {key: keywords.pop(key, None) for key in ("accumulate", "products", "order")}
    prober = Prober(problem, kernel, call, lambda x: place.array(x, dtype), keywords, precision)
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
                return _report_fault(prober, case, ladder)
            reports.append(dataclasses.replace(case.report, inputs=()))
    return _report_passes(reports)
