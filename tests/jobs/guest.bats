# The preloaded library beside other preloads in signal handlers and on old systems, and what `doctor` foretells of a program.
# shellcheck disable=SC2016 # For inner shells.

load ../fixture

# compile NAME FLAG...: the source is on standard input.
compile() {
    mpicc.mpich -x c -o "$1" - "${@:2}"
}

@test "a_job_that_replaces_ld_preload_does_plain_io" {
    run -0 univistor run -- mpirun -genv LD_PRELOAD libm.so.6 -n 2 fileio create f write 1 0 1M close </dev/null
    assert_contains "$output" "LD_PRELOAD did not reach it"
    assert_on_disk f 1 0 1M
    guarded univistor run -- mpirun -genv LD_PRELOAD libm.so.6 -n 2 fileio create g write 2 0 1M close </dev/null
    assert_on_disk g 2 0 1M
}

@test "a_step_of_a_run_leaves_the_cache_by_naming_another_driver_or_by_env_unset" {
    run -0 univistor run -- sh -ec 'ROMIO_FSTYPE_FORCE=ufs: fileio create a write 1 0 1M close
        fileio create b write 1 0 2M close
        eval "$(univistor env --unset)"
        fileio create c write 1 0 4M close' </dev/null
    assert_contains "$output" "wrote 2.0 MiB"
    ROMIO_FSTYPE_FORCE=ufs: run -0 univistor run -- fileio create d write 1 0 1M close </dev/null
    assert_contains "$output" "wrote 1.0 MiB"
}

@test "a_program_with_address_sanitizer_runs_through_the_cache" {
    mpicc.mpich -fsanitize=address,undefined -D_GNU_SOURCE -I"$TEST_SOURCE" -o sanitized "$TEST_SOURCE"/tests/programs/{fileio,check}.c
    export ASAN_OPTIONS=detect_leaks=0
    start_servers
    job -n 2 ./sanitized create f write 1 0 1M close stat f 1M
    UNIVISTOR_ADIO=off job -n 2 ./sanitized create g write 1 0 1M close stat g 1M
    finish $((2 * 2 ** 20))
}

@test "the_guard_allocates_nothing_in_a_signal_handler" {
    echo 'flush = manual' >settings
    export UNIVISTOR_CONFIG=$PWD/settings
    start_servers
    job -n 1 fileio create f write 1 0 1M close
    guarded in_handler f 1048576
    finish
    pattern 1 0 1K >plain
    guarded in_handler plain 1024
    assert_equal "$(ls -A)" settings
}

@test "a_signal_handler_that_interrupts_the_guard_gets_the_true_size" {
    export UNIVISTOR_FLUSH=manual UNIVISTOR_FLUSH_RATE=8M
    start_servers
    job -n 1 fileio create f write 1 0 16M close
    guarded in_handler f $((16 * 2 ** 20)) waiting
    finish
}

@test "no_binary_needs_getcpu_and_the_preloaded_library_takes_no_memory_from_libc" {
    run -0 nm -D --undefined-only "$TEST_BUILD"/prefix/{bin/*,lib/*.so,lib/univistor/*.so}
    run -1 grep -w getcpu <<<"$output"
    # Not that of deferred folders: the callers of scandir and realpath give its results to libc's free.
    run -0 nm -D --undefined-only "$TEST_BUILD"/prefix/lib/libunivistor{,-guard}.so
    assert_contains "$output" __errno_location
    run -1 grep -E ' (__)?(malloc|calloc|realloc|free|strn?dup|v?asprintf|getline|getdelim|fdopen|fopencookie|opendir|backtrace)(_chk)?@' <<<"$output"
}

@test "a_kernel_without_the_newer_calls_serves_a_job_and_recovers_one" {
    assert_contains "$(on_node 1 old_kernel univistor doctor)" "It takes Linux 6.1"
    run -0 on_node 1 old_kernel univistor run --flush manual -- sh -ec 'mpirun -n 3 random_io f 1 100 3M
        mpirun -n 2 fileio create g write 1 0 3M close stat g 3M rename g h
        cp h copy
        fileio create i write 2 0 1M close
        kill -KILL $(univistor status --json | jq .servers[0].pid)' </dev/null
    assert_contains "$output" "Recovering"
    cmp f f.expected
    assert_on_disk copy 1 0 3M
    assert_on_disk i 2 0 1M
}

@test "doctor_says_what_will_become_of_each_program_and_runs_none" {
    local body='#include <stdio.h>
int main(void) { CALL; return !fopen("ran", "w"); }'
    compile posix -include mpi.h '-DCALL=MPI_Init(0, 0)' <<<"$body"
    cc -x c -DCALL= -o serial - <<<"$body"
    cc -x c -DCALL= -static -o static - <<<"$body"
    printf '#!/bin/sh\ntouch ran\n' >'a $cript' && chmod +x 'a $cript'
    cp serial python_coupler
    run -0 univistor doctor ./python_coupler fileio hdf5_io ./posix ./serial ./static './a $cript'
    assert_contains "$output" "fileio is served by the ADIO driver over MPICH Version: 4.0"
    assert_contains "$output" "Its MPI-IO is in libhdf5"
    assert_contains "$output" "./posix calls no MPI-IO"
    assert_contains "$output" "./serial links no shared MPI library"
    assert_contains "$output" "./static is a script or is linked statically"
    assert_contains "$output" './a $cript is a script'
    [[ ! -e ran ]]
    run -0 univistor doctor /usr/bin/python3
    grep -E 'python3 cannot import mpi4py|What /usr/bin/python3 writes' <<<"$output"
    use_libraries
    assert_contains "$(univistor doctor python)" "cached, by the PMPI layer over MPICH Version: 4.3"
}

@test "a_run_that_cached_nothing_says_the_likely_reason" {
    run -0 univistor run -- where
    assert_contains "$output" "writes with POSIX"
    run -0 univistor run --exclude '*' -- fileio create f write 1 0 1K close
    assert_contains "$output" "UNIVISTOR_EXCLUDE may have left its files out"
}
