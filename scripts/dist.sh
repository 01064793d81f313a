#!/usr/bin/env bash
# Usage: dist.sh WORK OUT [CMAKE_OPTION...]
#
# Writes a source package to OUT, and a manylinux wheel that is built from that package. The tools
# and libraries that this takes are kept in WORK for the next time.
set -euo pipefail

mkdir -p "$1" "$2"
work=$(realpath "$1") out=$(realpath "$2")
shift 2
cd "$(dirname "$0")/.."
quietly=$PWD/scripts/quietly.sh

glibc=2.28 # the first of the manylinux versions that has memfd_create
machine=$(uname -m)
platform=manylinux_${glibc/./_}_$machine
tools=$work/tools libraries=$work/libraries sources=${DIST_SOURCES:-$work/sources}

# A compiler that links against the old glibc, libpng, and the headers of the oldest Python.
get_tools() {
    local kind=linux-${machine/x86_64/64}
    command -v micromamba >/dev/null ||
        { echo "Install micromamba, which fetches a compiler from conda-forge" >&2 && exit 1; }
    echo "Installing gcc for glibc $glibc, Python and auditwheel into $tools"
    rm -rf "$tools"
    micromamba create -q -y --no-pyc -p "$tools" -c conda-forge "gcc_impl_$kind=12" \
        "gxx_impl_$kind=12" "sysroot_$kind=$glibc" zlib libpng python=3.10 pip patchelf
    "$tools/bin/python" -m pip install -q --root-user-action=ignore auditwheel build
    # conda-forge's own specs would make every program look for its libraries in $tools.
    "$CC" -dumpspecs >"$tools/plain.specs"
}

# conda-forge has no static build of these two. The distribution's source packages are signed, and
# have its security fixes. apt gets lists of its own, so this needs no root.
get_sources() (
    echo "Fetching the sources of libzip and Jansson with apt-get"
    rm -rf "$work/apt"
    mkdir -p "$work/apt/lists/partial" "$work/apt/sources"
    cd "$work/apt/sources"
    for origin in Debian Ubuntu; do
        apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' \
            'Created-By: Packages' "Origin: $origin"
    done | sort -u >../list
    local apt=(apt-get -qq -o Dir::Etc::SourceList="$work/apt/list" -o Dir::Etc::SourceParts=-
        -o Dir::State::Lists="$work/apt/lists" -o Dir::Cache="$work/apt")
    "$quietly" "${apt[@]}" update
    "$quietly" "${apt[@]}" source libzip jansson
    mv "$PWD" "$sources"
)

# Usage: build_library NAME CMAKE_OPTION...
build_library() {
    local name=$1 source
    source=$(echo "$sources/$name"*/)
    shift
    echo "Building $(basename "$source")"
    "$quietly" cmake -S "$source" -B "$libraries/build/$name" -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_INSTALL_PREFIX="$libraries" -DCMAKE_INSTALL_LIBDIR=lib -DBUILD_SHARED_LIBS=OFF \
        -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_POLICY_VERSION_MINIMUM=3.5 \
        -DZLIB_ROOT="$tools" "$@"
    "$quietly" cmake --build "$libraries/build/$name" --target install
    install -D "$source/LICENSE" -m 644 "$libraries/notices/$name.txt"
}

# NumPy and SciPy store or deflate, so libzip needs no other codec and no cryptography.
build_libraries() {
    rm -rf "$libraries"
    build_library libzip -DBUILD_{TOOLS,REGRESS,OSSFUZZ,EXAMPLES,DOC}=OFF \
        -DENABLE_{COMMONCRYPTO,GNUTLS,MBEDTLS,OPENSSL,BZIP2,LZMA,ZSTD}=OFF
    build_library jansson -DJANSSON_{BUILD_DOCS,EXAMPLES}=OFF -DJANSSON_WITHOUT_TESTS=ON
    touch "$libraries/built"
}

export CC=$tools/bin/$machine-conda-linux-gnu-gcc CXX=$tools/bin/$machine-conda-linux-gnu-g++
export CMAKE_GENERATOR=Ninja
unset PYTHONPATH CFLAGS CXXFLAGS LDFLAGS
[ -s "$tools/plain.specs" ] || get_tools
[ -d "$sources" ] || get_sources
[ -e "$libraries/built" ] || build_libraries

rm -rf "$work/made" "$work/rowfold"
"$tools/bin/python" -m build --sdist --outdir "$work/made" .
mkdir "$work/rowfold"
tar -xf "$work"/made/*.tar.gz -C "$work/rowfold" --strip-components 1

options=(-DCMAKE_{EXE,MODULE}_LINKER_FLAGS=-specs="$tools/plain.specs" -DCMAKE_SKIP_RPATH=ON
    -DROWFOLD_{LIBZIP,JANSSON}_INCLUDE="$libraries/include"
    -DROWFOLD_LIBZIP_LIBRARY="$libraries/lib/libzip.a"
    -DROWFOLD_JANSSON_LIBRARY="$libraries/lib/libjansson.a"
    -DROWFOLD_{LIBPNG,ZLIB}_INCLUDE="$tools/include" -DROWFOLD_ZLIB_LIBRARY="$tools/lib/libz.so"
    -DROWFOLD_LIBPNG_LIBRARY="$tools/lib/libpng.a"
    -DROWFOLD_NOTICES="$libraries/notices" -DROWFOLD_CUDA=REQUIRED
    -DCMAKE_{C,CXX,CUDA}_COMPILER_LAUNCHER=ccache "$@")
CCACHE_BASEDIR=$work/rowfold "$tools/bin/python" -m build --wheel --outdir "$work/made" \
    -Cbuild-dir=build "${options[@]/#/-Ccmake.args=}" "$work/rowfold"

# This fails if anything needs a newer system than the platform's.
PATH=$tools/bin:$PATH auditwheel repair --plat "$platform" --only-plat -w "$work/made/checked" \
    "$work"/made/*.whl
"$tools/bin/auditwheel" show "$work"/made/checked/*.whl
rm -f "$out"/rowfold-*.whl "$out"/rowfold-*.tar.gz
cp -v "$work"/made/*.tar.gz "$work"/made/checked/*.whl "$out"
