# Two copies, and what happens when a node is lost. In a job of one rank, that is on node 1, whose partner is node 2.
# shellcheck disable=SC2034,SC2154 # `succeeds` reads $launched, and `run` sets $output.

load ../workflow

setup() {
    fixture_setup
    export UNIVISTOR_FLUSH=manual UNIVISTOR_COPIES=2 UNIVISTOR_PEER_TIMEOUT=2
    declare -gA launched=()
}

# recover_without STATUS N...: loses those nodes, and recovers on node 3.
recover_without() {
    local n
    for n in "${@:2}"; do cluster lose "$n"; done
    run "-$1" on_node 3 univistor recover --lost "$(hosts "${@:2}")" </dev/null
}

has_no_servers() {
    ! on_node "$1" univistor status
}

@test "copies_are_1_or_2" {
    UNIVISTOR_COPIES=3 run -1 univistor start
    assert_contains "$output" "UNIVISTOR_COPIES cannot be '3': give 1 or 2."
}

# bats test_tags=gluster
@test "a_closed_shared_file_outlives_the_node_that_leads_it" {
    use_shape cluster
    start_servers
    job -n 3 fileio create f calls 47008 interleave 1 0 9M close
    assert_status '.copies.held_bytes == 9 * 1048576 and .totals.flushed_bytes == 0'
    assert_contains "$(univistor status)" "Copies    9.0 MiB on partners now"
    recover_without 0 1
    assert_contains "$output" "finished $PWD/f (9.0 MiB)"
    assert_on_disk f 1 0 9M
    on_node 3 univistor verify f
}

@test "the_copy_travels_during_the_write_into_the_partners_tiers_and_the_flush_frees_it" {
    use_shape cluster
    export UNIVISTOR_DRAM_SIZE=8M UNIVISTOR_SSD_DIR=$TEST_ROOT/ssd UNIVISTOR_SSD_SIZE=64M
    start_servers
    launch writer -n 1 fileio create f write 1 0 20M pause written close
    paused written
    eventually assert_status '.copies.held_bytes == 20 * 1048576 and .servers[1].free.ssd <= 48 * 1048576'
    rm written
    succeeds writer
    flush_files
    eventually assert_status '.copies == {wanted: 2, sent_bytes: (20 * 1048576), held_bytes: 0, disk_waits: 0} and all(.servers[]; .lent == 0)'
    job -n 1 fileio update f write 2 1M 19M close
    recover_without 0 1
    assert_on_disk f 1 0 1M 2 1M 19M
}

@test "rewriting_a_file_reuses_the_room_of_its_copy" {
    use_shape cluster
    start_servers
    steps=()
    for seed in $(seq 20); do steps+=(create f write "$seed" 0 6M close); done
    job -n 1 fileio "${steps[@]}"
    assert_status '.copies.disk_waits == 0 and .copies.held_bytes == 6 * 1048576'
    recover_without 0 1
    assert_on_disk f 20 0 6M
}

@test "partners_are_never_on_one_host" {
    use_shape cluster twin
    start_servers
    # shellcheck disable=SC2016 # For jq.
    assert_status '.servers as $all | all(.servers[]; $all[.partner].host != .host) and ([.servers[].partner] | unique | length) == 6'
}

@test "the_hint_gives_one_file_a_copy_and_the_loss_of_another_is_named" {
    use_shape cluster
    unset UNIVISTOR_COPIES
    start_servers
    job -n 1 fileio create single write 1 0 1M close hint univistor_copies 2 create double write 2 0 1M close
    recover_without 1 1
    assert_contains "$output" "NOT WHOLE $PWD/single"
    assert_on_disk double 2 0 1M
    run -1 on_node 3 univistor verify single
}

@test "a_captured_file_has_its_copy_when_its_program_has_closed_it" {
    use_shape cluster
    export UNIVISTOR_POSIX=f
    start_servers
    pattern 1 0 3M >source
    guarded dd if=source of=f bs=64K status=none
    assert_status '.copies.held_bytes == 3 * 1048576'
    recover_without 0 1
    cmp f source
}

