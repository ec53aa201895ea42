#!/bin/bash
# Checkpoints on a slow shared file system
# These are the paper's Figures 7 and 8. VPIC-IO runs on two nodes made of namespaces, with one rank on each. In each step
# a rank sleeps for 0.6 s and writes 16 MiB. The files are on GlusterFS, and each node's link to it is capped at 32 MiB/s.
# The burst buffer is a folder on this machine's disk, and "DRAM and burst buffer" has DRAM for half of a step.
# As in the paper, the I/O time is the time in I/O calls plus the last flush.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"
# shellcheck source=benchmarks/placements.bash
source "$(dirname "$0")/../placements.bash"

checkpoints() {
    local blocked ended
    blocked=$(UNIVISTOR_WAIT_AT_EXIT=off kernel vpic-io "$steps" launch)
    ended=$EPOCHREALTIME
    [[ $placement == stock ]] || univistor wait >/dev/null
    result "$steps steps, in I/O calls" "$placement" "$blocked" s
    result "$steps steps, I/O time" "$placement" "$(awk "BEGIN { print $blocked + $(seconds_since "$ended") }")" s
}

in_each_placement checkpoints
