#!/bin/bash
# What a flush costs a compute loop
# The ranks run 800 steps of arithmetic, each with a reduction, then write 512 MiB each, and run the same
# steps again while that is flushed. The table has the time that the second run takes beyond the first.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

slowdown() {
    local lines
    lines=$(with_servers UNIVISTOR_SCHEDULER="$2" io_bench --size "$(full_or_quick 512M 4M)" --cold \
        --compute "$(full_or_quick 800 5)" --settle --write-only data)
    awk -v row="$1, scheduler $2" -v OFS='\t' '
        $1 == "alone" { alone = $2 }
        $1 == "beside" { print "result", row, "compute slowed by", 100 * ($2 / alone - 1), "%" }' <<<"$lines"
    rate write "$1, scheduler $2" write <<<"$lines"
}

ranks=$(launch uname -n | wc -l)
for mode in off auto on; do
    slowdown "$ranks ranks" $mode
done
BENCH_LAUNCHER=$BENCH_LONE_LAUNCHER
for mode in off on; do
    slowdown '1 rank' $mode
done
