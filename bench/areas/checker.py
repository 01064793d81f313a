"""`rowfold.testing` on right results and faulty kernels. bench/checker/ does the work."""

import math

from ..checker import pool, speed, summary
from ..checker.plan import plan
from ..harness import Bench, benchmark


def _judge(bench: Bench) -> None:
    device = bench.case.device
    records = list(pool.run(plan(device, bench.quick), bench.threads, math.inf))
    bench.rows += summary.rows(device, records)
    if errors := [record for record in records if record["verdict"] == "error"]:
        raise RuntimeError(f"{errors[0]['name']}: {errors[0]['text']}")


@benchmark("cpu", "right results")
def on_cpu(bench: Bench) -> None:
    _judge(bench)


@benchmark("cuda", "right results and faulty kernels")
def on_gpu(bench: Bench) -> None:
    _judge(bench)


@benchmark("cuda", "the time of a check and of a probe")
def times(bench: Bench) -> None:
    bench.rows += speed.rows(bench.quick)
