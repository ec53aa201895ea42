# A checkpoint always lands. tests/long/losses.bats runs more seeds.

load ../losses

# bats test_tags=cluster
@test "a_recent_checkpoint_survives_a_lost_node_however_the_old_ones_are_retired" {
    # Each way of retiring has one of these seeds, with a disk that is slower than the job.
    lose_nodes 49 57 37 10 18 54 41
}
