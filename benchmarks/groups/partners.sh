#!/bin/bash
# Copies, bridges and storage nodes
# Nodes made of namespaces on this machine, as above. One rank writes 256 MiB in calls of 16 MiB, and the time includes
# its close. The baseline is MPI's ping-pong between the same two nodes.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

on_nodes 2
export UNIVISTOR_FLUSH=manual UNIVISTOR_DRAM_SIZE=1200M UNIVISTOR_SCHEDULER=off
launch "$BENCH_BUILD/benchmarks/ping-pong" "$BENCH_REPEATS" | rate transfer 'MPI ping-pong' write

BENCH_LAUNCHER='mpirun -n 1'
words=(--size "$(full_or_quick 256M 16M)" --piece 16M)
with_servers io_bench "${words[@]}" --write-only data | rate write 'One copy' write
with_servers UNIVISTOR_COPIES=2 io_bench "${words[@]}" --write-only data | rate write 'Two copies' write
with_servers UNIVISTOR_BRIDGE=eth0 UNIVISTOR_LAUNCHER='mpirun -hosts node2 -n 1' io_bench "${words[@]}" data | rates 'Through a bridge'
