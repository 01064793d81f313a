"""Rewrites the tables of measurements in the docs from `python -m bench --json FILE` runs.

A table follows a comment that names it. One that none of the runs has a row for is left as it is.
The others are replaced whole, so the runs should hold every case of their areas.
"""

import argparse
import json
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

Row = dict[str, Any]
Cells = list[list[str]]

ROOT = Path(__file__).resolve().parent.parent
PAGES = ("README.md", "docs/benchmarks.md", "docs/internals/benchmark-tables.md")
NAMED_TABLE = re.compile(r"<!-- ([\w -]+) -->\n\n((?:\|.*\n)*)")


def duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{number(seconds * scale)} {unit}"


def number(x: float) -> str:
    return f"{x:.0f}" if x >= 100 else f"{x:.1f}" if x >= 10 else f"{x:.2f}"


def ratio(row: Row) -> str:
    return number(row["ratio"])


def seconds(row: Row) -> str:
    return duration(row["seconds"])


def percent(row: Row) -> str:
    return f"{100 * row['ratio']:.0f}"


def multiple(row: Row) -> str:
    return f"{1 / row['ratio']:.1f}"


def note(row: Row) -> str:
    return str(row["note"])


def marked(row: Row, cell: Callable[[Row], str]) -> str:
    missed = row["target"] and row["ratio"] < row["target"]
    return f"**{cell(row)}**" if missed else cell(row)


def shorten(text: str) -> str:
    text = re.sub(r"^\d+: ", "", text)  # a problem's number in a sweep
    return re.sub(r"\bfloat(?=\d)", "f", text).replace("1048576", "2²⁰")


def lowest_ratios(rows: list[Row], count: int) -> list[Row]:
    """Each work appears once, beside its fastest peer."""
    works: dict[str, Row] = {}
    for row in sorted((row for row in rows if row["ratio"]), key=lambda row: row["ratio"]):
        works.setdefault(row["work"], row)
    return list(works.values())[:count]


class Table(NamedTuple):
    """The rows of some areas whose "work; peer" matches, listed one by one or set in a grid."""

    areas: str
    pattern: str
    side: str = ""  # for a grid: a cell's row and column, as templates of the match
    top: str = ""
    cell: Callable[[Row], str] = ratio
    corner: str = ""
    worst: int = 0  # for a listing: only so many works, those with the lowest ratios
    device: str = "cpu|cuda"

    def matches(self, rows: Iterable[Row]) -> list[tuple[Row, re.Match[str]]]:
        found = ((row, re.search(self.pattern, f"{row['work']}; {row['peer']}")) for row in rows)
        return [
            (row, match) for row, match in found if match and (row["seconds"] or self.cell is note)
        ]

    def listing(self, rows: list[Row]) -> Cells:
        lines, previous = [["Work", "rowfold", "Peer", "Peer's time", "Ratio", "Target"]], None
        listed = [row for row, _ in self.matches(rows)]
        for row in lowest_ratios(listed, self.worst) if self.worst else listed:
            ours = [shorten(row["work"]), duration(row["seconds"])]
            peer = [duration(row["peer_seconds"]), marked(row, ratio)] if row["ratio"] else ["", ""]
            target = f"{row['target']:.2g}" if row["target"] else ""
            wrong = "" if row.get("wrong") is None else f", {row['wrong']:.2%} wrong"
            name = row["peer"] + wrong
            lines.append([*(ours if ours != previous else ["", ""]), name, *peer, target])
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
        rule = ["---" if k == 0 or name == "Peer" else "--:" for k, name in enumerate(head)]
        return "".join(f"| {' | '.join(line)} |\n" for line in (head, rule, *body))


AXIS = r"^(\w+) of (rows|columns), (float\d+), width (\d+); "
SWEPT = "(?:sum|std|norm|argmax) "  # on the GPU, these are timed at every width
ORDINARY = r"^(?!.*normal data$)"
BATCHES = ORDINARY + "(?!one query)"
KINDS = Table(
    "",
    r"^(.*), (counts|disjoint|far|orthogonal|tied|ten-distinct); .*normal",
    r"\1",
    r"\2",
    multiple,
)
SUMMARISED = r"(?:sum|std) of \w+, float32, width (?:3|16|361|4096|1048576);"
GPU_HEADLINES = (
    r"10 nearest of 10,000 in (1,000,000 x 128|250,000 x 768), cosine; PyTorch",
    r"cut-off 0\.9 among 200,000 x 384 with near-duplicates; PyTorch",
    r"cosine matrix of dense 16384 x 768; cuBLAS SSYRK",
    r"sum 2\^21 x 128 into 1024 keys, random; index_add_",
    r"cumsum of 1 GiB of float32, everything; PyTorch",
    r"A @ B at 8192\^3, float32; PyTorch",
    r"20 steps of k-means, 1,000,000 x 128, 1024 centres; flashlib f32",
)
CPU_HEADLINES = (
    r"10 nearest of 2000 in 200,000 x 128, cosine; FAISS",
    r"cut-off 0\.9 among 20,000 x 384 with near-duplicates; FAISS",
    r"BBC cosine matrix, f(loat)?32; scikit-learn",
    r"BBC: top 10; sparse_dot_topn",
)


