# A disk that is slower than the job: checkpoints land, the risk is shown, and no wait outlasts the flush.
# tests/losses.bash has the random test.
# shellcheck disable=SC2016 # Some texts here are for an inner shell.

load ../crash

kept_files() {
    find "$TEST_ROOT"/{state,work} -path '*/.univistor-kept-*/*' "$@"
}

none_kept() {
    [[ -z $(kept_files) ]]
}

has_spare() {
    [[ $(kept_files ! -name '*.partial') ]]
}

lose_all_nodes() {
    local n
    kill_server
    for n in $(seq "$TEST_NODES"); do on_node "$n" find "$TEST_SHM" -mindepth 1 -delete; done
    run -1 univistor recover
}

# checkpoints COUNT: sets $steps to those of a program that writes 2 MiB and deletes its last file, five times a second.
checkpoints() {
    local n
    steps=(create c1 write 1 0 2M close)
    for ((n = 2; n <= $1; n++)); do steps+=(shell 'sleep 0.2' create "c$n" write "$n" 0 2M close unlink "c$((n - 1))"); done
}

# start_failing CALL ERRNO: on files named bad*, while the file "broken" exists.
start_failing() {
    touch broken
    TEST_FAULT_PROGRAM=univistor-server TEST_FAULT_CALL=$1 TEST_FAULT_ERRNO=$2 TEST_FAULT_PATH=/work/bad \
        TEST_FAULT_WHILE=$PWD/broken with_faults start_servers
}

# bats test_tags=cluster
@test "checkpoints_that_newer_ones_replace_are_skipped_and_the_run_warns" {
    checkpoints 12
    run -0 univistor run --flush-rate 2M -- mpirun -n 3 fileio "${steps[@]}" shell 'univistor status --json >../status'
    assert_contains "$output" "cannot keep up"
    jq -e '.totals | .skipped_files >= 3 and .late_files >= 3 and .lag_seconds > 0.4 and .peak_lag_seconds >= .lag_seconds
        and .flushed_bytes >= 2 * 1048576 and .flushed_bytes < 12 * 1048576' ../status
    assert_equal "$(jq .disk_keeps_up ../status)" false
    assert_equal "$(ls -A)" c12
    assert_on_disk c12 12 0 2M
    none_kept
}

@test "a_disk_that_keeps_up_draws_no_warning" {
    start_servers
    job -n 2 fileio create c1 write 1 0 1M close shell 'univistor wait' create c2 write 2 0 1M close unlink c1
    univistor wait
    assert_status '.disk_keeps_up and .totals.lag_seconds == 0 and .totals.peak_lag_seconds > 0 and .totals.skipped_files == 0'
    eventually none_kept
    finish
}

@test "the_status_gives_the_age_of_the_oldest_data_that_is_not_on_disk" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    job -n 2 fileio create old write 1 0 1M close shell 'sleep 1' create new write 2 0 1M close
    assert_status '.totals.lag_seconds > 1'
    univistor flush old
    assert_status '.totals | .lag_seconds > 0 and .peak_lag_seconds > 1'
    univistor flush new
    assert_status '.totals.lag_seconds == 0'
    finish
}

@test "a_program_that_never_rests_still_gets_checkpoints_to_the_disk" {
    local journal=$TEST_ROOT/local/journal writer step
    export UNIVISTOR_FLUSH_RATE=1M
    start_servers
    job -n 1 checkpointer write truncate "$journal" 100000000 0 262144 >/dev/null 2>&1 3>&- &
    writer=$!
    eventually assert_status '.totals.flushed_bytes > 4 * 262144'
    lose_all_nodes
    wait $writer || true
    step=$(checkpointer identify truncate f0.previous "$(wc -l <"$journal")" 262144)
    ((${step% *} > 1))
}

# bats test_tags=cluster
@test "max_lag_holds_a_close_back_until_old_data_is_on_disk" {
    export UNIVISTOR_FLUSH_RATE=4M UNIVISTOR_MAX_LAG=0.2
    start_servers
    job -n 3 fileio create a write 1 0 3M close shell 'sleep 0.25' create b write 2 0 1M close shell 'univistor verify a'
    assert_status '.totals.waited_seconds > 0'
    finish
}

@test "max_lag_makes_a_close_fail_with_the_flush_and_loses_nothing" {
    export UNIVISTOR_MAX_LAG=0.1
    start_failing pwrite 5
    run -1 job -n 2 fileio create bad write 1 0 1M close shell 'sleep 0.3' create good write 2 0 1M close
    assert_contains "$output" "more than UNIVISTOR_MAX_LAG allows: a flush has failed"
    rm broken
    finish
    assert_on_disk bad 1 0 1M
    assert_on_disk good 2 0 1M
}

