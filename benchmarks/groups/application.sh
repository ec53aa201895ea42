#!/bin/bash
# A real application: LAMMPS
# One process of LAMMPS moves 256,000 atoms for 40 steps, and writes a restart file of 21 MiB with `fwrite` after every
# fifth. The files are on GlusterFS, behind a link that is capped at 32 MiB/s. The times are set against the same run without
# restart files. That of `univistor run --posix` includes the start of the server and the last flush. Its files must equal stock's.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

command -v lmp >/dev/null || skip "LAMMPS (lmp) is not on the PATH"
on_nodes 1 shared 32
cd "$BENCH_NODES/shared"
cat >"$BENCH_NODES/melt.in" <<'END'
lattice fcc 0.8442
region box block 0 ${cells} 0 ${cells} 0 ${cells}
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
fix 1 all nve
if "${writes} == 1" then "restart 5 restart.*"
run 40
END

# seconds_of WRITES [PREFIX...]
seconds_of() {
    local start=$EPOCHREALTIME
    OMP_NUM_THREADS=1 "${@:2}" lmp -log none -screen none -var cells "$(full_or_quick 40 4)" -var writes "$1" \
        -in "$BENCH_NODES/melt.in" </dev/null
    seconds_since "$start"
}

for _ in $(seq "$BENCH_REPEATS"); do
    alone=$(seconds_of 0)
    stock=$(seconds_of 1)
    sums=$(cksum "$BENCH_NODES"/gluster/brick/shared/restart.*)
    rm restart.*
    ours=$(seconds_of 1 univistor run --quiet --posix 'restart.*' --)
    [[ $sums == "$(cksum "$BENCH_NODES"/gluster/brick/shared/restart.*)" ]]
    rm restart.*
    result LAMMPS 'no I/O' "$alone" s
    result LAMMPS stock "$(awk "BEGIN { print $stock / $alone }")" x
    result LAMMPS 'univistor run' "$(awk "BEGIN { print $ours / $alone }")" x
done
