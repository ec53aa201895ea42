# Where the bytes go when memory is small, and how the space comes back.

load ../fixture

setup() {
    fixture_setup
    export UNIVISTOR_FLUSH=manual UNIVISTOR_DRAM_SIZE=16M
}

all_tiers() {
    export UNIVISTOR_SSD_DIR=$TEST_ROOT/ssd UNIVISTOR_SSD_SIZE=16M UNIVISTOR_BB_DIR=$TEST_ROOT/bb UNIVISTOR_BB_SIZE=16M
}

# assert_mib PATH JQ_CONDITION: on the MiB that the file has in each tier.
assert_mib() {
    assert_status ".files[] | select(.path == \"$PWD/$1\") | .bytes | map_values(. / 1048576) | $2"
}

mib_used() {
    on_node 1 du -sm "$1" | cut -f1
}

# In a cluster a test may mount, without being root.
mount_small() {
    on_node 1 mount -t tmpfs -o "size=$2" tmpfs "$1"
}

# assert_one_warning TEXT LOG_OF_START
assert_one_warning() {
    assert_equal "$(grep -cF "$1" "$2")" 1 || fail "in: $(<"$2")"
}

@test "lone_writer_fills_each_tier_in_turn_and_no_further" {
    all_tiers
    start_servers
    job -n 4 fileio create f by 2 write 1 0 56M by all expect-share 1 0 56M close
    assert_mib f 'all(.dram, .ssd, .bb; . > 15 and . <= 16) and add == 56'
    (($(mib_used "$TEST_ROOT/ssd") <= 17 && $(mib_used "$TEST_ROOT/bb") <= 17))
    finish
    assert_on_disk f 1 0 56M
}

@test "burst_buffer_size_is_for_all_nodes_together" {
    use_shape cluster
    all_tiers
    export UNIVISTOR_TIER=bb UNIVISTOR_BB_SIZE=12M
    start_servers
    job -n 3 fileio create f write 1 0 30M close
    assert_mib f '.dram == 0 and .ssd == 0 and .bb > 11 and .bb <= 12'
    finish
    assert_on_disk f 1 0 30M
}

@test "hint_picks_the_first_tier" {
    all_tiers
    start_servers
    job -n 2 fileio create a write 1 0 3M close hint univistor_tier ssd create b write 2 0 3M expect 2 0 3M close \
        hint univistor_tier bb create c write 3 0 3M expect 3 0 3M close
    assert_mib a '.dram == 3'
    assert_mib b '.ssd == 3'
    assert_mib c '.bb == 3'
    finish
    assert_on_disk b 2 0 3M
    assert_on_disk c 3 0 3M
}

@test "writers_that_contend_share_memory_fairly" {
    export UNIVISTOR_DRAM_SIZE=32M
    start_servers
    job -n 4 cases own-files f
    for n in 0 1 2 3; do assert_mib "f.$n" '.dram > 5 and .dram < 11'; done
    finish
}

# bats test_tags=cluster
@test "three_times_the_cache_can_be_written_with_no_other_tier" {
    export UNIVISTOR_FLUSH=async UNIVISTOR_DRAM_SIZE=8M
    start_servers
    job -n 3 fileio create f write 1 0 72M+1 expect-share 1 0 72M+1 close
    finish
    assert_on_disk f 1 0 72M+1
}

@test "clean_data_is_evicted_before_anything_spills" {
    all_tiers
    start_servers
    job -n 1 fileio create old write 1 0 13M close
    univistor flush old
    job -n 1 fileio create new write 2 0 13M close open old expect 1 0 13M close
    assert_mib new '.dram == 13'
    finish
}

@test "space_comes_back_after_an_overwrite" {
    start_servers
    job -n 1 fileio create f write 1 0 5M write 2 0 5M write 3 0 5M write 4 0 5M write 5 0 5M write 6 0 5M close
    assert_status '.totals.written_bytes.pfs == 0'
    finish
    assert_on_disk f 6 0 5M
}

