# File systems that the nodes see differently, that stall, and that fail with any code.

load ../crash

# The codes that a program might be tempted to give a meaning of its own.
declare -gA error_text=(
    [116]='Stale file handle' [125]='Operation canceled' [11]='Resource temporarily unavailable' [74]='Bad message'
    [71]='Protocol error' [2]='No such file or directory' [16]='Device or resource busy' [95]='Operation not supported'
)
codes=(116 125 11 74 71 2 16 95)

# assert_whole PATH SEED OFFSET LENGTH...
assert_whole() {
    assert_on_disk "$@" || return
    ! is_marked "$1" || fail "$1 is still marked"
}

# files_in FOLDER...: and any that recovery has saved in the state folder.
files_in() {
    find "$@" "$UNIVISTOR_STATE_DIR" -type f ! -name "*.log" | sort
}

assert_logs_kept() {
    local n
    for n; do
        assert_equal "$(on_node "$n" find "$TEST_SHM" \( -name '*.pool' -o -name '*.catalog' \) | wc -l)" 2 ||
            fail "node $n has lost its logs" || return
    done
}

# break_call PROGRAM CALL: that call fails on files named badN, with the errno N, until `mend`.
break_call() {
    export TEST_FAULT_PROGRAM=$1 TEST_FAULT_CALL=$2 TEST_FAULT_PATH=/bad TEST_FAULT_WHILE=$TEST_ROOT/broken
    touch "$TEST_FAULT_WHILE"
}

mend() {
    rm "$TEST_FAULT_WHILE"
}

# A folder moves on a shared file system

# cache_a_file_in_a_folder STEP...: tmp/x/f, with a share on each node. The job then takes those steps.
cache_a_file_in_a_folder() {
    use_shape gluster
    export UNIVISTOR_FLUSH=manual
    mkdir -p tmp/x out
    start_servers
    job -n 3 fileio create tmp/x/f write 1 0 24M close "$@"
    assert_cache_wrote $((24 << 20))
}

# recovers_whole_at PATH
recovers_whole_at() {
    run -0 univistor recover
    assert_whole "$1" 1 0 24M
    assert_equal "$output" "finished $PWD/$1 (24.0 MiB)"
    assert_equal "$(files_in .)" "./$1"
    assert_nothing_left
}

# moved_under_the_guard_by RANK
moved_under_the_guard_by() {
    cache_a_file_in_a_folder by "$1" shell 'mv tmp/x out/x'
    kill_server
    recovers_whole_at out/x/f
}

@test "a_file_whose_folder_node_1_moved_is_recovered_whole" {
    moved_under_the_guard_by 0
}

@test "a_file_whose_folder_node_2_moved_is_recovered_whole" {
    moved_under_the_guard_by 1
}

@test "a_file_whose_folder_node_3_moved_is_recovered_whole" {
    moved_under_the_guard_by 2
}

# move_after_the_kill TO: node 2 moves the folder, and the others have its old name freshly in their caches.
move_after_the_kill() {
    cache_a_file_in_a_folder
    kill_server
    sleep 1 # So that the look-ups below renew the caches.
    on_node 1 test -e tmp/x/f
    on_node 3 test -e tmp/x/f
    on_node 2 mv tmp/x "$1"
}

@test "a_file_whose_folder_was_renamed_after_the_kill_is_recovered_whole" {
    move_after_the_kill tmp/y
    run -0 univistor recover
    assert_whole tmp/y/f 1 0 24M
    # A node that still has the old name may report that one.
    [[ $output == "finished $PWD/tmp/"[xy]"/f (24.0 MiB)" ]] || fail "$output"
    assert_equal "$(files_in .)" ./tmp/y/f
    assert_nothing_left
}

# Whether recovery can still find it depends on the nodes' caches. Either way, all nodes must do the same.
@test "a_file_whose_folder_was_moved_away_after_the_kill_is_whole_in_one_place" {
    local saved
    move_after_the_kill out/x
    run -0 univistor recover
    saved=$(find "$PWD" "$UNIVISTOR_STATE_DIR" -type f -name 'f.*')
    if [[ $saved ]]; then
        assert_on_disk "$saved" 1 0 24M
        assert_equal "$output" "$PWD/tmp/x/f is no longer there. What the cache held of it is in $saved."
        is_marked out/x/f
    else
        assert_whole out/x/f 1 0 24M
        [[ $output == "finished $PWD/"*"/x/f (24.0 MiB)" ]] || fail "$output"
    fi
    assert_nothing_left
}

# A file on one node's own disk

