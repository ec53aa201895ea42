#!/bin/bash
# Starting, and standing by
# A server's memory is its resident set without the pool. A rank's overhead is how much more heap and private
# memory it has after writing and reading 64 MiB through the cache than through stock ROMIO, plus the 2 MiB ring that
# it shares with the server. Idle CPU is over 10 seconds. The three nodes are namespaces on this machine.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

milliseconds() {
    timed 0 "${@:2}" 2>/dev/null | awk -v row="$1" -v OFS='\t' '{ print "result", row, "cost", $2 * 1000, "ms" }'
}

# idle ROW
idle() {
    local pid before after seconds
    pid=$(univistor status --json | jq '.servers[0].pid')
    seconds=$(full_or_quick 10 1)
    sleep "$(full_or_quick 2 0)"
    before=$(cat "/proc/$pid"/task/*/schedstat | awk '{ sum += $1 } END { printf "%.0f", sum }')
    sleep "$seconds"
    after=$(cat "/proc/$pid"/task/*/schedstat | awk '{ sum += $1 } END { printf "%.0f", sum }')
    result "$1: CPU" cost "$((after - before))e-$((seconds == 10 ? 8 : 7))" %
    result "$1: memory" cost "$(awk '/^Rss(Anon|File)/ { sum += $2 } END { print sum / 1024 }' "/proc/$pid/status")" MiB
}

# shellcheck disable=SC2016 # For the inner shell.
rank_kib() {
    $BENCH_LONE_LAUNCHER "$BENCH_BUILD/tests/programs/fileio" create data calls 4K write 1 0 64M expect 1 0 64M \
        shell 'awk "/^Rss(Anon|File)/ { sum += \$2 } END { print sum }" /proc/$PPID/status' close delete data </dev/null
}

if [[ ${BENCH_NODES-} ]]; then
    for _ in $(seq "$BENCH_REPEATS"); do
        milliseconds 'Three nodes are ready' univistor start
        stop_servers
    done
    start_servers
    idle 'An idle server of three'
    stop_servers
    exit
fi

for _ in $(seq "$BENCH_REPEATS"); do
    # shellcheck disable=SC2016 # Markdown.
    milliseconds '`univistor run -- true`' univistor run -- true
done
start_servers
idle 'An idle server'
result "A rank's overhead" cost $((($(cached rank_kib) - $(rank_kib)) / 1024 + 2)) MiB
stop_servers

cluster=$(dirname "$0")/../../tests/cluster
"$cluster" check 2>/dev/null || exit 0
export BENCH_NODES=$PWD/../nodes LD_PRELOAD=$BENCH_BUILD/tests/support/.libs/yield.so UNIVISTOR_DRAM_SIZE=256M
trap '"$cluster" down "$BENCH_NODES"' EXIT
CLUSTER_OWNER=$$ "$cluster" up "$BENCH_NODES" 3
"$cluster" on "$BENCH_NODES" 1 bash "$0"
