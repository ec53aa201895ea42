#!/bin/bash
# How soon a workflow's file passes on
#
# A producer and a consumer each get half of the launcher's ranks. A kill is a SIGKILL of the last rank of a program that has
# the file open, while a writer waits for it.
set -euo pipefail

read -ra launcher <<<"$BENCH_LAUNCHER"
ranks=1
for i in "${!launcher[@]}"; do
    if [[ ${launcher[i]} == -n || ${launcher[i]} == -np ]]; then
        ranks=$(((launcher[i + 1] + 1) / 2))
        launcher[i + 1]=$ranks
    fi
done

rounds=$((BENCH_QUICK ? 3 : 40))
trap 'univistor stop --discard >/dev/null 2>&1 || true' EXIT
export ENABLE_WORKFLOW=1 UNIVISTOR_WORKFLOW_TIMEOUT=120 UNIVISTOR_FALLBACK=off

# launch PROGRAM ARGUMENT...: through the cache, without the line that each wait prints.
launch() (
    eval "$(univistor env)"
    "${launcher[@]}" "$BENCH_BUILD/benchmarks/$1" "${@:2}" </dev/null 2> >(grep -v ' waits to ' >&2)
)

# after_kill writing|reading ROUND WHO: the victim has all the ranks, so the one killed does not hold the lock.
after_kill() {
    # shellcheck disable=SC2086 # Split on purpose.
    (eval "$(univistor env)" && $BENCH_LAUNCHER "$BENCH_BUILD/benchmarks/handoff" "die-$1" "$2") </dev/null &>/dev/null &
    printf 'result\tFrom the kill of a %s to the next open\tcoupled\t%s\tms\n' "$3" "$(launch handoff inherit "$2")"
    ! wait $!
}

univistor start </dev/null
launch handoff consume "$rounds" >handoffs &
launch handoff produce "$rounds"
wait $!
for ((round = 1; round <= BENCH_REPEATS && 2 * round <= rounds; round++)); do
    after_kill writing $((2 * round - 1)) producer
    after_kill reading $((2 * round)) consumer
done
univistor stop 2> >(grep -v 'never closed' >&2)
# In the first round the consumer may still be starting.
awk 'NR > 1 { printf "result\tFrom the close to the open\tcoupled\t%s\tms\n", $1 }' handoffs
