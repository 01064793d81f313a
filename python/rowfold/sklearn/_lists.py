"""Lists of neighbours that differ in length, held as the three arrays of a CSR matrix."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import sklearn

from .._ingest import NDArray


class Lists(NamedTuple):
    distances: NDArray
    indices: NDArray
    offsets: NDArray

    @classmethod
    def of_matches(cls, i: NDArray, j: NDArray, distances: NDArray, rows: int) -> "Lists":
        return cls(distances, j, np.searchsorted(i, np.arange(rows + 1)))

    @classmethod
    def of_triangle(
        cls, matches: tuple[NDArray, ...], diagonal: tuple[NDArray, NDArray] | None, rows: int
    ) -> "Lists":
        """From the matches with i < j. SciPy's counting sort leaves each list in order of index."""
        i, j, values = matches
        own, own_values = diagonal or (i[:0], values[:0])
        places = np.concatenate([j, own, i]), np.concatenate([i, own, j])
        entries = np.concatenate([values, own_values, values])
        both = scipy.sparse.csr_array((entries, places), shape=(rows, rows))
        return cls(both.data, both.indices.astype(np.int64, copy=False), both.indptr)

    def sort(self) -> None:
        """Puts each list in order of distance, stably. Those of one length are sorted together."""
        lengths = np.diff(self.offsets)
        by_length = np.argsort(lengths, kind="stable")
        for rows in np.split(by_length, np.flatnonzero(np.diff(lengths[by_length])) + 1):
            starts = self.offsets[rows, None]
            places = starts + np.arange(lengths[rows[0]])
            order = starts + np.argsort(self.distances[places], kind="stable")
            self.distances[places], self.indices[places] = (
                self.distances[order],
                self.indices[order],
            )

    def split(self, column: NDArray) -> NDArray:
        """`distances` or `indices` as an array of arrays."""
        parts = (column[start:end] for start, end in pairwise(self.offsets.tolist()))
        return np.fromiter(parts, object, len(self.offsets) - 1)

    def graph(self, values: NDArray, columns: int) -> Any:
        as_array = sklearn.get_config().get("sparse_interface") == "sparray"
        make = scipy.sparse.csr_array if as_array else scipy.sparse.csr_matrix
        return make((values, self.indices, self.offsets), shape=(len(self.offsets) - 1, columns))
