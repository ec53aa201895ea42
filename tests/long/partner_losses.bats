# A lost node with two copies for each of many seeds: SEEDS="FIRST LAST", by default 100 to 599. TRACE=1 prints a line for
# each, and PEER_TIMEOUT suits a slow machine.

load ../partners

@test "closed_files_are_whole_after_each_of_many_lost_nodes" {
    # shellcheck disable=SC2046,SC2086 # Two words, and then one for each seed.
    lose_nodes_with_copies $(seq ${SEEDS:-100 599})
}
