#!/bin/bash
# From one node to eight
# Each node is made of namespaces, and has one server and one rank. The ranks write 512 MiB in all to one shared file, in
# 1 MiB pieces, and then each reads what the next node wrote. All nodes share this machine's cores, so no rate can grow
# with their number. The table shows what more servers cost, and nothing about a real network.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

if [[ ! ${NODE_COUNT-} ]]; then
    for count in $(full_or_quick '1 2 4 8' 2); do NODE_COUNT=$count bash "$0"; done
    exit
fi

on_nodes "$NODE_COUNT"
export UNIVISTOR_FLUSH=manual UNIVISTOR_DRAM_SIZE=$((640 / NODE_COUNT))M UNIVISTOR_SCHEDULER=off
row="$NODE_COUNT node$( ((NODE_COUNT == 1)) || echo s)"
mib=$(full_or_quick 512 8)
start_servers
cached io_bench --size $((mib / NODE_COUNT))M data | rates "$row"
for _ in $(seq "$BENCH_REPEATS"); do
    cached io_bench --size $((mib / NODE_COUNT))M --rounds 1 --cold --keep --write-only data >/dev/null
    timed $((mib << 20)) univistor flush | rate took "$row" flush
    cached rm data
done
stop_servers
io_bench --size $((mib / NODE_COUNT))M --write-only data | rate write "$row" 'stock, write'
