# Programs that claim one file: which starts first, lockstep, and what goes wrong.

load ../workflow

# bats test_tags=cluster
@test "a_consumer_that_starts_first_waits_for_the_file_and_then_for_the_close" {
    start_servers
    launch consumer -n 3 fileio open out/f size 3M expect 1 0 3M close
    waiting out/f file
    mkdir out
    launch producer -n 2 fileio create out/f write 1 0 1M pause half write 1 0 3M close
    paused half
    waiting out/f writer
    assert_equal "$(file_status out/f .state)" WRITING
    assert_contains "$(univistor status)" "waits to read"
    eventually grep -q "^WRITING.*/out/f.write:fileio.*read:fileio" "$UNIVISTOR_STATE_DIR/$UNIVISTOR_INSTANCE.workflow"
    rm half
    succeeds producer consumer
    said consumer "fileio waits to read $PWD/out/f, which does not exist yet"
    assert_equal "$(file_status out/f .state)" READ_DONE
    served_from_cache 3000000
    flush_files
    eventually grep -q "^FLUSH_DONE" "$UNIVISTOR_STATE_DIR/$UNIVISTOR_INSTANCE.workflow"
    stop_servers
    [[ ! -e $UNIVISTOR_STATE_DIR/$UNIVISTOR_INSTANCE.workflow ]]
}

# bats test_tags=cluster
@test "a_producer_that_starts_first_holds_off_two_consumers_who_hold_off_the_next_writer" {
    start_servers
    ln -s f link
    launch producer -n 3 fileio create f pause empty write 1 0 3M close
    paused empty
    launch one -n 2 fileio open link pause one expect 1 0 3M close
    launch two -n 1 fileio open "../work/./f" pause two expect 1 0 3M close
    waiting f writer 2
    rm empty
    paused one
    paused two
    launch next -n 1 fileio update f write 2 0 3M close
    waiting f reader
    rm one two
    succeeds producer one two next
    served_from_cache 3000000
}

# bats test_tags=cluster
@test "a_chain_of_three_programs_runs_when_started_backwards" {
    start_servers
    launch last -n 1 fileio open b1 expect 3 0 1M close open b2 expect 4 0 1M close
    launch middle -n 3 fileio open a1 expect 1 0 1M close create b1 write 3 0 1M close \
        open a2 expect 2 0 1M close create b2 write 4 0 1M close
    waiting b1 file
    waiting a1 file
    job -n 2 fileio create a1 write 1 0 1M close create a2 write 2 0 1M close
    succeeds middle last
    served_from_cache 4000000
}

@test "no_rank_of_a_waiting_job_uses_the_processor" {
    start_servers
    launch consumer -n 3 "$(command -v fileio)" open "$PWD/f" close
    eventually said consumer waits
    # A rank that polls is never asleep.
    for pid in $(LD_PRELOAD='' pgrep -f "^$(command -v fileio) open $PWD/f"); do
        eventually grep -q '^State:.S' "/proc/$pid/status"
        pids+=("$pid")
    done
    assert_equal "${#pids[@]}" 3
    job -n 1 fileio create f close
    succeeds consumer
}

# bats test_tags=cluster
@test "a_file_renamed_into_place_is_read_only_after_its_close" {
    start_servers
    launch consumer -n 2 fileio open a expect 1 0 1M close open b expect 2 0 2M close
    waiting a file
    launch producer -n 2 fileio create a.tmp write 1 0 1M close rename a.tmp a \
        create b.tmp write 2 0 1M rename b.tmp b pause half write 2 0 2M close
    paused half
    waiting b writer
    rm half
    succeeds producer consumer
    served_from_cache 3000000
}

@test "a_file_made_without_mpi_io_ends_the_wait" {
    start_servers
    launch consumer -n 2 fileio open f size 6 close
    waiting f file
    echo hello >new
    mv new f
    succeeds consumer
}

@test "only_read_only_opens_of_files_in_the_pattern_wait_for_them_to_exist" {
    export UNIVISTOR_WORKFLOW_FILES='step*'
    start_servers
    job -n 2 fileio missing step1
    run ! job -n 2 fileio open restart
    assert_contains "$output" "does not exist"
    [[ $output != *waits* ]]
}

