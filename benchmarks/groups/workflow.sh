#!/bin/bash
# Workflows: VPIC-IO coupled to BD-CATS-IO
#
# Each program gets half of the launcher's ranks. The burst buffer is BENCH_BB_DIR, or else a folder on the
# file system under test. A kill is a SIGKILL of the last rank of a program that has the file open, while a writer
# waits for it.
set -euo pipefail

read -ra launcher <<<"$BENCH_LAUNCHER"
ranks=1
for i in "${!launcher[@]}"; do
    if [[ ${launcher[i]} == -n || ${launcher[i]} == -np ]]; then
        ranks=$(((launcher[i + 1] + 1) / 2))
        launcher[i + 1]=$ranks
    fi
done

steps=10 step_mib=16 compute=0.12 rounds=40 repeats=$((BENCH_REPEATS < 2 ? BENCH_REPEATS : 2))
((BENCH_QUICK == 0)) || steps=2 step_mib=2 compute=0.01 rounds=3
flags=(--steps "$steps" --particles "$((step_mib * 32))K" --compute "$compute" step)
all_mib=$((steps * step_mib * ranks))

bb=$(mktemp -d "${BENCH_BB_DIR:-$PWD}/bb.XXXXXX")
trap 'univistor stop --discard >/dev/null 2>&1 || true; rm -rf "$bb"' EXIT
export ENABLE_WORKFLOW=1 UNIVISTOR_WORKFLOW_TIMEOUT=120 UNIVISTOR_FALLBACK=off

# launch PROGRAM ARGUMENT...: through the cache, without the line that each wait prints.
launch() (
    eval "$(univistor env)"
    "${launcher[@]}" "$BENCH_BUILD/benchmarks/$1" "${@:2}" </dev/null 2> >(grep -v ' waits to ' >&2)
)

in_sequence() {
    launch vpic-io "${flags[@]}"
    launch bdcats-io "${flags[@]}"
}

coupled() {
    launch bdcats-io "${flags[@]}" &
    launch vpic-io "${flags[@]}"
    wait $!
}

# seconds_of FUNCTION: from the launch of the first program to the end of the last.
seconds_of() {
    local start=${EPOCHREALTIME/[.,]/} elapsed
    "$1" >/dev/null
    elapsed=$((${EPOCHREALTIME/[.,]/} - start))
    printf -v seconds '%d.%06d' $((elapsed / 1000000)) $((elapsed % 1000000))
    (eval "$(univistor env)" && rm step_*)
}

# after_kill writing|reading ROUND WHO: the victim has all the ranks, so the one killed does not hold the lock.
after_kill() {
    # shellcheck disable=SC2086 # Split on purpose.
    (eval "$(univistor env)" && $BENCH_LAUNCHER "$BENCH_BUILD/benchmarks/handoff" "die-$1" "$2") </dev/null &>/dev/null &
    printf 'result\tFrom the kill of a %s to the next open\tcoupled\t%s\tms\n' "$3" "$(launch handoff inherit "$2")"
    ! wait $!
}

# placement NAME SETTING...
placement() (
    local row="$steps steps in $1" apart seconds
    export "${@:2}"
    univistor start </dev/null
    for ((repeat = 0; repeat < repeats; repeat++)); do
        seconds_of in_sequence
        apart=$seconds
        seconds_of coupled
        printf 'result\t%s\t%s\t%s\t%s\n' "$row" 'one after the other' "$apart" s "$row" coupled "$seconds" s \
            "$row" speed-up "$(awk "BEGIN { print $apart / $seconds }")" x
    done
    univistor stop
)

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

placement DRAM UNIVISTOR_DRAM_SIZE=$((2 * all_mib))M
placement 'the burst buffer' UNIVISTOR_BB_DIR="$bb" UNIVISTOR_TIER=bb UNIVISTOR_DRAM_SIZE=2M
# Without a flush to make room, half of the steps spill, as in the paper.
placement 'DRAM and the burst buffer' UNIVISTOR_BB_DIR="$bb" UNIVISTOR_DRAM_SIZE=$((all_mib / 2))M UNIVISTOR_FLUSH=manual
