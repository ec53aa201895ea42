#!/bin/bash
# Between nodes
# Two nodes made of namespaces on this machine, joined by TCP over a virtual cable: two servers and two ranks
# share its cores, so this shows the protocols' costs and nothing about a real network. Remote reads are 256 MiB
# that one rank takes from the other node in calls of 16 MiB, beside MPI's ping-pong of 4 MiB messages. The writes
# are 47,008-byte pieces, 128 MiB for each rank.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

on_nodes 2
export UNIVISTOR_FLUSH=manual UNIVISTOR_DRAM_SIZE=600M UNIVISTOR_SCHEDULER=off
launch "$BENCH_BUILD/benchmarks/ping-pong" "$BENCH_REPEATS" | rate transfer 'MPI ping-pong' read
start_servers
cached io_bench --size "$(full_or_quick 256M 16M)" --piece 16M --lone-reader data | rate read 'Remote reads' read

size=$(full_or_quick 128M 2M)
cached io_bench --size "$size" --piece 47008 --write-only data | rate write 'Writes in unshared ranges' write
for mode in posix sync close; do
    UNIVISTOR_CONSISTENCY=$mode cached io_bench --size "$size" --piece 47008 --pattern interleaved --write-only data |
        rate write "Interleaved writes, \`$mode\` mode" write
done
stop_servers