@test "an_open_file_has_what_was_synced_and_does_not_pass_for_whole" {
    use_shape cluster
    start_servers
    launch writer -n 1 fileio create f write 1 0 3M sync pause synced
    paused synced
    recover_without 1 1
    assert_contains "$output" "NOT WHOLE $PWD/f: it was open for writing. It has all that was synced"
    assert_on_disk f 1 0 3M
    run -1 on_node 3 univistor verify f
}

@test "losing_both_partners_names_the_ranges" {
    use_shape cluster
    start_servers
    job -n 3 fileio create f write 1 0 3M close
    recover_without 1 1 2
    assert_contains "$output" "NOT WHOLE $PWD/f: what node1 held of it is lost or damaged. It may lack bytes 0-1048576,"
    run -1 on_node 3 univistor verify f
}

@test "a_damaged_copy_is_found_by_its_checksum" {
    use_shape cluster
    start_servers
    job -n 1 fileio create f text needle-in-the-pool 100 close
    pool=$(on_node 2 find "$TEST_SHM" -name '*.pool')
    offset=$(on_node 2 grep -abom1 needle-in-the-pool "$pool" | cut -d: -f1)
    echo N | on_node 2 dd of="$pool" bs=1 count=1 seek="$offset" conv=notrunc status=none
    recover_without 1 1
    assert_contains "$output" "NOT WHOLE $PWD/f: bytes between 100 and 118 are damaged"
}

@test "with_one_node_a_close_and_a_sync_say_so_and_wait_for_the_disk" {
    needs_one_node
    start_servers
    run -0 job -n 2 fileio create f write 1 0 1M sync shell 'test -s f' write 1 1M 1M close
    assert_equal "$output" "univistor: $PWD/f has one copy, since there is no second node. So its writer waits for the disk."
    assert_on_disk f 1 0 2M
    assert_status '.copies.disk_waits == 2'
}

@test "without_room_for_the_copy_a_close_says_so_and_waits_for_a_slow_disk" {
    use_shape cluster
    export UNIVISTOR_DRAM_SIZE=16M UNIVISTOR_FLUSH_RATE=20M
    start_servers
    run -0 job -n 1 fileio create f write 1 0 12M close
    assert_contains "$output" "has one copy, since the second node has no room for a copy"
    assert_on_disk f 1 0 12M
    job -n 1 fileio create g write 2 0 4M close
    assert_status '.copies.disk_waits == 1 and .copies.held_bytes == 4 * 1048576'
}

@test "servers_end_by_themselves_when_one_is_silent" {
    use_shape cluster
    start_servers
    job -n 3 fileio create f write 1 0 3M close
    cluster lose 2
    eventually has_no_servers 1
    eventually has_no_servers 3
    assert_contains "$(cat "$UNIVISTOR_STATE_DIR"/logs/*)" "gets no answer from node2, which counts as lost"
    run -1 univistor recover
    assert_contains "$output" "univistor recover --lost node2"
    univistor recover --lost node2
    assert_on_disk f 1 0 3M
}

@test "a_suspended_job_loses_no_node" {
    use_shape cluster
    UNIVISTOR_PEER_TIMEOUT=1 start_servers
    mapfile -t servers < <(server_pids)
    kill -STOP "${servers[@]}"
    sleep 3
    kill -CONT "${servers[@]}"
    job -n 3 fileio create f write 1 0 3M close
    finish
}

@test "recover_lost_ends_servers_that_wait_even_from_outside_and_past_a_lock_that_has_outlived_its_node" {
    use_shape storage
    unset UNIVISTOR_STORAGE_HOSTS
    servers_on 1 2 3
    UNIVISTOR_PEER_TIMEOUT=3600 start_servers
    job -n 3 fileio create f write 1 0 3M close
    on_node 4 univistor recover --lost node1
    assert_status '.totals.dirty_files == 1'

    kill -STOP "$(status_of '.servers[0].pid')"
    cluster cut 1
    on_node 4 univistor recover --lost node1
    has_no_servers 2
    assert_on_disk f 1 0 3M
}

