# What programs do with POSIX around their MPI-IO calls. Nothing is flushed unless a habit calls for it.

load ../fixture

setup() {
    fixture_setup
    export UNIVISTOR_FLUSH=manual
    start_servers
}

# bats test_tags=cluster
@test "checkpoint_is_renamed_over_the_last_one" {
    job -n 3 fileio create x.tmp write 1 0 2M close rename x.tmp x \
        create x.tmp size 0 write 2 0 1M close by 1 rename x.tmp x by all \
        missing x.tmp open x size 1M expect 2 0 1M close
    finish
    assert_on_disk x 2 0 1M
    assert_equal "$(ls -A)" x
}

# bats test_tags=cluster
@test "folder_of_a_checkpoint_is_renamed" {
    mkdir new
    job -n 3 fileio create new/x write 1 0 1M close rename new latest open latest/x expect 1 0 1M close
    finish
    assert_on_disk latest/x 1 0 1M
    assert_equal "$(ls -A)" latest
}

# bats test_tags=cluster
@test "open_file_is_renamed_and_written_further" {
    job -n 3 fileio create x write 1 0 1M rename x y write 1 1M 1M close open y expect 1 0 2M close
    finish
    assert_on_disk y 1 0 2M
}

# bats test_tags=cluster
@test "unlinked_checkpoint_stays_gone" {
    job -n 3 fileio create old write 1 0 1M close create new write 2 0 1M close by 2 unlink old missing old
    finish
    assert_equal "$(ls -A)" new
    assert_on_disk new 2 0 1M
}

# bats test_tags=cluster
@test "unlinked_file_works_until_it_is_closed" {
    job -n 3 fileio create x write 1 0 1M unlink x write 1 1M 1M expect 1 0 2M close
    finish
    assert_equal "$(ls -A)" ""
}

# bats test_tags=cluster
@test "stat_gives_the_true_size_without_a_flush" {
    job -n 3 fileio create x stat x 0 by 1 write 1 0 1M+3 by all stat x 1M+3 close stat x 1M+3
    assert_equal "$(guarded_on 3 stat -c %s x)" 1048579
    assert_status '.totals.flushed_bytes == 0'
    finish
}

# bats test_tags=cluster
@test "links_and_relative_paths_reach_the_same_file" {
    mkdir folder
    ln -s folder/x dangling
    job -n 3 fileio create dangling write 1 0 1K close shell 'ln folder/x hard' chdir folder \
        update ../folder/./x write 1 1K 1K close update ../hard write 1 2K 1K close unlink ../hard \
        open "$PWD/dangling" expect 1 0 3K close
    finish
    [[ -L dangling ]]
    assert_on_disk folder/x 1 0 3K
}

# bats test_tags=cluster
@test "program_that_never_closes_loses_nothing" {
    job -n 3 fileio create finalized write 1 0 1M
    job -n 3 fileio create exited write 2 0 1M exit 0 || true # mpirun objects, at times.
    finish
    assert_on_disk finalized 1 0 1M
    assert_on_disk exited 2 0 1M
}

# bats test_tags=cluster
@test "file_is_clobbered_by_truncate_or_by_unlink" {
    job -n 3 fileio create x write 1 0 1M close truncate x 0 create x size 0 write 2 1K 1K expect 0 0 1K close \
        create y write 1 0 1M close unlink y create y size 0 write 2 1K 1K expect 0 0 1K close
    finish
    assert_on_disk x 0 0 1K 2 1K 1K
    assert_on_disk y 0 0 1K 2 1K 1K
}

# bats test_tags=cluster
@test "ftruncate_after_close_sticks" {
    job -n 3 fileio create x write 1 0 1M close ftruncate x 1K open x size 1K close \
        create y write 1 0 1K close by 1 ftruncate y 1M by all open y size 1M close
    finish
    assert_on_disk x 1 0 1K
    assert_on_disk y 1 0 1K 0 0 1M-1K
}

# bats test_tags=cluster
@test "size_and_header_follow_changing_ranks_as_in_hdf5" {
    job -n 3 fileio missing x create x resize 0 by 0 write 1 0 96 by 2 write 1 2K 1M by all size 1M+2K \
        by 1 write 2 0 96 by 0 expect 2 0 96 by 2 write 3 0 96 by 0 write 4 0 48 by all resize 1M+4K close \
        open x expect 4 0 48 expect 3 48 48 close
    finish
    assert_on_disk x 4 0 48 3 48 48 0 0 2K-96 1 2K 1M 0 0 2K
}

# bats test_tags=cluster
@test "copy_made_right_after_the_close_is_whole" {
    job -n 3 fileio create x write 1 0 3M+1 close by 2 shell 'cp x copy'
    assert_on_disk copy 1 0 3M+1
    finish
}
