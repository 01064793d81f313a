"""Trying a faulty kernel or its mended twin: by `check` on random data, and by `probe`."""

import functools
import zlib
from collections.abc import Callable
from typing import NamedTuple

import rowfold

from . import data, judges, kernels
from .data import Array
from .faults import FAULTS, Fault
from .judges import Record


class Trial(NamedTuple):
    fault: Fault
    device: str = "cuda"

    @property
    def library(self) -> str:
        return "Triton" if self.fault.kernel.name.startswith("triton") else "CuPy"

    def function(self, line: str) -> Callable[..., Array]:
        name = self.fault.kernel.name
        if self.library == "CuPy":
            return functools.partial(getattr(kernels, name), fault=line)
        from . import triton_kernels

        return functools.partial(getattr(triton_kernels, name), fault=line)

    def operands(self) -> list[Array]:
        fault, kernel = self.fault, self.fault.kernel
        seed = zlib.crc32(fault.name.encode())
        place = self.library, self.device
        return data.operands(kernel.call, fault.shape, fault.data, kernel.dtype, *place, seed)

    def about(self, test: str) -> Record:
        fault = self.fault
        truth = {"true cause": fault.cause.label, "held out": fault.held_out}
        return {"name": fault.name, "test": test} | (truth if fault.line else {})

    def with_naming(self, record: Record) -> Record:
        named = self.fault.cause.named_by(record["cause"], record["explanation"])
        return record | {"named": named and record["verdict"] not in judges.PASSING}


class Checked(Trial):
    @property
    def job(self) -> object:
        return "check", self.fault.kernel.name

    def describe(self) -> Record:
        if self.fault.line:
            return self.about("check")
        return self.about("right") | {"library": "mended twins"}

    def run(self) -> Record:
        kernel, inputs = self.fault.kernel, self.operands()
        try:
            mine = self.function(self.fault.line)(*inputs)
        except ValueError as error:
            if self.fault.cause.label != "exception":
                raise
            return {"verdict": "raised", "text": str(error)}
        if not self.fault.line:
            return judges.judge(mine, kernel.call, inputs, kernel.options)
        twin = self.function("")(*inputs)
        if mine.shape == twin.shape and bool((mine == twin).all()):
            return {"verdict": "dormant"}
        return self.with_naming(judges.judge(mine, kernel.call, inputs, kernel.options))


class Probed(Trial):
    @property
    def job(self) -> object:
        """Triton's kernels stay with the process that has compiled them."""
        return ("check", self.fault.kernel.name) if self.library == "Triton" else self.fault.name

    def describe(self) -> Record:
        return self.about("probe" if self.fault.line else "probe twin")

    def run(self) -> Record:
        from rowfold.testing import probe

        kernel, function = self.fault.kernel, self.function(self.fault.line)
        like = data.operands("sum", (1, 1), "normal", kernel.dtype, self.library, self.device)[0]
        call = getattr(rowfold, kernel.call)
        record = judges.ask(probe, function, call, dtype=kernel.dtype, like=like, **kernel.options)
        return self.with_naming(record) if self.fault.line else record


def cases(quick: bool) -> list[Checked | Probed]:
    """Each twin is checked on every shape and kind of data that one of its faults is."""
    faults = FAULTS[::16] if quick else FAULTS
    twins = {(f.kernel.name, f.shape, f.data): f._replace(line="") for f in faults}
    probed = {twin.kernel.name: twin for twin in twins.values()}
    return [
        *map(Checked, [*twins.values(), *faults]),
        *map(Probed, [*probed.values(), *faults]),
    ]
