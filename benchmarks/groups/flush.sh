#!/bin/bash
# The flush
# The time of `univistor flush` for a file of 512 MiB for each rank, beside `dd bs=8M oflag=direct conv=fsync`
# of the same size in the same folder. Both end with the data durable. The processor time is that of the
# server, or of `dd`, for each GiB. The last column is how much of the file the page cache holds afterwards.
# Pieces of 64 KiB and more go to the disk straight from the cache's memory. Smaller ones are first copied together.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

size=$(full_or_quick 512M 8M)

# The processor seconds of the servers on this node so far.
server_seconds() {
    local pid
    for pid in $(univistor status --json | jq --arg host "$(uname -n)" '.servers[] | select(.host == $host) | .pid'); do
        cat "/proc/$pid"/task/*/schedstat
    done | awk '{ sum += $1 } END { printf "%.6f", sum / 1e9 }'
}

# processor_time ROW BEFORE AFTER
processor_time() {
    result "$1" 'processor time' "$(awk "BEGIN { print ($3 - $2) * 2^30 / $bytes }")" s
}

flush_of() {
    local row=$1 before
    shift
    cached io_bench --size "$size" --rounds 1 --cold --keep --write-only "$@" data >/dev/null
    bytes=$(cached stat -c %s data)
    before=$(server_seconds)
    timed "$bytes" univistor flush | rate took "$row" 'until durable'
    processor_time "$row" "$before" "$(server_seconds)"
    result "$row" 'in the page cache' $(($(fincore --bytes --noheadings --output RES data) >> 20)) MiB
    cached rm data
    sync -f .
}

TIMEFORMAT=%3U+%3S
export UNIVISTOR_FLUSH=manual
start_servers
for _ in $(seq "$BENCH_REPEATS"); do
    flush_of 'Written in 1 MiB pieces'
    flush_of 'Written in 4 KiB pieces, interleaved' --piece 4K --pattern interleaved
    { time timed "$bytes" dd if=/dev/zero of=plain bs=8M count="$bytes" iflag=count_bytes oflag=direct conv=fsync \
        status=none >lines; } 2>spent
    rate took dd 'until durable' <lines
    processor_time dd 0 "$(<spent)"
    rm plain
    sync -f .
done
stop_servers
