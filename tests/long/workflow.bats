# KILLS=200 TEST_SHAPE=cluster bats tests/long/workflow.bats

load ../workflow

@test "many_random_kills_show_no_reader_half_a_file" {
    local seed
    export UNIVISTOR_FLUSH=async
    start_servers
    for seed in $(seq "${KILLS:-200}"); do kill_round $((seed + 100)); done
    assert_cache_read
}
