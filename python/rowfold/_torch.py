"""PyTorch's tensors as inputs and results. This is imported only once the caller has PyTorch."""

import functools
from typing import Any

import torch

from . import _native
from ._dlpack import export
from ._native import Matrix
from ._places import ELEMENT_TYPES, MADE_TYPES, Array, Place, Shape, Sparse

Tensor, STRIDED = torch.Tensor, torch.strided
PLAIN_TENSORS = (Tensor, torch.nn.Parameter)
TYPES = {getattr(torch, name): code for name, code in ELEMENT_TYPES.items()}
forward_ad = torch.autograd.forward_ad
_is_tracing = torch._C._is_tracing
_dispatch_modes = torch._C._len_torch_dispatch_stack
_is_transforming = torch._C._are_functorch_transforms_active


def any_recorded(first: Array, second: Any) -> bool:
    """Whether PyTorch must see a call as an operator: for autograd, a tracer, a transform or a
    subclass. Other calls bypass the dispatcher, which would take longer than a small one does."""
    if type(first) is not Tensor or first.requires_grad or second is not None:
        for x in (first, second):
            if isinstance(x, Tensor) and (
                type(x) not in PLAIN_TENSORS or (x.requires_grad and torch.is_grad_enabled())
            ):
                return True
    return bool(
        first.is_meta
        or _is_tracing()
        or _dispatch_modes()
        or _is_transforming()
        or forward_ad._current_level >= 0
    )


class Torch(Place):
    module = torch

    def __init__(self, device: torch.device) -> None:
        if device.type not in ("cpu", "cuda"):
            raise TypeError(f"tensors on {device} are not supported: use the CPU or CUDA")
        self.device = device
        self.address, self.empty = Tensor.data_ptr, self._empty
        self.makers = tuple(
            functools.partial(torch.empty, dtype=getattr(torch, name), device=device)
            for name in MADE_TYPES
        )

    def take(self, x: Any) -> Array | Sparse:
        if type(x) not in PLAIN_TENSORS:
            x = _plain(x)
        if x.layout is not torch.strided or x.is_nested:
            return _entries(x.detach())
        return x.resolve_neg() if x.is_neg() else x

    def view_plain(self, x: Any) -> Matrix | None:
        if type(x) is not Tensor or x.layout is not STRIDED or x.is_nested or x.is_neg():
            return None
        element, shape = TYPES.get(x.dtype), x.shape
        if element is None or not 0 < len(shape) < 3:
            return None
        if len(shape) == 2:
            (rows, cols), (row_stride, col_stride) = shape, x.stride()
        else:
            rows, cols, row_stride, col_stride = 1, shape[0], 0, x.stride(0)
        return Matrix(x, element, self.space, rows, cols, x.data_ptr(), row_stride, col_stride)

    def layout(self, x: Array) -> tuple[int, ...]:
        return x.data_ptr(), *x.stride()

    def _empty(self, shape: Shape, dtype: str) -> Array:
        """PyTorch parses one number faster than a tuple."""
        size = shape[0] if len(shape) == 1 else shape
        return torch.empty(size, dtype=getattr(torch, dtype), device=self.device)

    def can_receive(self, x: Array) -> bool:
        return (
            x.layout is torch.strided
            and x.is_contiguous()
            and not x.is_neg()
            and not (x.requires_grad and torch.is_grad_enabled())
        )

    def will_write(self, out: Array) -> None:
        torch.autograd.graph.increment_version(out)

    def array(self, x: Any, dtype: str | None = None) -> Array:
        torch_type = dtype and getattr(torch, dtype)
        if type(x) is Tensor and torch_type in (None, x.dtype) and x.device == self.device:
            return x.contiguous()
        return torch.as_tensor(x, dtype=torch_type, device=self.device).contiguous()

    def copy(self, x: Any) -> Any:
        """Gradients flow through it."""
        x = x if self.owns(x) else self.take(x)
        dense = x.layout is torch.strided
        return x.clone(memory_format=torch.contiguous_format) if dense else x.clone()

    def arange(self, end: int, dtype: str) -> Array:
        return torch.arange(end, dtype=getattr(torch, dtype), device=self.device)

    def repeat(self, x: Array, counts: Array) -> Array:
        return x.repeat_interleave(counts)

    def owns(self, x: Any) -> bool:
        return isinstance(x, torch.Tensor)

    def deliver(self, result: Array, like: Any) -> Array:
        return result if self.owns(like) else export(result, like, _to_numpy)


class TorchOnGpu(Torch):
    """It lends workspace from the caching allocator, which knows of streams and graphs."""

    space = _native.DEVICE

    def __init__(self, ordinal: int) -> None:
        super().__init__(torch.device("cuda", ordinal))
        self.ordinal, self.lender = ordinal, self
        # What Triton calls, at a tenth of the cost of current_stream().
        self.stream = functools.partial(torch._C._cuda_getCurrentRawStream, ordinal)

    def allocate(self, size: int) -> tuple[object, int] | None:
        try:
            # A storage is never filled, as torch.empty is in deterministic mode.
            storage = torch.UntypedStorage(size, device=self.device)
        except torch.cuda.OutOfMemoryError:
            return None
        return storage, storage.data_ptr()

    def reclaim(self) -> None:
        if not torch.cuda.is_current_stream_capturing():
            torch.cuda.empty_cache()


on_gpu = functools.cache(TorchOnGpu)
_elsewhere = functools.cache(Torch)


def place_of(x: Array) -> Place:
    return on_gpu(x.get_device()) if x.is_cuda else _elsewhere(x.device)


def _to_numpy(x: Array) -> Array:
    return x.cpu().numpy()


def _plain(x: Any) -> Array:
    if not isinstance(x, torch.Tensor):
        return torch.from_dlpack(x)
    if type(x).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"cannot read a {type(x).__name__} here: it has no memory of its own")
    return x.as_subclass(torch.Tensor)


def _entries(x: Array) -> Sparse:
    """A sparse tensor, by no conversion that would add repeated entries."""
    known = (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr)
    if x.layout not in known:
        layout = "nested" if x.is_nested else x.layout
        raise TypeError(f"cannot read a {layout} tensor: use a dense one, COO, CSR, CSC or BSR")
    shape = tuple(x.shape)
    if len(shape) not in (1, 2) or x.dense_dim():
        raise ValueError(
            f"a sparse tensor must have one or two axes, all sparse, not the shape {shape} with "
            f"{x.dense_dim()} dense"
        )
    if x.layout is torch.sparse_coo:
        *rows, columns = x._indices()
        return Sparse(shape, x._values(), rows[0] if rows else columns * 0, columns, "coo")
    if x.layout is torch.sparse_csc:
        return Sparse(shape, x.values(), x.ccol_indices(), x.row_indices(), "csc")
    if x.layout is torch.sparse_csr:
        return Sparse(shape, x.values(), x.crow_indices(), x.col_indices(), "csr")
    blocks, starts = x.values(), x.crow_indices()
    (count, height, width), device = blocks.shape, x.device
    block_rows = torch.searchsorted(starts, torch.arange(count, device=device), right=True) - 1
    rows = block_rows[:, None, None] * height + torch.arange(height, device=device)[:, None]
    columns = x.col_indices().long()[:, None, None] * width + torch.arange(width, device=device)
    flat = (part.expand(blocks.shape).reshape(-1) for part in (blocks, rows, columns))
    return Sparse(shape, next(flat), next(flat), next(flat), "coo")
