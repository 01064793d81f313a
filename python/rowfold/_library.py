"""rowfold.h and match_list.c as ctypes sees them, and the search for the shared library."""

import ctypes
import operator
import os
from ctypes import POINTER, c_char, c_char_p, c_double, c_int, c_int32, c_int64, c_size_t, c_uint64
from ctypes import c_void_p as pointer
from pathlib import Path
from typing import SupportsIndex

F32, F64, F16, BF16 = 1, 2, 3, 4
HOST, DEVICE = 0, 1
DENSE, CSR32, CSR64 = 0, 1, 2
AUTO, CPU, CUDA = 0, 1, 2
WHOLE, ROWS, COLUMNS, BLOCKS, SEGMENTS = range(5)
SUM, MEAN, VAR, STD, NORM, MIN, MAX, ARGMIN, ARGMAX = range(9)
METRICS = {"dot": 0, "cosine": 1, "sqeuclidean": 2, "euclidean": 3}
ACCUMULATOR_BYTES = 560


class DeviceError(RuntimeError):
    """The GPU or instruction set asked for is not there, or a CUDA call failed."""


class Cancelled(RuntimeError):
    """A callback asked to stop."""


EXCEPTIONS: dict[int, type[Exception]] = {
    1: ValueError,
    2: ValueError,
    3: ValueError,
    4: MemoryError,
    5: DeviceError,
    6: DeviceError,
    7: Cancelled,
}


class Matrix(ctypes.Structure):
    _fields_ = (
        ("type", c_int),
        ("space", c_int),
        ("storage", c_int),
        ("padding", c_int32),
        ("rows", c_int64),
        ("cols", c_int64),
        ("data", pointer),
        ("row_stride", c_int64),
        ("col_stride", c_int64),
        ("row_offsets", pointer),
        ("col_indices", pointer),
        ("entries", c_int64),
        ("base", pointer),
        ("reserved", c_uint64 * 2),
    )


class Config(ctypes.Structure):
    _fields_ = (
        ("device", c_int),
        ("ordinal", c_int32),
        ("threads", c_int32),
        ("padding", c_int32),
        ("memory", c_uint64),
        ("isa", c_char_p),
        ("reserved", c_uint64 * 4),
    )


class Statistics(ctypes.Structure):
    _fields_ = (
        ("device", c_char * 96),
        ("fallbacks", c_int64),
        ("host_peak", c_uint64),
        ("device_peak", c_uint64),
        ("reserved", c_uint64 * 4),
    )


class GpuInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char * 64),
        ("major", c_int32),
        ("minor", c_int32),
        ("memory", c_uint64),
        ("reserved", c_uint64 * 4),
    )


class ReduceOptions(ctypes.Structure):
    _fields_ = (
        ("over", c_int),
        ("skip_nan", c_int32),
        ("block", c_int64),
        ("offsets", pointer),
        ("segments", c_int64),
        ("ddof", c_int64),
        ("reserved", c_uint64 * 4),
    )


class PairsOptions(ctypes.Structure):
    _fields_ = (
        ("has_cutoff", c_int32),
        ("has_diagonal", c_int32),
        ("cutoff", c_double),
        ("diagonal", c_double),
        ("first_row", c_int64),
        ("row_count", c_int64),
        ("rows", pointer),
        ("out_stride", c_int64),
        ("reserved", c_uint64 * 4),
    )


class MatchList(ctypes.Structure):
    _fields_ = (("count", c_size_t), ("value_size", c_size_t), ("latest", pointer))


# rf_progress_fn without its arguments, which C lets a callee ignore.
ProgressFunction = ctypes.CFUNCTYPE(c_int)

_matrix, _reduce, _pairs = POINTER(Matrix), POINTER(ReduceOptions), POINTER(PairsOptions)

# The result of each function, then its arguments.
PROTOTYPES: dict[str, tuple[type | None, ...]] = {
    "rf_message": (c_char_p,),
    "rf_version": (c_char_p,),
    "rf_create": (c_int, POINTER(Config), POINTER(pointer)),
    "rf_destroy": (None, pointer),
    "rf_set_stream": (c_int, pointer, pointer),
    "rf_synchronize": (c_int, pointer),
    "rf_set_progress": (c_int, pointer, ProgressFunction, pointer),
    "rf_get_statistics": (c_int, pointer, POINTER(Statistics)),
    "rf_cpu_path": (c_char_p, c_int),
    "rf_get_gpu_info": (c_int, c_int, POINTER(GpuInfo)),
    "rf_reduce": (c_int, pointer, c_int, _matrix, _reduce, pointer, pointer),
    "rf_mask": (c_int, pointer, _matrix, _reduce, pointer, pointer),
    "rf_fill": (c_int, pointer, _matrix, c_double, c_double, c_double),
    "rf_paired": (c_int, pointer, c_int, _matrix, _matrix, pointer),
    "rf_pairs": (c_int, pointer, c_int, _matrix, _matrix, _pairs, pointer),
    "rf_matches": (c_int, pointer, c_int, _matrix, _matrix, _pairs, pointer, POINTER(MatchList)),
    "rf_groups": (c_int, pointer, c_int, _matrix, _pairs, pointer),
    "rf_nearest": (c_int, pointer, c_int, _matrix, _matrix, c_int64, _pairs, pointer, pointer),
    "rf_prepare": (c_int, pointer, c_int, _matrix, POINTER(pointer)),
    "rf_base_matrix": (_matrix, pointer),
    "rf_base_destroy": (None, pointer),
    "rf_accumulator_create": (c_int, POINTER(pointer)),
    "rf_accumulator_destroy": (None, pointer),
    "rf_accumulator_add": (c_int, pointer, pointer, _matrix),
    "rf_accumulator_add_products": (c_int, pointer, pointer, _matrix, _matrix),
    "rf_accumulator_merge": (c_int, pointer, pointer),
    "rf_accumulator_round": (c_int, pointer, c_int, pointer),
    "rf_accumulator_save": (c_int, pointer, pointer, c_size_t),
    "rf_accumulator_load": (c_int, pointer, pointer, c_size_t),
    "match_list_move": (None, POINTER(MatchList), pointer, pointer, pointer),
}


def locate() -> Path:
    """An installed package holds its library; a checkout uses $ROWFOLD_BUILD, or build/."""
    package = Path(__file__).resolve().parent
    build = Path(os.environ.get("ROWFOLD_BUILD", package.parent.parent / "build"))
    for folder in (package, build):
        if (path := folder / "librowfold_python.so").exists():
            return path.resolve()
    raise ImportError(f"librowfold_python.so is in neither {package} nor {build}: run `make` first")


# Calls through a CDLL release the GIL.
lib = ctypes.CDLL(str(locate()))
for _name, (_result, *_arguments) in PROTOTYPES.items():
    _function = getattr(lib, _name)
    _function.restype, _function.argtypes = _result, _arguments


def check(status: int) -> None:
    """Raises the exception that a status stands for."""
    if status:
        raise EXCEPTIONS[status](lib.rf_message().decode(errors="replace"))


def whole(value: SupportsIndex, name: str, least: int = 0, bits: int = 64) -> int:
    """Checks an integer on its way to C, since ctypes would wrap a large one in silence."""
    number = operator.index(value)
    if not least <= number < 1 << (bits - 1):
        raise ValueError(f"{name} must be at least {least} and below 2**{bits - 1}, not {number}")
    return number
