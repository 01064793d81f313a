"""Whole runs of the command: how soon a tiny job ends, and what --check costs."""

import subprocess

import numpy as np
import scipy.sparse

from ..harness import Array, Bench, Peer, benchmark, build_folder, verify
from .files import command, file


@benchmark("cpu", "a tiny {job} job, with --device auto", job=("sum", "pairs"))
def tiny_job(bench: Bench, job: str) -> None:
    (path := file("tiny.csv")).write_text("1.0,0.0\n0.0,2.0\n")
    right = {"sum": np.array(3.0), "pairs": np.eye(2)}[job]
    line = [str(word) for word in (build_folder() / "rowfold", job, path, "--quiet")]
    bench.compare(
        lambda: subprocess.run(line, check=True, capture_output=True, text=True).stdout,
        lambda printed: verify.same(np.loadtxt(printed.splitlines(), delimiter=","), right),
        Peer("an empty program", lambda: subprocess.run(["true"], check=True, capture_output=True)),
    )


def compare_checking(bench: Bench, name: str, found: Array) -> None:
    """`found` is a plain f32 cosine matrix of the rows in file `name`."""
    np.save(file("found.npy"), found)

    def check(report: str) -> None:
        verify.same(np.array(report.splitlines()[-1].startswith("rounding")), np.array(True))

    bench.compare(
        lambda: command(bench, "pairs", file(name), "--check", file("found.npy")),
        check,
        Peer("writing it", lambda: command(bench, "pairs", file(name), "-o", file("right.npy"))),
    )


@benchmark("cpu", "--check of the BBC cosine matrix")
def check_sparse(bench: Bench) -> None:
    x = bench.data.bbc()
    scipy.sparse.save_npz(file("x.npz"), x, compressed=False)
    unit = scipy.sparse.diags(1 / np.sqrt(x.multiply(x).sum(1).A1)) @ x
    compare_checking(bench, "x.npz", (unit @ unit.T).toarray())


@benchmark("cpu", "--check of a dense cosine matrix, 2225 x 9635")
def check_dense(bench: Bench) -> None:
    x = bench.data.matrix("normal", bench.size(2225), 9635, "float32")
    np.save(file("x.npy"), x)
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    compare_checking(bench, "x.npy", unit @ unit.T)
