# Flushes that fail, and servers that are told to end.

load ../crash

# start_failing CALL ERRNO: on files named bad*, while the file "broken" exists.
start_failing() {
    touch broken
    TEST_FAULT_PROGRAM=univistor-server TEST_FAULT_CALL=$1 TEST_FAULT_ERRNO=$2 TEST_FAULT_PATH=/work/bad \
        TEST_FAULT_WHILE=$PWD/broken with_faults start_servers
}

# fails_then_finishes CALL ERRNO TEXT
fails_then_finishes() {
    start_failing "$1" "$2"
    job -n 3 fileio create bad write 1 0 6M close create good write 2 0 1M close
    run -1 univistor wait
    assert_contains "$output" "cannot flush $PWD/bad: $3"
    assert_contains "$output" "6.0 MiB are safe in the cache"
    assert_on_disk good 2 0 1M
    is_marked bad
    (($(stat -c %s bad) < 6 * 2 ** 20))
    run -1 univistor stop
    assert_contains "$output" "cannot flush $PWD/bad: $3"
    assert_contains "$(file_status bad .error)" "$3"
    job -n 1 fileio open bad expect 1 0 6M close
    rm broken
    univistor flush
    assert_on_disk bad 1 0 6M
    finish
}

# bats test_tags=cluster
@test "a_full_disk_keeps_the_data_until_a_later_flush" {
    fails_then_finishes pwrite 28 "No space left on device"
}

@test "a_quota_keeps_the_data_until_a_later_flush" {
    fails_then_finishes pwrite 122 "Disk quota exceeded"
}

# bats test_tags=cluster
@test "a_failed_fsync_keeps_the_data_until_a_later_flush" {
    fails_then_finishes fsync 5 "Input/output error"
}

@test "a_failure_that_passes_is_retried_unasked" {
    start_failing pwrite 5
    job -n 1 fileio create bad write 1 0 1M close
    eventually test -s "$TEST_ROOT/faults"
    eventually assert_status '.files[0].error'
    rm broken
    eventually assert_on_disk bad 1 0 1M
    finish
}

@test "in_sync_mode_the_close_fails_with_the_flush" {
    export UNIVISTOR_FLUSH=sync
    start_failing pwrite 28
    run -1 job -n 2 fileio create bad write 1 0 1M close
    assert_contains "$output" "No space left"
}

@test "run_fails_if_a_flush_does_and_leaves_the_data_to_recover" {
    touch broken
    export TEST_FAULT_PROGRAM=univistor-server TEST_FAULT_CALL=pwrite TEST_FAULT_PATH=/work/bad TEST_FAULT_WHILE=$PWD/broken
    with_faults run -1 univistor run -- mpirun -n 2 fileio create bad write 1 0 1M close </dev/null
    assert_contains "$output" "univistor recover"
    univistor recover
    assert_on_disk bad 1 0 1M
}

@test "the_stop_fails_if_a_file_went_beside_its_path" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    job -n 1 fileio create f write 1 0 1M close
    echo theirs >f
    run -1 stop_servers
    assert_contains "$output" "something else changed $PWD/f"
    assert_on_disk f.univistor-* 1 0 1M
    assert_nothing_left
}

# bats test_tags=cluster
@test "discard_drops_dirty_bytes_and_never_lets_a_torn_file_pass" {
    pattern 1 0 1M | tee intact >bad.old
    start_failing fsync 5
    job -n 2 fileio create bad.new write 2 0 1M close update bad.old resize 1K close \
        hint univistor_flush manual update intact write 3 0 1K close
    run -1 univistor wait
    assert_contains "$output" "Input/output error"
    stop_servers --discard
    assert_on_disk intact 1 0 1M
    univistor verify intact
    [[ ! -s bad.new ]]
    is_marked bad.old
    assert_nothing_left
}

# bats test_tags=cluster
@test "a_file_whose_folder_vanished_is_made_again_when_the_folder_is" {
    export UNIVISTOR_FLUSH=manual
    mkdir out
    pattern 1 0 1M >out/f
    start_servers
    job -n 3 fileio update out/f write 2 1M 6M close create deleted write 3 0 1M close
    rm -r out deleted
    run -1 univistor flush
    assert_contains "$output" "$PWD/out/f: its folder has vanished"
    mkdir out
    univistor flush
    assert_on_disk out/f 1 0 1M 2 1M 6M
    finish
    assert_equal "$(find . -type f)" ./out/f
}

# bats test_tags=cluster
@test "sigterm_and_sigint_flush_closed_and_open_files_first" {
    local pids signal
    export UNIVISTOR_FLUSH=manual
    for signal in TERM INT; do
        start_servers
        mapfile -t pids < <(server_pids)
        job -n 3 fileio create closed.$signal write 1 0 5M close create open.$signal write 2 0 1M pause paused \
            write 2 1M 1M 3>&- &
        eventually test -e paused
        kill -$signal "${pids[@]}"
        eventually none_lives "${pids[@]}"
        rm paused
        assert_job_fails $!
        assert_on_disk closed.$signal 1 0 5M
        assert_on_disk open.$signal 2 0 1M
        univistor verify closed.$signal
        assert_never_closed open.$signal
        assert_nothing_left
    done
}

@test "a_flush_of_all_takes_closed_files_first_and_the_oldest_first" {
    local steps=() n
    export UNIVISTOR_FLUSH=manual UNIVISTOR_FLUSH_RATE=64M
    for n in 1 2 3 4 5; do steps+=(create "f$n" write "$n" 0 8M close); done
    start_servers
    job -n 1 fileio create open write 9 0 8M pause paused close 3>&- &
    eventually test -e paused
    job -n 1 fileio "${steps[@]}"
    univistor flush
    # Two large files are written at a time.
    [[ -s f1 && -s f2 ]]
    order=$(stat -c '%.9Z %n' f? open | sort -s -k1,1 | cut -d' ' -f2 | xargs)
    [[ $order == *f1*f5* && $order == *f2*open* ]]
    rm paused
    wait $!
}
