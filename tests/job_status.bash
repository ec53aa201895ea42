# How a job in the background has to end. A crash, or the time limit, satisfies neither check.

# assert_job_fails PID: with status 1, which is how the test programs report an error.
assert_job_fails() {
    local status=0
    wait "$1" || status=$?
    # mpirun then kills the other ranks, and now and then reports that instead.
    ((status == 1 || status == 9 || (status == 255 && TEST_NODES > 1))) || fail "the job ended with $status, not 1"
}

# assert_job_was_killed PID LOG: one of its ranks, by SIGKILL. mpirun passes the signal's number on, unless it has
# to end ranks on other nodes.
assert_job_was_killed() {
    local status=0
    wait "$1" || status=$?
    # Over TCP, a rank that sends to the dead one can abort first.
    ((status == 0 || TEST_NODES == 1)) || ! grep -qE 'returned failed request in UCX netmod|Failure during collective' "$2" || return 0
    ((status == 9 || (status == 255 && TEST_NODES > 1))) || fail "the job ended with $status: $(<"$2")" || return
    assert_contains "$(<"$2")" "EXIT CODE: 9"
}
