#!/bin/bash
# The two fronts, and Open MPI
# The access patterns at half the size: through the ADIO driver and the PMPI layer over one MPICH, and on Open MPI with the
# PMPI layer and with its own I/O. The columns take turns, and nothing is flushed. "PMPI / ADIO" is the ratio within
# each turn. The Open MPI is the one that `scripts/test` installs, with two ranks on this node.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

top=$(realpath "$(dirname "$0")/../..")
open_mpi=$BENCH_BUILD/openmpi
large=$(full_or_quick 256M 4M)
medium=$(full_or_quick 128M 2M)

[[ -x $open_mpi/bin/mpirun ]] || skip "there is no Open MPI in $open_mpi: run scripts/test"
"$top/tests/support/on-loopback" true || skip "this machine cannot make a network namespace"
# shellcheck disable=SC2046 # A sanitizer's flags, if the libraries were built with one.
cc $(sed -n 's/^CFLAGS = //p' "$BENCH_BUILD/Makefile") -D_GNU_SOURCE -I"$top" -I"$open_mpi/include" -o io-bench \
    "$top"/benchmarks/{io_bench,workload}.c "$BENCH_BUILD"/common/.libs/libcommon.a -L"$open_mpi/lib" -Wl,-rpath,"$open_mpi/lib" -lmpi

on_mpich() {
    launch "$BENCH_BUILD/benchmarks/io-bench" --rounds 1 "$@" data
}

on_open_mpi() {
    "$top/tests/support/on-loopback" "$open_mpi/bin/mpirun" --allow-run-as-root --oversubscribe -n 2 --mca pml ob1 \
        ./io-bench --rounds 1 "$@" data </dev/null
}

add_ratios() {
    awk -F'\t' -v OFS='\t' '{ print; rate[$2, $3] = $4 }
        $3 == "Open MPI alone" { print $1, $2, "PMPI / ADIO", rate[$2, "PMPI"] / rate[$2, "ADIO"], "x" }'
}

compare() {
    local row=$1 turn fronts=(ADIO PMPI) front
    shift
    for ((turn = 0; turn < BENCH_REPEATS; turn++)); do
        for front in "${fronts[@]}"; do
            UNIVISTOR_ADIO=$([[ $front == ADIO ]] && echo on || echo off) cached on_mpich "$@" | both_ways "$row" "$front"
        done
        fronts=("${fronts[1]}" "${fronts[0]}")
        cached on_open_mpi "$@" | both_ways "$row" 'PMPI on Open MPI'
        on_open_mpi "$@" | both_ways "$row" 'Open MPI alone'
    done | add_ratios
}

export UNIVISTOR_FLUSH=off
start_servers
compare '1 MiB pieces' --size "$large"
compare '4 KiB pieces' --size "$medium" --piece 4K
compare '47,008-byte pieces, interleaved' --size "$medium" --piece 47008 --pattern interleaved
compare 'The same, collective' --size "$medium" --piece 47008 --pattern interleaved --collective
compare '3-D subarray, 512-byte rows, collective' --size "$medium" --piece 512 --pattern subarray --collective
compare '2,000 files of 4 KiB' --size "$(full_or_quick 4000 80)"K --piece 4K --pattern files |
    awk -F'\t' -v OFS='\t' '$5 != "x" { $4 *= 2^30 / 4096; $5 = "files/s" } { print }'
stop_servers
