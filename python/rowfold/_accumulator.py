"""An exact sum that is built piece by piece."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ._context import Settings, context_for, release_with
from ._library import ACCUMULATOR_BYTES, check, lib
from ._operands import FLOAT_TYPES, check_together, chosen_type, operand
from ._places import NUMPY

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Accumulator:
    """An exact sum. However its terms are split and merged, it rounds to the same bits.

    `bytes(accumulator)` is a form that is the same on every machine, `Accumulator(saved)` reads
    it, and pickle uses it. Threads may share an accumulator, and take turns.
    """

    def __init__(self, saved: bytes | None = None) -> None:
        self._handle, self._lock = ctypes.c_void_p(), threading.Lock()
        check(lib.rf_accumulator_create(ctypes.byref(self._handle)))
        release_with(self, lib.rf_accumulator_destroy, self._handle)
        if saved is not None:
            saved = memoryview(saved).tobytes()
            check(lib.rf_accumulator_load(self._handle, saved, len(saved)))

    def add(self, x: Any, **settings: Unpack[Settings]) -> Accumulator:
        """Adds every element of `x`, and returns this accumulator."""
        return self._add(lib.rf_accumulator_add, [x], settings)

    def add_products(self, a: Any, b: Any, **settings: Unpack[Settings]) -> Accumulator:
        """Adds the products of matching elements, and returns this accumulator."""
        return self._add(lib.rf_accumulator_add_products, [a, b], settings)

    def _add(
        self, function: Callable[..., int], arrays: list[Any], settings: Settings
    ) -> Accumulator:
        operands = [operand(x) for x in arrays]
        check_together(operands[0], operands[-1])
        place, matrices = operands[0].place, [each.matrix for each in operands]
        with self._lock:
            context_for(place, settings).call(place, function, self._handle, *matrices)
        return self

    def merge(self, other: Accumulator) -> Accumulator:
        """Adds the sum that `other` holds, and returns this accumulator."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"only an Accumulator can be merged, not {type(other).__name__}")
        snapshot = Accumulator(bytes(other))  # so that two locks are never held at once
        with self._lock:
            check(lib.rf_accumulator_merge(self._handle, snapshot._handle))
        return self

    def round(self, dtype: Any = "float64") -> np.floating[Any]:
        """The sum so far, rounded once to float32 or float64."""
        name = chosen_type(dtype)
        value = np.empty((), name)
        with self._lock:
            check(lib.rf_accumulator_round(self._handle, FLOAT_TYPES[name], NUMPY.address(value)))
        rounded: np.floating[Any] = value.flat[0]
        return rounded

    def __bytes__(self) -> bytes:
        saved = ctypes.create_string_buffer(ACCUMULATOR_BYTES)
        with self._lock:
            check(lib.rf_accumulator_save(self._handle, saved, len(saved)))
        return saved.raw

    def __reduce__(self) -> tuple[type[Accumulator], tuple[bytes]]:
        return Accumulator, (bytes(self),)

    def __repr__(self) -> str:
        return f"<rowfold.Accumulator: {self.round()}>"
