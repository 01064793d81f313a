"""Runs clang-format, ruff, mypy and clang-tidy on every source file."""

import argparse
import json
import os
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# For a file that this configuration does not compile, such as a fuzzer or an outside consumer.
PLAIN_FLAGS = ["-std=c17", "-D_GNU_SOURCE", "-Iinclude", "-Isrc", "-Impi"]

TIDIED = ["*.c", "src/io/*.cpp"]

# The static analyser's default, 225000 states a function, takes four times as long.
ANALYSER_DEPTH = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=10000"]

# With this, clang's immintrin.h declares only the extensions that are enabled. Checking all the
# others takes several times as long as a kernel does.
FEWER_INTRINSICS = "-D__SCE__"


def sources(*patterns: str) -> list[str]:
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()
    return [name for name in names if (ROOT / name).exists()]


def database(build: Path) -> list[dict[str, object]]:
    """One way to compile each file. A kernel's name picks one of its instruction sets."""
    compiled: dict[Path, list[dict[str, object]]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiled.setdefault(Path(entry["file"]).resolve(), []).append(entry)
    mpi = subprocess.check_output(["pkg-config", "--cflags", "mpi"], text=True).split()
    plain = ["cc", *PLAIN_FLAGS, *(flag.replace("-I", "-isystem", 1) for flag in mpi)]
    chosen = []
    for name in sources(*TIDIED):
        ways = compiled.get(ROOT / name) or [
            {"directory": str(ROOT), "file": str(ROOT / name), "arguments": [*plain, name]}
        ]
        chosen.append(ways[zlib.crc32(name.encode()) % len(ways)])
    return chosen


def tidy_commands(build: Path) -> list[list[str]]:
    (folder := build / "lint").mkdir(exist_ok=True)
    (folder / "compile_commands.json").write_text(json.dumps(database(build)))
    words = [*ANALYSER_DEPTH, FEWER_INTRINSICS]
    options = ["--quiet", "-p", str(folder), *(f"--extra-arg={word}" for word in words)]
    return [["clang-tidy", name, *options] for name in sources(*TIDIED)]


def passes(command: list[str]) -> bool:
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        print(f"$ {' '.join(command[:4])}\n{done.stdout}{done.stderr}", flush=True)
    return not done.returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that holds compile_commands.json")
    commands = [
        ["clang-format", "--dry-run", "--Werror", *sources("*.[ch]", "*.cu", "*.cuh", "*.cpp")],
        [sys.executable, "-m", "ruff", "check"],
        [sys.executable, "-m", "ruff", "format", "--check", *sources("*.py")],
        [sys.executable, "-m", "mypy"],
        *tidy_commands(parser.parse_args().build.resolve()),
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, commands))
    print(f"lint: {results.count(True)} passed, {results.count(False)} failed")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
