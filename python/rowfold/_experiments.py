"""Experiments on a kernel that fails: what one wrong entry depends on, and by how much.

A check can only compare a result with guesses. Here the input is changed, and the kernel shows it.
"""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ._places import Array
from ._probe_inputs import CHOICES
from ._prober import Case, Prober

REPEATS = 4
NUDGE = 64  # every floating type holds a small whole number plus this
PLACES = 96  # the most terms that are weighed
WEIGHT_TOLERANCE = 0.06  # results in bf16 have 8 bits
ROUND_SIZE = 256


class Finding(NamedTuple):
    cause: str
    words: str


def _spans(places: Iterable[int], noun: str) -> str:
    """Such as "terms 2, 4 to 7 and others"."""
    runs = [
        [place for _, place in run]
        for _, run in itertools.groupby(enumerate(places), lambda item: item[1] - item[0])
    ]
    named = ", ".join(f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs[:3])
    return f"{noun}{'s' * (len(runs) + len(runs[0]) > 2)} {named}{' and others' * (len(runs) > 3)}"


def find_race(prober: Prober, case: Case) -> Finding | None:
    """Atomics may change the last bits, so the change must be a good part of the fault."""
    arrays, first = prober.problem.draw(case.sizes, case.kind), case.report.first
    if first is None or not math.isfinite(off := abs(first.found - first.expected)):
        return None
    runs = np.nan_to_num([prober.theirs(arrays) for _ in range(REPEATS)])
    if np.ptp(runs, axis=0).max() <= max(off / 8, 2 * first.likely_error):
        return None
    words = "the result changes from run to run: a race, or memory that is not initialised"
    return Finding("race", words)


def find_start(prober: Prober, case: Case) -> Finding | None:
    """Moving every element by the same amount changes no choice."""
    if prober.problem.name not in CHOICES:
        return None
    (x,), least = prober.problem.draw(case.sizes, case.kind), "min" in prober.problem.name
    if prober.fails([x + (-NUDGE if least else NUDGE)]) or not prober.fails([x * 2]):
        return None
    words = f"it fails only where values are {'positive' if least else 'negative'}"
    return Finding("initial value", f"{words}: does the running extreme start at 0?")


def find_rounding(prober: Prober, case: Case) -> Finding:
    """For errors that are small, or that whole numbers do not show."""
    problem = prober.problem
    arrays = problem.draw(case.sizes, case.kind)
    if problem.name in CHOICES:
        return Finding("narrow products", "it takes near values for equal, as a narrow type does")
    if not problem.narrow and not prober.fails([x * ROUND_SIZE for x in arrays]):
        return Finding("formula", "large inputs hide the error: is a small constant added?")
    if problem.normalises or problem.name in ("var", "std"):
        return Finding("narrow products", "the errors are small, as those of a narrower type are")
    if problem.name == "mean" and prober.fails(
        [np.sign(x) for x in problem.only_terms(arrays, 0, 1)]
    ):
        return Finding("divisor", "even a single term of 1 fails, so the divisor is not exact")
    if any(map(prober.fails, problem.with_few_bits(case.sizes))):
        words = "terms that every narrow type holds fail too, so the sums are kept in one"
        return Finding("narrow sums", words)
    words = "only terms with many bits fail, so inputs or products are rounded to a narrow type"
    return Finding("narrow products", words)


