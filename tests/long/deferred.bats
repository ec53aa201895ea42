# Many seeds of tests/jobs/deferred_random.bats. FIRST_SEED and SEEDS choose them.

load ../deferred

seeds() {
    seq "${FIRST_SEED:-1}" $((${FIRST_SEED:-1} + ${SEEDS:-50} - 1))
}

@test "random_names_agree_with_a_real_folder" {
    local seed
    for seed in $(seeds); do
        echo "$seed" >"$TEST_ROOT/state/seed.log"
        UNIVISTOR_FLUSH=$(flush_for "$seed") names_agree "$seed" 1500
    done
}

@test "random_names_outlive_random_kills" {
    local restored=0 seed
    for seed in $(seeds); do
        UNIVISTOR_FLUSH=$(flush_for "$seed") names_outlive_a_kill "$seed"
    done
    echo "# $restored of the kills left drafts to restore" >&3
    ((restored > 0 || ${SEEDS:-50} == 1))
}
