"""What a module under bench/areas needs. A benchmark looks like this:

@benchmark("cpu", "row sums, {dtype}, width {width}", dtype=FLOATS, width=(16, 512))
def row_sums(bench: Bench, dtype: str, width: int) -> None:
    x = bench.data.matrix("normal", bench.size(2**27) // width, width, dtype)
    bench.compare(
        lambda: rowfold.sum(x, 1, **bench.settings),
        lambda result: verify.reduction(result, rowfold.sum, x, 1),
        Peer("NumPy", lambda: x.sum(1), target=1),
        nbytes=x.nbytes,
    )
"""

from . import verify
from .cases import Bench, Peer, Skip, benchmark, build_folder, peer_library
from .data import FLOATS, Array

__all__ = [
    "FLOATS",
    "Array",
    "Bench",
    "Peer",
    "Skip",
    "benchmark",
    "build_folder",
    "peer_library",
    "verify",
]
