# What a file looks like through MPI-IO: first in the cache, then on disk.

load ../fixture

setup() {
    fixture_setup
    export UNIVISTOR_FLUSH=manual
    start_servers
}

# bats test_tags=cluster
@test "hole_reads_as_zeros_and_a_read_stops_at_the_end" {
    pattern 0 0 1M 1 1M 10 >expected
    job -n 2 fileio create f by 0 write 1 1M 10 by all calls 2M matches expected size 1M+10 close
    finish 10
    cmp f expected
}

# bats test_tags=cluster,twin
@test "overwrite_by_another_rank_wins_after_only_a_barrier" {
    printf ABAA >expected
    job -n 3 fileio create f by 0 text AAAA 0 by 1 text B 1 by all matches expected close
    finish 5
    cmp f expected
}

# bats test_tags=cluster
@test "preallocate_grows_the_file_and_never_shrinks_it" {
    pattern 1 0 100 0 0 4900 >expected
    job -n 2 fileio create f write 1 0 100 preallocate 5000 size 5000 preallocate 50 size 5000 \
        matches expected close
    finish 100
    cmp f expected
}

# bats test_tags=cluster,tiers
@test "ranks_writing_every_third_int_lose_nothing" {
    job -n 3 cases every-nth-int f
    finish 1200000
    assert_on_disk f 1 0 1200000
}

# bats test_tags=cluster,twin
@test "shared_pointer_gives_whole_records_and_leaves_no_hidden_file" {
    job -n 4 cases shared-pointer f
    finish
    assert_equal "$(sort -s -k1,1 f)" "$(printf '%s\n' {0..3}\ {0..99})"
    assert_equal "$(ls -A)" f
}

# bats test_tags=cluster
@test "atomic_mode_reads_are_all_old_or_all_new" {
    job -n 3 cases atomic f
    finish
}

# bats test_tags=cluster
@test "huge_sizes_are_exact_and_the_file_stays_sparse" {
    job -n 2 fileio create f resize 4G+1 size 4G+1 expect 0 4G-9 10 by 1 write 1 1T 1 by all size 1T+1 \
        expect 0 1T-1M 1M expect 1 1T 1 close
    finish
    assert_equal "$(stat -c %s f)" $((2 ** 40 + 1))
    (($(stat -c %b f) * 512 < 2 ** 25))
    cmp <(tail -c 101 f) <(pattern 0 0 100 1 1T 1)
}

# bats test_tags=cluster,tiers
@test "shrinking_and_growing_leaves_zeros" {
    pattern 1 0 1K 0 0 7K >expected
    job -n 3 fileio create f write 1 0 8K resize 1K resize 8K matches expected close
    finish 8192
    cmp f expected
}

# bats test_tags=cluster
@test "shrinking_and_growing_hides_what_was_on_disk" {
    pattern 1 0 8K >f
    pattern 1 0 1K 0 0 3K 2 4K 1 0 0 4K-1 >expected
    job -n 3 fileio update f resize 1K resize 8K by 2 write 2 4K 1 by all matches expected close
    finish
    cmp f expected
}

# bats test_tags=cluster
@test "nothing_of_a_deleted_file_shows_in_the_next_of_its_name" {
    pattern 0 0 1K 2 1K 100 >expected
    job -n 3 fileio create f write 1 0 3M close delete f missing f \
        create f size 0 write 2 1K 100 matches expected close
    finish
    cmp f expected
    assert_equal "$(ls -A)" $'expected\nf'
}

# bats test_tags=cluster,tiers
@test "file_on_disk_can_be_read_appended_to_and_overwritten" {
    pattern 1 0 3M+5 >f
    pattern 1 0 1M+1 3 1M+1 70000 1 1M+70001 2M-69996 2 3M+5 1M >expected
    job -n 3 fileio update f size 3M+5 expect 1 0 3M+5 write 2 3M+5 1M write 3 1M+1 70000 matches expected \
        close open f matches expected close
    flush_files f
    cmp f expected
    job -n 2 fileio open f matches expected close
    finish
}