@test "a_program_never_waits_for_itself" {
    export UNIVISTOR_WORKFLOW_READERS=1
    start_servers
    job -n 2 fileio create f write 1 0 1M close open f close open f expect 1 0 1M close
    job -n 2 fileio open f expect 1 0 1M unlink f close
}

# bats test_tags=cluster
@test "in_lockstep_two_consumers_get_every_version_however_it_is_replaced" {
    export UNIVISTOR_WORKFLOW_READERS=2
    start_servers
    launch producer -n 2 fileio create f write 1 0 1M close update f close update f write 2 0 1M close \
        create f.tmp write 3 0 1M close rename f.tmp f create f.tmp write 4 0 1M close rename f.tmp f \
        delete f create f write 5 0 1M close unlink f create f write 6 0 1M close
    waiting f lockstep
    for version in 1 2 3 4 5 6; do steps+=(open f expect "$version" 0 1M close); done
    launch one -n 1 fileio "${steps[@]}"
    waiting f next_version
    launch two -n 3 fileio "${steps[@]}"
    succeeds producer one two
}

# bats test_tags=cluster
@test "a_killed_producer_gives_readers_an_error_until_the_file_is_written_again" {
    start_servers
    launch producer -n 2 fileio create f write 1 0 1M pause half
    paused half
    launch consumer -n 2 fileio open f
    waiting f writer
    kill_rank f holders
    fails consumer "$PWD/f is incomplete"
    was_killed producer
    guarded mv f g
    run -1 job -n 1 fileio open g
    assert_contains "$output" "$PWD/g is incomplete"
    ENABLE_WORKFLOW=off job -n 1 fileio open g expect 1 0 1M close
    job -n 1 fileio create g write 2 0 2M close
    job -n 2 fileio open g expect 2 0 2M close
}

# bats test_tags=cluster
@test "killed_consumers_free_their_locks_and_their_places_in_the_queue" {
    start_servers
    job -n 1 fileio create f write 1 0 1M close
    launch holder -n 2 fileio open f pause reading
    paused reading
    launch doomed -n 2 fileio update f
    waiting f reader
    kill_rank f waiters
    was_killed doomed
    job -n 1 fileio open f expect 1 0 1M close
    launch producer -n 1 fileio update f write 2 0 1M close
    waiting f reader
    kill_rank f holders
    succeeds producer
    was_killed holder
}

# bats test_tags=cluster
@test "kills_at_random_moments_free_the_locks_and_show_no_reader_half_a_file" {
    start_servers
    for seed in 1 2 3 4; do kill_round $seed; done
    served_from_cache 3000000
}

# bats test_tags=cluster
@test "programs_that_wait_for_each_others_locks_fail_naming_both_files" {
    start_servers
    launch one -n 2 fileio create left pause one open right
    launch two -n 1 fileio create right pause two open left
    paused one
    paused two
    rm one two
    fails one deadlock "$PWD/left" "$PWD/right"
    fails two deadlock "$PWD/left" "$PWD/right"
}

@test "programs_that_wait_for_each_others_output_time_out_naming_both_files" {
    start_servers
    launch one -n 1 fileio open left
    waiting left file
    UNIVISTOR_WORKFLOW_TIMEOUT=0.2 launch two -n 2 fileio open right
    fails two "timed out" "$PWD/left" "$PWD/right"
}

@test "a_dead_server_ends_the_wait_on_every_rank" {
    start_servers
    launch consumer -n 3 fileio open f
    waiting f file
    kill -KILL "$(server_pids | head -n 1)"
    fails consumer "univistor recover"
}

@test "with_the_variable_off_no_open_waits_and_there_is_no_state_file" {
    unset ENABLE_WORKFLOW
    start_servers
    run ! job -n 2 fileio open f
    assert_contains "$output" "does not exist"
    launch producer -n 1 fileio create f write 1 0 1M pause half close
    paused half
    job -n 2 fileio open f expect 1 0 1M close
    assert_status '.locks == []'
    rm half
    succeeds producer
    [[ ! -e $UNIVISTOR_STATE_DIR/$UNIVISTOR_INSTANCE.workflow ]]
}
