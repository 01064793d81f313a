#!/usr/bin/env bash
# Fuzzes the file parsers under ASan and UBSan: run.sh [SECONDS_EACH [TARGET...]]
#
# The corpus grows from run to run in build-fuzz/corpus. A finding is left in build-fuzz/findings,
# and `FUZZ_TARGET=NAME build-fuzz/rowfold-fuzz FILE` repeats it.
set -euo pipefail
cd "$(dirname "$0")/../.."

seconds=${1:-600}
targets=("${@:2}")
work=build-fuzz

cmake -S tests/fuzz -B $work --log-level=WARNING -DCMAKE_C_COMPILER=clang \
    -DCMAKE_CXX_COMPILER=clang++
cmake --build $work --parallel "$(nproc)"
python3 tests/fuzz/seeds.py $work/corpus
mkdir -p $work/findings
((${#targets[@]})) || mapfile -t targets < <(ls $work/corpus)

fuzz() {
    local log=$work/$1.log
    if FUZZ_TARGET=$1 $work/rowfold-fuzz "$work/corpus/$1" -max_total_time="$seconds" \
        -max_len=2048 -artifact_prefix="$work/findings/$1-" >"$log" 2>&1; then
        echo "$1: $(tail -n 1 "$log")"
    else
        tail -n 60 "$log"
        echo "$1: FAILED; see $log"
        return 1
    fi
}
export -f fuzz
export work seconds
printf '%s\n' "${targets[@]}" | xargs -P "${FUZZ_JOBS:-$(nproc)}" -I{} bash -c 'fuzz {}'
