"""Builds and runs the five programs, buggy and mended, and prints rowfold's report on each."""

import argparse
import functools
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
PASSED, WRONG = 0, 3  # rowfold's exit statuses

JOBS = {
    "paired": "paired a.npy b.npy",
    "blocks": "sum x.npy --block 512",
    "peak": "argmax x.npy",
    "documents": "pairs terms.mtx -T --metric dot --diagonal 1",
    "fill": "fill --shape 4000x361 --dtype f32",
}
RUNS = [(name, form) for name in JOBS for form in ("buggy", "mended")]


class Outcome(NamedTuple):
    title: str
    transcript: str
    as_expected: bool


def build(folder: Path, name: str) -> None:
    command = ["nvcc", "-arch=native", "-o", folder / name, HERE / f"{name}.cu"]
    subprocess.run(command, check=True)


def run(programs: Path, rowfold: Path, name: str, form: str) -> Outcome:
    transcript, as_expected = f"$ ./{name} {form}\n", True
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([programs / name, form], cwd=folder, check=True)
        has_loop = (name, form) == ("blocks", "mended")
        for result in ("mine.npy", "loop.npy") if has_loop else ("mine.npy",):
            words = [*JOBS[name].split(), "--check", result]
            done = subprocess.run([rowfold, *words], cwd=folder, capture_output=True, text=True)
            transcript += f"$ rowfold {' '.join(words)}\n{done.stdout}"
            if done.returncode != (PASSED if form == "mended" else WRONG):
                transcript += done.stderr
                as_expected = False
    return Outcome(f"{name} {form}", transcript, as_expected)


def update(outcomes: list[Outcome]) -> None:
    text = (HERE / "README.md").read_text()
    for title, transcript, _ in outcomes:
        place = re.search(rf"<!-- {title} -->\n\n```\n(.*?)```", text, re.S)
        if not place:
            sys.exit(f"README.md has no place for {title}")
        text = text[: place.start(1)] + transcript + text[place.end(1) :]
    (HERE / "README.md").write_text(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--programs", type=Path, help="a folder that has them built, such as build/examples/bugs")
    add("--rowfold", default="rowfold", help="the command (default: the one on PATH)")
    add("--update", action="store_true", help="also write the reports into README.md")
    arguments = parser.parse_args()
    if not (rowfold := shutil.which(arguments.rowfold)):
        parser.error(f"there is no command {arguments.rowfold}: name it with --rowfold")
    if not arguments.programs and not shutil.which("nvcc"):
        parser.error("there is no nvcc: name a folder of built programs with --programs")

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(RUNS)) as pool:
        programs = (arguments.programs or Path(folder)).resolve()
        each = functools.partial(run, programs, Path(rowfold).resolve())
        try:
            if not arguments.programs:
                list(pool.map(functools.partial(build, programs), JOBS))
            outcomes = list(pool.map(each, *zip(*RUNS, strict=True)))
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(str(error))
    print(*(outcome.transcript for outcome in outcomes), sep="\n")
    if arguments.update:
        update(outcomes)
    if unexpected := [outcome.title for outcome in outcomes if not outcome.as_expected]:
        print(f"unexpected verdicts: {', '.join(unexpected)}", file=sys.stderr)
    return bool(unexpected)


if __name__ == "__main__":
    sys.exit(main())
