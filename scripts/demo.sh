#!/usr/bin/env bash
# Usage: demo.sh BUILD. Runs five typical jobs on data that it generates in BUILD/demo.
set -euo pipefail

PATH=$(cd "$1" && pwd):$PATH
mkdir -p "$1/demo"
cd "$1/demo"

device=cpu
if rowfold fill --shape 1x1 --device cuda >/dev/null 2>&1; then device=cuda; fi

job() { printf '\n%s\n' "$1"; }

# Runs a command and shows the lines of its output that a sed address picks.
show() {
    local lines=$1
    shift
    echo "\$ rowfold $* --device $device"
    rowfold "$@" --device $device | sed -n "${lines}p" | cut -c 1-96
}

rowfold info

job "1. The squared distance between matching rows; the first 3 of 1000"
rowfold fill --quiet --shape 1000x512 --dtype f32 --step 0.001 --row-step 0.1 -o a.npy
rowfold fill --quiet --shape 1000x512 --dtype f32 --step 0.002 -o b.npy
show 1,3 paired a.npy b.npy

job "2. The sum of each 512 of 0, 1, ..., 2^18 - 1; block 65, which a float loop makes 17170172"
rowfold fill --quiet --shape 1x262144 --dtype f32 -o ramp.npy
show 66 sum ramp.npy --block 512

job "3. The peak of a 101 x 50 array, then its row of the array that is zero but for the peak"
awk 'BEGIN { for (r = 0; r < 101; r++) for (c = 0; c < 50; c++)
    printf "%.6f%s", 1 / (1 + (r - 62) ^ 2 + (c - 17) ^ 2), c < 49 ? "," : "\n" }' >hill.csv
show 1,2 argmax hill.csv
show 63 argmax hill.csv --mask

job "4. The similarity of 2225 documents over 9635 terms, of which every 500th is a copy"
# Some awks ignore srand's seed, so this has a generator of its own.
awk 'function draw() { state = state * 16807 % 2147483647; return state / 2147483647 }
    BEGIN { print "%%MatrixMarket matrix coordinate integer general\n9635 2225", 2225 * 130
    for (d = 1; d <= 2225; d++) { state = (d % 500 ? d : d - 499) ^ 2
        for (w = 0; w < 130; w++) print 1 + 74 * w + int(74 * draw() ^ 2), d, 1 } }' >documents.mtx
show 1,2 pairs documents.mtx -T --metric dot --diagonal 1
show '1,$' pairs documents.mtx -T --cutoff 0.9

job "5. 200 rows of 0..360; the start of the last"
show 200 fill --shape 200x361 --dtype f32
