# When the cache is full, a writer waits for the flush where one is due, and otherwise goes on in the last log.

load ../fixture

setup() {
    fixture_setup
    export UNIVISTOR_FLUSH=async UNIVISTOR_DRAM_SIZE=16M
}

# assert_written_once MIB: all that was written is on disk, and went there once.
assert_written_once() {
    flush_files
    assert_status ".totals | .written_bytes.pfs == 0 and (.written_bytes | add) == $(($1 << 20))"
    assert_status ".totals.flushed_bytes == $(($1 << 20))"
}

assert_spilled() {
    assert_status '.totals.written_bytes.pfs > 0'
}

# Leaves a job in the background whose writer waits for a flush that takes minutes.
start_waiting_writer() {
    UNIVISTOR_FLUSH_RATE=64K start_servers
    # shellcheck disable=SC2016 # For the inner shell.
    job -n 1 fileio create f shell 'echo $PPID >pid' write 1 0 40M close >job.log 2>&1 3>&- &
    writer=$!
    eventually assert_status '.totals | .written_bytes.dram > 15 * 1048576 and .flushed_bytes > 0'
}

# bats test_tags=cluster
@test "closed_files_of_ten_times_the_cache_reach_the_disk_once" {
    local n steps=()
    for n in $(seq 20); do steps+=(create "f$n" write "$n" 0 8M close); done
    UNIVISTOR_DRAM_SIZE=$((TEST_NODES == 1 ? 16 : 6))M UNIVISTOR_FLUSH_RATE=100M start_servers
    job -n 3 fileio "${steps[@]}"
    assert_written_once 160
    for n in $(seq 20); do assert_on_disk "f$n" "$n" 0 8M; done
}

# bats test_tags=cluster
@test "open_file_of_ten_times_the_cache_reaches_the_disk_once" {
    UNIVISTOR_DRAM_SIZE=$((TEST_NODES == 1 ? 18 : 6))M UNIVISTOR_FLUSH_RATE=100M start_servers
    job -n 3 fileio create f write 1 0 180M expect-share 1 0 180M close
    assert_written_once 180
    assert_on_disk f 1 0 180M
}

@test "open_file_in_sync_mode_reaches_the_disk_once" {
    UNIVISTOR_FLUSH=sync start_servers
    UNIVISTOR_FLUSH=sync job -n 2 fileio create f interleave 1 0 64M close
    assert_written_once 64
    assert_on_disk f 1 0 64M
}

@test "thousands_of_small_files_reach_the_disk_once" {
    mkdir small
    UNIVISTOR_DRAM_SIZE=4M start_servers
    COUNT=2048 job -n 1 cases many-small small
    assert_written_once 8
    cmp <(cat small/*) <(pattern 1 0 8M)
}

# bats test_tags=cluster
@test "bytes_that_are_overwritten_during_a_flush_for_room_all_arrive" {
    UNIVISTOR_DRAM_SIZE=8M UNIVISTOR_FLUSH_RATE=50M start_servers
    job -n 3 fileio create f write 1 0 15M interleave 2 0 15M write 3 1M 13M by 1 write 4 2M 11M \
        by all expect 2 0 1M expect 3 1M 1M expect 4 2M 11M close
    finish
    assert_on_disk f 2 0 1M 3 1M 1M 4 2M 11M 3 13M 1M 2 14M 1M
}

@test "flush_of_an_open_file_begins_before_the_cache_is_full" {
    start_servers
    job -n 1 fileio create f write 1 0 10M pause paused close 3>&- &
    eventually assert_status '.totals.flushed_bytes > 0'
    eventually rm paused
    wait $!
    assert_written_once 10
}

@test "writer_goes_on_to_the_other_tiers_without_waiting" {
    export UNIVISTOR_SSD_DIR=$TEST_ROOT/ssd UNIVISTOR_SSD_SIZE=16M UNIVISTOR_BB_DIR=$TEST_ROOT/bb UNIVISTOR_BB_SIZE=16M
    UNIVISTOR_FLUSH_RATE=64K start_servers
    job -n 1 fileio create f write 1 0 40M close
    assert_status '.totals.written_bytes | all(.dram, .ssd, .bb; . > 0) and .pfs == 0'
    stop_servers --discard
}

@test "writer_spills_when_no_flush_is_due" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    job -n 1 fileio create a write 1 0 20M close hint univistor_flush async create b write 2 0 8M close
    assert_spilled
    assert_equal "$(stat -c %s a)" 0
    finish
    assert_on_disk a 1 0 20M
    assert_on_disk b 2 0 8M
}

@test "writer_spills_when_the_flush_fails" {
    start_servers
    prlimit --pid "$(server_pids)" --fsize=100000000:
    job -n 1 fileio create f write 1 1G 40M expect 1 1G 40M close
    assert_spilled
    prlimit --pid "$(server_pids)" --fsize=unlimited:
    finish
    cmp -i 1G:0 f <(pattern 1 1G 40M)
}

@test "writer_of_a_deleted_file_spills" {
    start_servers
    job -n 1 fileio create f unlink f write 1 0 40M expect 1 0 40M close
    assert_spilled
    finish
}

# bats test_tags=cluster,tiers
@test "more_writers_than_chunks_all_finish" {
    has_shape tiers || export UNIVISTOR_DRAM_SIZE=2M
    start_servers
    job -n 6 fileio create f write 1 0 6K interleave 1 0 48M expect-share 1 0 48M close
    finish
    assert_on_disk f 1 0 48M
}

@test "writer_with_no_cache_at_all_finishes" {
    UNIVISTOR_DRAM_SIZE=0 start_servers
    job -n 2 fileio create f write 1 0 9M close
    finish
    assert_on_disk f 1 0 9M
}

@test "writer_that_dies_while_it_waits_lets_go_of_its_file" {
    start_waiting_writer
    kill -KILL "$(<pid)"
    wait "$writer" || true
    eventually assert_status '.files[0].state | ascii_downcase != "writing"'
    assert_status '.totals.written_bytes.pfs == 0'
    stop_servers --discard
}

@test "stop_ends_a_writers_wait" {
    start_waiting_writer
    stop_servers --discard
    ! wait "$writer" || fail "the job succeeded"
    assert_contains "$(<job.log)" "stop"
}

@test "stalled_file_system_does_not_hold_a_writer_to_another" {
    use_shape gluster
    UNIVISTOR_FLUSH_RATE=4M start_servers
    job -n 1 fileio create f write 1 0 15M close
    stall_shared
    job -n 1 fileio create elsewhere write 2 0 40M close
    assert_spilled
    resume_shared
    finish
    assert_on_disk elsewhere 2 0 40M
    assert_on_disk "$TEST_ROOT/work/f" 1 0 15M
}

# Tiny writes

@test "a_million_tiny_writes_reach_the_disk_once_and_in_few_calls" {
    local ranks calls
    for ranks in 1 2; do
        start_servers
        job -n $ranks fileio create "f$ranks" calls 8 interleave 1 0 8M close
        flush_files
        assert_status '.totals | .written_bytes.pfs == 0 and .flushed_bytes < 1.1 * 8388608'
        calls=$(awk '$1 == "syscw:" { print $2 }' "/proc/$(server_pids)/io")
        # On other file systems, ranks that drift apart cost a call for each write.
        [[ $ranks == 2 && $(stat -fc %T .) != @(ext2/ext3|xfs|tmpfs) ]] || ((calls < 20000)) || fail "$calls calls"
        stop_servers
        assert_on_disk "f$ranks" 1 0 8M
    done
}
