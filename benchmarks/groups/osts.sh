#!/bin/bash
# The flush over several OSTs: simulated
# One server flushes 1 GiB to the tests' stand-in for Lustre, in which each OST takes 24 MiB/s and one write at a time.
# The rate is set against the sum of the OSTs that the plan uses.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

stand_in=$BENCH_BUILD/tests/support/.libs/liblustreapi.so.1
[[ -e $stand_in ]] || skip "it needs \`make test-programs\`"
[[ $(stat -fc %T .) != @(lustre|tmpfs) ]] || skip "the stand-in needs a local disk"
export LD_PRELOAD=$stand_in TEST_LUSTRE_OST_RATE=$((24 << 20)) UNIVISTOR_FLUSH=manual

# flush_over ROW OSTS MIB
flush_over() {
    local seconds bytes=$(($(full_or_quick "$3" 16) << 20)) BENCH_LAUNCHER=$BENCH_LONE_LAUNCHER
    cached io_bench --size $bytes --rounds 1 --cold --keep --write-only data >/dev/null
    seconds=$(timed 0 univistor flush | cut -d' ' -f2)
    result "$1" 'until durable' "$(awk "BEGIN { print $bytes / $seconds / 2^20 }")" MiB/s
    result "$1" 'against the baseline' "$(awk "BEGIN { print $bytes / $seconds / $2 / $TEST_LUSTRE_OST_RATE }")" x
    cached rm data
}

start_servers
for _ in $(seq "$BENCH_REPEATS"); do flush_over '8 OSTs' 8 1024; done
stop_servers
