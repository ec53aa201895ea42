# File systems whose nodes remember sizes, names and bytes: GlusterFS, and a stand-in for NFS.
# shellcheck disable=SC2016 # Some texts here are for an inner shell.

load ../crash

on_gluster() {
    use_shape gluster
    start_servers
}

on_nfs() {
    export LD_PRELOAD=$LD_PRELOAD:$TEST_BUILD/tests/support/.libs/nfs_stand_in.so
}

assert_none_renamed() {
    assert_equal "$(find "$TEST_ROOT/work" -name '.nfs*')" ""
}

@test "mpi_deletes_a_plain_file_a_dirty_one_and_a_flushed_one_without_an_error" {
    on_gluster
    pattern 1 0 1K >plain
    job -n 3 fileio create flushed write 1 0 3M close shell 'univistor flush' hint univistor_flush manual \
        create dirty write 2 0 3M close delete plain delete flushed delete dirty
    finish
    assert_equal "$(ls -A)" ""
}

@test "a_copy_on_any_node_is_whole_at_once_after_the_close" {
    local n
    on_gluster
    for n in 0 1 2; do
        job -n 3 fileio create "f$n" write 1 0 3K close by $n shell "cp f$n copy$n"
        assert_on_disk "copy$n" 1 0 3K
    done
    finish
}

@test "a_node_without_a_rank_that_has_listed_a_file_before_its_flush_reads_it_whole" {
    export UNIVISTOR_FLUSH=manual
    on_gluster
    job -hosts node2 -n 1 fileio create f write 1 0 300K close
    guarded_on 3 sh -c 'ls -l . >/dev/null && univistor flush && [ -s f ] && cp f copy'
    assert_on_disk copy 1 0 300K
    finish
}

@test "a_shell_without_the_guard_sees_the_size_after_the_flush" {
    export UNIVISTOR_FLUSH=manual
    on_gluster
    job -hosts node2,node1 -n 2 fileio create f write 1 0 300K close
    on_node 1 sh -c '[ ! -s f ] && univistor flush && cp f copy'
    assert_on_disk copy 1 0 300K
    finish
}

@test "a_rank_reads_its_own_write_from_the_disk" {
    export UNIVISTOR_FLUSH=sync UNIVISTOR_DRAM_SIZE=0
    on_gluster
    job -n 3 fileio create f write 1 0 3K sync expect-share 1 0 3K write 2 0 2K sync expect 2 0 2K expect 1 2K 1K \
        write 3 0 3M sync expect 3 0 3M resize 1K size 1K close
    assert_status '.read_bytes.pfs > 0'
    finish
    assert_on_disk f 3 0 1K
}

@test "a_disk_that_has_less_than_was_flushed_is_an_error_and_no_hole" {
    export UNIVISTOR_FLUSH=sync UNIVISTOR_DRAM_SIZE=0
    start_servers
    run -1 job -n 1 fileio create f write 1 0 1M sync shell 'env -u LD_PRELOAD truncate -s 1K f' expect 0 512K 1K
    assert_contains "$output" "cannot read f"
    stop_servers --discard
}

@test "a_name_that_another_node_has_deleted_or_renamed_leads_to_the_new_file" {
    local how
    on_gluster
    for how in 'rm f' 'mv f g' 'cp f g && mv g f'; do
        job -n 3 fileio create f write 1 0 6K close by 1 shell "$how" by all create f write 2 0 9K close \
            open f expect 2 0 9K close
        flush_files
        assert_on_disk f 2 0 9K
    done
    finish
}

@test "a_name_that_another_node_has_deleted_or_replaced_is_captured" {
    local how written=0
    export UNIVISTOR_POSIX=f
    on_gluster
    for how in 'rm d/f' 'cp d/f d/g && mv d/g d/f' 'rm -r d && mkdir d'; do
        mkdir -p d
        pattern 1 0 9K | on_node 2 tee d/f >/dev/null
        on_node 2 sh -c 'ls d/f' >/dev/null
        on_node 1 sh -c "$how"
        pattern 2 0 6K | guarded_on 2 tee d/f >/dev/null
        assert_cache_wrote $((written += 6144))
        flush_files
        eventually assert_on_disk d/f 2 0 6K
    done
    finish
}

@test "a_guarded_write_on_another_node_never_goes_into_a_checkpoint_that_is_kept" {
    UNIVISTOR_FLUSH_RATE=1M on_gluster
    job -n 3 fileio create old write 1 0 1K close shell 'univistor flush' create new write 2 0 2M close \
        by 2 shell 'cat old >/dev/null' by 0 unlink old by 2 shell 'echo anew | tee old'
    finish
    assert_equal "$(<old)" anew
}

@test "a_dirty_file_that_another_node_deletes_without_the_guard_is_saved_and_holds_no_stop_up" {
    export UNIVISTOR_FLUSH=manual
    on_gluster
    job -n 1 fileio create f write 1 0 1M close
    on_node 2 rm f
    sleep 2.1 # Until the first node has forgotten it.
    run -1 stop_servers
    assert_contains "$output" "was deleted, or moved"
    assert_on_disk f.univistor-* 1 0 1M
}

