#!/bin/bash
# mdtest
# mdtest from IOR 4.0, with 5,000 files of 4 KiB for each rank in one folder. It creates them, looks at each, reads each and
# removes them. The folder is deferred with `flush=off`, which makes it a temporary file system, and with the default.
# With the default, the later phases run beside the flush, and meet real files. mdtest opens a file for writing even to read it,
# so each of those is marked again, and a removed file is kept until a newer one is on disk.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

command -v mdtest >/dev/null || skip 'mdtest is not on PATH'

# measure COLUMN
measure() {
    launch mdtest -F -n "$(full_or_quick 5000 10)" -w 4096 -e 4096 -X -d "$PWD/files" |
        awk -v column="$1" -v OFS='\t' '$1 == "File" && !seen[$2]++ { print "result", "File " $2, column, $(NF - 1), "files/s" }'
}

mkdir files
for ((turn = 0; turn < BENCH_REPEATS; turn++)); do
    measure stock
    with_servers UNIVISTOR_DEFER="$PWD/files" UNIVISTOR_FLUSH=off measure 'deferred, flush=off'
    with_servers UNIVISTOR_DEFER="$PWD/files" measure deferred
done
