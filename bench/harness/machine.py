"""What this machine can run, and on how many threads."""

import contextlib
import importlib
import importlib.util
import os

import rowfold


def why_no_gpu() -> str | None:
    if "cuda:0" not in rowfold.devices():
        return "there is no GPU"
    return None if importlib.util.find_spec("torch") else "PyTorch is not installed"


def limit_peers(threads: int) -> None:
    """Holds OpenMP and BLAS to `threads`, whether they are loaded yet or not."""
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(threads)
    with contextlib.suppress(ImportError):
        importlib.import_module("threadpoolctl").threadpool_limits(threads)
