#!/bin/bash
# The flush
# The time of `univistor flush` for a file of 512 MiB for each rank, beside `dd bs=8M oflag=direct conv=fsync`
# of the same size in the same folder. Both end with the data durable. The last column is how much of the
# file the page cache holds afterwards.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

size=$(full_or_quick 512M 8M)

flush_of() {
    local row=$1
    shift
    cached io_bench --size "$size" --rounds 1 --cold --keep --write-only "$@" data >/dev/null
    bytes=$(cached stat -c %s data)
    timed "$bytes" univistor flush | rate took "$row" 'until durable'
    result "$row" 'in the page cache' $(($(fincore --bytes --noheadings --output RES data) >> 20)) MiB
    cached rm data
    sync -f .
}

export UNIVISTOR_FLUSH=manual
start_servers
for _ in $(seq "$BENCH_REPEATS"); do
    flush_of 'Written in 1 MiB pieces'
    flush_of 'Written in 4 KiB pieces, interleaved' --piece 4K --pattern interleaved
    timed "$bytes" dd if=/dev/zero of=plain bs=8M count="$bytes" iflag=count_bytes oflag=direct conv=fsync status=none |
        rate took dd 'until durable'
    rm plain
    sync -f .
done
stop_servers