@test "run_recovers_by_itself_while_its_program_still_waits_and_a_restart_reads_the_file" {
    use_shape cluster
    on_node 2 univistor run -- sh -c "mpirun -n 3 fileio create f write 1 0 6M close pause closed 2>/dev/null &
        until [ -e over ]; do sleep 0.1; done" </dev/null >"$TEST_ROOT/run.log" 2>&1 &
    launched[run]=$!
    paused closed
    cluster lose 1
    eventually on_node 2 univistor verify f
    eventually grep -q 'The program (pid [0-9]*) still runs' "$TEST_ROOT/run.log"
    touch over
    succeeds run
    said run "giving up node1"
    servers_on 2 3
    on_node 2 univistor run -- mpirun -hosts node2,node3 -n 2 fileio open f expect 1 0 6M close </dev/null
}

@test "run_recovers_beside_its_program_also_if_no_server_could_name_the_lost_node" {
    use_shape cluster
    UNIVISTOR_START_TIMEOUT=3 on_node 2 univistor run -- sh -c "mpirun -n 3 fileio create f write 1 0 6M close pause closed 2>/dev/null &
        until [ -e over ]; do sleep 0.1; done" </dev/null >"$TEST_ROOT/run.log" 2>&1 &
    launched[run]=$!
    paused closed
    local servers
    mapfile -t servers < <(on_node 2 univistor status --json | jq '.servers[].pid')
    kill -STOP "${servers[@]}"
    cluster lose 1
    kill -KILL "${servers[@]:1}"
    eventually grep -q 'The program (pid [0-9]*) still runs' "$TEST_ROOT/run.log"
    assert_on_disk f 1 0 6M
    touch over
    succeeds run
    said run "giving up node1"
}

@test "run_on_a_node_that_is_cut_off_gives_nobody_up" {
    use_shape cluster
    UNIVISTOR_START_TIMEOUT=4 UNIVISTOR_LAUNCHER='' univistor run -- sh -c 'mpirun -n 3 fileio create f write 1 0 6M close && touch closed &&
        while [ -e closed ]; do sleep 0.1; done' </dev/null >"$TEST_ROOT/run.log" 2>&1 &
    launched[run]=$!
    paused closed
    cluster cut 1
    rm closed
    fails run "cannot be finished without node2,node3"
    cluster mend 1
    univistor recover
    assert_on_disk f 1 0 6M
}

@test "a_wrong_name_for_the_lost_node_gives_nothing_up" {
    use_shape cluster
    export UNIVISTOR_START_TIMEOUT=4
    start_servers
    job -n 3 fileio create f write 1 0 3M close
    run -0 univistor recover --lost node22
    assert_contains "$output" "is still running, and is left alone"
    cluster lose 2
    eventually has_no_servers 1
    eventually has_no_servers 3
    run -1 univistor recover --lost node3
    assert_contains "$output" "node3 answers, so what it still holds is not given up"
    assert_contains "$output" "univistor recover --lost node2"
    univistor recover --lost 'node[2-3]'
    assert_on_disk f 1 0 3M
    assert_equal "$(ls -A "$UNIVISTOR_PFS_DIR")" ''
}

@test "a_node_that_returns_after_it_was_given_up_is_told_how_to_clear_its_logs" {
    use_shape cluster
    export UNIVISTOR_START_TIMEOUT=4
    start_servers
    job -n 3 fileio create f write 1 0 3M close
    cluster cut 2
    eventually has_no_servers 2
    univistor recover --lost node2
    cluster mend 2
    run -1 on_node 2 univistor recover
    assert_contains "$output" "univistor recover --lost unknown"
    run on_node 2 univistor recover --lost unknown
    assert_equal "$(on_node 2 find "$TEST_SHM" -name '*.pool')" ''
    assert_on_disk f 1 0 3M
    univistor verify f
}

@test "a_file_that_had_one_copy_before_says_why_its_close_waits" {
    use_shape cluster
    unset UNIVISTOR_COPIES
    start_servers
    run -0 job -n 1 fileio create f write 1 0 1M close hint univistor_copies 2 update f write 1 1M 1M close
    assert_contains "$output" "has one copy, since an earlier open wrote it without asking for two"
    assert_on_disk f 1 0 2M
}
