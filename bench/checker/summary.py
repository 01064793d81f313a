"""From a record for each case to the rows of the table, and to the details worth keeping."""

from collections import Counter
from collections.abc import Callable, Iterator

from ..harness.report import Row
from .judges import ASSERT_CLOSE, PASSING, PLAIN_TOLERANCE, Record

JUDGED = (*PASSING, "inconclusive", "wrong")
PARTS = {"": (False, True), ", open to tuning": (False,), ", held out": (True,)}

Count = tuple[str, str, int, int]  # what is counted, by which judge, how many, and of how many


def _fails(record: Record) -> bool:
    """As `assert_right` does."""
    return record["verdict"] not in PASSING


def _count(work: str, records: list[Record], test: Callable[[Record], bool]) -> Count:
    return work, "rowfold", sum(map(test, records)), len(records)


def _beside_tolerances(work: str, records: list[Record], fails: bool) -> Iterator[Count]:
    yield _count(work, records, lambda record: _fails(record) == fails)
    for judge in (ASSERT_CLOSE, PLAIN_TOLERANCE):
        passes = [record["passes"][judge] for record in records if record["passes"]]
        yield work, judge, passes.count(not fails), len(passes)


def _is_wrong(record: Record) -> bool:
    return bool(record["verdict"] == "wrong")


def _counts(records: list[Record]) -> Iterator[Count]:
    def judged(test: str) -> list[Record]:
        return [r for r in records if r["test"] == test and r["verdict"] in JUDGED]

    right = judged("right")
    yield from _beside_tolerances("Right results that pass", right, fails=False)
    for library in sorted({record["library"] for record in right}):
        own = [record for record in right if record["library"] == library]
        yield from _beside_tolerances(f"Right results that pass, {library}", own, fails=False)
    yield _count("Right results called wrong", right, _is_wrong)
    yield _count("Mended twins that pass `probe`", judged("probe twin"), lambda r: not _fails(r))
    for part, held_out in PARTS.items():
        checked, probed = (
            [record for record in judged(test) if record["held out"] in held_out]
            for test in ("check", "probe")
        )
        yield from _beside_tolerances(f"Faults that fail `check`{part}", checked, fails=True)
        yield _count(f"Faults that `check` calls wrong{part}", checked, _is_wrong)
        yield _count(f"Faults that `check` names{part}", checked, lambda r: r["named"])
        yield _count(f"Faults that `probe` catches{part}", probed, _is_wrong)
        yield _count(f"Faults that `probe` names{part}", probed, lambda r: r["named"])
    checked = [r for r in records if r["test"] == "check" and r["verdict"] != "left out"]
    for verdict, work in (("dormant", "are dormant"), ("raised", "raise")):
        found = sum(record["verdict"] == verdict for record in checked)
        yield f"Faults that {work} on the data of `check`", "rowfold", found, len(checked)
    for verdict, work in (("error", "ended in an error"), ("left out", "the budget left out")):
        if found := sum(record["verdict"] == verdict for record in records):
            yield f"Cases that {work}", "rowfold", found, len(records)


def rows(device: str, records: list[Record]) -> list[Row]:
    area = f"{device}_checker"
    return [
        Row(area, work, device, peer=judge, note=f"{count} of {total} ({count / total:.1%})")
        for work, judge, count, total in _counts(records)
        if total
    ]


def verdicts(records: list[Record]) -> dict[str, Counter[str]]:
    tests = sorted({record["test"] for record in records})
    return {test: Counter(r["verdict"] for r in records if r["test"] == test) for test in tests}


def details(records: list[Record], reveal: bool) -> list[Record]:
    """Right results that do not pass, and all that is known of the faults that are not held out."""
    return [
        record
        for record in records
        if (reveal or not record["held out"] if "held out" in record else _fails(record))
    ]
