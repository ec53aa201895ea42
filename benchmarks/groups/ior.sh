#!/bin/bash
# IOR
# IOR 4.0 with 1 MiB transfers and 256 MiB for each rank, each read of another rank's data (`-C`). A second,
# untimed run has IOR check every byte (`-W -R`). IOR reads straight after it writes, so UniviStor's reads
# compete with its flush. IOR writes one 1 MiB buffer again and again, which stays in the CPU's cache.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

command -v ior >/dev/null || skip 'ior is not on PATH'

# Otherwise -C leaves each rank of a single node with its own data.
if (($(launch uname -n | sort -u | wc -l) == 1)); then
    IOR_FAKE_NODES=$(launch uname -n | wc -l)
    export IOR_FAKE_NODES IOR_FAKE_TASK_PER_NODES=1
fi

# measure ROW COLUMN IOR_FLAG...
measure() {
    local row=$1 column=$2
    shift 2
    set -- -t 1m -b "$(full_or_quick 256m 2m)" -C -o "$PWD/data" -w -r "$@"
    launch ior "$@" -W -R -G 7 -l offset --warningAsErrors >checked
    launch ior "$@" -i "$BENCH_REPEATS" | awk -v row="$row" -v column="$column" -v OFS='\t' \
        '/^Summary/ { summary = 1 }
         !summary && ($1 == "write" || $1 == "read") { print "result", row ", " $1, column, $2 / 1024, "GiB/s" }'
}

start_servers
for api in MPIIO HDF5 POSIX; do
    [[ $api != POSIX ]] || export UNIVISTOR_POSIX='data*'
    cached measure "$api, shared file" UniviStor -a $api
    measure "$api, shared file" stock -a $api
    cached measure "$api, file per process" UniviStor -a $api -F
    measure "$api, file per process" stock -a $api -F
done
stop_servers
