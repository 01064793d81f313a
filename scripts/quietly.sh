#!/usr/bin/env bash
# Usage: quietly.sh COMMAND...
#
# Runs a step of a build, and prints a line for each quarter that Make or Ninja has done. The
# step's own output is shown only if it fails.
set -uo pipefail

log=$(mktemp)
trap 'rm -f "$log"' EXIT

"$@" 2>&1 | tee "$log" | {
    shown=0
    while IFS= read -r line; do
        if [[ $line =~ ^\[\ *([0-9]+)%\] ]]; then
            percent=${BASH_REMATCH[1]}
        elif [[ $line =~ ^\[([0-9]+)/([0-9]+)\] ]]; then
            percent=$((100 * BASH_REMATCH[1] / BASH_REMATCH[2]))
        else
            continue
        fi
        if ((percent / 25 > shown)); then
            shown=$((percent / 25))
            echo "Built $percent% in $SECONDS s"
        fi
    done
} || { cat "$log" && exit 1; }
