# What the groups with the paper's figures share: two nodes on a slow shared file system, and where a step is cached.

on_nodes 2 shared 32
placements=(stock DRAM 'DRAM and burst buffer' 'burst buffer')
step_mib=$(full_or_quick 16 4)
turns=$((BENCH_REPEATS < 3 ? BENCH_REPEATS : 3))

# kernel NAME STEPS LAUNCHER...: prints its seconds in I/O calls.
kernel() {
    "${@:3}" "$BENCH_BUILD/benchmarks/$1" --steps "$2" --particles $((step_mib * 32))K --compute "$(full_or_quick 0.6 0.01)" \
        step </dev/null | sed -n 's/.*blocked_seconds=\([^ ]*\).*/\1/p'
}

# in_placement PLACEMENT COMMAND...
in_placement() {
    local burst_buffer=(UNIVISTOR_BB_DIR="$BENCH_NODES/bb" UNIVISTOR_BB_SIZE=1G)
    # A node may remember the names of an earlier run.
    cd "$(mktemp -d "$BENCH_NODES/shared/run.XXXXXX")" || exit
    case $1 in
    stock) "${@:2}" ;;
    DRAM) with_servers UNIVISTOR_DRAM_SIZE=$((12 * step_mib))M "${@:2}" ;;
    DRAM*) with_servers "${burst_buffer[@]}" UNIVISTOR_DRAM_SIZE=$((step_mib / 2))M "${@:2}" ;;
    *) with_servers "${burst_buffer[@]}" UNIVISTOR_TIER=bb UNIVISTOR_DRAM_SIZE=2M "${@:2}" ;;
    esac
    rm step_*
}

# in_each_placement COMMAND...: it finds $placement and $steps.
in_each_placement() {
    local turn steps placement
    mkdir -p "$BENCH_NODES/bb"
    for ((turn = 0; turn < turns; turn++)); do
        # shellcheck disable=SC2034 # The command reads it.
        for steps in $(full_or_quick '5 10' 2); do
            for placement in "${placements[@]}"; do in_placement "$placement" "$@"; done
        done
    done
}
