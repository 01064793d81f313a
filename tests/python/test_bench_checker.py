"""The bookkeeping of the checker's benchmark."""

import functools
import math
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from bench.checker import causes, kernels, pool, right, summary
from bench.checker.faults import FAULTS
from bench.harness.report import save


def record(test, verdict, **fields):
    passes = {"assert_close": False, "tolerance of 1e-2": True}
    return {"test": test, "verdict": verdict, "passes": passes} | fields


def fault(test, verdict, held_out, named=False):
    return record(test, verdict, named=named, **{"held out": held_out})


RECORDS = [
    record("right", "rounding", library="NumPy"),
    record("right", "inconclusive", library="NumPy"),
    record("right", "left out", library="NumPy"),
    record("probe twin", "identical"),
    fault("check", "wrong", False, named=True),
    fault("check", "inconclusive", True),
    fault("check", "rounding", True),
    fault("check", "dormant", False),
    fault("probe", "wrong", True, named=True),
    fault("probe", "inconclusive", False),
]


def test_each_switch_is_one_listed_fault():
    listed = {each.line for each in FAULTS}
    host = "".join(path.read_text() for path in Path(kernels.__file__).parent.glob("*kernels.py"))
    switches = set(re.findall(r"BUG\((\w+)\)", kernels.source())) - {"name"}
    switches |= set(re.findall(r'fault [=!]= (?:bug\()?"(\w+)"', host))
    assert switches == listed
    assert len({kernels.code_of(line) for line in (*listed, "")}) == len(listed) + 1
    assert len({each.name for each in FAULTS}) == len(FAULTS) >= 200
    assert 0.3 < sum(each.held_out for each in FAULTS) / len(FAULTS) < 0.4


def test_right_results_are_many_and_distinct():
    pytest.importorskip("sklearn")
    pytest.importorskip("PIL")
    cases = right.cases(["NumPy", "PyTorch", "cuBLAS", "CuPy", "Triton"], "cuda", quick=False)
    assert len({case.name for case in cases}) == len(cases) >= 2000
    assert max(case.size for case in cases) == 10**8


def test_a_naming_needs_the_cause_or_its_words():
    either = causes.RACE | causes.LOST
    assert either.named_by("lost terms", "")
    assert either.named_by("", "it changes from run to run")
    assert not either.named_by("doubled terms", "no trace of lost terms")
    assert not causes.LOST.named_by("", "")


def test_counts():
    cells = {(row.work, row.peer): row.note for row in summary.rows("cuda", RECORDS)}
    expected = {
        ("Right results that pass", "rowfold"): "1 of 2 (50.0%)",
        ("Right results that pass", "assert_close"): "0 of 2 (0.0%)",
        ("Right results called wrong", "rowfold"): "0 of 2 (0.0%)",
        ("Faults that fail `check`", "rowfold"): "2 of 3 (66.7%)",
        ("Faults that fail `check`", "tolerance of 1e-2"): "0 of 3 (0.0%)",
        ("Faults that fail `check`, held out", "rowfold"): "1 of 2 (50.0%)",
        ("Faults that `probe` catches", "rowfold"): "1 of 2 (50.0%)",
        ("Faults that `probe` names, open to tuning", "rowfold"): "0 of 1 (0.0%)",
        ("Faults that are dormant on the data of `check`", "rowfold"): "1 of 4 (25.0%)",
        ("Cases that the budget left out", "rowfold"): "1 of 10 (10.0%)",
    }
    assert {key: cells[key] for key in expected} == expected


def test_held_out_faults_leave_no_details():
    assert summary.details(RECORDS, reveal=False) == [RECORDS[n] for n in (1, 2, 4, 7, 9)]
    assert summary.details(RECORDS, reveal=True) == RECORDS[1:3] + RECORDS[4:]


def test_the_counts_reach_the_docs(root, tmp_path):
    save(tmp_path / "run.json", {}, summary.rows("cuda", RECORDS), quick=False)
    (page := tmp_path / "page.md").write_text("<!-- checker -->\n\n| old |\n")
    script = [sys.executable, root / "scripts/tables.py", "run.json", "--page", page]
    subprocess.run(script, cwd=tmp_path, check=True)
    line = "| Right results that pass | 1 of 2 (50.0%) | 0 of 2 (0.0%) | 2 of 2 (100.0%) |\n"
    assert line in page.read_text()


def call(function, *arguments):
    return SimpleNamespace(job=0, describe=dict, run=functools.partial(function, *arguments))


def test_an_exception_or_a_crash_costs_one_case():
    cases = [call(math.sqrt, -1), call(os._exit, 7), call(dict, {"verdict": "rounding"})]
    raised, crashed, last = pool.run(cases, 1, math.inf)
    assert (raised["verdict"], "ValueError" in raised["text"]) == ("error", True)
    assert crashed == {"verdict": "error", "text": "exit status 7"}
    assert last == {"verdict": "rounding"}


def test_a_spent_budget_leaves_cases_out():
    cases = [call(time.sleep, 60), call(time.sleep, 60)]
    assert list(pool.run(cases, 1, -math.inf)) == [{"verdict": "left out"}] * 2
