"""A base's rows as the tensors of its file, and back."""

import ctypes

import numpy as np

from . import _native
from ._base_file import Saved, Tensor, new_tensor
from ._native import Matrix
from ._places import ELEMENT_TYPES, NAMES, NUMPY, Place, Shape
from ._sparse import INDEX_TYPES


def arrays_of(x: Matrix) -> dict[str, tuple[str, Shape, int]]:
    """The type, shape and address of each, in the order of the arguments of `Context.rows`."""
    if not x.storage:
        return {"rows": (NAMES[x.type], (x.rows, x.cols), x.data)}
    index_type = "int32" if x.storage == _native.CSR32 else "int64"
    return {
        "data": (NAMES[x.type], (x.entries,), x.data),
        "indptr": (index_type, (x.rows + 1,), x.row_offsets),
        "indices": (index_type, (x.entries,), x.col_indices),
    }


def is_packed_on_host(x: Matrix) -> bool:
    in_order = x.storage != 0 or (x.row_stride, x.col_stride) == (x.cols, 1)
    return in_order and x.space == _native.HOST


def tensors_like(x: Matrix) -> dict[str, Tensor]:
    return {name: new_tensor(dtype, shape) for name, (dtype, shape, _) in arrays_of(x).items()}


def tensors_in_place(x: Matrix) -> dict[str, Tensor]:
    """Views of a matrix that `is_packed_on_host`. They do not keep it alive."""
    tensors = tensors_like(x)  # their pages are never touched
    for name, (_, _, address) in arrays_of(x).items():
        if size := len(tensors[name].content):
            memory = memoryview((ctypes.c_uint8 * size).from_address(address))
            tensors[name] = tensors[name]._replace(content=np.frombuffer(memory, np.uint8))
    return tensors


def matrix_in(place: Place, saved: Saved) -> Matrix:
    """It is not yet checked, and owns its memory."""
    tensors, shape = saved.tensors, (saved.tensors["ids"].shape[0], saved.columns)
    names = ("rows",) if "rows" in tensors else ("data", "indptr", "indices")
    holder = NUMPY if place.ordinal is None else place
    arrays = [holder.array(tensors[name].content) for name in names]
    data, *indices = map(holder.address, arrays)
    head = arrays, ELEMENT_TYPES[tensors[names[0]].dtype], place.space, *shape, data
    if not indices:
        return Matrix(*head, saved.columns, 1)
    storage, entries = INDEX_TYPES[tensors["indptr"].dtype], tensors["data"].shape[0]
    return Matrix(*head, 0, 0, storage, indices[0], indices[1], entries)
