"""docs/c-api.md against the header, and its program."""

import os
import re
import subprocess

import pytest


@pytest.fixture
def page(root):
    return (root / "docs/c-api.md").read_text()


def test_every_call_is_listed_once_with_its_parameters(root, page):
    header = (root / "include/rowfold.h").read_text()
    declared = [
        (name, ", ".join(re.findall(r"(\w+)(?:,|$)", parameters.removesuffix("void"))))
        for name, parameters in re.findall(
            r"^RF_API [^(]*\b(rf_\w+)\((.*?)\);", header, re.M | re.S
        )
    ]
    assert len(declared) == header.count("\nRF_API ")
    assert sorted(re.findall(r"^\| `(rf_\w+)\((.*)\)` \| \w", page, re.M)) == sorted(declared)
    assert set(re.findall(r"\b(?:rf|RF)_\w+", page)) <= set(re.findall(r"\w+", header))


def test_the_program_prints_what_it_says(root, build, page, tmp_path):
    [code] = re.findall(r"```c\n(.*?)```", page, re.S)
    (tmp_path / "main.c").write_text(code)
    flags = ["-Wall", "-Werror", f"-I{root}/include", f"-L{build}", f"-Wl,-rpath,{build}"]
    compiler = os.environ.get("CC", "cc")
    subprocess.run([compiler, "main.c", *flags, "-lrowfold"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(tmp_path / "a.out", text=True)
    assert f"/* {printed.strip()} */" in code
