#!/bin/bash
# Processor time with a storage node
# Two nodes made of namespaces on this machine. One rank writes 512 MiB, and the file is flushed. The figure is the
# processor time, for each GiB, of the server on the rank's node, from the open until the file is on disk. Over TCP that
# includes the kernel's copying, and the polling that MPI needs meanwhile.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

on_nodes 2
export UNIVISTOR_FLUSH=manual UNIVISTOR_DRAM_SIZE=1200M UNIVISTOR_SCHEDULER=off
BENCH_LAUNCHER='mpirun -n 1'
mebibytes=$(full_or_quick 512 16)

# nanoseconds_of PID: of all its threads.
nanoseconds_of() {
    cat "/proc/$1"/task/*/schedstat | awk '{ sum += $1 } END { printf "%.0f", sum }'
}

# measure ROW
measure() {
    local pid before written flushed round
    pid=$(univistor status --json | jq '.servers[0].pid')
    for ((round = 0; round < BENCH_REPEATS; round++)); do
        before=$(nanoseconds_of "$pid")
        BENCH_REPEATS=1 io_bench --size "${mebibytes}M" --piece 16M --cold --write-only --keep data >/dev/null
        written=$(nanoseconds_of "$pid")
        univistor flush
        flushed=$(nanoseconds_of "$pid")
        rm data
        result "$1" 'Until the close' "$(((written - before) * 1024 / mebibytes))e-9" s
        result "$1" 'In the flush' "$(((flushed - written) * 1024 / mebibytes))e-9" s
    done
}

with_servers measure 'No storage node'
with_servers UNIVISTOR_STORAGE_HOSTS=node2 measure 'A storage node'
with_servers UNIVISTOR_COPIES=2 measure 'Two copies, no storage node'
with_servers UNIVISTOR_COPIES=2 UNIVISTOR_STORAGE_HOSTS=node2 measure 'Two copies, a storage node'