# A real stall would also hold the program's own close of its descriptor.
@test "a_flush_that_moves_nothing_ends_the_waits_of_a_close_and_of_an_exit" {
    local leaver
    UNIVISTOR_FLUSH_RATE=10 start_servers
    UNIVISTOR_WAIT_AT_EXIT=on job -n 1 fileio create a write 1 0 3M close >left 2>&1 3>&- &
    leaver=$!
    UNIVISTOR_MAX_LAG=0 run -1 job -n 1 fileio create b write 2 0 1M close
    assert_contains "$output" "has taken nothing for 10 s"
    wait $leaver
    assert_contains "$(<left)" "has taken nothing for 10 s"
    kill_server
    univistor recover
    assert_on_disk a 1 0 3M
    assert_on_disk b 2 0 1M
}

# bats test_tags=cluster
@test "a_rewritten_file_keeps_its_inode_and_its_old_version_until_the_new_one_has_landed" {
    export UNIVISTOR_FLUSH_RATE=16M
    start_servers
    job -n 3 fileio create f write 1 0 5M close
    univistor wait
    inode=$(stat -c %i f)
    job -n 3 fileio update f resize 0 size 0 write 2 1M 1M expect 0 0 1M size 2M stat f 2M pause paused close 3>&- &
    eventually test -e paused
    assert_on_disk f 1 0 5M
    rm paused
    wait $!
    finish
    assert_on_disk f 0 0 1M 2 1M 1M
    assert_equal "$(stat -c %i f) $(ls -A)" "$inode f"
    none_kept
}

# bats test_tags=cluster
@test "the_old_version_of_a_truncated_file_comes_back_if_the_new_one_is_lost" {
    start_servers
    job -n 3 fileio create f write 1 0 5M close shell 'univistor wait' update f resize 0 write 2 0 1M pause paused 3>&- &
    eventually test -e paused
    assert_cache_wrote
    lose_all_nodes
    assert_on_disk f.previous 1 0 5M
    run -1 univistor verify --wait f
    assert_contains "$output" "some of its bytes are lost"
    none_kept
}

# bats test_tags=cluster
@test "recovery_cuts_the_disk_where_a_truncation_had_not_yet" {
    start_servers
    job -n 3 fileio create f write 1 0 5M close shell 'univistor wait' \
        update f resize 1M write 2 2M 1M close update f pause paused 3>&- &
    eventually test -e paused
    assert_cache_wrote
    kill_server
    univistor recover
    assert_on_disk f 1 0 1M 0 0 1M 2 2M 1M
}

# bats test_tags=cluster
@test "a_spare_of_a_partly_rewritten_file_has_its_other_bytes_too" {
    pattern 1 0 6M >f
    export UNIVISTOR_FLUSH_RATE=$((2048 / TEST_NODES))K
    start_servers
    job -n 3 fileio open f close update f write 2 512K 5M close
    eventually assert_status '.totals.flushed_bytes > 6 * 1048576'
    assert_cache_wrote
    lose_all_nodes
    assert_on_disk f.previous 1 0 512K 2 512K 5M 1 5M+512K 512K
}

@test "a_checkpoint_from_an_earlier_run_is_kept_if_the_program_has_restarted_from_it" {
    pattern 1 0 2M | tee restart >output
    start_servers
    job -n 2 fileio open restart expect 1 0 2M close update output resize 0 write 2 0 1M close \
        update restart resize 0 write 2 0 1M pause paused 3>&- &
    eventually test -e paused
    univistor wait output
    assert_status '.totals.flushed_bytes == 1048576'
    lose_all_nodes
    assert_equal "$(echo *)" "output paused restart restart.previous"
    assert_on_disk restart.previous 1 0 2M
}

@test "appending_to_a_large_file_sends_only_the_new_bytes_to_the_disk" {
    start_servers
    job -n 2 fileio create f write 1 0 8M close shell 'univistor wait' update f write 1 0 4K write 1 8M 1M close \
        shell 'univistor wait' update f write 1 0 4K write 1 9M 1M close
    univistor wait
    assert_status '.totals.flushed_bytes == 10 * 1048576 + 8192'
    finish
    assert_on_disk f 1 0 10M
}

@test "a_posix_reader_of_a_rewritten_file_does_not_wait_for_other_files" {
    export UNIVISTOR_FLUSH_RATE=1M
    pattern 2 0 4K >expected
    start_servers
    job -n 2 fileio create small write 1 0 4K close shell 'univistor wait' create large write 3 0 20M close \
        shell 'sleep 0.3' update small write 2 0 4K close shell 'cmp small expected'
    is_marked large
    assert_cache_wrote
    stop_servers --discard
}

