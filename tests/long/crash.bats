# KILLS=1000 FIRST_SEED=100 TEST_SHAPE=cluster+tiers bats tests/long/crash.bats
# With POSIX=1 the writers make POSIX calls.

load ../crash

@test "many_random_kills_lose_nothing" {
    local writer_kills=0 server_kills=0 recovery_kills=0 seed=${FIRST_SEED:-100}
    [[ -z ${POSIX-} ]] || export UNIVISTOR_POSIX=f
    has_shape tiers || export UNIVISTOR_DRAM_SIZE=12M
    while ((writer_kills + server_kills + recovery_kills < ${KILLS:-1000})); do crash_round $((seed++)); done
    assert_kills_of_each_kind
}