@test "verify_and_put_see_what_another_node_has_just_renamed_into_place" {
    export UNIVISTOR_FLUSH=manual
    on_gluster
    mkdir t u
    job -n 3 fileio create t/f write 1 0 3K close shell 'univistor flush' create u/f write 2 0 1M close \
        by 1 shell 'ls -l t/f' by 2 shell 'mv u/f t/f' by 1 shell '! univistor verify t/f'
    run -0 job -n 3 fileio by 2 shell 'pattern 1 0 3K >f' by all open f close \
        by 2 shell 'pattern 2 0 5K >g; mv g f' by 0 shell 'univistor put f'
    assert_contains "$output" "5.0 KiB"
    finish
}

@test "a_folder_that_another_node_has_replaced_leads_to_the_new_files" {
    local renamer
    on_gluster
    for renamer in 0 1; do
        mkdir t$renamer u
        job -n 3 fileio create t$renamer/f write 1 0 3K close create u/f write 2 0 5K close \
            by $renamer shell "mv t$renamer old$renamer && mv u t$renamer" by all open t$renamer/f expect 2 0 5K close \
            by $renamer shell "mv t$renamer u && mv old$renamer t$renamer" by 2 shell "cp t$renamer/f copy$renamer"
        assert_on_disk copy$renamer 1 0 3K
        mv u done$renamer
        sleep 2.5 # That had no guard.
    done
    finish
}

@test "tar_on_another_node_finds_no_change_while_it_reads" {
    on_gluster
    job -n 3 fileio create f write 1 0 3K close by 1 shell 'tar cf f.tar f'
    cmp <(tar xOf f.tar) <(pattern 1 0 3K)
    finish
}

@test "the_stand_in_for_nfs_renames_a_file_that_is_held" {
    on_nfs
    echo held >f
    sh -c 'exec 4<f; rm f'
    assert_equal "$(cat .nfs*)" held
}

# bats test_tags=twin
@test "on_nfs_no_file_is_held_while_it_is_deleted_or_renamed_over" {
    on_nfs
    mkdir d
    pattern 1 0 1K | tee d/plain d/other >d/target
    UNIVISTOR_FLUSH=manual start_servers
    job -n 2 fileio create d/a write 1 0 1M close create d/b write 2 0 1M close create d/c write 3 0 1M close \
        create d/kept write 4 0 1M close unlink d/a delete d/b shell 'mv d/kept d/c && mv d/other d/target && rm d/plain'
    assert_none_renamed
    assert_status '.totals.dirty_files == 1'
    finish
    assert_on_disk d/c 4 0 1M
    assert_equal "$(ls -A d)" $'c\ntarget'
}

@test "on_nfs_a_checkpoint_that_is_deleted_during_its_flush_frees_its_folder_and_still_lands" {
    on_nfs
    mkdir one two
    UNIVISTOR_FLUSH_RATE=2M start_servers
    job -n 1 fileio create one/f write 1 0 3M close shell 'sleep 0.5' create two/f write 2 0 30M close \
        shell 'rm one/f && rmdir one'
    assert_none_renamed
    eventually assert_status '.totals.flushed_bytes > 4 * 1048576'
    kill_server
    find "$TEST_SHM" -mindepth 1 -delete
    run -1 univistor recover
    assert_on_disk one/f.previous 1 0 3M
}

# The state folder's locks

# unreachable_run_is_left_alone LOCKS: a run on the first two nodes, as the third sees it.
unreachable_run_is_left_alone() {
    use_shape cluster
    export LD_PRELOAD=$LD_PRELOAD:$TEST_BUILD/tests/support/.libs/no_locks.so TEST_LOCKS=$1 UNIVISTOR_FLUSH=manual
    export UNIVISTOR_LAUNCHER='mpirun -n 2'
    start_servers
    job -n 2 fileio create f write 1 0 3M close
    run -1 on_node 3 univistor recover --lost node1
    assert_contains "$output" "may still be running"
    run -1 on_node 3 univistor verify --wait --timeout 2 f
    assert_contains "$output" "does not tell whether"
    on_node 2 univistor recover
    assert_status '.totals.dirty_files == 1'
    kill_server
    univistor recover
    assert_on_disk f 1 0 3M
}

@test "a_live_run_is_left_alone_where_the_state_folder_has_no_locks" {
    unreachable_run_is_left_alone none
    assert_contains "$(univistor doctor)" "has no locks that other nodes see"
}

@test "a_live_run_is_left_alone_where_locks_are_local_to_a_node" {
    unreachable_run_is_left_alone local
}

@test "doctor_says_that_glusterfs_caches_and_has_locks" {
    use_shape gluster
    run univistor doctor
    assert_contains "$output" "may remember old sizes and names"
    assert_contains "$output" "The state folder has locks"
}
