#!/usr/bin/env bash
# Usage: require.sh [--name-only] GROUP...
#
# Installs what the groups need and this machine lacks, and says so: Debian packages with apt-get,
# Python packages into $ROWFOLD_BUILD/venv. Where it cannot, or with --name-only, it names them.
set -euo pipefail

venv=${ROWFOLD_BUILD:-build}/venv
PATH=$venv/bin:$PATH
debian=() python=() vital=false

program() { command -v "$2" >/dev/null || debian+=("$1"); }
header() { echo "#include <$2>" | "${CC:-cc}" -E - >/dev/null 2>&1 || debian+=("$1"); }
module() {
    python3 -c "import importlib.util as u; exit(not u.find_spec('${2:-$1}'))" 2>/dev/null ||
        python+=("$1")
}

# Tests skip, and benchmarks mark, what an optional package would have allowed.
optional() { "$@"; }
needed() {
    local before=$((${#debian[@]} + ${#python[@]}))
    "$@"
    ((${#debian[@]} + ${#python[@]} == before)) || vital=true
}

look_for() {
    case $1 in
    compile)
        needed program gcc "${CC:-cc}"
        needed program g++ "${CXX:-c++}"
        needed header libc6-dev pthread.h
        needed program cmake cmake
        ;;
    formats)
        optional program pkg-config pkg-config
        optional header zlib1g-dev zlib.h
        optional header libzip-dev zip.h
        optional header libpng-dev png.h
        optional header libjansson-dev jansson.h
        ;;
    numpy)
        needed program python3 python3
        needed module numpy
        needed module scipy
        ;;
    gpu-test)
        look_for numpy
        needed module pytest
        needed python_headers
        ;;
    test)
        look_for gpu-test
        optional module scikit-learn sklearn
        optional module pandas
        optional module polars
        optional module pyarrow
        optional module h5py
        optional module safetensors
        optional module zlib-ng zlib_ng
        ;;
    bench)
        look_for numpy
        needed python_headers
        optional module scikit-learn sklearn
        optional module faiss-cpu faiss
        optional module zlib-ng zlib_ng
        for name in threadpoolctl pandas pyarrow h5py sparse_dot_topn matplotlib; do
            optional module $name
        done
        ;;
    fuzz)
        look_for numpy
        needed program clang clang
        needed fuzzer_runtime
        ;;
    lint)
        look_for numpy
        needed program git git
        needed program clang-format clang-format
        needed program clang-tidy clang-tidy
        needed python_headers
        needed module 'ruff~=0.17.8' ruff
        needed module 'mypy~=2.5.0' mypy
        ;;
    mpi)
        needed program libopenmpi-dev mpicc
        needed program openmpi-bin mpirun
        ;;
    arm)
        needed program gcc-aarch64-linux-gnu aarch64-linux-gnu-gcc
        needed program g++-aarch64-linux-gnu aarch64-linux-gnu-g++
        CC=aarch64-linux-gnu-gcc needed header libc6-dev-arm64-cross pthread.h
        needed program qemu-user qemu-aarch64
        ;;
    packaging)
        needed program git git
        needed program file file
        needed program dpkg-dev dpkg-shlibdeps
        needed program pkg-config pkg-config
        needed program ninja-build ninja
        needed program ccache ccache
        needed module scikit-build-core scikit_build_core
        ;;
    dist)
        needed program dpkg-dev dpkg-source
        needed program ninja-build ninja
        needed program ccache ccache
        ;;
    *) echo "require.sh: there is no group called $1" >&2 && exit 2 ;;
    esac
}

python_headers() {
    test -f "$(python3 -c 'import sysconfig as s; print(s.get_path("include"))')/Python.h" ||
        debian+=(python3-dev)
}

fuzzer_runtime() {
    compgen -G "$(clang --print-runtime-dir 2>/dev/null)/libclang_rt.fuzzer*" >/dev/null ||
        debian+=(libclang-rt-dev)
}

survey() {
    debian=() python=() vital=false
    for group; do look_for "$group"; done
    mapfile -t debian < <(printf '%s\n' "${debian[@]}" | sort -u | grep .)
    mapfile -t python < <(printf '%s\n' "${python[@]}" | sort -u | grep .)
}

apt_install() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || as_root=(sudo -n "${as_root[@]}")
    "${as_root[@]}" apt-get --version >/dev/null 2>&1 || return
    echo "Installing with apt-get: $*"
    "${as_root[@]}" apt-get -qq update || true
    "${as_root[@]}" apt-get -qq install -y --no-install-recommends "$@" >/dev/null
}

pip_install() {
    echo "Installing into $venv: $*"
    if [ ! -x "$venv/bin/pip" ]; then
        python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv || return
        python3 -m venv --system-site-packages "$venv" || return
        hash -r
    fi
    "$venv/bin/python3" -m pip install -q --no-compile "$@"
}

if [ "${1-}" = --name-only ]; then
    shift
else
    survey "$@"
    ((${#debian[@]} + ${#python[@]})) || exit 0
    ((${#debian[@]} == 0)) || apt_install "${debian[@]}" || true
    ((${#python[@]} == 0)) || pip_install "${python[@]}" || true
fi

survey "$@"
((${#debian[@]} == 0)) || echo "Missing: ${debian[*]} (as Debian and Ubuntu call them)" >&2
((${#python[@]} == 0)) || echo "Missing from Python: ${python[*]}" >&2
! $vital
