#!/bin/bash
# Growth
# What ten times the work costs. Time is a write and a read of it all. Memory is the peak of the first
# server's heap, without the pool. The small writes are interleaved, so that no two can be merged.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

# peak_heap PID: prints KiB, once the file "done" appears.
peak_heap() {
    local peak=0 name value
    while [[ ! -e 'done' && -e /proc/$1 ]]; do
        while read -r name value _; do
            [[ $name != RssAnon: ]] || peak=$((value > peak ? value : peak))
        done <"/proc/$1/status"
        sleep 0.05
    done
    echo $peak
}

# cost IO_BENCH_FLAG...: prints the median seconds, and the peak heap.
cost() {
    start_servers
    peak_heap "$(univistor status --json | jq '.servers[0].pid')" >peak &
    cached io_bench --rounds $(((BENCH_REPEATS + 1) / 2)) --settle "$@" data >lines
    touch 'done'
    wait
    stop_servers
    awk '$1 == "write" { write = $2 } $1 == "read" { print write + $2 }' lines | sort -g |
        awk -v peak="$(<peak)" '{ times[NR] = $1 } END { print times[int((NR + 1) / 2)], peak / 1024 }'
    rm 'done' lines peak
}

# grow ROW KIB_FOR_EACH_RANK IO_BENCH_FLAG...
grow() {
    local row=$1 size=$2
    shift 2
    cost --size "$size"K "$@" >small
    cost --size $((10 * size))K "$@" >large
    paste small large | awk -v row="$row" -v OFS='\t' '{
        print "result", row, "time, before", $1 * 1000, "ms"
        print "result", row, "time grows", $3 / $1, "x"
        print "result", row, "memory, before", $2, "MiB"
        if ($2 > 0) print "result", row, "memory grows", $4 / $2, "x" }'
}

grow 'Bytes: from 64 MiB a rank' "$(full_or_quick 65536 1024)"
grow 'Writes: from 100,000 of 256 bytes a rank' "$(full_or_quick 25000 50)" --piece 256 --pattern interleaved
grow 'Files: from 500 of 4 KiB a rank' "$(full_or_quick 2000 8)" --piece 4K --pattern files