# bats test_tags=cluster
@test "read_only_file_in_a_read_only_folder_is_read_and_left_alone" {
    mkdir folder
    pattern 1 0 1M+1 >folder/f
    chmod a-w folder/f folder
    local before
    before=$(stat -c '%s %a %y' folder/f)
    job -n 3 unprivileged fileio open folder/f size 1M+1 expect 1 0 1M+1 close \
        forbidden folder/f forbidden folder/new missing nowhere/f
    assert_cache_read 1048577
    stop_servers
    assert_equal "$(stat -c '%s %a %y' folder/f)" "$before"
}

# bats test_tags=cluster
@test "file_changed_on_disk_between_jobs_is_read_afresh" {
    job -n 3 fileio create f write 1 0 1M close
    flush_files f
    pattern 2 0 1M >f
    job -n 3 fileio open f expect 2 0 1M close
    finish
    assert_on_disk f 2 0 1M
}

@test "names_with_colons_spaces_and_accents_are_kept" {
    has_shape stock && skip "stock ROMIO takes all before a colon for a file system"
    local name names=(out_06:00:00.nc $'a "b"\\ \té\n.h5' "$(printf 'n%.0s' {1..255})")
    for name in "${names[@]}"; do
        job -n 2 fileio create "$name" write 1 0 1K close open "$name" expect 1 0 1K close
    done
    finish
    for name in "${names[@]}"; do assert_on_disk "$name" 1 0 1K; done
}

@test "one_rank_holds_2000_files_open" {
    mkdir small
    job -n 1 cases many-open small
    assert_status '.totals.written_bytes.dram == 2000 * 4096'
    stop_servers
    cmp <(cat small/*) <(pattern 1 0 8000K)
}

# bats test_tags=cluster
@test "small_files_cost_no_whole_chunk" {
    mkdir small
    COUNT=600 job -n 3 cases many-small small
    assert_status '.totals.written_bytes.dram == 600 * 4096'
    stop_servers
    cmp <(cat small/*) <(pattern 1 0 2400K)
}

# bats test_tags=cluster,tiers
@test "four_threads_write_and_read_at_once" {
    job -n 2 cases threads f
    finish 16000000
    assert_on_disk f 1 0 8000000
    for n in {0..7}; do assert_on_disk "f.$n" 1 0 1000000; done
}

# bats test_tags=cluster
@test "every_rank_returns_when_one_fails_in_a_collective_write" {
    is_on_local_disk || skip "FUSE and Lustre take a write at any offset, on stock too"
    job -n 3 cases failing-collective f
    finish
    assert_on_disk f 1 0 3K
}

# bats test_tags=cluster,tiers,twin
@test "job_restarts_on_other_numbers_of_ranks" {
    job -n 4 fileio create f calls 300K interleave 1 0 13M+77 close
    job -n 1 fileio open f size 13M+77 expect 1 0 13M+77 close
    job -n 3 fileio update f expect-share 1 0 13M+77 write 2 5M 4M close
    job -n 5 fileio open f expect-share 1 0 5M expect-share 2 5M 4M expect-share 1 9M 4M+77 close
    finish $((17 * 2 ** 20))
    assert_on_disk f 1 0 5M 2 5M 4M 1 9M 4M+77
}

# bats test_tags=cluster
@test "writes_across_shard_borders_arrive_whole" {
    job -n 3 fileio create f by 0 write 1 64M-5K 10K by 1 write 1 128M-1 2 by 2 write 2 64M-1 2 by all \
        size 128M+1 expect 1 64M-5K 5K-1 expect 2 64M-1 2 expect 1 64M+1 5K-1 expect 1 128M-1 2 \
        resize 64M resize 128M+1 expect 0 64M 5K expect 0 128M-1 2 close
    finish
    assert_on_disk f 0 0 64M-5K 1 64M-5K 5K-1 2 64M-1 1 0 0 64M+1
}