# On node 2, $own is a disk that no other node has. The test's shell sees it as $disk.
give_node_2_a_disk() {
    use_shape cluster
    export UNIVISTOR_FLUSH=manual
    own=$TEST_ROOT/local disk=$TEST_ROOT/node2/disk
    mkdir -p "$disk/folder"
    on_node 2 mount --bind "$disk" "$own"
    # The others have the first file's folder, and not the second's.
    writer=(-hosts node2 -n 1 fileio create "$own/bad5" write 1 0 3M+1 close create "$own/folder/f" write 2 0 1M close)
}

crash_with_files_on_node_2() {
    give_node_2_a_disk
    start_servers
    job "${writer[@]}"
    assert_cache_wrote $((4 << 20))
    kill_server
}

assert_finished_on_node_2() {
    assert_whole "$disk/bad5" 1 0 3M+1
    assert_whole "$disk/folder/f" 2 0 1M
    assert_contains "$output" "finished $own/bad5 (3.0 MiB)"
    assert_equal "$(files_in "$disk" "$own")" "$disk/bad5"$'\n'"$disk/folder/f"
    assert_nothing_left
}

@test "run_recovers_a_file_on_the_own_disk_of_another_node" {
    give_node_2_a_disk
    # shellcheck disable=SC2016 # For the inner shell.
    run -0 univistor run -- bash -ec 'mpirun "$@"; univistor status --json >status
        kill -KILL "$(jq ".servers[0].pid" status)"' job "${writer[@]}" </dev/null
    assert_equal "$(jq '.totals.written_bytes | add' status)" $(((4 << 20) + 1))
    assert_finished_on_node_2
    assert_contains "$output" "finished $own/folder/f (1.0 MiB)"
}

@test "recover_finishes_a_file_on_the_own_disk_of_another_node" {
    crash_with_files_on_node_2
    run -0 on_node 3 univistor recover
    assert_finished_on_node_2
    assert_contains "$output" "finished $own/folder/f (1.0 MiB)"
}

@test "logs_stay_until_a_file_on_the_own_disk_of_another_node_is_finished" {
    crash_with_files_on_node_2
    UNIVISTOR_LAUNCHER='mpirun -n 1' run -1 univistor recover
    assert_contains "$output" "cannot be finished without node2"
    assert_logs_kept 2

    break_call univistor fsync
    with_faults run -1 univistor recover
    assert_contains "$output" "$own/bad5: Input/output error"
    is_marked "$disk/bad5"
    assert_logs_kept 2

    run -0 univistor recover
    assert_finished_on_node_2
}

# A shared file system stalls

# cache_files SMALL LARGE: that many files of 100 KiB and of 18 MiB, on the shared file system.
cache_files() {
    local n steps=()
    use_shape gluster
    export UNIVISTOR_DRAM_SIZE=128M UNIVISTOR_FLUSH=manual
    sizes=()
    for ((n = 1; n <= $1 + $2; n++)); do
        sizes[n]=$((n <= $2 ? 18 << 20 : 100 << 10))
        steps+=(create "f$n" write "$n" 0 "${sizes[n]}" close)
    done
    for n in 1 2 3; do pattern "$n" 0 1M >"$TEST_ROOT/local/plain$n"; done
    start_servers
    job -n 3 fileio "${steps[@]}"
    assert_cache_wrote "$(IFS=+ && echo $((${sizes[*]})))"
}

# A `univistor flush` waits for the stalled files, and nothing else does. The stall lasts until all else has
# returned, so a call that depends on it runs into its time limit.
others_go_on() {
    local n waiter
    stall_shared
    TEST_TIMEOUT=$((2 * TEST_TIMEOUT)) univistor flush >waiter.log 2>&1 3>&- &
    waiter=$!
    eventually shared_is_awaited

    job -n 3 fileio create elsewhere write 99 0 48M close open elsewhere expect 99 0 48M close ||
        fail "the job ended with $?"
    univistor flush elsewhere
    assert_whole elsewhere 99 0 48M
    for n in 1 2 3; do
        guarded_on "$n" rm "plain$n"
        [[ ! -e plain$n ]]
        on_node "$n" univistor status >/dev/null
    done
    assert_status ".totals.dirty_files > 0 and (.totals.written_bytes | add) >= $((48 << 20))"
    assert_cache_read $((3 * 48 << 20))
    ! none_lives $waiter || fail "the flush did not wait for the stalled files: $(<waiter.log)"

    resume_shared
    wait $waiter || fail "the flush ended with $?: $(<waiter.log)"
    for n in "${!sizes[@]}"; do assert_whole "$TEST_ROOT/work/f$n" "$n" 0 "${sizes[n]}"; done
    stop_servers
    assert_equal "$(ls -A)" $'elsewhere\nwaiter.log'
    assert_nothing_left
}

@test "a_stall_with_a_flush_due_delays_no_other_file" {
    cache_files 0 1
    others_go_on
}

