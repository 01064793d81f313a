"""Measures rowfold.testing on right results and faulty kernels, beside the usual tolerances."""

import argparse
import importlib
import json
import math
import os
import sys
import threading
import time
from pathlib import Path

from ..harness import report
from ..harness.machine import why_no_gpu
from . import pool, speed, summary
from .plan import TESTS, plan


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.checker", description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cpu", "cuda"], help="default: the GPU, which the faults need")
    add("--only", nargs="+", choices=[*TESTS, "speed"], default=[*TESTS, "speed"])
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="processes")
    add("--budget", type=float, default=math.inf, metavar="SECONDS", help="for all but speed")
    add("--quick", action="store_true", help="a few small cases: tests the benchmark")
    add("--reveal", action="store_true", help="save the details of the held-out faults too")
    add("--json", type=Path, help="save the rows here, and the reports that matter")
    arguments = parser.parse_args()
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    return arguments


def main() -> int:
    start, arguments = time.monotonic(), parse_arguments()
    if (reason := arguments.device != "cpu" and why_no_gpu()) and arguments.device:
        sys.exit(reason)
    device = arguments.device or ("cpu" if reason else "cuda")
    machine = report.hardware(device, 1)
    timed = device == "cuda" and "speed" in arguments.only
    if timed:  # the import takes seconds, which this process can spare while the others work
        threading.Thread(target=importlib.import_module, args=["torch"]).start()
    cases = plan(device, arguments.quick, arguments.only)
    records = list(pool.run(cases, arguments.jobs, start + arguments.budget))
    rows = summary.rows(device, records)

    def save() -> None:
        if arguments.json:
            report.save(arguments.json, {device: machine}, rows, arguments.quick)
            run = json.loads(arguments.json.read_text())
            run["verdicts"] = summary.verdicts(records)
            run["details"] = summary.details(records, arguments.reveal)
            arguments.json.write_text(json.dumps(run, indent=1) + "\n")

    save()
    print(f"### checker: {machine}, {time.monotonic() - start:.0f} s\n\n{report.HEADER}")
    print(*(row.markdown() for row in rows), sep="\n", flush=True)
    if timed:
        for row in speed.rows(arguments.quick):
            rows.append(row)
            save()
            print(row.markdown(), flush=True)
    print()
    for test, counts in summary.verdicts(records).items():
        print(f"{test}:", ", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    failed = any(row.note.startswith("FAILED") for row in rows)
    return failed or any(record["verdict"] == "error" for record in records)


if __name__ == "__main__":
    sys.exit(main())
