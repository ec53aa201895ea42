# bats tests/long/faults.bats; AFTER_CALL=N skips the first N calls.

load ../crash

every_call_of() {
    local injected=yes n=${AFTER_CALL:-0}
    while [[ $injected ]]; do fault_round "$1" $((++n)); done
    echo "# $((n - 1)) calls" >&3
    ((n > 50))
}

@test "each_call_of_the_server_fails_in_turn" {
    every_call_of univistor-server
}

@test "each_call_of_the_application_fails_in_turn" {
    every_call_of fileio
}
