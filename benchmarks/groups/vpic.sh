#!/bin/bash
# VPIC-IO: checkpoints through parallel HDF5
# Three steps of 4 Mi particles for each rank, with 0.3 s of computing before each. The servers are up and idle at
# the start, except in the "cold start" column, where `univistor run` starts them with the job.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

read -ra launcher <<<"$BENCH_LAUNCHER"
sizes=(--particles 4M --steps 3 --compute 0.3)
((BENCH_QUICK == 0)) || sizes=(--particles 64K --steps 2)

# sample COLUMN COMMAND...
sample() {
    local column=$1 summary
    shift
    summary=$("$@" "${sizes[@]}" step </dev/null)
    summary=${summary#*blocked_seconds=}
    printf 'result\tVPIC-IO on HDF5, time blocked\t%s\t%s\ts\n' "$column" "${summary%% *}"
}

vpic=("${launcher[@]}" "$BENCH_BUILD/benchmarks/vpic-io")
for ((repeat = 0; repeat < BENCH_REPEATS; repeat++)); do
    start_servers
    sample UniviStor cached "${vpic[@]}"
    stop_servers
    # What reached the disk, read without UniviStor.
    ((repeat > 0)) || "${launcher[@]}" "$BENCH_BUILD/benchmarks/bdcats-io" "${sizes[@]}" --compute 0 step </dev/null
    rm step_*
    sample stock "${vpic[@]}"
    rm step_*
    sample 'stock with sync' "${vpic[@]}" --sync
    rm step_*
    sample 'cold start' univistor run --quiet -- "${vpic[@]}"
    rm step_*
done
