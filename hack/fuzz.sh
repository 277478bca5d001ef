#!/usr/bin/env bash
# Runs every fuzz target for the given time, since go test takes one at a time.
set -euo pipefail
cd "$(dirname "$0")/.."

grep -rHo --include='*_test.go' --exclude-dir=.tools '^func Fuzz[A-Za-z0-9_]*' . | sort |
  while IFS=: read -r file declaration; do
    target=${declaration#func }
    echo "== $target in $(dirname "$file")"
    go test "$(dirname "$file")" -run '^$' -fuzz "^$target\$" -fuzzminimizetime 10x -fuzztime "${1:?how long to fuzz each target, such as 20s}"
  done
