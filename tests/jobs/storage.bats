# Node 4 is a storage node with 256 MiB. The other three have 8 MiB each.
# shellcheck disable=SC2154 # `run` sets $output.

load ../fixture

setup() {
    fixture_setup
    use_shape storage
    export UNIVISTOR_FLUSH=manual UNIVISTOR_PEER_TIMEOUT=2
}

# written_by RANK...: the bytes that those servers have written to files.
written_by() {
    local rank
    for rank; do cat "/proc/$(status_of ".servers[$rank].pid")/io"; done | awk '$1 == "wchar:" { sum += $2 } END { print sum }'
}

# bats test_tags=gluster
@test "overflow_goes_to_the_storage_node_before_a_file_system_and_any_rank_reads_it" {
    export UNIVISTOR_BB_DIR=$TEST_ROOT/bb
    start_servers
    job -n 1 fileio create f write 1 0 60M close
    assert_status '.overflow.held_bytes >= 52 * 1048576 and .totals.written_bytes.dram == 60 * 1048576'
    assert_status '[.servers[].storage] == [false, false, false, true] and .servers[3].lent >= .overflow.held_bytes'
    assert_contains "$(univistor status)" "Storage   node4; 5"
    job -n 3 fileio update f calls 100K write 2 1M 30M expect 1 0 1M expect 2 1M 30M expect 1 31M 29M close
    assert_status '.totals.flushed_bytes == 0 and .read_bytes.pfs == 0'
    flush_files
    eventually assert_status '.overflow.held_bytes == 0 and .servers[3].lent == 0'
    job -n 3 fileio open f expect 2 1M 30M close
    stop_servers
    assert_on_disk f 1 0 1M 2 1M 30M 1 31M 29M
}

@test "the_storage_node_does_the_flush" {
    export UNIVISTOR_DRAM_SIZE=64M UNIVISTOR_FLUSH_RATE=100M
    start_servers
    job -n 3 fileio create f write 1 0 48M close
    storage=$(written_by 3) others=$(written_by 0 1 2)
    flush_files
    (($(written_by 3) - storage > 47 * 2 ** 20 && $(written_by 0 1 2) - others < 2 ** 20))
    assert_on_disk f 1 0 48M
}

@test "a_file_that_the_storage_node_does_not_see_is_flushed_by_its_own_node" {
    export UNIVISTOR_DRAM_SIZE=64M
    start_servers
    job -n 1 fileio create "$TEST_ROOT/ssd/f" write 1 0 8M close
    finish
    assert_on_disk "$TEST_ROOT/node1/ssd/f" 1 0 8M
}

@test "when_the_storage_node_is_full_too_the_writer_waits_for_the_flush" {
    TEST_STORAGE_DRAM=8M UNIVISTOR_FLUSH=async UNIVISTOR_FLUSH_RATE=60M start_servers
    UNIVISTOR_FLUSH=async job -n 2 fileio create f write 1 0 80M expect 1 0 80M close
    assert_status '.overflow.sent_bytes > 0 and .totals.written_bytes.pfs == 0'
    stop_servers
    assert_on_disk f 1 0 80M
}

@test "overflow_survives_a_kill_of_all_servers" {
    start_servers
    job -n 2 fileio create f calls 47008 interleave 1 0 40M close
    assert_status '.overflow.held_bytes > 0'
    # shellcheck disable=SC2046 # One word for each.
    kill -KILL $(server_pids)
    univistor recover
    assert_on_disk f 1 0 40M
}

@test "with_one_copy_a_lost_storage_node_takes_only_the_files_that_had_overflowed" {
    start_servers
    job -n 1 fileio create large write 1 0 30M close
    job -hosts node2 -n 1 fileio create small write 2 0 1M close
    cluster lose 4
    run -1 univistor recover --lost node4
    assert_contains "$output" "NOT WHOLE $PWD/large: what node4 held of it is lost or damaged. It may lack bytes 0-"
    run -1 univistor verify large
    univistor verify small
    assert_on_disk small 2 0 1M
}

@test "two_storage_nodes_keep_the_overflow_and_its_copy_apart" {
    export UNIVISTOR_COPIES=2 UNIVISTOR_STORAGE_HOSTS=node3,node4
    for victim in 1 3 4; do
        start_servers
        job -n 1 fileio create f$victim write $victim 0 30M close
        assert_status '.overflow.held_bytes > 0 and .copies.held_bytes == 30 * 1048576 and .copies.disk_waits == 0'
        cluster lose $victim
        on_node 2 univistor recover --lost node$victim
        assert_on_disk f$victim $victim 0 30M
        for n in 1 2 3 4; do cluster end-programs $n; done
        cluster mend $victim
    done
}

@test "a_storage_host_without_a_server_draws_a_warning" {
    UNIVISTOR_STORAGE_HOSTS=node9 run -0 univistor start </dev/null
    assert_contains "$output" "no server runs on a host that UNIVISTOR_STORAGE_HOSTS names (node9)"
}
