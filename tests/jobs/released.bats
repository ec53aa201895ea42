# What the released version left unflushed is recovered by this one.

load ../crash

setup() {
    fixture_setup
    local folder=$TEST_BUILD/released
    [[ ! -e $folder/missing ]] || skip "$(<"$folder/missing")"
    [[ -e $folder/installed ]] || skip "run tests/build-released $TEST_BUILD"
    export UNIVISTOR_FLUSH=manual
}

# released COMMAND...: with the released `univistor`, and so with its servers, driver and guard.
released() {
    PATH=$TEST_BUILD/released/prefix/bin:$PATH "$@"
}

# Kills the released servers while they hold files of every kind, in every tier.
crash_released_servers() {
    local pid running
    use_shape tiers
    pattern 3 0 1M >cut.dat
    released start_servers
    for pid in $(released server_pids); do
        [[ /proc/$pid/exe -ef $TEST_BUILD/released/prefix/bin/univistor-server ]]
    done
    released job -n 3 fileio create old write 6 0 1M close create again.dat write 7 0 1M close shell 'univistor flush' \
        update again.dat write 8 4K 8K close \
        create closed.dat write 1 0 27M+1 close unlink old \
        update cut.dat write 9 0 64K resize 5K write 4 8K 1K close \
        create unnamed calls 4K interleave 5 0 1M close rename unnamed renamed.dat \
        create deleted write 9 0 1M close unlink deleted \
        create open.dat write 2 0 2M pause paused write 2 2M 1M >"$TEST_ROOT/job.log" 2>&1 3>&- &
    running=$!
    eventually test -e paused
    released assert_status '.totals.written_bytes | all(.dram, .ssd, .bb, .pfs; . > 0)'
    released kill_server
    rm paused
    assert_job_fails $running
    is_marked closed.dat
    [[ $(find "$TEST_ROOT" -path '*/.univistor-kept-*/*') ]]
}

assert_all_recovered() {
    assert_on_disk again.dat 7 0 4K 8 4K 8K 7 12K 1M-12K
    assert_on_disk closed.dat 1 0 27M+1
    assert_on_disk cut.dat 9 0 5K 0 0 3K 4 8K 1K
    assert_on_disk open.dat 2 0 2M
    assert_on_disk renamed.dat 5 0 1M
    univistor verify {again,closed,cut,renamed}.dat
    assert_equal "$(ls -A)" "$(printf '%s.dat\n' again closed cut open renamed)"
    assert_equal "$(find "$TEST_ROOT/state" -path '*kept*/*')" ""
    assert_nothing_left
}

# bats test_tags=cluster
@test "recover_finishes_what_the_released_servers_left" {
    crash_released_servers
    run -0 univistor recover
    assert_equal "$(sort <<<"$output")" "finished $PWD/again.dat (1.0 MiB)
finished $PWD/closed.dat (27.0 MiB)
finished $PWD/cut.dat (9.0 KiB)
finished $PWD/open.dat (2.0 MiB), which was never closed
finished $PWD/renamed.dat (1.0 MiB)"
    assert_all_recovered
    assert_never_closed open.dat
}

# bats test_tags=cluster
@test "start_finishes_what_the_released_servers_left" {
    crash_released_servers
    start_servers
    assert_on_disk closed.dat 1 0 27M+1
    job -n 3 fileio update renamed.dat expect 5 0 1M write 5 0 4K close
    finish
    assert_all_recovered
    assert_never_closed open.dat
}

# bats test_tags=cluster
@test "a_released_recovery_whose_writes_failed_is_completed" {
    crash_released_servers
    touch "$TEST_ROOT/broken"
    TEST_FAULT_PROGRAM=univistor TEST_FAULT_CALL=pwrite TEST_FAULT_PATH=/work/closed TEST_FAULT_WHILE=$TEST_ROOT/broken \
        released with_faults run -1 univistor recover
    assert_contains "$output" "cannot finish $PWD/closed.dat: No space left on device"
    assert_contains "$output" "finished $PWD/renamed.dat"
    run -0 univistor recover
    assert_equal "$output" "finished $PWD/closed.dat (27.0 MiB)"
    assert_all_recovered
}

@test "a_released_recovery_that_could_not_reach_a_node_is_completed" {
    use_shape cluster
    crash_released_servers
    UNIVISTOR_LAUNCHER='mpirun -n 2' released run -1 univistor recover
    assert_contains "$output" "cannot be finished without node3"
    run -0 univistor recover
    assert_contains "$output" "finished $PWD/closed.dat (27.0 MiB)"
    assert_all_recovered
}

@test "a_checkpoint_that_the_released_servers_kept_comes_back_if_a_node_is_lost" {
    use_shape cluster
    crash_released_servers
    on_node 2 rm -rf "$TEST_SHM"
    run -1 univistor recover
    assert_contains "$output" "NOT WHOLE $PWD/closed.dat: what node2 held of it is lost or damaged"
    is_marked closed.dat
    assert_on_disk old.previous 6 0 1M
}
