"""PyTorch and CuPy arrays: no copy, results in the same place, and order on the current stream."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
from bits import REDUCTIONS, assert_same

import rowfold

X = np.random.default_rng(4).standard_normal((96, 40), np.float32)
SPARSE = scipy.sparse.csr_matrix(np.where(abs(X) > 1.2, X, 0))
DELAY_CYCLES = 200_000_000  # about 0.1 s
SPIN = """extern "C" __global__ void spin(long long cycles) {
    for (long long end = clock64() + cycles; clock64() < end;) {}
}"""


def torch_on(device):
    torch = pytest.importorskip("torch")
    return SimpleNamespace(
        put=lambda x: torch.tensor(x, device=device),
        put_sparse=lambda x: torch.tensor(x.toarray(), device=device).to_sparse_csr(),
        get=lambda x: x.cpu().numpy(),
        holds=lambda x: isinstance(x, torch.Tensor) and x.device.type == device,
        new_stream=lambda: torch.cuda.Stream(),
        using=torch.cuda.stream,
        delay=lambda: torch.cuda._sleep(DELAY_CYCLES),
        idle=lambda stream: stream.query(),
    )


def cupy_on_gpu():
    cupy, sparse = pytest.importorskip("cupy"), pytest.importorskip("cupyx.scipy.sparse")
    spin = cupy.RawKernel(SPIN, "spin")
    return SimpleNamespace(
        put=cupy.array,
        put_sparse=sparse.csr_matrix,
        get=cupy.asnumpy,
        holds=lambda x: isinstance(x, cupy.ndarray),
        new_stream=lambda: cupy.cuda.Stream(non_blocking=True),
        using=lambda stream: stream,
        delay=lambda: spin((1,), (1,), (np.int64(DELAY_CYCLES),)),
        idle=lambda stream: stream.done,
    )


ON_GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in ("torch-cuda", "cupy")]
on_gpu = pytest.mark.parametrize("library", ON_GPU, indirect=True)
pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore:Sparse CSR tensor")]


@pytest.fixture(params=["torch-cpu", *ON_GPU])
def library(request):
    name = request.param
    return cupy_on_gpu() if name == "cupy" else torch_on(name.removeprefix("torch-"))


def assert_like_numpy(library, call, theirs, ours):
    found, expected = call(theirs), call(ours)
    if not isinstance(found, tuple):
        found, expected = (found,), (expected,)
    assert all(map(library.holds, found))
    assert_same(tuple(map(library.get, found)), expected)


CALLS = {
    "whole": lambda x: tuple(getattr(rowfold, name)(x) for name in REDUCTIONS),
    "rows": lambda x: rowfold.std(x, 1, ddof=1),
    "columns": lambda x: rowfold.argmin(x, 0),
    "blocks": lambda x: rowfold.norm(x, block=100),
    "segments": lambda x: rowfold.mean(x, offsets=[0, 5, 5, 300]),
    "mask": lambda x: rowfold.argmax(x, 1, mask=True),
    "paired": lambda x: rowfold.paired(x, x, "dot"),
    "pairs": lambda x: rowfold.pairs(x),
    "matches": lambda x: rowfold.pairs(x, cutoff=0.3),
    "groups": lambda x: rowfold.groups(x, 0.45),
    "nearest": lambda x: rowfold.nearest(x, k=3, rows=[5, 2]),
    "base": lambda x: rowfold.nearest(x, rowfold.prepare(x, "euclidean")),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_results_are_numpys_in_the_callers_library(library, call):
    for dtype in ("float16", "float32", "float64", "int64", "int8"):
        x = (X * 3).astype(dtype)
        assert_like_numpy(library, call, library.put(x), x)
    pixels = (abs(X) * 60).astype("uint8")
    assert_like_numpy(library, call, library.put(pixels)[:, 1:], pixels[:, 1:].astype("float64"))
    assert_like_numpy(library, call, library.put(X)[1::2, 3:].T, X[1::2, 3:].T)
    assert_like_numpy(library, call, library.put_sparse(SPARSE), SPARSE)


def test_fill_out_and_the_accumulator(library):
    x = library.put(X)
    assert_like_numpy(library, lambda like: rowfold.fill((3, 5), 0.1, like=like), x, X)
    assert_like_numpy(library, lambda x: rowfold.sum(x.reshape(8, 12, 40), 1), x, X)
    out = library.put(np.zeros(96, np.float32))
    assert rowfold.sum(x, 1, out=out) is out
    assert_same(library.get(out), rowfold.sum(X, 1))
    assert_same(rowfold.Accumulator().add(x).round("float32"), rowfold.sum(X))
    with pytest.raises(ValueError, match="out must be"):
        rowfold.sum(x, 1, out=np.zeros(96, np.float32))


def test_bad_offsets_are_raised_by_their_own_call(library):
    with pytest.raises(ValueError, match="offset"):
        rowfold.sum(library.put(X), offsets=library.put(np.array([0, 9, 4])))
    assert_like_numpy(library, rowfold.sum, library.put(X), X)


def test_bfloat16_and_tensors_with_gradients(device):
    torch = pytest.importorskip("torch")
    x = torch.tensor(X, dtype=torch.bfloat16, device=device, requires_grad=True)
    assert_same(rowfold.var(x, 0).detach().cpu(), rowfold.var(x.detach().float().cpu().numpy(), 0))


@on_gpu
def test_host_and_device_data_do_not_mix(library):
    with pytest.raises(ValueError, match="one place"):
        rowfold.pairs(library.put(X), X)
    with pytest.raises(ValueError, match="the data is on cuda:0"):
        rowfold.sum(library.put(X), device="cpu")


@on_gpu
@pytest.mark.parametrize("name", ["rows", "paired", "pairs", "matches", "nearest"])
def test_work_is_ordered_on_the_current_stream(library, name):
    """The input is written late on a new stream: work on any other would read zeros."""
    with library.using(library.new_stream()):
        x, source = library.put(np.zeros_like(X)), library.put(X)
        x[:] = x  # loading a kernel can wait for the whole GPU, so all are run once beforehand
        CALLS[name](source)
        library.delay()
        x[:] = source
        assert_like_numpy(library, CALLS[name], x, X)


@on_gpu
def test_reductions_do_not_wait(library):
    with library.using(stream := library.new_stream()):
        x = library.put(X)
        out = rowfold.sum(x.T, 0)
        library.delay()
        rowfold.max(x.T, 0, out=out)
        assert not library.idle(stream)
        assert_same(library.get(out), X.max(1))


@pytest.mark.gpu
def test_a_view_is_read_in_place():
    torch = pytest.importorskip("torch")
    x = torch.ones(1, 1 << 14, device="cuda").expand(1 << 14, 1 << 14)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    assert rowfold.sum(x).item() == 2**28
    assert torch.cuda.max_memory_allocated() < before + (17 << 20)  # the workspace, of 1 GiB


@pytest.mark.gpu
@pytest.mark.parametrize("form", ["coo", "csr", "csc"])
def test_cupy_adds_no_repeated_entries(form):
    cupy, sparse = pytest.importorskip("cupy"), pytest.importorskip("cupyx.scipy.sparse")
    values, zeros = cupy.array([1e100, 1, -1e100]), cupy.zeros(3, "int32")
    arrays = (values, (zeros, zeros)) if form == "coo" else (values, zeros, cupy.array([0, 3]))
    x = getattr(sparse, f"{form}_matrix")(arrays, shape=(1, 1))
    assert_same(rowfold.sum(x).get(), 1.0)
    distinct = getattr(sparse, f"{form}_matrix")(SPARSE.asformat(form))
    assert_same(rowfold.pairs(rowfold.prepare(distinct)).get(), rowfold.pairs(SPARSE))
