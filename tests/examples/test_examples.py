"""Each program in examples/ prints what its job should give."""

import subprocess
import sys

import pytest

PRINTED = {
    "paired": "row 0: 0\nrow 1: 5000\nrow 2: 20000\n",
    "blocks": "block 65: 17170176 (a plain loop gives 17170172)\n",
    "peak": f"peak 9000 at index {60 * 50 + 17}\nmask[60][17] = 9000\n",
    "documents": "0 and 1: cosine 0.8\n0 and 3: cosine 1\n1 and 3: cosine 0.8\n"
    "  1  4  0 15\n  4  1  0 12\n  0  0  1  0\n 15 12  0  1\n",
    "fill": "row 0: 0 1 ... 360\nrow 3999: 0 1 ... 360\n",
}


def output_of(program):
    return subprocess.run([program], check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("name", PRINTED)
def test_job(build, name):
    assert output_of(build / "examples" / name) == PRINTED[name]


@pytest.mark.gpu
def test_own_buffers_and_stream(build, command):
    if "Simulated" in command("info").stdout:
        pytest.skip("the CUDA runtime needs a real driver")
    assert output_of(build / "examples/stream") == f"row 65: {sum(range(65 * 512, 66 * 512))}\n"


@pytest.mark.gpu
def test_the_usual_bugs_are_caught_and_their_mends_pass(root, build, command):
    if "Simulated" in command("info").stdout:
        pytest.skip("the CUDA runtime needs a real driver")
    options = ["--programs", build / "examples/bugs", "--rowfold", build / "rowfold"]
    subprocess.run([sys.executable, root / "examples/bugs/run.py", *options], check=True)
