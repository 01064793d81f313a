"""JAX's arrays as inputs and results. This is imported only once the caller has JAX.

JAX shows no stream and lends no memory, so a call waits for its inputs, uses workspace of its own,
and returns when it has finished. Results keep 64 bits even where JAX is set to narrow its arrays.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.experimental
import jax.numpy as jnp

from . import _native
from ._dlpack import export, layout
from ._places import Array, Place, Shape

enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64


@contextlib.contextmanager
def _computing_on(device: Any) -> Iterator[None]:
    with enable_x64(True), jax.default_device(device), jax.ensure_compile_time_eval():
        yield


class JaxOnHost(Place):
    """NumPy sees the same memory, so only the results differ from its own."""

    def __init__(self, device: Any) -> None:
        self.device = device

    def __str__(self) -> str:
        return "jax on the host"

    def deliver(self, result: Array, like: Any) -> Array:
        with _computing_on(self.device):
            return jax.device_put(result, self.device)


class JaxOnGpu(Place):
    module = jnp
    space = _native.DEVICE

    def __init__(self, device: Any) -> None:
        self.device, self.ordinal = device, device.local_hardware_id
        self.address, self.empty = _address, self._empty

    def current(self) -> contextlib.AbstractContextManager[object]:
        return _computing_on(self.device)

    def take(self, x: Any) -> Array:
        with self.current():
            return x if self.owns(x) else jnp.from_dlpack(x)

    def layout(self, x: Array) -> tuple[int, ...]:
        return layout(x.block_until_ready().__dlpack__())

    def _empty(self, shape: Shape, dtype: str) -> Array:
        """The result is written into it before anyone else has seen it."""
        with self.current():
            return jnp.zeros(shape, dtype).copy()

    def can_receive(self, x: Array) -> bool:
        return False

    def array(self, x: Any, dtype: str | None = None) -> Array:
        with self.current():
            return jnp.asarray(x, dtype, device=self.device)

    def owns(self, x: Any) -> bool:
        return isinstance(x, jax.Array)

    def deliver(self, result: Array, like: Any) -> Array:
        return result if self.owns(like) else export(result, like, jax.device_get)


def _address(x: Array) -> int:
    address: int = x.block_until_ready().unsafe_buffer_pointer()
    return address


@functools.cache
def _on(device: Any) -> Place:
    if device.platform == "cpu":
        return JaxOnHost(device)
    if "cuda" not in device.client.platform_version.lower():
        raise TypeError(f"JAX arrays on {device} are not supported: use the CPU or CUDA")
    return JaxOnGpu(device)


def on_gpu(ordinal: int) -> Place:
    return _on(next(d for d in jax.local_devices() if d.local_hardware_id == ordinal))


def place_of(x: Any) -> Place:
    if isinstance(x, jax.core.Tracer):
        raise TypeError(
            "cannot read a JAX array that is being traced: call rowfold outside jit, grad and "
            "vmap, or through jax.pure_callback"
        )
    device, *others = sorted(x.devices(), key=lambda each: each.id)
    if others and device.platform != "cpu":
        raise ValueError("a JAX array must be on one GPU: gather it with jax.device_put")
    return _on(device)
