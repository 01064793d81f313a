"""Checking a result. The call that it stands for is made as usual, which reads its arguments, but
on a context that holds the result as a claim."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from . import _reductions
from ._base import Base
from ._context import SETTING_NAMES, Settings, context_for
from ._dispatch import place_of
from ._fill import fill
from ._folds import CODES, INDEX_REDUCTIONS
from ._matmul import matmul
from ._operands import matrix_of
from ._places import ELEMENT_TYPES, NUMPY, Array, Place, Shape, name_of
from ._report import VERDICTS, Difference, Report, failure
from ._similarity import nearest, paired, pairs

if TYPE_CHECKING:
    from ._native import Matrix

CALLS = {getattr(_reductions, name): name for name in (*CODES, "cumsum")} | {
    call: call.__name__ for call in (paired, pairs, nearest, matmul, fill)
}
SHORT_NAMES = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64"}
SUMS = {short: ELEMENT_TYPES[name] for name, short in SHORT_NAMES.items()}
PRODUCTS = {"tf32": 1, "f16": 2, "bf16": 3}  # rf_product_type
ORDERS = {"loop": 1, "tree": 2}  # rf_sum_order


def name_of_call(call: Callable[..., Any]) -> str:
    if call not in CALLS:
        raise ValueError(
            f"cannot check against {getattr(call, '__name__', call)!r}: give one of rowfold's "
            f"{', '.join(CALLS.values())}"
        )
    return CALLS[call]


def _code(choice: Any, name: str, codes: dict[str, int]) -> int:
    """0 for None. A type has its short name, or is any library's."""
    if choice is None:
        return 0
    word = choice if isinstance(choice, str) else name_of(choice)
    if (word := SHORT_NAMES.get(word, word)) not in codes:
        raise ValueError(f"{name} must be one of {', '.join(codes)}, not {choice!r}")
    return codes[word]


def _detached(x: Any) -> Any:
    """A tensor that records gradients would go through an operator."""
    if type(x) is Base:
        raise TypeError("a result is checked against rows, so give those in place of the base")
    return x.detach() if getattr(x, "requires_grad", False) is True else x


def on_host(x: Array) -> Array:
    if place_of(x).ordinal is None:
        return x
    return x.cpu() if hasattr(x, "cpu") else x.get() if hasattr(x, "get") else np.asarray(x)


def _parts(mine: Any, name: str, keywords: dict[str, Any]) -> list[Any]:
    """The values, the indices and the rows that are claimed, or None for each."""
    listed = list(mine) if isinstance(mine, tuple) else [mine]
    if name == "pairs" and keywords.get("cutoff") is not None and not keywords.get("dense"):
        if len(listed) not in (2, 3):
            raise TypeError("matches are checked as (i, j, values) or (i, j); or give dense=True")
        return [*listed, None][2::-1]
    if name == "nearest":
        if len(listed) not in (1, 2):
            raise TypeError("neighbours are checked as (indices, values), or as the indices")
        return [*[*listed, None][1::-1], None]
    if name in INDEX_REDUCTIONS and not keywords.get("mask"):
        return [None, mine, None]
    return [mine, None, None]


def _fits(found: Shape, right: Shape) -> bool:
    """A flat buffer stands for any shape, and axes of length 1 do not count."""
    long, right_long = ([n for n in shape if n != 1] for shape in (found, right))
    return long == right_long or (
        min(len(long), len(right_long)) <= 1 and math.prod(found) == math.prod(right)
    )


def _view(x: Any, home: Place, settings: Settings) -> tuple[Matrix, Shape]:
    """Another place's GPU array comes by the host, since it has a stream of its own."""
    x = x if place_of(x) is home else on_host(x)
    place = place_of(x)
    taken = place.take(x)
    return matrix_of(place, taken, settings if place is home else {}), tuple(taken.shape)


def check(
    mine: Any,
    call: Callable[..., Any],
    /,
    *arguments: Any,
    accumulate: Any = None,
    products: Any = None,
    order: str | None = None,
    marks: bool = False,
    **keywords: Any,
) -> Report:
    """Says whether `mine` is what `call(*arguments, **keywords)` gives, but for rounding.

    The precision is read from `mine`. `accumulate` is the type of its sums, `products` is "tf32",
    "f16" or "bf16", and `order` is "loop" or "tree". With `marks`, the report has a map of errors.
    """
    name = name_of_call(call)
    options = (
        _code(accumulate, "accumulate", SUMS),
        _code(products, "products", PRODUCTS),
        _code(order, "order", ORDERS),
    )
    if mine is None:
        return failure("shape", "the result is None")
    arguments = tuple(map(_detached, arguments))
    keywords = {key: _detached(value) for key, value in keywords.items()}
    parts = [_detached(part) for part in _parts(mine, name, keywords)]
    settings = cast("Settings", {key: keywords[key] for key in SETTING_NAMES & keywords.keys()})
    if name == "fill":
        keywords["like"] = keywords.get("like", parts[0])
    if (by := keywords.get("by")) is not None and keywords.get("num_groups") is None:
        highest = int(_reductions.max(by)) if len(by) else -1
        keywords["num_groups"] = max(highest + 1, 0)
    operands = [keywords[key] for key in ("x", "a", "b", "like") if key in keywords]
    operands = [x for x in (*arguments[: 2 * (name != "fill")], *operands) if x is not None]
    places = [place_of(x) for x in operands if not isinstance(x, int | tuple)] or [NUMPY]

    views = [None if x is None else _view(x, places[0], settings) for x in parts]
    shape = next(view[1] for view in views if view)
    drawn = np.zeros(shape, np.uint8) if marks else None
    reports = []

    def receive(verdict: int, *figures: Any) -> None:
        first = Difference(*figures[-1])
        found = Report(VERDICTS[verdict], *figures[:-1])
        reports.append(dataclasses.replace(found, first=first if first.entry >= 0 else None))

    address = None if drawn is None else NUMPY.address(drawn)
    contexts = [context_for(place, settings) for place in places]
    try:
        for context in contexts:
            context.claim = (*(view and view[0] for view in views), *options, address, receive)
        unwritten = call(*arguments, **keywords)
    finally:
        for context in contexts:
            context.claim = None
    right = tuple((unwritten[0] if isinstance(unwritten, tuple) else unwritten).shape)
    if parts[2] is None and not _fits(shape, right):
        return failure("shape", f"it has the shape {shape}, and the result has {right}")
    if not reports:  # nothing was asked for
        return Report("identical", "", "", "identical: there are no entries")
    return dataclasses.replace(reports[-1], marks=drawn)
