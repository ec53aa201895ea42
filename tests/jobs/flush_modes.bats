# When a file reaches the disk, in each mode.

load ../fixture

assert_not_on_disk() {
    (($(stat -c %s "$1") == 0)) || fail "$1 has been flushed"
}

# bats test_tags=cluster,twin
@test "async_flushes_after_the_close_unasked" {
    start_servers
    job -n 3 fileio create f write 1 0 9M+13 close
    eventually assert_on_disk f 1 0 9M+13
    univistor wait f
    assert_equal "$(file_status f .dirty)" 0
    finish
}

@test "async_sync_call_does_not_wait_for_the_disk" {
    start_servers
    job -n 2 fileio create f write 1 0 1M sync write 1 1M 1M sync pause paused close &
    eventually test -e paused
    assert_not_on_disk f
    rm paused
    wait $!
    finish
}

# bats test_tags=cluster
@test "sync_mode_has_the_bytes_on_disk_when_sync_and_close_return" {
    export UNIVISTOR_FLUSH=sync
    pattern 1 0 3M+1 >synced
    pattern 1 0 5M >closed
    start_servers
    job -n 3 fileio create f write 1 0 3M+1 sync by 2 shell 'LD_PRELOAD= cmp f synced' \
        by all write 1 3M+1 2M-1 close by 1 shell 'LD_PRELOAD= cmp f closed'
    finish
}

# bats test_tags=cluster,tiers
@test "manual_mode_serves_another_job_while_the_disk_holds_nothing" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    job -n 2 fileio create f write 1 0 9M+1 close create g write 2 0 1M close
    job -n 3 fileio open f expect 1 0 9M+1 close
    assert_not_on_disk f
    assert_equal "$(file_status f .dirty)" $((9 * 2 ** 20 + 1))

    univistor flush f
    assert_on_disk f 1 0 9M+1
    assert_not_on_disk g
    finish
    assert_on_disk g 2 0 1M
}

# bats test_tags=cluster
@test "off_mode_flushes_for_a_posix_reader_and_removes_scratch_at_stop" {
    export UNIVISTOR_FLUSH=off
    start_servers
    job -n 3 fileio create scratch write 1 0 1M close create looked_at write 2 0 1M close \
        open scratch expect 1 0 1M close
    guarded cp looked_at copy
    assert_on_disk copy 2 0 1M
    assert_not_on_disk scratch
    finish
    [[ ! -e scratch ]]
}

@test "off_mode_never_removes_a_file_that_was_only_read" {
    export UNIVISTOR_FLUSH=off
    pattern 1 0 1M >input
    start_servers
    job -n 2 fileio open input expect 1 0 1M close update input expect 1 0 1M close
    assert_cache_read
    stop_servers
    assert_on_disk input 1 0 1M
}

@test "hint_picks_the_mode_of_one_file" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    job -n 2 fileio create later write 1 0 1M close hint univistor_flush sync create now write 2 0 1M close
    assert_not_on_disk later
    assert_on_disk now 2 0 1M
    finish
}

# Only the lower bound, which holds on a machine of any speed.
@test "rate_cap_stretches_the_flush" {
    export UNIVISTOR_FLUSH=manual UNIVISTOR_FLUSH_RATE=16M
    start_servers
    job -n 2 fileio create f write 1 0 32M close
    local start=${EPOCHREALTIME/[.,]/}
    univistor flush
    ((${EPOCHREALTIME/[.,]/} - start > 1000000))
    assert_on_disk f 1 0 32M
    finish
}

# bats test_tags=cluster
@test "overwrite_and_shrink_during_a_slow_flush_win" {
    export UNIVISTOR_FLUSH_RATE=16M
    start_servers
    job -n 3 fileio create f write 1 0 24M close update f write 2 1M 2M resize 9M write 3 12M 1M close \
        open f expect 1 0 1M expect 2 1M 2M expect 1 3M 6M expect 0 9M 3M expect 3 12M 1M close
    finish
    assert_on_disk f 1 0 1M 2 1M 2M 1 3M 6M 0 0 3M 3 12M 1M
}

# bats test_tags=cluster,tiers
@test "stop_right_after_a_close_flushes_first_and_leaves_nothing_behind" {
    export UNIVISTOR_FLUSH_RATE=32M
    start_servers
    job -n 3 fileio create f write 1 0 16M+4097 close
    finish
    assert_on_disk f 1 0 16M+4097
    for n in $(seq "$TEST_NODES"); do
        run -0 on_node "$n" find "$TEST_SHM" "$TEST_ROOT"/{ssd,bb,pfs} -mindepth 1
        assert_equal "$output" ""
    done
}

@test "flushed_file_is_read_again_from_memory" {
    start_servers
    job -n 2 fileio create f write 1 0 4M close
    univistor wait
    job -n 1 fileio open f expect 1 0 4M close
    assert_status '.read_bytes.local >= 4194304 - 65536 and .read_bytes.pfs == 0'
    finish
}
