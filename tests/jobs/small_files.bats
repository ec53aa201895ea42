# Small files that one rank reads under a delegation, without its server; and very many of them.

load ../fixture

# Leaves f flushed, and on offer at the first node.
offer() {
    start_servers
    job -n 1 fileio create f write 1 0 4K close
    flush_files
}

# hold STEP...: a reader that has opened f, and takes the steps once "resume" is called.
hold() {
    job -n 1 fileio open f expect 1 0 4K pause holding "$@" close 3>&- &
    reader=$!
    eventually test -e holding
}

resume() {
    rm holding
    wait "$reader"
}

@test "a_flushed_small_file_is_read_while_the_server_stands_still" {
    offer
    server=$(server_pids)
    job -n 1 fileio shell "kill -STOP $server" open f size 4K expect 1 0 4K close shell "kill -CONT $server"
    assert_status '.read_bytes.local == 4096 and .totals.opens == 2'
}

@test "a_dirty_small_file_is_read_while_the_server_stands_still" {
    UNIVISTOR_FLUSH=manual start_servers
    job -n 1 fileio create f write 1 0 4K close
    server=$(server_pids)
    job -n 1 fileio shell "kill -STOP $server" open f size 4K expect 1 0 4K close shell "kill -CONT $server"
    assert_status '.read_bytes.local == 4096 and .totals.flushed_bytes == 0'
}

# bats test_tags=cluster
@test "the_holder_of_a_dirty_file_follows_its_growth_its_flush_and_its_deletion" {
    UNIVISTOR_FLUSH=manual start_servers
    local change
    for change in 'truncate f 5K size 5K' 'shell univistor\ flush' 'unlink f'; do
        job -n 1 fileio create f truncate f 0 write 1 0 4K close
        eval "hold $change expect 1 0 4K"
        resume
    done
    eventually assert_status '[.servers[].extents] | add == 0'
}

@test "a_dirty_file_that_is_longer_on_disk_is_read_to_its_end" {
    pattern 2 0 8K >f
    UNIVISTOR_FLUSH=manual start_servers
    job -n 1 fileio update f write 1 0 4K close open f size 8K expect 1 0 4K expect 2 4K 4K close
    finish
}

# bats test_tags=cluster
@test "a_delegations_holder_sees_a_later_write_from_any_node" {
    offer
    hold size 5K expect 2 0 5K
    job -n 2 fileio update f by 1 write 2 0 5K close
    resume
}

# bats test_tags=cluster
@test "a_delegations_holder_keeps_a_file_that_is_written_and_deleted_and_then_lets_it_go" {
    UNIVISTOR_FLUSH=manual offer
    hold expect 2 0 4K
    job -n 2 fileio update f by 1 write 2 0 4K close by 0 unlink f
    resume
    eventually assert_status '[.servers[].extents] | add == 0'
}

@test "a_delegations_holder_outlasts_eviction_and_posix_changes" {
    export UNIVISTOR_DRAM_SIZE=4M
    offer
    hold expect 1 0 4K shell 'printf X 1<>f' matches f truncate f 1K size 1K
    job -n 1 fileio create large write 2 0 12M close
    assert_equal "$(file_status f .bytes.dram)" 0
    resume
}

@test "no_delegation_serves_a_file_that_was_changed_or_that_another_instance_holds" {
    offer
    job -n 1 fileio create g write 1 0 4K close
    flush_files
    pattern 2 0 4K 1<>f
    job -n 1 fileio open f expect 2 0 4K close
    setfattr -n user.univistor -v '1 1 1 other' g
    run -1 job -n 1 fileio open g
    assert_contains "$output" "instance 'other' has the rest"
}

# bats test_tags=cluster,twin
@test "lone_ranks_at_random_agree_with_an_array" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    for seed in $(seq "${SEEDS:-2}"); do job -n $((3 - seed % 2)) random_lone "f$seed" "$seed" 1500; done
    assert_cache_read
    finish
}

@test "a_killed_holder_of_a_delegation_keeps_nothing_cached" {
    offer
    # shellcheck disable=SC2016 # For the inner shell.
    job -n 1 fileio open f expect 1 0 4K shell 'echo $PPID >pid' pause holding >/dev/null 2>&1 3>&- &
    eventually test -e holding
    job -n 1 fileio update f write 2 0 4K close unlink f
    kill -KILL "$(<pid)"
    eventually assert_status '.servers[0].extents == 0'
}

# With the least memory for it, a server keeps about 470 files.

# bats test_tags=cluster
@test "flushed_files_beyond_the_limit_leave_the_cache_before_staged_ones" {
    mkdir small
    pattern 2 0 4K >staged
    UNIVISTOR_INDEX_MEMORY=1M start_servers
    univistor put staged
    job -n 1 fileio create oldest write 3 0 4K close
    flush_files
    COUNT=1000 job -n 1 cases many-small small
    flush_files
    eventually assert_status '.files | length | . > 370 and . < 530'
    assert_equal "$(file_status oldest .size) $(file_status staged .bytes.dram)" " 4096"
    finish
    assert_on_disk oldest 3 0 4K
    cmp <(cat small/*) <(pattern 1 0 4000K)
}

@test "files_of_which_a_server_has_no_bytes_count_against_its_limit" {
    local round n steps
    use_shape cluster
    UNIVISTOR_INDEX_MEMORY=1M start_servers
    # Only the first server is a member of all: each round leaves out the second or the third.
    for round in $(seq 8); do
        steps=()
        for n in $(seq 110); do steps+=(create "f$round.$n" write 1 0 1K close); done
        job -hosts "node1,node$((2 + round % 2))" -n 2 fileio by 1 "${steps[@]}"
    done
    flush_files
    eventually assert_status '.files | length | . > 370 and . < 530'
    finish
    assert_on_disk f1.1 1 0 1K
}

@test "files_that_are_not_on_disk_stay_however_many_there_are" {
    mkdir small
    export UNIVISTOR_FLUSH=manual UNIVISTOR_INDEX_MEMORY=1M
    start_servers
    COUNT=900 job -n 1 cases many-small small
    assert_status '.totals.dirty_files == 900 and .totals.dirty_bytes == 900 * 4096'
    finish
    cmp <(cat small/*) <(pattern 1 0 3600K)
}

@test "staged_files_beyond_the_limit_take_the_place_of_earlier_ones" {
    mkdir small
    pattern 1 0 900K | split --bytes=1K --suffix-length=3 - small/
    UNIVISTOR_INDEX_MEMORY=1M start_servers
    univistor put small
    eventually assert_status '.files | length | . > 370 and . < 530'
}
