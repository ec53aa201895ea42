#!/bin/bash
# The metadata service with millions of extents
set -euo pipefail

for _ in $(seq "$BENCH_REPEATS"); do
    if ((BENCH_QUICK)); then
        "$BENCH_BUILD/benchmarks/extents" 100000 100,000 1
    else
        "$BENCH_BUILD/benchmarks/extents" 1000000 '1 million' 128
        "$BENCH_BUILD/benchmarks/extents" 10000000 '10 million' 128
    fi
done
