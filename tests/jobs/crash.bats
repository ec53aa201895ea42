# Kills at random moments, and single calls that fail. tests/long has the long runs of both.

load ../crash

kill_at_random() {
    # shellcheck disable=SC2034 # For crash.bash.
    local writer_kills=0 server_kills=0 recovery_kills=0 seed
    has_shape tiers || export UNIVISTOR_DRAM_SIZE=12M
    # Where a kill lands depends on the machine, so go on until each kind has interrupted work.
    for seed in {1..40}; do
        crash_round "$seed"
        if ((seed >= 6)) && kills_of_each_kind; then break; fi
    done
    assert_kills_of_each_kind
}

# bats test_tags=cluster,tiers,twin
@test "random_kills_lose_no_returned_write_and_bring_back_no_old_byte" {
    kill_at_random
}

# bats test_tags=cluster
@test "random_kills_of_posix_writers_lose_no_returned_write" {
    UNIVISTOR_POSIX=f kill_at_random
}

# Under a sanitizer no malloc is counted, so a job makes fewer calls.
call_number() {
    if [[ ${TEST_PRELOAD-} ]]; then echo $(($1 / 2)); else echo "$1"; fi
}

@test "a_failed_call_in_the_server_gives_the_right_file_or_an_error" {
    local injected n
    needs_one_node
    for n in 3 17 29 44 61 83 101 127 149 173 199 223; do
        fault_round univistor-server "$(call_number $n)"
        [[ $injected ]]
    done
}

@test "a_failed_call_in_the_application_gives_the_right_file_or_an_error" {
    local injected n
    needs_one_node
    for n in 5 11 17 23 31 41 53 67; do
        fault_round fileio "$(call_number $n)"
        [[ $injected ]]
    done
}

# A flush for room writes only what was there when it began, and small writes that go on merge across that moment.
# bats test_tags=cluster
@test "a_kill_after_a_flush_for_room_loses_no_write_that_went_on_beside_it" {
    local round writer
    for round in {1..6}; do
        rm -f f f.count
        UNIVISTOR_DRAM_SIZE=24M UNIVISTOR_FLUSH_RATE=100M start_servers
        job -n 2 trickle write f 2>/dev/null 3>&- &
        writer=$!
        eventually assert_status ".totals.flushed_bytes > (20 + 3 * $round) * 1048576" >/dev/null 2>&1
        kill_server
        assert_job_fails $writer
        univistor recover >/dev/null
        trickle check f
    done
}
