# Random calls on names in a deferred folder, against a real one. tests/long/deferred.bats runs more seeds.

load ../deferred

# bats test_tags=cluster,twin
@test "random_names_agree_with_a_real_folder_before_the_flush_and_after_it" {
    UNIVISTOR_FLUSH=manual names_agree 1 1500
}

# bats test_tags=cluster
@test "random_names_agree_while_flushes_come_and_go" {
    names_agree 2 1500
}

# In this seed two processes have a draft open, which is made real and then replaced.
@test "a_deleted_file_keeps_its_bytes_for_an_open_of_its_draft" {
    use_shape cluster
    UNIVISTOR_FLUSH=manual names_agree 5 1000
}

@test "random_names_agree_when_drafts_run_out_of_room" {
    UNIVISTOR_DRAM_SIZE=4M UNIVISTOR_FLUSH=manual names_agree 3 3000
}

# bats test_tags=cluster
@test "random_names_outlive_random_kills" {
    local restored=0 seed
    for seed in {1..20}; do
        UNIVISTOR_FLUSH=$(flush_for "$seed") names_outlive_a_kill "$seed"
        if ((seed >= 4 && restored >= 2)); then break; fi
    done
    ((restored >= 2))
}
