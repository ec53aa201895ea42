# What three nodes do for each other, and what they do not need to.

load ../fixture

setup() {
    fixture_setup
    use_shape cluster
    export UNIVISTOR_FLUSH=manual
}

# assert_reads JQ_CONDITION: on the whole MiB read of each kind.
assert_reads() {
    assert_status ".read_bytes | map_values(. / 1048576 | round) | $1"
}

messages() {
    status_of '[.servers[].messages] | add'
}

@test "each_node_has_a_server" {
    start_servers
    assert_equal "$(status_of '[.servers[].host] | join(" ")')" "node1 node2 node3"
    stop_servers
}

# bats test_tags=tiers
@test "node_that_wrote_nothing_reads_everything" {
    start_servers
    job -n 2 fileio create f calls 700K interleave 1 0 20M+1 close
    guarded_on 3 mpirun -hosts node3 -n 1 fileio open f size 20M+1 expect 1 0 20M+1 close
    assert_reads '.local == 0 and add == 20'
    assert_status '.totals.flushed_bytes == 0'
    finish
    assert_on_disk f 1 0 20M+1
}

@test "reads_are_counted_by_where_the_bytes_were" {
    export UNIVISTOR_SSD_DIR=$TEST_ROOT/ssd UNIVISTOR_SSD_SIZE=16M UNIVISTOR_BB_DIR=$TEST_ROOT/bb UNIVISTOR_BB_SIZE=48M
    pattern 4 0 8M >on_disk
    start_servers
    job -n 2 fileio by 1 create in_dram write 1 0 1M expect 1 0 1M close \
        hint univistor_tier ssd create on_ssd write 2 0 2M expect 2 0 2M close \
        hint univistor_tier bb create on_bb write 3 0 4M close
    assert_reads '. == {local: 3, shared: 0, remote: 0, pfs: 0}'
    job -n 1 fileio open in_dram expect 1 0 1M close open on_ssd expect 2 0 2M close \
        open on_bb expect 3 0 4M close open on_disk expect 4 0 8M close
    assert_reads '. == {local: 3, shared: 4, remote: 3, pfs: 8}'
    finish
}

@test "writes_in_unshared_ranges_send_no_message_each" {
    start_servers
    local before
    before=$(messages)
    job -n 3 fileio create f calls 256 by 0 write 1 0 2M by 1 write 1 64M 2M by 2 write 1 128M 2M close
    echo "$(($(messages) - before)) messages for 24,576 writes"
    (($(messages) - before < 500))
    finish
}

@test "a_node_fetches_the_small_pieces_that_all_its_ranks_read_once" {
    local reads=() before n
    for n in {1..40}; do reads+=(expect 1 $((n * 100))K 512); done
    start_servers
    job -n 1 fileio create f write 1 0 5M close
    before=$(messages)
    guarded mpirun -hosts node2 -n 6 fileio open f "${reads[@]}" close </dev/null
    echo "$(($(messages) - before)) messages for 240 reads; each fetch counts 4"
    (($(messages) - before < 400))
    job -n 1 fileio update f write 2 0 5M close
    guarded mpirun -hosts node2 -n 2 fileio open f expect 2 100K 512 close </dev/null
    finish
}

@test "interleaved_writes_send_no_message_each_in_close_mode" {
    export UNIVISTOR_CONSISTENCY=close
    start_servers
    local before
    before=$(messages)
    job -n 3 fileio create f calls 256 interleave 1 0 6M close
    echo "$(($(messages) - before)) messages for 24,576 writes"
    (($(messages) - before < 500))
    finish
    assert_on_disk f 1 0 6M
}

@test "a_collective_write_in_shared_ranges_commits_once_and_wins_over_earlier_ones" {
    start_servers
    local before
    before=$(messages)
    job -n 3 fileio create f scatter 1 12M close
    echo "$(($(messages) - before)) messages for 25,000 pieces, which are 400 batches"
    (($(messages) - before < 250))
    job -n 3 fileio update f by 1 calls 1K write 2 0 12M scatter 3 12M by all calls 1M expect 3 0 12M close
    finish
    assert_on_disk f 3 0 12M
}

@test "ranks_of_one_node_see_each_other_at_once_in_close_mode" {
    export UNIVISTOR_CONSISTENCY=close
    start_servers
    job -n 4 fileio create f by 0 write 1 0 1M by 3 expect 1 0 1M write 2 0 1K by 0 expect 2 0 1K close
    finish
    assert_on_disk f 2 0 1K 1 1K 1M-1K
}

@test "posix_reader_on_a_node_with_none_of_the_file_gets_all_of_it" {
    start_servers
    job -n 2 fileio create f write 1 0 5M+1 close
    guarded_on 3 cp f copy
    assert_on_disk copy 1 0 5M+1
    finish
}

@test "two_servers_on_each_node_act_as_one_store" {
    use_shape twin
    start_servers
    assert_status '.servers | length == 6'
    job -n 6 random_io f 6 150 2M
    finish
    cmp f f.expected
}
