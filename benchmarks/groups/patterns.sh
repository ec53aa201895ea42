#!/bin/bash
# Access patterns
# Each rank moves 512 MiB in the 1 MiB rows and 256 MiB in the others, to and from one shared file.
# UniviStor has its default settings, and its reads start after the
# flush has ended. Stock ROMIO writes to the page cache and reads from it, except in the "until durable" row.
# The file system is synced between rounds. The memory's bandwidth limits UniviStor with large pieces, and so it does
# stock's reads. A collective write also makes the ranks meet at each call.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

large=$(full_or_quick 512M 4M)
medium=$(full_or_quick 256M 2M)
memory=$(mktemp -d /dev/shm/bench.XXXXXX)
trap 'univistor stop --discard >/dev/null 2>&1 || true; rm -rf "$memory"' EXIT

compare() {
    local row=$1
    shift
    cached io_bench --settle "$@" data | both_ways "$row" UniviStor
    io_bench "$@" data | both_ways "$row" stock
    # Another node's /dev/shm would not hold the same file.
    ((nodes > 1)) || io_bench "$@" "$memory/data" | both_ways "$row" 'stock on /dev/shm'
}

nodes=$(launch uname -n | sort -u | wc -l)
start_servers
compare '1 MiB pieces' --size "$large"
io_bench --size "$large" --memcpy - | rate copy '1 MiB pieces, write' memcpy
compare '4 KiB pieces' --size "$medium" --piece 4K
compare '47,008-byte pieces, interleaved' --size "$medium" --piece 47008 --pattern interleaved
compare 'The same, collective' --size "$medium" --piece 47008 --pattern interleaved --collective
compare '3-D subarray, 512-byte rows, collective' --size "$medium" --piece 512 --pattern subarray --collective

cached io_bench --size "$large" --durable data | rate write '1 MiB pieces, until durable' UniviStor
io_bench --size "$large" --durable data | rate write '1 MiB pieces, until durable' stock
stop_servers
