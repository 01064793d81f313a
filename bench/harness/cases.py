"""Declaring benchmarks, and measuring rowfold beside its peers."""

import ctypes
import functools
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

import rowfold
from rowfold import _native

from . import timing
from .data import Data, Skip
from .report import Row

__all__ = ["CASES", "Bench", "Case", "Peer", "Skip", "benchmark", "build_folder", "peer_library"]

QUICK_DIVISOR = 64

Device = Literal["cpu", "cuda"]
Function = TypeVar("Function", bound=Callable[..., None])


@dataclass(frozen=True)
class Case:
    area: str
    title: str
    device: Device
    run: Callable[["Bench"], None]

    def __str__(self) -> str:
        return f"{self.area}: {self.title}"


CASES: list[Case] = []


def benchmark(
    device: Device, title: str, **choices: Iterable[Any]
) -> Callable[[Function], Function]:
    """Declares one case for each combination of `choices`, which `title` names in braces."""

    def declare(function: Function) -> Function:
        area = function.__module__.rpartition(".")[2]
        for values in itertools.product(*choices.values()):
            chosen = dict(zip(choices, values, strict=True))
            run = functools.partial(function, **chosen)
            CASES.append(Case(area, title.format(**chosen), device, run))
        return function

    return declare


@dataclass(frozen=True)
class Peer:
    """Something to compare with. If its first run raises ImportError or Skip, so says its row."""

    name: str
    run: Callable[[], object]
    target: float | None = None  # the least ratio of its time to rowfold's that is wanted
    scale: float = 1.0  # multiplies its time, where it does a different amount of work
    headline: bool = False  # whether the chart shows it
    wrong: Callable[[Any, Any], float] | None = None  # from both results, the share it gets wrong


@dataclass
class Bench:
    """What a case is handed."""

    case: Case
    data: Data
    quick: bool
    threads: int
    rows: list[Row] = field(default_factory=list)

    @property
    def settings(self) -> rowfold.Settings:
        """Keywords for rowfold's calls."""
        return {"device": self.case.device, "threads": self.threads}

    def size(self, full: int) -> int:
        """`full`, or a small part of it in a quick run."""
        return max(full // QUICK_DIVISOR, 1) if self.quick else full

    def compare(
        self,
        ours: Callable[[], Any],
        check: Callable[[Any], object],
        *peers: Peer,
        nbytes: int | None = None,
        wall_clock: bool = False,
        name_engine: bool = False,
    ) -> None:
        """Hands what `ours` returns to `check`, then times it and the peers: a row for each peer.

        `nbytes`, read and written, adds a bandwidth. A GPU case is timed with events, unless
        `wall_clock` asks for what the host sees.
        """
        result = ours()
        engine = rowfold.statistics().engine if name_engine else ""
        check(result)
        present, absent, wrong = [], [], {}
        for peer in peers:
            try:
                theirs = peer.run()
                present.append(peer)
                wrong[peer.name] = peer.wrong and peer.wrong(result, theirs)
            except (ImportError, Skip) as reason:
                absent.append((peer, str(reason)))
        result = theirs = None  # they may be large

        clock = timing.clock_for(self.case.device, wall_clock)
        seconds, *others = timing.medians(clock, [ours, *(p.run for p in present)], self.quick)
        row = functools.partial(self.row, seconds=seconds, nbytes=nbytes, engine=engine)
        for peer, taken in zip(present, others, strict=True):
            marks = {"target": peer.target, "headline": peer.headline, "wrong": wrong[peer.name]}
            row(peer=peer.name, peer_seconds=taken * peer.scale, **marks)
        for peer, note in absent:
            row(peer=peer.name, note=f"skipped: {note}")
        if not peers:
            row()

    def row(self, **fields: Any) -> None:
        self.rows.append(Row(self.case.area, self.case.title, self.case.device, **fields))


def build_folder() -> Path:
    """Where the command and the peer libraries are."""
    return Path(_native.__file__).parent


@functools.cache
def peer_library(name: str) -> ctypes.CDLL:
    """The library that bench/peers/NAME.cmake builds."""
    path = build_folder() / f"libbench_{name}.so"
    if not path.exists():
        raise Skip(f"{path.name} is not built")
    return ctypes.CDLL(str(path))