class Entry:
    """The first wrong entry of a case. Elements are counted through all of its inputs."""

    def __init__(self, prober: Prober, case: Case, entry: int) -> None:
        self.prober, self.case, self.entry = prober, case, entry
        self.problem = problem = prober.problem
        self.arrays = problem.draw(case.sizes, case.kind)
        self.starts = np.cumsum([0, *(x.size for x in self.arrays)])
        self.own = problem.elements_of(case.sizes, entry)
        self.nudge = -NUDGE if "min" in problem.name else NUDGE
        self.found, self.right = self.theirs([]), self.ours([])

    def nudged(self, elements: Array) -> list[Array]:
        flat = np.concatenate([x.ravel() for x in self.arrays])
        flat[elements] += self.nudge
        parts = np.split(flat, self.starts[1:-1])
        return [part.reshape(x.shape) for part, x in zip(parts, self.arrays, strict=True)]

    def theirs(self, elements: Array) -> float:
        return float(self.prober.theirs(self.nudged(elements))[self.entry])

    def ours(self, elements: Array) -> float:
        return float(self.prober.ours(self.nudged(elements))[self.entry])

    def depends_on(self, elements: Array) -> bool:
        """Half are changed too, since a change of all may cancel."""
        tries = (self.theirs(some) for some in (elements, elements[::2], elements[1::3]))
        return not all(math.isclose(value, self.found, rel_tol=1e-4) for value in tries)

    def find_stranger(self) -> Finding | None:
        others = np.setdiff1d(np.arange(self.starts[-1]), np.concatenate(self.own))
        if not self.depends_on(others):
            return None
        while len(others) > 1:
            first, second = np.array_split(others, 2)
            others = first if self.depends_on(first) else second
        side = int(np.searchsorted(self.starts, others[0], "right")) - 1
        x, place = self.arrays[side], int(others[0] - self.starts[side])
        row, col = divmod(place, x.shape[1])
        name = "ab"[side] if len(self.own) > 1 else "x"
        words = f"entry {self.entry} depends on {name}[{row}, {col}], which is none of its terms"
        own = [line - self.starts[side] for line in self.own[side : side + 1] or self.own]
        rows, cols = np.divmod(np.concatenate(own), x.shape[1])
        if self.problem.name == "cumsum" and (
            col == cols[0] if self.problem.down else row == rows[0]
        ):
            return Finding("doubled terms", f"{words}: it comes later, and is added too soon")
        if place == own[0][-1] + 1 and col == 0 and self.depends_on(self.own[side][:1]):
            return Finding("shifted terms", f"{words}: it reads past the end, into the next row")
        turned = place in cols * x.shape[0] + rows or (row, col) in zip(cols, rows, strict=True)
        if turned:
            return Finding(
                "transposed", f"{words}: rows and columns, or their strides, change places"
            )
        return Finding("shifted terms", f"{words}: is a stride or an offset wrong?")

    def find_other_memory(self) -> Finding | None:
        def fails_on_zeros(sizes: tuple[int, ...]) -> bool:
            return self.prober.fails([np.zeros(shape) for shape in self.problem.shapes(sizes)])

        problem = self.problem
        if (
            problem.normalises
            or problem.name.startswith("arg")
            or not fails_on_zeros(self.case.sizes)
        ):
            return None
        words = "inputs of only zeros fail too"
        whole_blocks = tuple(-(-n // ROUND_SIZE) * ROUND_SIZE * 2 for n in self.case.sizes)
        if (
            problem.any_shape
            and math.prod(whole_blocks) <= 1 << 27
            and not fails_on_zeros(whole_blocks)
        ):
            place = "past the end, or what idle threads leave uninitialised"
            return Finding("shifted terms", f"{words}, but not in whole blocks: it reads {place}")
        return Finding("initial value", f"{words}: it adds a constant, or uninitialised memory")

    def weight(self, element: int) -> float:
        """How far the entry follows a change of one element, where a right one gives 1."""
        theirs, ours, power = self.theirs([element]), self.ours([element]), self.problem.power
        if ours == self.right or theirs == ours:
            return 1
        return (theirs**power - self.found**power) / (ours**power - self.right**power)

    def is_linear(self, element: int) -> bool:
        other = copy.copy(self)
        other.nudge //= 2
        return math.isclose(other.weight(element), self.weight(element), rel_tol=WEIGHT_TOLERANCE)

    def weigh(self, suspect: int | None) -> tuple[list[int], Array]:
        """Some terms, and their weights in each operand."""
        count = len(self.own[0])
        ends = [*range(PLACES // 3), *range(count - PLACES // 4, count), suspect or 0]
        spread = np.linspace(0, count - 1, PLACES - len(ends), dtype=int)
        chosen = range(count) if count <= PLACES else {*ends, *spread.tolist()}
        places = sorted(k for k in chosen if k < count)
        return places, np.array([[self.weight(line[k]) for k in places] for line in self.own])

    def find_weights(self, suspect: int | None) -> Finding | None:
        places, weights = self.weigh(suspect)
        whole: Array = np.round(weights)
        near = abs(weights - whole) <= WEIGHT_TOLERANCE * np.maximum(whole, 1)
        unread = (weights == 0) | (near & (whole == 0) & (self.problem.name in CHOICES))
        of_entry = f"of entry {self.entry}"

        def terms(which: Array) -> str:
            return _spans(itertools.compress(places, which), "term")

        if (near & (whole == 1)).all():
            return None
        if (
            len(weights) > 1
            and (only_one := unread[0] != unread[1]).any()
            and not self.problem.normalises
        ):
            words = f"only one operand is read for {terms(only_one)} {of_entry}"
            return Finding("shifted terms", f"{words}: is a stride or an offset wrong?")
        alike = np.allclose(weights, weights.flat[0], WEIGHT_TOLERANCE / 4) and len(places) > 2
        if alike and weights.any() and not self.problem.normalises:
            return Finding("scale", f"every term {of_entry} counts {weights.flat[0]:.3g} times")
        repeated = near[0].all() & (whole[0] > 1) & (not alike)
        if repeated.any() and self.is_linear(self.own[0][places[repeated.argmax()]]):
            times = np.unique(whole[0][repeated])
            count = "more than once" if times[1:].size else f"{times[0]:g} times"
            return Finding("doubled terms", f"it counts {terms(repeated)} {of_entry} {count}")
        if (lost := unread.all(0)).any():
            return Finding("lost terms", f"it leaves out {terms(lost)} {of_entry}")
        if self.problem.name.startswith("arg"):
            return Finding("shifted indices", "it follows the extreme, but gives another index")
        return Finding("formula", f"it reads the terms {of_entry}, but by another formula")

    def explain(self, suspect: int | None) -> Finding | None:
        if not math.isfinite(self.found):
            return None
        if not self.depends_on(np.arange(self.starts[-1])):
            return Finding("unwritten", f"entry {self.entry} depends on no input")
        return self.find_stranger() or self.find_other_memory() or self.find_weights(suspect)