@test "a_stall_with_many_flushes_due_delays_no_other_file" {
    cache_files 56 4
    others_go_on
}

@test "a_stall_in_the_middle_of_flushes_delays_no_other_file" {
    # At this rate they are far from done when the stall begins.
    UNIVISTOR_FLUSH_RATE=8M cache_files 0 6
    (cd / && TEST_TIMEOUT=$((2 * TEST_TIMEOUT)) univistor flush) 3>&- &
    local flusher=$!
    eventually test -s f1
    others_go_on
    wait $flusher
}

# A call fails, with any code

# Writes 3 MiB to badN for each code N.
write_a_file_for_each_code() {
    local code steps=()
    for code in "${codes[@]}"; do steps+=(create "bad$code" write "$code" 0 3M close); done
    job -n 3 fileio "${steps[@]}" create good write 1 0 1M close
    assert_cache_wrote $((${#codes[@]} * 3 << 20))
}

# flush_outlasts_any_code CALL
flush_outlasts_any_code() {
    local code command
    break_call univistor-server "$1"
    with_faults start_servers
    write_a_file_for_each_code
    univistor wait good
    assert_whole good 1 0 1M
    for code in "${codes[@]}"; do
        for command in wait flush; do
            run -1 univistor $command "bad$code"
            assert_contains "$output" "cannot flush $PWD/bad$code: ${error_text[$code]}"
            assert_contains "$output" "3.0 MiB are safe in the cache"
        done
        is_marked "bad$code"
    done
    assert_status ".totals.dirty_files == ${#codes[@]}"
    mend
    eventually assert_status '.totals.dirty_files == 0'
    for code in "${codes[@]}"; do eventually assert_whole "bad$code" "$code" 0 3M; done
    stop_servers
    assert_equal "$(find . -type f | wc -l)" $((${#codes[@]} + 1))
    assert_nothing_left
}

# bats test_tags=cluster
@test "a_flush_whose_write_fails_with_any_code_is_reported_and_tried_again" {
    flush_outlasts_any_code pwrite
}

@test "a_flush_whose_sync_fails_with_any_code_is_reported_and_tried_again" {
    flush_outlasts_any_code fsync
}

# run_outlasts_any_code CALL: one code at a time, so that no other failure can account for an exit status.
run_outlasts_any_code() {
    local code command
    for code in "${codes[@]}"; do
        break_call univistor-server "$1"
        # shellcheck disable=SC2016 # For the inner shell.
        with_faults run -1 univistor run -- bash -c 'mpirun -n 1 fileio create "bad$0" write "$0" 0 3M close || exit 2
            for command in wait flush; do univistor $command 2>$command.log; echo "status $?" >>$command.log; done' \
            "$code" </dev/null
        assert_contains "$output" "cannot flush $PWD/bad$code: ${error_text[$code]}"
        assert_contains "$output" "\`univistor recover\` flushes what they held"
        for command in wait flush; do
            assert_contains "$(<$command.log)" "cannot flush $PWD/bad$code: ${error_text[$code]}"
            assert_equal "$(tail -n 1 $command.log)" "status 1"
        done

        break_call univistor "$1"
        with_faults run -1 univistor recover
        assert_contains "$output" "cannot finish $PWD/bad$code: ${error_text[$code]}"
        is_marked "bad$code"
        assert_logs_kept 1

        run -0 univistor recover
        assert_equal "$output" "finished $PWD/bad$code (3.0 MiB)"
        assert_whole "bad$code" "$code" 0 3M
        assert_nothing_left
    done
}

@test "run_and_recover_fail_and_keep_the_data_when_a_write_fails_with_any_code" {
    run_outlasts_any_code pwrite
}

@test "run_and_recover_fail_and_keep_the_data_when_a_sync_fails_with_any_code" {
    run_outlasts_any_code fsync
}

@test "a_recovery_on_three_nodes_that_fails_with_any_code_is_finished_by_the_next" {
    local call code
    use_shape cluster
    UNIVISTOR_FLUSH=manual start_servers
    write_a_file_for_each_code
    kill_server
    for call in pwrite fsync; do
        break_call univistor $call
        with_faults run -1 univistor recover
        for code in "${codes[@]}"; do
            assert_contains "$output" "cannot finish $PWD/bad$code: ${error_text[$code]}"
            is_marked "bad$code"
        done
        assert_logs_kept 1 2 3
    done
    run -0 univistor recover
    for code in "${codes[@]}"; do
        assert_contains "$output" "finished $PWD/bad$code (3.0 MiB)"
        assert_whole "bad$code" "$code" 0 3M
    done
    assert_whole good 1 0 1M
    assert_nothing_left
}
