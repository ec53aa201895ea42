#!/bin/bash
# Unkind cases
# 1 MiB pieces, 512 MiB for each rank. A cold start is a program's first write under `univistor run`: the
# servers have had only the time that it takes to start and to fill its buffer. `UNIVISTOR_HUGE_PAGES=off`
# takes the path of a kernel without `MADV_COLLAPSE`.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

size=$(full_or_quick 512M 8M)

start_servers
cached io_bench --size "$size" --settle data | rates 'Servers up and idle'
cached io_bench --size "$size" --overlap data | rates 'While the previous step is being flushed'
stop_servers

for _ in $(seq "$BENCH_REPEATS"); do
    # shellcheck disable=SC2086 # Split on purpose.
    univistor run -- $BENCH_LAUNCHER "$BENCH_BUILD/benchmarks/io-bench" --size "$size" --rounds 1 --cold data </dev/null |
        rate write 'First write after a cold start' write
    io_bench --size "$size" --rounds 1 --cold --write-only data | rate write 'The same write on stock ROMIO' write
done

with_servers UNIVISTOR_DRAM_SIZE="$(full_or_quick 256M 4M)" io_bench --size "$size" data |
    rates 'Larger than DRAM: a cache of 256 MiB, no other tier'
with_servers UNIVISTOR_HUGE_PAGES=off io_bench --size "$size" --settle data | rates 'Without huge pages'
