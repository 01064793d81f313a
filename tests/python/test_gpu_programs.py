"""Graphs, streams, threads and memory in a PyTorch or CuPy program: none affects another."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from bits import assert_same

import rowfold
from rowfold._dispatch import place_of

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.gpu

RNG = np.random.default_rng(7)
X, Y = RNG.standard_normal((2, 1024, 512), np.float32)
SECOND = 2_000_000_000  # cycles, about


def gpu(x):
    return torch.tensor(x, device="cuda")


def in_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def captured(function):
    """No call has been made on the graph's stream."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = function()
    return graph, result


def test_graphs_replay_side_by_side_after_their_threads_have_ended():
    def sums(x):
        return in_thread(lambda: captured(lambda: torch.stack([rowfold.sum(x) for _ in range(30)])))

    inputs = gpu(X), gpu(Y)
    graphs, streams = [*map(sums, inputs)], [torch.cuda.Stream() for _ in inputs]
    gc.collect()
    torch.cuda.empty_cache()
    bystander = torch.full([1 << 24], 7, device="cuda")
    torch.cuda.synchronize()
    for _ in range(10):
        for (graph, _), stream in zip(graphs, streams, strict=True):
            with torch.cuda.stream(stream):
                torch.cuda._sleep(SECOND // 1000)
                graph.replay()
        torch.cuda.synchronize()
        for (_, result), x in zip(graphs, (X, Y), strict=True):
            assert_same(result.cpu(), [rowfold.sum(x)] * 30)
    assert (bystander == 7).all()


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integers_and_gradients_are_captured(dtype):
    counts, x = gpu((X * 9).astype(dtype)), gpu(X).requires_grad_()
    graph, results = captured(
        lambda: (rowfold.var(counts, 0), torch.autograd.grad(rowfold.sum(x * 1), x)[0])
    )
    graph.replay()
    assert_same(results[0].cpu(), rowfold.var((X * 9).astype(dtype), 0))
    assert (results[1] == 1).all()


@pytest.mark.parametrize("shape", [(1 << 19,), (1024, 512), (1 << 15, 256)])
@pytest.mark.parametrize("wide", [False, True], ids=["ordinary", "for the exact passes"])
def test_keys_prefix_sums_and_products_are_captured(shape, wide):
    def work(x, keys):
        return (
            rowfold.var(x, by=keys, num_groups=40),
            rowfold.sum(x, by=keys, num_groups=40),
            rowfold.cumsum(x, 0),
            rowfold.matmul(x.reshape(-1, 64).T, x.reshape(-1, 64)[:, :3]),
        )

    x, keys = RNG.standard_normal(shape, np.float32), RNG.integers(-1, 40, shape[0])
    if wide:
        x[:4], keys[:4] = np.reshape([1e30, 1e-30, -1e30, 1e-5], [4] + [1] * (x.ndim - 1)), 7
    inputs = (
        torch.zeros(shape, device="cuda"),
        torch.zeros(shape[0], dtype=torch.int64, device="cuda"),
    )
    graph, results = captured(lambda: work(*inputs))
    for tensor, array in zip(inputs, (x, keys), strict=True):
        tensor.copy_(gpu(array))
    graph.replay()
    assert_same(tuple(each.cpu() for each in results), work(x, keys))


def test_a_bad_key_in_a_graph_is_left_out_and_reported_later():
    x, keys = gpu([1.0, 2, 4]), gpu([0, 2, 1])
    graph, result = captured(lambda: rowfold.sum(x, by=keys, num_groups=2))
    graph.replay()
    assert result.tolist() == [1, 4]
    with pytest.raises(ValueError, match="key 1 on the device is out of range"):
        rowfold.sum(x, offsets=[0, 3])
    assert rowfold.sum(x, by=[0, 0, 0]).tolist() == [7]


def test_a_call_that_must_wait_is_refused_and_the_capture_goes_on():
    x, offsets = gpu(X), gpu([0, 5])

    def work():
        with pytest.raises(rowfold.DeviceError, match="cannot be captured"):
            rowfold.sum(x, offsets=offsets)
        for waits in (
            lambda: rowfold.sum(offsets, dtype="int64"),
            lambda: rowfold.cumsum(offsets, dtype="int64"),
            lambda: rowfold.sum(offsets, by=offsets),
            lambda: rowfold.kmeans(x, 2),
        ):
            with pytest.raises(rowfold.DeviceError, match="cannot be captured"):
                waits()
        return rowfold.norm(x)

    graph, result = captured(work)
    graph.replay()
    assert_same(result.cpu(), rowfold.norm(X))


@pytest.mark.parametrize("place", [gpu, np.array])
def test_a_capture_does_not_notice_a_base_or_a_thread_going(place):
    def search():
        base = rowfold.prepare(place(X), device="cuda")
        rowfold.pairs(place(Y), base, cutoff=0.1)
        rowfold.pairs(place(Y), cutoff=0.1, device="cuda")
        return base

    x, pool = gpu(X), ThreadPoolExecutor(1)
    held = [search(), pool.submit(search).result()]

    def work():
        doubled = x * 2
        held.clear()
        pool.shutdown()
        rowfold.trim()
        return doubled + 1

    graph, result = captured(work)
    graph.replay()
    assert_same(result.cpu(), X * 2 + 1)


def test_a_call_does_not_wait_for_another_stream():
    x, busy, other = gpu(X), torch.cuda.Stream(), torch.cuda.Stream()
    for stream in (other, busy):
        with torch.cuda.stream(stream):
            rowfold.sum(x)
    with torch.cuda.stream(busy):
        torch.cuda._sleep(SECOND)
    with torch.cuda.stream(other):
        assert_same(rowfold.sum(x).cpu(), rowfold.sum(X))
    assert not busy.query()


def test_a_base_serves_other_streams_and_threads():
    rows, queries, first = gpu(X), gpu(Y), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(first):
        torch.cuda._sleep(SECOND // 10)
        base = rowfold.prepare(rows)

    def search(_):
        with torch.cuda.stream(torch.cuda.Stream()):
            return rowfold.nearest(queries, base)[0].cpu()

    with ThreadPoolExecutor(4) as pool:
        assert_same([*pool.map(search, range(8))], [rowfold.nearest(Y, X, device="cpu")[0]] * 8)


def test_threads_on_one_stream_keep_their_sums_apart():
    inputs, start = (gpu(X), gpu(Y)), threading.Barrier(2)

    def sums(x):
        start.wait()
        return torch.stack([rowfold.sum(x) for _ in range(200)]).cpu()

    with ThreadPoolExecutor(2) as pool:
        for found, x in zip(pool.map(sums, inputs), (X, Y), strict=True):
            assert_same(found, [rowfold.sum(x)] * 200)


def test_a_stream_may_be_destroyed_after_a_call():
    runtime = pytest.importorskip("cupy").cuda.runtime
    x, out, handle = gpu(X), gpu(np.float32(0)), runtime.streamCreate()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.ExternalStream(handle)):
        rowfold.sum(x, out=out)
    torch.cuda.synchronize()
    runtime.streamDestroy(handle)
    assert rowfold.statistics().device.startswith("cuda")
    assert_same(rowfold.sum(x).cpu(), out.cpu().numpy())


def test_workspace_is_pytorchs_and_goes_back():
    x = gpu(X)
    rowfold.trim()
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    rowfold.nearest(x, rowfold.prepare(x))
    assert torch.cuda.max_memory_allocated() - before >= rowfold.statistics().device_peak > 0
    assert torch.cuda.memory_allocated() == before


def test_a_search_fits_what_pytorch_allows():
    rows = RNG.standard_normal((100_000, 256), np.float32)
    x, expected = gpu(rows), rowfold.nearest(rows[:300], rows, device="cpu")
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + (24 << 20)
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        found = rowfold.nearest(x[:300], x)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert_same(tuple(part.cpu() for part in found), expected)


def test_a_cupy_graph_owns_its_workspace():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, out = cupy.asarray(X), cupy.zeros((), "float32")
        stream.begin_capture()
        rowfold.var(x, out=out)
        graph = stream.end_capture()
        bystanders = [cupy.full(1 << 22, 7, "int32") for _ in range(4)]
        for _ in range(2):
            graph.launch(stream)
        assert_same(out.get(), rowfold.var(X))
        assert all((each == 7).all() for each in bystanders)


class Foreign:
    """An array that offers DLPack and nothing else."""

    def __init__(self, x):
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


def test_any_dlpack_producer_is_computed_on_its_gpu():
    x = Foreign(gpu(X).T)
    found = rowfold.sum(x, 1), *rowfold.nearest(rowfold.prepare(x))
    assert rowfold.statistics().device.startswith("cuda")
    assert all(type(part) is np.ndarray for part in found)
    assert_same(found, (rowfold.sum(X, 0), *rowfold.nearest(X.T, device="cpu")))


def test_matches_come_in_batches_under_a_limit():
    found = rowfold.pairs(gpu(X), cutoff=0.05, memory="4M")
    for ours, expected in zip(found, rowfold.pairs(X, cutoff=0.05, device="cpu"), strict=True):
        assert_same(ours.cpu().numpy(), expected)


def test_matches_wait_on_the_host_if_they_do_not_fit_beside_the_workspace(monkeypatch):
    def refuse(*_):
        raise torch.cuda.OutOfMemoryError

    x = gpu(X)
    monkeypatch.setattr(place_of(x), "empty", refuse)
    found = rowfold.pairs(x, cutoff=0.1)
    for ours, expected in zip(found, rowfold.pairs(X, cutoff=0.1, device="cpu"), strict=True):
        assert ours.is_cuda
        assert_same(ours.cpu().numpy(), expected)
