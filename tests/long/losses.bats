# A lost node for each of many seeds: SEEDS="FIRST LAST", by default 100 to 169. TEST_SHAPE picks the shape: node,
# cluster or gluster. tests/losses.bash names the other variables.

load ../losses

@test "a_recent_checkpoint_survives_each_of_many_lost_nodes" {
    # shellcheck disable=SC2046,SC2086 # Two words, and then one for each seed.
    lose_nodes $(seq ${SEEDS:-100 169})
}
