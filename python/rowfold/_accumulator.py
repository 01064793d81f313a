"""An exact sum that is built piece by piece."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._context import Settings, context_for
from ._dispatch import place_of, untraced
from ._operands import call, check_together, chosen_type, matrix_of
from ._places import ELEMENT_TYPES

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Accumulator:
    """An exact sum. However its terms are split and merged, it rounds to the same bits.

    `bytes(accumulator)` is a form that is the same on every machine, `Accumulator(saved)` reads
    it, and pickle uses it. Threads may share an accumulator.
    """

    def __init__(self, saved: bytes | None = None) -> None:
        self._saved = bytearray(_native.empty_sum())
        if saved is not None:
            _native.merge_sums(self._saved, memoryview(saved).tobytes())

    def add(self, x: Any, **settings: Unpack[Settings]) -> Accumulator:
        """Adds every element of `x`, and returns this accumulator."""
        untraced(self._add)(settings, x)
        return self

    def add_products(self, a: Any, b: Any, **settings: Unpack[Settings]) -> Accumulator:
        """Adds the products of matching elements, and returns this accumulator."""
        untraced(self._add)(settings, a, b)
        return self

    def _add(self, settings: Settings, *arrays: Any) -> None:
        places = [place_of(x) for x in arrays]
        check_together(places[0], places[-1])
        a, *b = (matrix_of(place, x, settings) for place, x in zip(places, arrays, strict=True))
        context = context_for(places[0], settings)
        _native.merge_sums(self._saved, call(context.accumulate, settings, a, b[0] if b else None))

    def merge(self, other: Accumulator) -> Accumulator:
        """Adds the sum that `other` holds, and returns this accumulator."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"only an Accumulator can be merged, not {type(other).__name__}")
        _native.merge_sums(self._saved, bytes(other))
        return self

    def round(self, dtype: Any = "float64") -> np.floating[Any]:
        """The sum so far, rounded once to float32 or float64."""
        name = chosen_type(dtype)
        value = np.empty((), name)
        _native.round_sum(bytes(self), ELEMENT_TYPES[name], value)
        rounded: np.floating[Any] = value.flat[0]
        return rounded

    def __bytes__(self) -> bytes:
        return bytes(self._saved)

    def __reduce__(self) -> tuple[type[Accumulator], tuple[bytes]]:
        return Accumulator, (bytes(self),)

    def __repr__(self) -> str:
        return f"<rowfold.Accumulator: {self.round()}>"