# bats test_tags=cluster
@test "space_comes_back_after_a_truncation_or_a_deletion" {
    start_servers
    job -n 1 fileio create a write 1 0 13M resize 1K close create b write 2 0 11M close delete b \
        create c write 3 0 11M close unlink c create d write 4 0 11M close
    assert_status '.totals.written_bytes.pfs == 0'
    finish
    assert_on_disk a 1 0 1K
    assert_on_disk d 4 0 11M
}

@test "an_evicted_file_that_shrinks_on_disk_gets_its_new_size" {
    export UNIVISTOR_DRAM_SIZE=2M
    start_servers
    job -n 1 fileio create f write 1 0 5M close open f pause paused close 3>&- &
    eventually test -e paused
    univistor flush
    truncate -s 1M f
    job -n 1 fileio open f size 1M close
    rm paused
    wait $!
    finish
}

@test "rewriting_a_header_does_not_fill_the_cache" {
    start_servers
    job -n 1 cases rewritten-header f
    assert_mib f '.dram == add'
    finish
    assert_on_disk f 1 0 1064K
}

@test "chunks_full_of_tiny_live_writes_are_left_where_they_are" {
    export UNIVISTOR_DRAM_SIZE=32M
    start_servers
    job -n 1 fileio create f calls 8 write 1 0 3M close
    assert_status '.servers[0].extents < 100'
    finish
    assert_on_disk f 1 0 3M
}

@test "space_comes_back_after_most_tiny_writes_are_overwritten" {
    local n steps=()
    # Each step fills a chunk, and the next leaves a twenty-eighth of it live.
    for n in $(seq 0 19); do steps+=(write 1 $((8 * n))K 224K); done
    start_servers
    job -n 1 fileio create f calls 8 "${steps[@]}" close
    assert_status '.totals.written_bytes.pfs == 0'
    finish
    assert_on_disk f 1 0 376K
}

@test "missing_tier_folder_is_named_once_and_skipped" {
    all_tiers
    export UNIVISTOR_SSD_DIR=$TEST_ROOT/no/such/folder
    start_servers 2>log
    job -n 2 fileio create f write 1 0 24M close 2>>log
    assert_mib f '.ssd == 0 and .bb > 0'
    finish 2>>log
    assert_one_warning "$UNIVISTOR_SSD_DIR" log
    assert_on_disk f 1 0 24M
}

@test "read_only_tier_folder_is_named_once_and_skipped" {
    all_tiers
    chmod a-w "$UNIVISTOR_BB_DIR"
    on_node 1 unprivileged univistor start 2>log
    job -n 2 fileio create f write 1 0 40M close 2>>log
    assert_mib f '.bb == 0 and .pfs > 0'
    finish 2>>log
    assert_one_warning "$UNIVISTOR_BB_DIR" log
    assert_on_disk f 1 0 40M
}

@test "tier_that_fills_early_is_named_once_and_loses_nothing" {
    use_shape cluster
    all_tiers
    mount_small "$UNIVISTOR_SSD_DIR" 20M
    start_servers 2>log
    on_node 1 fallocate -l 15M "$UNIVISTOR_SSD_DIR/other"
    job -n 1 fileio create f write 1 0 40M expect 1 0 40M close 2>>log
    assert_mib f '.ssd <= 5 and .bb > 0'
    finish 2>>log
    assert_one_warning "$UNIVISTOR_SSD_DIR" log
    assert_on_disk f 1 0 40M
}

@test "small_dev_shm_is_enough_whatever_size_was_asked" {
    use_shape cluster
    export UNIVISTOR_DRAM_SIZE=1G
    on_node 1 mount -o remount,size=64M /dev/shm
    start_servers
    job -n 1 fileio create f write 1 0 100M expect 1 0 100M close
    finish
    assert_on_disk f 1 0 100M
}

@test "write_fails_cleanly_when_even_the_last_log_is_full" {
    use_shape cluster
    mount_small "$UNIVISTOR_PFS_DIR" 5M
    start_servers
    run -1 job -n 1 fileio create f write 1 0 10M write 1 10M 30M close
    assert_contains "$output" "No space left"
    finish
    cmp -n 10M f <(pattern 1 0 10M)
}
