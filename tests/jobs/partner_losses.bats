# With two copies a closed file outlives any one node. tests/long/partner_losses.bats runs more seeds.

load ../partners

@test "closed_files_are_whole_after_a_random_node_is_lost" {
    lose_nodes_with_copies 1 2 3 4
}
