"""Times rowfold beside its peers, checks its results, and prints a Markdown table for each area."""

import argparse
import importlib
import itertools
import os
import pkgutil
import re
import sys
from collections import Counter
from pathlib import Path

from . import areas
from .harness import report
from .harness.cases import CASES, Bench, Case
from .harness.data import Data, Skip
from .harness.machine import limit_peers, why_no_gpu


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", type=re.compile, help='run cases whose "area: work" matches one')
    add("--device", choices=["cpu", "cuda"], help="default: both, if there is a GPU")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for rowfold and peers")
    add("--data", type=Path, default=os.environ.get("DATA") or None, help="the real data sets")
    add("--quick", action="store_true", help="small sizes: tests the benchmarks, not the speed")
    add("--json", type=Path, help="also save the rows here")
    add("--list", action="store_true", help="only name the cases")
    return parser.parse_args()


def chosen_cases(arguments: argparse.Namespace) -> list[Case]:
    for module in pkgutil.iter_modules(areas.__path__):
        importlib.import_module(f"{areas.__name__}.{module.name}")
    return [
        case
        for case in sorted(CASES, key=lambda case: (case.area, case.device))
        if arguments.device in (None, case.device)
        and (not arguments.patterns or any(p.search(str(case)) for p in arguments.patterns))
    ]


def run(bench: Bench) -> list[report.Row]:
    """A failure costs one row, not the whole run."""
    try:
        bench.case.run(bench)
    except (ImportError, Skip) as reason:
        bench.row(note=f"skipped: {reason}")
    except Exception as error:
        bench.row(note=f"FAILED: {' '.join(str(error).split())}")
    return bench.rows


def main() -> int:
    arguments = parse_arguments()
    if not (cases := chosen_cases(arguments)):
        sys.exit("no case matches; --list names them")
    if arguments.list:
        print(*cases, sep="\n")
        return 0
    if any(case.device == "cuda" for case in cases) and (reason := why_no_gpu()):
        if arguments.device == "cuda":
            sys.exit(reason)
        print(f"GPU cases are skipped: {reason}.\n")
        cases = [case for case in cases if case.device == "cpu"]

    limit_peers(arguments.threads)
    print("A ratio is the peer's median time over rowfold's: above 1, rowfold is faster.")
    if arguments.quick:
        print("This is a quick run: its figures mean little.")
    machines: dict[str, str] = {}
    rows: list[report.Row] = []
    for (area, device), group in itertools.groupby(cases, lambda case: (case.area, case.device)):
        machines[device] = report.hardware(device, arguments.threads)
        print(f"\n### {area}: {machines[device]}\n\n{report.HEADER}")
        data = Data(device, arguments.data)
        for case in group:
            for row in run(Bench(case, data, arguments.quick, arguments.threads)):
                print(row.markdown(), flush=True)
                rows.append(row)
            if arguments.json:
                report.save(arguments.json, machines, rows, arguments.quick)

    counts = Counter(row.verdict.partition(":")[0] for row in rows)
    print(
        f"\nTargets: {counts['met']} met, {counts['missed']} missed."
        f" Rows: {counts['skipped']} skipped, {counts['FAILED']} failed."
    )
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
