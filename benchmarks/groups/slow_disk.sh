#!/bin/bash
# A slow disk
# Ten times the cache: 320 MiB of new files go through 32 MiB, with the flush capped at 32 MiB/s. What the disk gets,
# flushed or in the last log, is set against the job's bytes; and the time from the launch until all is on disk
# against what the cap allows.
# Tiny writes: ten million of 8 bytes go through 16 MiB, and the time is set against stock ROMIO's. `univistor status` is
# timed meanwhile.
# Each figure has one sample.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

ranks=$(launch echo | wc -l)
export UNIVISTOR_FLUSH=async

write_once() {
    io_bench --rounds 1 --cold --keep --write-only "$@"
}

quotient() {
    awk -v a="$1" -v b="$2" 'BEGIN { print a / b }'
}

write_and_flush() {
    cached write_once "$@"
    univistor flush
}

# overflow ROW IO_BENCH_FLAG...
overflow() {
    local row=$1 cache rate=$((32 << 20)) seconds written sent
    shift
    cache=$(($(full_or_quick 32 4) << 20))
    mkdir files
    UNIVISTOR_DRAM_SIZE=$cache UNIVISTOR_FLUSH_RATE=$rate start_servers
    seconds=$(timed 0 write_and_flush --size $((10 * cache / ranks)) "$@" files/data | cut -d' ' -f2)
    read -r written sent < <(univistor status --json |
        jq -r '.totals | "\(.written_bytes | add) \(.flushed_bytes + .written_bytes.pfs)"')
    stop_servers
    rm -r files
    result "$row: bytes to the disk" 'against the baseline' "$(quotient "$sent" "$written")" x
    result "$row: time" UniviStor "$seconds" s
    result "$row: time" 'against the baseline' "$(quotient "$seconds" "$(quotient "$written" $rate)")" x
}

# Prints the seconds of the slowest answer, once the file "done" appears.
slowest_status() {
    while timed 0 univistor status && [[ ! -e 'done' ]]; do sleep 0.2; done | cut -d' ' -f2 | sort -g | tail -n 1
}

# tiny ROW LAUNCHER
tiny() {
    local row=$1 BENCH_LAUNCHER=$2 flags stock ours
    flags=(--pattern interleaved --piece 8 --size $((8 * $(full_or_quick 10000000 10000) / $(launch echo | wc -l))))
    stock=$(write_once "${flags[@]}" stock | cut -d' ' -f2)
    UNIVISTOR_DRAM_SIZE=16M start_servers
    slowest_status >slowest &
    ours=$(cached write_once "${flags[@]}" ours | cut -d' ' -f2) || true
    touch 'done'
    wait $!
    stop_servers
    cmp stock ours
    result "$row: time" UniviStor "$ours" s
    result "$row: time" stock "$stock" s
    result "$row: time" 'against the baseline' "$(quotient "$ours" "$stock")" x
    result "$row: the slowest status" UniviStor "$(<slowest)" s
    rm stock ours slowest 'done'
}

overflow 'Ten times the cache, in files of 2 MiB a rank' --pattern steps --piece 2M
overflow 'Ten times the cache, in one file' --pattern block
tiny 'Tiny writes by one rank' "$BENCH_LONE_LAUNCHER"
tiny 'Tiny writes, interleaved' "$BENCH_LAUNCHER"
