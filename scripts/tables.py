"""Rewrites the tables of docs/benchmarks.md from `python -m bench --json FILE` runs.

A table follows a comment that names it. One whose area none of the runs holds is left as it is.
"""

import argparse
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

Row = dict[str, Any]
Cells = list[list[str]]

NAMED_TABLE = re.compile(r"<!-- ([\w -]+) -->\n\n((?:\|.*\n)*)")


def duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{number(seconds * scale)} {unit}"


def number(x: float) -> str:
    return f"{x:.0f}" if x >= 100 else f"{x:.1f}" if x >= 10 else f"{x:.2f}"


def ratio(row: Row) -> str:
    return number(row["ratio"])


def percent(row: Row) -> str:
    return f"{100 * row['ratio']:.0f}"


def multiple(row: Row) -> str:
    return f"{1 / row['ratio']:.1f}"


def marked(row: Row, cell: Callable[[Row], str]) -> str:
    missed = row["target"] and row["ratio"] < row["target"]
    return f"**{cell(row)}**" if missed else cell(row)


def shorten(text: str) -> str:
    return re.sub(r"\bfloat(?=\d)", "f", text).replace("1048576", "2²⁰")


class Table(NamedTuple):
    """The rows of some areas whose "work; peer" matches, listed one by one or set in a grid."""

    areas: str
    pattern: str
    side: str = ""  # for a grid: a cell's row and column, as templates of the match
    top: str = ""
    cell: Callable[[Row], str] = ratio
    corner: str = ""

    def matches(self, rows: Iterable[Row]) -> list[tuple[Row, re.Match[str]]]:
        found = ((row, re.search(self.pattern, f"{row['work']}; {row['peer']}")) for row in rows)
        return [(row, match) for row, match in found if match and row["seconds"]]

    def listing(self, rows: list[Row]) -> Cells:
        lines, previous = [["Work", "rowfold", "Peer", "Peer's time", "Ratio", "Target"]], None
        for row, _ in self.matches(rows):
            ours = [shorten(row["work"]), duration(row["seconds"])]
            peer = [duration(row["peer_seconds"]), marked(row, ratio)] if row["ratio"] else ["", ""]
            target = f"{row['target']:.2g}" if row["target"] else ""
            lines.append([*(ours if ours != previous else ["", ""]), row["peer"], *peer, target])
            previous = ours
        return lines

    def grid(self, rows: list[Row]) -> Cells:
        cells: dict[str, dict[str, str]] = {}
        for row, match in self.matches(rows):
            line = cells.setdefault(shorten(match.expand(self.side)), {})
            line[match.expand(self.top)] = marked(row, self.cell)
        tops = list(dict.fromkeys(top for line in cells.values() for top in line))
        if all(map(str.isdecimal, tops)):
            tops.sort(key=int)
        body = [[side, *(line.get(top, "") for top in tops)] for side, line in cells.items()]
        return [[self.corner, *map(shorten, tops)], *body]

    def markdown(self, rows: list[Row]) -> str:
        head, *body = self.grid(rows) if self.side else self.listing(rows)
        if not body:
            raise SystemExit(f"no row of {self.areas} matches {self.pattern}")
        rule = ["---" if k == 0 or name == "Peer" else "--:" for k, name in enumerate(head)]
        return "".join(f"| {' | '.join(line)} |\n" for line in (head, rule, *body))


AXIS = r"^(\w+) of (rows|columns), (float\d+), width (\d+); "
SWEPT = "(?:sum|std|norm|argmax) "  # on the GPU, these are timed at every width
ORDINARY = r"^(?!.*normal data$)"
KINDS = Table(
    "",
    r"^(.*), (counts|disjoint|far|orthogonal|tied|ten-distinct); .*normal",
    r"\1",
    r"\2",
    multiple,
)


def on_gpu(pattern: str, *grid: Any) -> Table:
    return Table("cuda_reductions", pattern, *grid)


def on_cpu(pattern: str, *grid: Any) -> Table:
    return Table("cpu_reductions", pattern, *grid)


TABLES = {
    "GPU similarity": Table("cuda_similarity", ORDINARY),
    "GPU similarity by kind": KINDS._replace(areas="cuda_similarity"),
    "GPU axes": on_gpu(f"^(?={SWEPT}){AXIS}copy", r"\1 of \2, \3", r"\4", percent, "Width"),
    "GPU other reductions": on_gpu(f"^(?!{SWEPT}){AXIS}copy", r"\2, \3", r"\1", percent),
    "GPU row sums": on_gpu(
        r"^sum of rows, (\w+), width (\d+); (CUB|PyTorch)", r"\3, \1", r"\2", ratio, "Width"
    ),
    "GPU ragged": on_gpu(
        r"^(\w+) of skewed segments, (\w+), (.*); copy", r"\3", r"\1, \2", percent
    ),
    "GPU ragged sums": on_gpu(r"^sum of skewed segments, (\w+), (.*); CUB", r"\1", r"\2"),
    "GPU whole": on_gpu(r"^(\w+) of (1 GiB|\d+ elements), (\w+); CUB", r"\1, \3", r"\2"),
    "GPU paired": on_gpu(r"^paired (.*), width (\d+); copy", r"\1", r"\2", percent, "Width"),
    "GPU views": on_gpu(r"^(\w+) of ([^,]*), width 512; copy", r"\2", r"\1", percent),
    "GPU others": on_gpu(r"^fill.*; memset|of CSR|from the host"),
    "GPU by kind": on_gpu(r"^(\w+ of \w+, \w+), ([\w-]+); normal data", r"\1", r"\2", multiple),
    "GPU worst": on_gpu(r"^(.*), worst input, length (\d+)", r"\1", r"\2", multiple, "Length"),
    "CPU similarity": Table("cpu_similarity", ORDINARY),
    "CPU similarity by kind": KINDS._replace(areas="cpu_similarity"),
    "CPU others": on_cpu(r"beside a plain|^paired squared|ragged|of CSR|^fill"),
    "CPU axes": on_cpu(AXIS + ".*read", r"\1 of \2, \3", r"\4", percent, "Width"),
    "CPU axes beside NumPy": on_cpu(AXIS + "NumPy", r"\1 of \2, \3", r"\4", ratio, "Width"),
    "CPU whole": on_cpu(r"^(\w+) of everything, (\w+); (.*)", r"\3, \2", r"\1"),
    "CPU by kind": on_cpu(r"^sum, std and dot of (\S+) rows, (\w+)", r"\2", r"\1", multiple),
    "CPU worst": on_cpu(
        r"^(\w+) of the worst rows, (\w+), width (\d+)", r"\1, \2", r"\3", multiple, "Width"
    ),
    "small calls": Table("small_calls", ""),
    "the rest": Table("command|files|mpi|python", ""),
}


def rewrite(page: str, rows: list[Row]) -> str:
    def replace(found: re.Match[str]) -> str:
        table = TABLES[found[1]]
        own = [row for row in rows if re.fullmatch(table.areas, row["area"])]
        return f"<!-- {found[1]} -->\n\n{table.markdown(own) if own else found[2]}"

    return NAMED_TABLE.sub(replace, page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, metavar="FILE.json")
    parser.add_argument("--page", type=Path, default="docs/benchmarks.md")
    arguments = parser.parse_args()
    runs = [json.loads(path.read_text()) for path in arguments.runs]
    if any(run["quick"] for run in runs):
        parser.error("the figures of a quick run are not fit to publish")
    rows = [row for run in runs for row in run["rows"]]
    arguments.page.write_text(rewrite(arguments.page.read_text(), rows))


if __name__ == "__main__":
    main()
