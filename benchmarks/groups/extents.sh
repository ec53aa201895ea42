#!/bin/bash
# The metadata service with millions of extents
# Eight ranks write interleaved blocks of 512 bytes, which cannot merge. The service has a server's budget of
# 160 MiB. The last column is past what fits there even when packed, so its lookups go to LevelDB.
set -euo pipefail

for _ in $(seq "$BENCH_REPEATS"); do
    if ((BENCH_QUICK)); then
        "$BENCH_BUILD/benchmarks/extents" 100000 100,000 1
    else
        "$BENCH_BUILD/benchmarks/extents" 1000000 '1 million' 160
        "$BENCH_BUILD/benchmarks/extents" 10000000 '10 million' 160
        "$BENCH_BUILD/benchmarks/extents" 50000000 '50 million' 160
    fi
done
