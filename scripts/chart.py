"""Draws the headline ratios of `python -m bench --json FILE` runs as one SVG chart."""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

FASTER, SLOWER = "#2a6f97", "#c8553d"
ROW_INCHES, PANEL_ROWS = 0.3, 2.5  # a panel's title and axis take the room of so many rows


def headlines(runs: list[Path]) -> dict[str, list[dict[str, Any]]]:
    """The rows to draw, for each machine."""
    panels: dict[str, list[dict[str, Any]]] = {}
    for run in (json.loads(path.read_text()) for path in runs):
        for row in run["rows"]:
            if row["headline"] and row["ratio"]:
                panels.setdefault(run["hardware"][row["device"]], []).append(row)
    return panels


def draw_panel(axes: Any, machine: str, rows: list[dict[str, Any]]) -> None:
    """Bars start at 1 on a logarithmic axis, so that a win and an equal loss look alike."""
    ratios = [row["ratio"] for row in rows]
    colours = [FASTER if ratio >= 1 else SLOWER for ratio in ratios]
    axes.barh(range(len(rows)), [ratio - 1 for ratio in ratios], 0.65, left=1, color=colours)
    for at, ratio in enumerate(ratios):
        where = max(ratio, 1), at
        axes.annotate(f"{ratio:.3g}x", where, (4, 0), textcoords="offset points", va="center")
    axes.set_yticks(range(len(rows)), [f"{row['work']}, against {row['peer']}" for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_title(machine, loc="left", fontweight="bold")
    axes.tick_params(left=False)
    axes.spines[["left", "top", "right"]].set_visible(False)


def draw(panels: dict[str, list[dict[str, Any]]]) -> Any:
    heights = [len(rows) for rows in panels.values()]
    inches = ROW_INCHES * (sum(heights) + PANEL_ROWS * len(heights))
    figure = Figure((10, inches), layout="constrained")
    column = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (machine, rows) in zip(column, panels.items(), strict=True):
        draw_panel(axes, machine, rows)
    ratios = [row["ratio"] for rows in panels.values() for row in rows]
    bottom = column[-1]
    bottom.set_xscale("log", base=2)
    bottom.set_xlim(min(*ratios, 1) / 1.3, max(*ratios, 1) * 1.7)
    bottom.xaxis.set_major_formatter(FuncFormatter(lambda ratio, _: f"{ratio:g}x"))
    bottom.xaxis.set_minor_locator(NullLocator())
    bottom.set_xlabel("the peer's time over rowfold's")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, metavar="FILE.json")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="CHART.svg")
    arguments = parser.parse_args()
    if not (panels := headlines(arguments.runs)):
        parser.error("these runs hold no headline rows")
    matplotlib.rcParams.update({"font.size": 9, "svg.hashsalt": "rowfold"})
    draw(panels).savefig(arguments.output, metadata={"Date": None})


if __name__ == "__main__":
    main()
