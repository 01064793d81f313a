"""Rows of measurements, as Markdown and as JSON."""

import json
import platform
import re
from dataclasses import asdict, dataclass
from pathlib import Path

import rowfold

HEADER = """\
| Work | rowfold | GB/s | Peer | Peer's time | Ratio | Target | |
|---|--:|--:|---|--:|--:|--:|---|"""


@dataclass(frozen=True)
class Row:
    area: str
    work: str
    device: str
    seconds: float | None = None
    nbytes: int | None = None
    peer: str = ""
    peer_seconds: float | None = None
    target: float | None = None
    headline: bool = False
    note: str = ""
    wrong: float | None = None  # the share of queries that the peer gets wrong
    engine: str = ""

    @property
    def ratio(self) -> float | None:
        """The peer's time over rowfold's: above 1, rowfold is faster."""
        return self.peer_seconds / self.seconds if self.peer_seconds and self.seconds else None

    @property
    def verdict(self) -> str:
        if self.target is None or self.ratio is None:
            return self.note
        return "met" if self.ratio >= self.target else "missed"

    def markdown(self) -> str:
        cells = [
            f"{self.work} ({self.engine})" if self.engine else self.work,
            _duration(self.seconds),
            f"{self.nbytes / self.seconds / 1e9:.1f}" if self.nbytes and self.seconds else "",
            self.peer if self.wrong is None else f"{self.peer}, {self.wrong:.2%} wrong",
            _duration(self.peer_seconds),
            f"{self.ratio:.2f}" if self.ratio else "",
            f"{self.target:.2f}" if self.target else "",
            self.verdict,
        ]
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{seconds * scale:.4g} {unit}"


def hardware(device: str, threads: int) -> str:
    devices = rowfold.devices()
    if device == "cuda":
        return devices["cuda:0"]
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    rowfold.sum([0.0], device="cpu", threads=threads)
    return f"{model[1] if model else platform.machine()}, {rowfold.statistics().device}"


def save(path: Path, machines: dict[str, str], rows: list[Row], quick: bool) -> None:
    records = [asdict(row) | {"ratio": row.ratio} for row in rows]
    run = {"version": rowfold.__version__, "quick": quick, "hardware": machines, "rows": records}
    path.write_text(json.dumps(run, indent=1) + "\n")
