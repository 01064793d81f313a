"""k-means, whose every step is exact."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ._context import Settings, context_for, whole
from ._dispatch import must_leave_graph, operators_for, place_of, untraced
from ._operands import beside, call, matrix_of, result_type
from ._places import Array

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Clusters(NamedTuple):
    centres: Array
    labels: Array  # each row's nearest centre
    inertia: Array  # the sum of the rows' squared distances from those


def kmeans(
    x: Any,
    k: int,
    *,
    init: Any = None,
    max_iter: int = 100,
    seed: int = 0,
    **settings: Unpack[Settings],
) -> Clusters:
    """Lloyd's algorithm on the rows of x, for `max_iter` steps or until the labels stay.

    It starts from the k rows of `init`, or by k-means++, where a seed has one result everywhere.
    """
    if operators := operators_for(x):
        return Clusters(*operators.kmeans(x, k, init, max_iter, seed, settings))
    return (untraced(compute) if must_leave_graph(x) else compute)(
        x, k, init, max_iter, seed, settings
    )


def compute(
    given: Any, k: int, init: Any, max_iter: int, seed: int, settings: Settings
) -> Clusters:
    """k-means, out of PyTorch's sight."""
    return with_steps(given, k, init, max_iter, seed, settings)[0]


def with_steps(
    given: Any,
    k: int,
    init: Any,
    max_iter: int,
    seed: int,
    settings: Settings,
    skip_distances: bool = False,
) -> tuple[Clusters, int]:
    """The clusters, and how many times their centres were computed. Without distances, the inertia
    is NaN."""
    k, steps = whole(k, "k", 1), whole(max_iter, "max_iter")
    if isinstance(init, str):
        raise TypeError(f"init must hold the centres, or be None for k-means++, not {init!r}")
    if seed is None:
        raise TypeError("seed must be an integer, not None: no result depends on chance")
    if not 0 <= operator.index(seed) < 2**64:
        raise ValueError(f"seed must be at least 0 and below 2**64, not {seed}")
    place = place_of(given)
    x = matrix_of(place, given, settings)
    if k > x.rows:
        raise ValueError(f"k is {k}, but x has only {x.rows} row{'' if x.rows == 1 else 's'}")
    start = None if init is None else matrix_of(*beside(place, init), settings)
    dtype = result_type(x, start or x)
    centres, labels = place.empty((k, x.cols), dtype), place.empty((x.rows,), "int64")
    outputs = place.address(centres), place.address(labels)
    arguments = k, steps, operator.index(seed), skip_distances, *outputs
    inertia, taken = call(context_for(place, settings).kmeans, settings, x, start, *arguments)
    found = centres, labels, place.array(np.array(inertia, dtype))
    return Clusters(*(place.deliver(each, given) for each in found)), taken
