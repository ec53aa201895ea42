#!/bin/bash
# A simulation and its analysis
# These are the paper's Figures 9 and 10, on the nodes and the file system of the [section above](#checkpoints). VPIC-IO writes
# on one node, and BD-CATS-IO reads and checks each step on the other. Both sleep for 0.6 s in each step. The time runs
# from the launch of the first program to the end of the last. Stock ROMIO cannot couple them.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"
# shellcheck source=benchmarks/placements.bash
source "$(dirname "$0")/../placements.bash"

export ENABLE_WORKFLOW=1 UNIVISTOR_WORKFLOW_TIMEOUT=120

simulate() {
    kernel vpic-io "$steps" mpirun -hosts node1 -n 1 >/dev/null
}

analyse() {
    kernel bdcats-io "$steps" mpirun -hosts node2 -n 1 >/dev/null 2> >(grep -v ' waits to ' >&2)
}

in_sequence() {
    local start=$EPOCHREALTIME
    simulate
    analyse
    result "$steps steps, one after the other" "$placement" "$(seconds_since "$start")" s
}

coupled() {
    local start=$EPOCHREALTIME
    analyse &
    simulate
    wait $!
    result "$steps steps, coupled" "$placement" "$(seconds_since "$start")" s
}

in_each_placement in_sequence
placements=("${placements[@]:1}")
in_each_placement coupled
