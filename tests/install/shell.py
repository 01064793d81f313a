"""Runs programs as a user outside the checkout would."""

import os
import subprocess

SUM_BITS = "3f800001\n"  # of 1 + 2^-24 + 2^-60, in float32
OF_THE_CHECKOUT = ("PYTHONPATH", "ROWFOLD_BUILD", "MAKEFLAGS")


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
