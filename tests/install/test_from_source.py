"""Ways to get rowfold that compile it: pip, and as part of another CMake project.

Each works on a copy of the checkout, without CUDA or optimisation to keep it short. Every
build folder is directly below its source, so that ccache can serve one build from another.
"""

import shutil
import sys

import pytest
from shell import QUICK, SUM_BITS, check_command, check_manual, run

pytestmark = pytest.mark.packaging

JOB = "import rowfold; print(rowfold.sum([1e100, 1, -1e100]), rowfold.__file__)"


@pytest.fixture(scope="module")
def source(root, tmp_path_factory):
    """The checkout as it stands, as a repository of its own."""
    copy = tmp_path_factory.mktemp("source")
    names = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=root)
    for name in names.splitlines():
        if (root / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / name, copy / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*author, "commit", "-m", "Copy"]):
        run("git", *step, cwd=copy)
    return copy


def pip(source, *arguments):
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    variables = {"SKBUILD_CMAKE_ARGS": ";".join(QUICK), "SKBUILD_BUILD_DIR": "build"}
    variables |= {"TMPDIR": source.parent, "CCACHE_BASEDIR": source.parent}
    run(sys.executable, "-m", "pip", *arguments, *offline, **variables)


def sdist(source, folder):
    script = f"import scikit_build_core.build as backend; backend.build_sdist({str(folder)!r})"
    run(sys.executable, "-c", script, cwd=source)
    return next(folder.glob("rowfold-*.tar.gz"))


# A source package is installed by way of a wheel. test_dist.py has the real wheel and a git URL.
ORIGINS = {"checkout": lambda source, _: source, "sdist": sdist}


@pytest.mark.parametrize("origin", ORIGINS)
def test_pip_install(source, tmp_path, origin):
    site = tmp_path / "site"
    pip(source, "install", "--target", site, ORIGINS[origin](source, tmp_path))
    assert run(sys.executable, "-c", JOB, PYTHONPATH=site) == f"1.0 {site}/rowfold/__init__.py\n"
    assert (site / "rowfold/py.typed").exists()
    check_command(site / "bin/rowfold")
    check_manual(site)


@pytest.mark.parametrize("way", ["add_subdirectory", "FetchContent"])
def test_as_part_of_another_project(source, way):
    build = source / f"build-{way}"
    options = [f"-DWAY={way}", f"-DSOURCE={source}", "-DCMAKE_BUILD_TYPE=Release", *QUICK]
    run("cmake", "-S", source / "tests/install/consumer", "-B", build, *options)
    run("cmake", "--build", build, CCACHE_BASEDIR=source.parent)
    assert run(build / "shared") == run(build / "static") == SUM_BITS
