#!/bin/bash
# Cost of the POSIX guard to other files
set -euo pipefail

univistor start >&2
trap 'univistor stop >&2' EXIT
for _ in $(seq "$BENCH_REPEATS"); do
    "$BENCH_BUILD/benchmarks/guard" "without the guard"
    (
        eval "$(univistor env)"
        "$BENCH_BUILD/benchmarks/guard" "with the guard"
    )
done