LIBRARIES = "; (?!copy|.*read)"
ON_BOTH = {
    "strided arrays": ("axes", LIBRARIES),
    "keys": ("keys", ""),
    "prefix sums": ("cumsum", LIBRARIES),
    "products": ("matmul", ""),
    "k-means": ("kmeans", ""),
    "metrics": ("metrics", ""),
    "filters": ("filters", ""),
    "bases": ("bases", ""),
}


def any_of(patterns: Iterable[str]) -> str:
    return f"^(?:{'|'.join(patterns)})"


def on_gpu(pattern: str, *grid: Any) -> Table:
    return Table("cuda_reductions", pattern, *grid)


def on_cpu(pattern: str, *grid: Any) -> Table:
    return Table("cpu_reductions", pattern, *grid)


TABLES = {
    "GPU similarity": Table("cuda_similarity", ORDINARY),
    "GPU similarity by kind": KINDS._replace(areas="cuda_similarity"),
    "GPU shapes": Table("cuda_search_shapes", "^(?!.*embeddings)"),
    "GPU embeddings": Table("cuda_search_shapes", "embeddings"),
    "GPU sweep": Table("cuda_sweep", "", worst=6),
    "CPU shapes": Table("cpu_search_shapes", ""),
    "CPU sweep": Table("cpu_sweep", "", worst=6),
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
    "CPU similarity": Table("cpu_similarity", BATCHES),
    "CPU similarity by kind": KINDS._replace(areas="cpu_similarity"),
    "CPU others": on_cpu(r"beside a plain|^paired squared|ragged|of CSR|^fill"),
    "CPU axes": on_cpu(AXIS + ".*read", r"\1 of \2, \3", r"\4", percent, "Width"),
    "CPU axes beside NumPy": on_cpu(AXIS + "NumPy", r"\1 of \2, \3", r"\4", ratio, "Width"),
    "CPU whole": on_cpu(r"^(\w+) of everything, (\w+); (.*)", r"\3, \2", r"\1"),
    "CPU by kind": on_cpu(r"^sum, std and dot of (\S+) rows, (\w+)", r"\2", r"\1", multiple),
    "CPU worst": on_cpu(
        r"^(\w+) of the worst rows, (\w+), width (\d+)", r"\1, \2", r"\3", multiple, "Width"
    ),
    **{
        f"{label} {name}": Table(area, pattern, device=device)
        for name, (area, pattern) in ON_BOTH.items()
        for label, device in (("GPU", "cuda"), ("CPU", "cpu"))
    },
    "estimators": Table("estimators", ""),
    "small calls": Table("small_calls", ""),
    "one query": Table("cpu_similarity", "^one query"),
    "command": Table("command", ""),
    "files": Table("files", ""),
    "MPI": Table("mpi", ""),
    "Python": Table("python", ""),
    "checker": Table("cuda_checker", r"^(.*); (.*)", r"\1", r"\2", note),
    "checker times": Table("cuda_checker_speed", r"^(.*);", r"\1", "Time", seconds),
    # The summary and the README repeat some of the rows above.
    "GPU headlines": Table(
        "cuda_similarity|keys|cumsum|matmul|kmeans", any_of(GPU_HEADLINES), device="cuda"
    ),
    "GPU reduction headlines": on_gpu(
        f"^(?={SUMMARISED}){AXIS}copy", r"\1 of \2, \3", r"\4", percent, "Width"
    ),
    "CPU headlines": Table("cpu_similarity", any_of(CPU_HEADLINES)),
    "CPU reduction headlines": on_cpu(r"beside a plain loop, rows"),
    "GPU losses": Table("cuda_similarity", ORDINARY, worst=5),
    "CPU losses": Table("cpu_similarity", BATCHES, worst=3),
    "GPU worst in brief": on_gpu(
        r"^(.*float32), worst input, length (\d+)", r"\1", r"\2", multiple, "Length"
    ),
}


def rewrite(page: str, rows: list[Row]) -> str:
    def replace(found: re.Match[str]) -> str:
        table = TABLES[found[1]]
        own = [row for row in rows if re.fullmatch(table.areas, row["area"])]
        own = [row for row in own if re.fullmatch(table.device, row["device"])]
        text = table.markdown(own) if table.matches(own) else found[2]
        if text.count("|") < found[2].count("|"):
            print(f'"{found[1]}" has shrunk: is part of {table.areas} missing?', file=sys.stderr)
        return f"<!-- {found[1]} -->\n\n{text}"

    return NAMED_TABLE.sub(replace, page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, metavar="FILE.json")
    parser.add_argument("--page", type=Path, help=f"rewrite this, not {', '.join(PAGES)}")
    arguments = parser.parse_args()
    runs = [json.loads(path.read_text()) for path in arguments.runs]
    if any(run["quick"] for run in runs):
        parser.error("the figures of a quick run are not fit to publish")
    rows = [row for run in runs for row in run["rows"]]
    pages = [arguments.page] if arguments.page else [ROOT / page for page in PAGES]
    texts = [rewrite(page.read_text(), rows) for page in pages]  # a failure changes no page
    for page, text in zip(pages, texts, strict=True):
        page.write_text(text)


if __name__ == "__main__":
    main()
