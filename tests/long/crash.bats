# KILLS=1000 FIRST_SEED=100 TEST_SHAPE=cluster+tiers bats tests/long/crash.bats

load ../crash

@test "many_random_kills_lose_nothing" {
    local kills=0 seed=${FIRST_SEED:-100}
    has_shape tiers || export UNIVISTOR_DRAM_SIZE=12M
    while ((kills < ${KILLS:-1000})); do crash_round $((seed++)); done
    echo "# $kills kills in $((seed - ${FIRST_SEED:-100})) rounds" >&3
}
