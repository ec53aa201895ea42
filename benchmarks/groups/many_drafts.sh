#!/bin/bash
# A million deferred files
# The ranks create files of 512 bytes in one deferred folder with POSIX calls, under `flush=manual`, and then they are
# flushed. The heap is the server's when all are drafts, and after the flush, whichever is more. One sample.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

ranks=$(launch uname -n | wc -l)

# measure ROW COUNT
measure() {
    local -x UNIVISTOR_DEFER=$PWD/$2 UNIVISTOR_FLUSH=manual UNIVISTOR_DRAM_SIZE
    local before pid
    UNIVISTOR_DRAM_SIZE=$(full_or_quick 2G 16M)
    mkdir "$2"
    start_servers
    pid=$(univistor status --json | jq '.servers[0].pid')
    result "$1" create "$(cached io_bench --rounds 1 --cold --keep --write-only --pattern files --posix --piece 512 \
        --size $((512 * $2 / ranks)) "$2/data" | cut -d' ' -f2)" s
    [[ $(ls -A "$2") == .univistor-behind ]]
    before=$(awk '/^RssAnon/ { print $2 / 1024 }' "/proc/$pid/status")
    result "$1" flush "$(timed 0 univistor flush | awk '{ print $2 + 0 }')" s
    result "$1" heap "$(awk -v before="$before" '/^RssAnon/ { print ($2 / 1024 > before ? $2 / 1024 : before) }' "/proc/$pid/status")" MiB
    stop_servers
}

measure '100,000 files' "$(full_or_quick 100000 20)"
measure '1,000,000 files' "$(full_or_quick 1000000 200)"
