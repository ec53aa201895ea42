#!/bin/bash
# A million flushed files
# The server's heap after a million files of 8 bytes have gone through a cache of 256 MiB.
# One sample.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

ranks=$(launch echo | wc -l)
count=$(full_or_quick 1000000 200)
mkdir files
UNIVISTOR_FLUSH=async UNIVISTOR_DRAM_SIZE=256M start_servers
pid=$(univistor status --json | jq '.servers[0].pid')
cached io_bench --rounds 1 --cold --keep --write-only --pattern files --piece 8 --size $((8 * count / ranks)) \
    files/data >/dev/null
univistor flush
result "Files on $(stat -fc %T .): heap" UniviStor "$(awk '/^RssAnon/ { print $2 / 1024 }' "/proc/$pid/status")" MiB
stop_servers
