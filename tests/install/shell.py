"""Runs programs as a user outside the checkout would."""

import os
import subprocess

SUM_BITS = "3f800001\n"  # of 1 + 2^-24 + 2^-60, in float32
OF_THE_CHECKOUT = ("PYTHONPATH", "ROWFOLD_BUILD", "ROWFOLD_PYTHON", "MAKEFLAGS")

# For a short build: no CUDA, and no optimisation.
QUICK = [
    "-DCMAKE_C_COMPILER=cc",
    "-DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON",
    "-DROWFOLD_WIDEST_PATH=portable",
    "-DCMAKE_C_FLAGS_RELEASE=-O0 -Dalways_inline=unused",
]


def run(*arguments, cwd="/", stdin="", **variables):
    """Standard output of a command that must succeed. Keywords add to the environment."""
    inherited = {name: value for name, value in os.environ.items() if name not in OF_THE_CHECKOUT}
    done = subprocess.run(
        list(map(str, arguments)),
        cwd=cwd,
        env=inherited | {name: str(value) for name, value in variables.items()},
        input=stdin,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_command(path):
    assert run(path, "sum", "-", stdin="1e100\n1\n-1e100\n") == "1\n"


def check_manual(prefix):
    assert (prefix / "share/man/man1/rowfold.1").read_text().startswith(".TH ROWFOLD 1")
    assert (prefix / "share/bash-completion/completions/rowfold").exists()
    assert (prefix / "share/zsh/site-functions/_rowfold").exists()
    assert (prefix / "share/fish/vendor_completions.d/rowfold.fish").exists()
