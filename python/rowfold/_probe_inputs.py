"""The shapes and the data that `probe` tries."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ._places import Array, Shape

# Around a vector, a warp, the usual blocks, the largest block, and a grid's y and z.
DEPTHS = (1, 2, 3, 7, 31, 32, 33, 64, 100, 129, 256, 257, 600, 1024, 1025, 2500, 4099, 70_001)
COUNTS = (1, 2, 33, 130, 300, 1025, 2049, 66_000)
# Enough blocks and warps at once for a race to show, with and without ragged edges.
BULKY = {2: ((67, 67), (256, 512), (700, 1500)), 3: ((64, 64, 64), (131, 67, 197), (515, 390, 260))}
SMALL = 5  # the other sizes, beside the one that varies
PLANTED = 12  # entries enough to have an extreme in each telling place

CHOICES = ("min", "max", "argmin", "argmax")
WHOLE, NORMAL, FAR = "whole numbers", "normal values", "values far from 0"


class Problem(NamedTuple):
    """A case's `sizes` count the results along one or two axes, and last the terms of each."""

    name: str
    formula: str  # the metric, or else the name
    down: bool  # the terms lie along the first axis
    whole: bool  # or along both,
    block: int | None  # perhaps so many to an entry
    alone: bool  # the kernel of `pairs` takes one matrix
    narrow: bool  # the type has 16 bits
    any_shape: bool = True  # the kernel takes

    @property
    def normalises(self) -> bool:
        return self.formula in ("cosine", "cosine_distance", "pearson")

    @property
    def power(self) -> int:
        """Of an entry, that is a sum."""
        return 2 if self.formula in ("norm", "std", "euclidean") else 1

    @property
    def rank(self) -> int:
        return 3 if self.name == "matmul" or (self.name == "pairs" and not self.alone) else 2

    def shapes(self, sizes: Shape) -> tuple[Shape, ...]:
        rows, depth = sizes[0], sizes[-1]
        if self.rank == 3:
            return (rows, depth), (depth, sizes[1]) if self.name == "matmul" else (sizes[1], depth)
        return ((depth, rows) if self.down else sizes,) * (2 if self.name == "paired" else 1)

    def depth(self, sizes: Shape) -> int:
        return math.prod(sizes) if self.whole else sizes[-1]

    def describe(self, sizes: Shape, kind: str) -> str:
        shapes = " and ".join(" x ".join(map(str, shape)) for shape in self.shapes(sizes))
        return f"{shapes}, with {kind}"

    def elements_of(self, sizes: Shape, entry: int) -> list[Array]:
        """An entry's terms in each operand, as places in the inputs laid end to end."""
        shapes = self.shapes(sizes)
        a = np.arange(math.prod(shapes[0])).reshape(shapes[0])
        b = a if len(shapes) == 1 else a.size + np.arange(math.prod(shapes[1])).reshape(shapes[1])
        if self.name in ("pairs", "matmul"):
            lines = b.T if self.name == "matmul" else b
            return [a[entry // len(lines)], lines[entry % len(lines)]]
        scans, block = self.name == "cumsum", self.block or a.size
        if self.whole:
            first = (entry // block if scans else entry) * block
            return [a.ravel()[first : entry + 1 if scans else first + block]]
        lines = a.T if self.down else a
        if scans:
            line, place = divmod(entry, a.shape[1])[:: -1 if self.down else 1]
            return [lines[line, : place + 1]]
        return [lines[entry], b[entry]] if self.name == "paired" else [lines[entry]]

    def with_few_bits(self, sizes: Shape) -> Iterator[list[Array]]:
        """Terms of 3 bits and many sizes: every narrow type holds them, and none their sums."""
        rng = np.random.default_rng(0)
        longer = [(*sizes[:-1], 1100)] * (self.any_shape and math.prod(sizes[:-1]) < 2000)
        for shapes in map(self.shapes, [sizes, *longer]):
            x = np.ldexp(rng.integers(4, 8, shapes[0]), -rng.integers(2, 14, shapes[0]))
            other = float(self.formula in ("dot", "matmul") or self.normalises)
            yield [x, *(np.full(shape, other) for shape in shapes[1:])]

    def sizes(self, shape: Shape) -> Shape:
        """Those of one of the caller's `shapes`."""
        if len(shape) != self.rank:
            wanted = (
                "(rows of a, columns of the result, terms)" if self.rank == 3 else "(rows, columns)"
            )
            raise ValueError(f"each of shapes must be {wanted}, not {shape}")
        return tuple(shape[::-1] if self.down else shape)

    def ladder(self) -> list[Shape]:
        """Smallest first."""
        few = PLANTED if self.name in CHOICES and not self.whole else SMALL
        others = (few, SMALL + 1)[: self.rank - 1]
        found = {(*others, depth) for depth in DEPTHS} | {*BULKY[self.rank], (1,) * self.rank}
        counts = COUNTS[:-1] if self.alone else COUNTS
        for axis in range(self.rank - 1):
            found |= {(*others[:axis], n, *others[axis + 1 :], SMALL + 2) for n in counts}
        return sorted(found, key=lambda sizes: (math.prod(sizes), sizes))

    def kinds(self) -> Iterator[str]:
        yield from (WHOLE, NORMAL)
        if self.name in CHOICES:
            yield from ("values of one sign", "a first extreme", "a last extreme")
        if self.formula in ("var", "std", "sqeuclidean", "euclidean", "pearson"):
            yield FAR

    def draw(self, sizes: Shape, kind: str) -> list[Array]:
        """The same for the same case, and other values for any other, so that no stale memory holds
        the right result."""
        rng = np.random.default_rng([*sizes, *kind.encode()])
        arrays = [self._values(rng, shape, kind) for shape in self.shapes(sizes)]
        if self.name in CHOICES and kind != NORMAL:
            self._plant(rng, arrays[0], kind)
        return arrays

    def _values(self, rng: np.random.Generator, shape: Shape, kind: str) -> Array:
        if kind == WHOLE:  # none is 0, and f32 holds every sum of their products
            most = 3 if self.narrow else 7
            drawn = rng.integers(-most, most, shape)
            return (drawn + (drawn >= 0)).astype(np.float64)
        x = rng.standard_normal(shape)
        if kind == "values of one sign":
            return (abs(x) + 16) * (-1 if "max" in self.name else 1)
        return x + (kind == FAR) * (16 if self.narrow else 1000)

    def _plant(self, rng: np.random.Generator, x: Array, kind: str) -> None:
        """A lost element shows only if it is the extreme."""
        lines = x.reshape(1, -1) if self.whole else x.T if self.down else x
        count, depth = lines.shape
        places = rng.integers(0, depth, count)
        if kind in ("a first extreme", "a last extreme"):
            near = np.minimum(np.arange(count) % PLANTED // 2 * (np.arange(count) % 2), depth - 1)
            places = near if kind == "a first extreme" else depth - 1 - near
        lines[np.arange(count), places] += 15 if "max" in self.name else -15

    def only_terms(self, arrays: list[Array], first: int, end: int) -> list[Array]:
        """The same with zeros for every other term."""
        kept = []
        for n, x in enumerate(arrays):
            down = self.down or (self.name == "matmul" and n == 1)
            rows, cols = np.indices(x.shape, sparse=True)
            place = rows * x.shape[1] + cols if self.whole else rows if down else cols
            kept.append(np.where((place >= first) & (place < end), x, 0.0))
        return kept
