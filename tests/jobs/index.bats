# Extents that do not fit `index_memory` go to LevelDB.

load ../crash

setup() {
    fixture_setup
    export UNIVISTOR_FLUSH=manual TEST_INDEX_LOG=$TEST_ROOT/pages
    touch "$TEST_INDEX_LOG"
}

# Leaves f in the cache, in 4,096 extents that cannot merge.
write_many_extents() {
    LD_PRELOAD=$LD_PRELOAD:$TEST_BUILD/tests/support/.libs/index_pages.so start_servers
    job -n 3 fileio create f calls 256 interleave 1 0 1M close
    assert_cache_wrote $((1 << 20))
}

# pages p|g: how many were put, or got back.
pages() {
    tr -cd "$1" <"$TEST_INDEX_LOG" | wc -c
}

databases() {
    find "$TEST_ROOT" -type d -name '.univistor-*.index' "$@"
}

@test "an_index_that_fits_its_memory_makes_no_database" {
    unset UNIVISTOR_INDEX_MEMORY
    write_many_extents
    univistor flush
    assert_equal "$(pages p) $(databases)" "0 "
    stop_servers
}

# bats test_tags=cluster
@test "extents_go_to_leveldb_come_back_for_reads_and_the_flush_and_are_removed_at_the_end" {
    local before
    use_shape index
    write_many_extents
    (($(pages p) >= 4096 / 128 - TEST_SERVERS))
    assert_equal "$(databases -perm 700 | wc -l)" "$TEST_SERVERS"

    before=$(pages g)
    job -n 2 fileio open f expect 1 0 1M close
    assert_cache_read $((2 << 20))
    (($(pages g) > before))

    before=$(pages g)
    univistor flush
    (($(pages g) > before))
    assert_on_disk f 1 0 1M
    stop_servers
    assert_nothing_left
}

# bats test_tags=cluster
@test "recovery_needs_no_database_and_removes_one_that_is_left" {
    local all
    use_shape index
    write_many_extents
    kill_server
    mapfile -t all < <(databases)
    assert_equal ${#all[@]} "$TEST_SERVERS"
    # The first holds nothing any more, and the others are gone.
    truncate -s 0 "${all[0]}"/*
    rm -rf "${all[@]:1}"
    run -0 univistor recover
    assert_equal "$output" "finished $PWD/f (1.0 MiB)"
    assert_on_disk f 1 0 1M
    assert_nothing_left
}
