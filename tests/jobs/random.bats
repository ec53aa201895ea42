# Seeded random I/O agrees with a byte array, in the cache and on disk. tests/long/random.bats runs more seeds.

load ../fixture

# agree RANKS SEED STEPS MAX_SIZE [ORDER]
agree() {
    start_servers
    job -n "$1" random_io f "${@:2}"
    job -n 2 fileio open f matches f.expected close
    finish
    cmp f f.expected
}

# bats test_tags=cluster,tiers,twin
@test "random_io_on_a_small_file_agrees_with_an_array" {
    agree 4 1 600 64K
}

# bats test_tags=cluster,tiers,twin
@test "random_io_on_a_large_file_agrees_with_an_array" {
    UNIVISTOR_FLUSH=manual agree 3 2 300 16M
}

@test "random_io_over_three_nodes_and_four_tiers_agrees_with_an_array" {
    use_shape cluster tiers
    agree 4 3 300 24M
}

# bats test_tags=cluster
@test "random_io_ordered_by_syncs_agrees_in_sync_mode" {
    UNIVISTOR_CONSISTENCY=sync agree 3 4 200 1M sync
}

# bats test_tags=cluster
@test "random_io_ordered_by_reopens_agrees_in_close_mode" {
    UNIVISTOR_CONSISTENCY=close UNIVISTOR_FLUSH=manual agree 3 5 150 1M close
}
