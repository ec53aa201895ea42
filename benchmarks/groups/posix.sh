#!/bin/bash
# POSIX and stdio
# One process writes 512 MiB to a new file and reads it back, with `--posix` and in the page cache, in turns. Nothing is
# flushed. "Ratio" is taken within each turn. The last column is one rank that does the same through MPI-IO.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

size=$(full_or_quick 512M 4M)

add_ratios() {
    awk -F'\t' -v OFS='\t' '{ print; rate[$2, $3] = $4 }
        $3 == "page cache" { print $1, $2, "Ratio", rate[$2, "UniviStor"] / $4, "x" }'
}

# compare ROW CALL PIECE
compare() {
    local turn bench=("$BENCH_BUILD/benchmarks/posix-bench" "$2" "$3" "$size" 1 data)
    for ((turn = 0; turn < BENCH_REPEATS; turn++)); do
        UNIVISTOR_POSIX=data cached "${bench[@]}" | both_ways "$1" UniviStor
        "${bench[@]}" | both_ways "$1" 'page cache'
        cached "$BENCH_BUILD/benchmarks/io-bench" --rounds 1 --size "$size" --piece "$3" data | both_ways "$1" 'UniviStor, MPI-IO'
    done | add_ratios
}

export UNIVISTOR_FLUSH=off
start_servers
compare 'Descriptor, 1 MiB' write 1M
compare 'Descriptor, 4 KiB' write 4K
compare 'Stream, 1,000 bytes' fwrite 1000
compare 'Stream, 1 MiB' fwrite 1M
stop_servers