@test "a_file_that_is_deleted_with_no_successor_is_not_flushed_after_the_program_has_ended" {
    run -0 univistor run --flush-rate 64K -- mpirun -n 2 fileio create f write 1 0 32M close shell 'sleep 0.3' delete f
    assert_contains "$output" "wrote 32.0 MiB"
    assert_equal "$(ls -A)" ""
    none_kept
}

@test "a_program_that_is_killed_while_it_rewrites_its_checkpoint_gets_the_last_one_back" {
    run ! univistor run -- mpirun -n 2 fileio create f write 1 0 2M close shell 'univistor wait' \
        update f write 2 0 1M shell 'kill -KILL $PPID'
    assert_contains "$output" "It is back, as $PWD/f.previous"
    assert_on_disk f 2 0 1M 1 1M 1M
    assert_on_disk f.previous 1 0 2M
    run -1 univistor verify f
    none_kept
}

@test "a_checkpoint_that_is_deleted_after_the_servers_have_died_comes_back" {
    export UNIVISTOR_FLUSH_RATE=1M
    pattern 1 0 1M >c1
    start_servers
    job -n 2 fileio create c2 write 2 0 8M close
    assert_cache_wrote
    kill_server
    guarded rm c1
    rm "$TEST_SHM"/*/*.pool
    run -1 univistor recover --lost '*'
    assert_on_disk c1.previous 1 0 1M
    echo text >later
    guarded rm later
    none_kept
}

@test "temporary_files_do_not_come_back_when_a_node_is_lost" {
    export UNIVISTOR_FLUSH_RATE=1M
    mkdir -m 1777 tmp
    echo text | tee tmp/junk "$TEST_SHM.junk" >companion
    start_servers
    job -n 2 fileio create f write 1 0 8M close unlink tmp/junk unlink "$TEST_SHM.junk" unlink companion
    assert_cache_wrote
    lose_all_nodes
    assert_equal "$(find . /dev/shm -name '*.previous' -newer "$TEST_ROOT/pfs")" ./companion.previous
}

@test "kept_files_go_when_the_disk_is_full" {
    start_failing pwrite 28
    job -n 2 fileio create old write 1 0 1M close shell 'univistor wait' create bad write 2 0 1M unlink old \
        shell "[ -n \"\$(find ../state -path '*/.univistor-kept-*/*')\" ]" close
    eventually none_kept
    rm broken
    finish
}

# bats test_tags=cluster
@test "the_jobs_own_shell_sees_the_true_file_after_env" {
    unset UNIVISTOR_WAIT_AT_EXIT
    export UNIVISTOR_FLUSH_RATE=1M
    start_servers
    run -0 on_node 1 bash -ec 'eval "$(univistor env)"; mpirun -n 3 fileio create out write 1 0 3M close </dev/null
        [ -s out ]; gzip <out >out.gz'
    assert_equal "$(grep -c 'waits until its files are on disk' <<<"$output")" 1
    assert_on_disk <(gunzip <out.gz) 1 0 3M
    finish
}

@test "a_program_ends_with_a_warning_if_its_flush_fails" {
    export UNIVISTOR_WAIT_AT_EXIT=on
    start_failing pwrite 122
    run -0 job -n 2 fileio create bad write 1 0 1M close create good write 2 0 1M close
    assert_contains "$output" "cannot flush $PWD/bad: Disk quota exceeded"
    assert_contains "$output" "ends before all its files are on disk"
    assert_on_disk good 2 0 1M
    rm broken
    finish
}

# bats test_tags=cluster
@test "synced_data_of_an_open_file_arrives_after_the_flush_interval" {
    export UNIVISTOR_FLUSH_INTERVAL=0.2
    start_servers
    job -n 3 fileio create f write 1 0 1M sync pause first write 1 1M 1M sync pause second close 3>&- &
    eventually assert_on_disk f 1 0 1M
    rm first
    eventually assert_on_disk f 1 0 2M
    run -1 univistor verify f
    eventually rm second
    wait $!
    finish
}

# bats test_tags=cluster
@test "on_flush_gets_each_arrived_file_once_and_its_name_as_text" {
    local name='a $(touch hacked); "b" -c'
    printf '#!/bin/sh\nsleep 0.2; univistor verify "$1" >/dev/null && echo "$# $1" >>%s/arrived\n' "$TEST_ROOT" >../hook
    chmod +x ../hook
    univistor run --on-flush ../hook -- mpirun -n 3 fileio create "$name" write 1 0 1M sync write 1 1M 1M close \
        shell 'univistor wait' update "$name" close create gone write 2 0 1M unlink gone close
    assert_equal "$(<../arrived)" "1 $PWD/$name"
    assert_equal "$(ls)" "$name"
}

@test "a_failure_of_on_flush_is_reported_and_the_file_is_on_disk" {
    run -1 univistor run --on-flush false -- mpirun -n 2 fileio create f write 1 0 1M close
    assert_contains "$output" "has failed for $PWD/f with exit status 1"
    [[ $output != *recover* ]]
    run -1 univistor run --on-flush 'gzip -k' -- mpirun -n 2 fileio create g write 2 0 1M close
    assert_contains "$output" "names one program, without arguments"
    assert_on_disk f 1 0 1M
    assert_on_disk g 2 0 1M
    assert_nothing_left
}

# bats test_tags=cluster
@test "a_file_whose_writer_was_killed_fails_verify_and_opens_until_it_is_written_anew" {
    start_servers
    run ! job -n 3 fileio create f write 1 0 1M create g write 1 0 1M by 1 shell 'kill -KILL $PPID'
    univistor wait
    run -1 univistor verify f
    assert_contains "$output" "never closed"
    job -n 3 fileio open f expect 1 0 1M close
    guarded cmp f <(pattern 1 0 1M)
    run -1 univistor verify f
    job -n 3 fileio create f write 2 0 1M close
    run -1 univistor verify g
    guarded cp f g
    finish
    univistor verify f g
}

@test "a_normal_end_counts_as_a_close_and_an_abort_does_not" {
    run -0 univistor run -- mpirun -n 2 fileio create finalized write 1 0 1M
    [[ $output != *"never closed"* ]]
    run univistor run -- mpirun -n 1 fileio create exited write 1 0 1M return 0
    [[ $output != *"never closed"* ]]
    univistor verify finalized exited
    run ! univistor run -- mpirun -n 1 fileio create failed write 1 0 1M return 3
    run -1 univistor verify failed
    assert_on_disk exited 1 0 1M
}

# bats test_tags=cluster
@test "a_writer_that_changes_nothing_neither_flaws_a_file_nor_mends_one" {
    local mode
    for mode in async manual; do
        export UNIVISTOR_FLUSH=$mode
        start_servers
        job -n 3 fileio create whole.$mode write 1 0 1M close
        run ! job -n 3 fileio create cut.$mode write 1 0 1M shell 'kill -KILL $PPID'
        [[ $mode == manual ]] || univistor wait
        run ! job -n 3 fileio update whole.$mode expect 1 0 1M create new.$mode shell 'kill -KILL $PPID'
        job -n 3 fileio update cut.$mode expect 1 0 1M close
        finish
        univistor verify whole.$mode
        run -1 univistor verify cut.$mode
        run -1 univistor verify new.$mode
    done
}

@test "on_flush_gets_an_empty_file_and_may_fail_for_one_that_the_job_has_deleted" {
    printf '#!/bin/sh\necho "$1" >>../arrived; [ ! -s "$1" ] || { rm "$1"; exit 1; }\n' >../hook
    chmod +x ../hook
    univistor run --on-flush ../hook -- mpirun -n 2 fileio create empty close create f write 1 0 1M close
    assert_equal "$(sort ../arrived | xargs)" "$PWD/empty $PWD/f"
}

@test "a_program_that_exits_with_an_error_waits_for_the_files_that_it_has_closed" {
    UNIVISTOR_FLUSH_RATE=4M start_servers
    UNIVISTOR_WAIT_AT_EXIT=on run ! job -n 2 fileio create f write 1 0 5M close create g write 2 0 1K return 3
    assert_on_disk f 1 0 5M
    finish
    run -1 univistor verify g
}

@test "a_killed_job_is_told_once_for_each_file_that_it_was_never_closed" {
    run ! univistor run -- mpirun -n 2 fileio create f write 1 0 1M update f update f shell 'kill -KILL $PPID'
    assert_equal "$(grep -c 'never closed' <<<"$output")" 1
}

@test "a_killed_pnetcdf_job_is_told_once_that_its_file_was_never_closed" {
    start_servers
    use_libraries
    run ! job -n 2 pnetcdf_io killed f.nc
    run -0 stop_servers
    assert_equal "$(cat "$TEST_ROOT"/state/logs/* | grep -c 'f.nc was never closed')" 1
}

# bats test_tags=cluster
@test "a_file_that_is_moved_to_another_file_system_without_the_guard_is_saved" {
    run -1 univistor run --flush manual -- mpirun -n 3 fileio create f write 1 0 5M close \
        shell "LD_PRELOAD= mv f $TEST_SHM/moved"
    assert_contains "$output" "$PWD/f was deleted, or moved to another file system"
    assert_on_disk f.univistor-* 1 0 5M
}

@test "the_same_holds_in_the_middle_of_its_flush" {
    export UNIVISTOR_FLUSH_RATE=4M
    start_servers
    job -n 2 fileio create f write 1 0 5M close
    eventually test -s f
    mv f "$TEST_SHM/moved"
    run -1 stop_servers
    assert_contains "$output" "A moved copy is not whole"
    assert_on_disk f.univistor-* 1 0 5M
}
