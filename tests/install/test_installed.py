"""What `cmake --install` and `cpack` deliver, used from outside the checkout."""

import re
import shutil

import pytest
from shell import SUM_BITS, check_command, check_manual, run

pytestmark = pytest.mark.packaging


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    """An installed copy that has been moved since."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("librowfold.so")).parent


@pytest.fixture
def consumer(root, tmp_path):
    return shutil.copytree(root / "tests/install/consumer", tmp_path / "consumer")


def test_the_command_and_its_manual(prefix):
    check_command(prefix / "bin/rowfold")
    check_manual(prefix)


def build_with_cmake(prefix, consumer):
    run("cmake", "-B", "build", "-DWAY=find_package", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=consumer)
    run("cmake", "--build", "build", cwd=consumer)


def test_find_package(prefix, consumer):
    build_with_cmake(prefix, consumer)
    assert run(consumer / "build/shared") == run(consumer / "build/static") == SUM_BITS
    assert "librowfold" not in run("readelf", "-d", consumer / "build/static")


def test_mpi(prefix, libraries, consumer, mpirun):
    build_with_cmake(prefix, consumer)
    search = {"PKG_CONFIG_PATH": libraries / "pkgconfig"}
    flags = run("pkg-config", "--cflags", "--libs", "rowfold_mpi", **search).split()
    run("mpicc", "mpi.c", *flags, f"-Wl,-rpath,{libraries}", cwd=consumer)
    for program in ("build/mpi", "a.out"):
        assert mpirun((1, consumer / program)).stdout == SUM_BITS
    (consumer / "x.csv").write_text("1e100\n1\n-1e100\n")
    assert mpirun((2, prefix / "bin/rowfold-mpi", "sum", consumer / "x.csv")).stdout == "1\n"


STRICT = ["-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror"]


@pytest.mark.parametrize(
    "compiler",
    [
        ["cc", "-std=c99", *STRICT],
        ["cc", "-static"],
        ["c++", "-std=c++11", "-xc++", *STRICT],
        ["nvcc", "-x", "cu", "-Werror=all-warnings"],
    ],
    ids=["c99", "static", "c++", "cuda"],
)
def test_pkg_config(libraries, consumer, compiler):
    if not shutil.which(compiler[0]):
        pytest.skip(f"no {compiler[0]}")
    query = ["--cflags", "--libs", *(["--static"] if "-static" in compiler else [])]
    flags = run("pkg-config", *query, "rowfold", PKG_CONFIG_PATH=libraries / "pkgconfig").split()
    run(*compiler, "main.c", *flags, cwd=consumer)
    assert run(consumer / "a.out", LD_LIBRARY_PATH=libraries) == SUM_BITS


def test_pkg_config_for_the_static_library(libraries, consumer):
    """With every member of the archive, so that the flags must serve every call."""
    search = {"PKG_CONFIG_PATH": libraries / "pkgconfig"}
    flags = run("pkg-config", "--cflags", "--libs", "rowfold_static", **search).split()
    whole = ["-Wl,--whole-archive", libraries / "librowfold.a", "-Wl,--no-whole-archive"]
    for more in ([], whole):
        run("cc", "main.c", *more, *flags, cwd=consumer)
        assert "librowfold" not in run("readelf", "-d", consumer / "a.out")
        assert run(consumer / "a.out") == SUM_BITS


def defined_symbols(*arguments):
    return set(run("nm", "--defined-only", "--format=just-symbols", *arguments).split())


def test_the_shared_library_exports_the_header_and_no_more(prefix, libraries):
    declared = re.findall(
        r"^RF_API [^(]*\b(rf_\w+)\(", (prefix / "include/rowfold.h").read_text(), re.M
    )
    assert defined_symbols("-D", libraries / "librowfold.so") == set(declared)


def test_the_static_library_keeps_to_its_prefix(libraries):
    names = defined_symbols("-g", libraries / "librowfold.a")
    assert "rf_create" in names
    assert {name for name in names if not name.startswith("rf_")} == set()


def test_the_soname_is_versioned_and_only_libc_is_needed(libraries):
    dynamic = run("readelf", "-d", libraries / "librowfold.so")
    assert "soname: [librowfold.so.0]" in dynamic
    needed = set(re.findall(r"Shared library: \[lib(\w+)", dynamic))
    assert needed <= {"c", "m", "dl", "pthread"}


def test_the_debian_package(build, tmp_path):
    run("cpack", "-B", tmp_path, cwd=build)
    [package] = tmp_path.glob("rowfold_*.deb")
    assert "libc6" in run("dpkg-deb", "--field", package, "Depends")
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    check_command(tmp_path / "root/usr/bin/rowfold")
    names = {path.name for path in (tmp_path / "root/usr").rglob("*")}
    assert names >= {"rowfold.h", "librowfold.so.0", "rowfold.pc", "rowfold-config.cmake"}
