# What the scripts in groups/ may share. docs/benchmarks.md says how a group is run, and what it prints.
set -euo pipefail
trap 'univistor stop --discard >/dev/null 2>&1 || true' EXIT

# full_or_quick FULL QUICK
full_or_quick() {
    if ((BENCH_QUICK)); then echo "$2"; else echo "$1"; fi
}

# result ROW COLUMN VALUE UNIT
result() {
    printf 'result\t%s\t%s\t%s\t%s\n' "$@"
}

# rate WHAT ROW COLUMN: turns io-bench's lines for WHAT, on standard input, into results.
rate() {
    awk -v what="$1" -v row="$2" -v column="$3" -v OFS='\t' \
        '$1 == what { print "result", row, column, $3 / $2 / 2^30, "GiB/s" }'
}

# rates ROW: columns "write" and "read".
rates() {
    local lines
    lines=$(cat)
    rate write "$1" write <<<"$lines"
    rate read "$1" read <<<"$lines"
}

# both_ways ROW COLUMN: rows "ROW, write" and "ROW, read".
both_ways() {
    local lines
    lines=$(cat)
    rate write "$1, write" "$2" <<<"$lines"
    rate read "$1, read" "$2" <<<"$lines"
}

launch() {
    # shellcheck disable=SC2086 # Split on purpose.
    $BENCH_LAUNCHER "$@" </dev/null
}

io_bench() {
    launch "$BENCH_BUILD/benchmarks/io-bench" --rounds "$BENCH_REPEATS" "$@"
}

# cached COMMAND...: through the servers that are running.
cached() (
    exports=$(univistor env)
    eval "$exports"
    "$@"
)

# Returns when the pool has been prepared.
start_servers() {
    univistor start >/dev/null
    while ((!BENCH_QUICK)) && univistor status --json | jq -e 'any(.servers[]; .preparing)' >/dev/null; do
        sleep 0.1
    done
}

stop_servers() {
    univistor stop >/dev/null
}

# with_servers [SETTING=VALUE...] COMMAND...: through servers of its own.
with_servers() (
    while [[ $1 == *=* ]]; do
        export "${1?}"
        shift
    done
    start_servers
    cached "$@"
    stop_servers
)

# timed BYTES COMMAND...: prints a line like io-bench's, for "took".
timed() {
    local bytes=$1 start=${EPOCHREALTIME/./} micros
    shift
    "$@" >/dev/null
    micros=$((${EPOCHREALTIME/./} - start))
    echo "took ${micros}e-6 $bytes"
}

# seconds_since START: which was $EPOCHREALTIME.
seconds_since() {
    awk "BEGIN { print $EPOCHREALTIME - $1 }"
}

# skip REASON: this machine cannot run the group.
skip() {
    echo "$1" >&2
    exit 77
}

# on_nodes COUNT [FOLDER [MIB]]: runs the rest of the group on the first of so many nodes, which are made of namespaces.
# That folder of $BENCH_NODES is on GlusterFS, to which each node's rate is capped at so many MiB a second.
on_nodes() {
    local cluster why
    [[ ! ${BENCH_NODES-} ]] || return 0
    cluster=$(dirname "${BASH_SOURCE[0]}")/../tests/cluster
    why=$("$cluster" check 2>&1) || skip "this machine cannot make namespaces: $why"
    export BENCH_NODES=$PWD/../nodes LD_PRELOAD=$BENCH_BUILD/tests/support/.libs/yield.so
    # shellcheck disable=SC2064 # The variable is local.
    trap "${cluster@Q} down ${BENCH_NODES@Q}" EXIT
    CLUSTER_OWNER=$$ "$cluster" up "$BENCH_NODES" "$1"
    if (($# > 1)); then
        why=$("$cluster" check-share "$BENCH_NODES" 2>&1) || skip "this machine cannot run GlusterFS: $why"
        CLUSTER_OWNER=$$ "$cluster" share "$BENCH_NODES" "$2"
        (($# < 3)) || why=$("$cluster" cap "$BENCH_NODES" "$3" 2>&1) || skip "this machine cannot cap a link: $why"
    fi
    BENCH_LAUNCHER="mpirun -n $1" "$cluster" on "$BENCH_NODES" 1 bash "$0"
    exit
}
