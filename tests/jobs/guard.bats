#!/usr/bin/env bats
# What POSIX calls see of files that are still in the cache.

load ../fixture

setup() {
    fixture_setup
    export UNIVISTOR_FLUSH=manual
}

# cache_files NAME...: each gets the bytes of `expected`, in the cache only.
cache_files() {
    local name steps=()
    for name; do steps+=(create "$name" write 1 0 100K+3 close); done
    pattern 1 0 100K+3 >expected
    job -n 2 fileio "${steps[@]}"
    assert_behind "$1"
}

assert_behind() {
    [[ ! -s $1 ]] || fail "$1 has been flushed"
}

assert_not_cached() {
    assert_status "all(.files[]; .path | endswith(\"/$1\") | not)"
}

without_attributes() {
    export LD_PRELOAD=$LD_PRELOAD:$TEST_BUILD/tests/support/.libs/no_attributes.so
}

# bats test_tags=cluster
@test "every_form_of_open_sees_all_that_was_written" {
    local calls=({open,openat,fopen,freopen}{,64} __open{,at}{,64}_2) call
    start_servers
    cache_files "${calls[@]}"
    for call in "${calls[@]}"; do
        assert_behind "$call"
        guarded_on 3 posix_call "$call" "$call" | cmp - expected
    done
}

# bats test_tags=cluster
@test "every_form_of_stat_gives_the_true_size_and_flushes_nothing" {
    local call
    start_servers
    cache_files a
    ln -s a link
    for call in {stat,lstat,fstatat,__xstat,__lxstat,__fxstatat}{,64} statx; do
        assert_equal "$call $(guarded_on 3 posix_call "$call" a)" "$call 102403"
    done
    assert_equal "$(guarded posix_call stat link) $(guarded posix_call lstat link)" "102403 1"
    assert_equal "$(guarded find . -name a -size +100k)" ./a
    assert_behind a
}

@test "every_form_of_truncate_reaches_the_cache" {
    local calls=({,f}truncate{,64}) call
    start_servers
    cache_files "${calls[@]}" creat creat64 shell
    for call in "${calls[@]}"; do
        guarded posix_call "$call" "$call" 1000
        guarded posix_call "$call" "$call" 2000
    done
    guarded posix_call creat creat new
    guarded posix_call creat64 creat64 new
    guarded sh -c 'printf new >shell'
    assert_status '.totals.flushed_bytes <= 4000'
    stop_servers
    for call in "${calls[@]}"; do cmp "$call" <(pattern 1 0 1000 0 0 1000); done
    assert_equal "$(cat creat creat64 shell)" newnewnew
}

# bats test_tags=cluster
@test "every_form_of_unlink_and_rename_reaches_the_cache_without_a_flush" {
    local call
    start_servers
    cache_files unlink unlinkat remove rename renameat victim left
    for call in unlink unlinkat remove; do
        guarded_on 3 posix_call "$call" "$call"
        assert_not_cached "$call"
    done
    echo plain >right
    guarded_on 3 posix_call rename rename moved
    guarded_on 3 posix_call renameat renameat victim
    if can_exchange; then
        guarded_on 3 posix_call renameat2 left right
    else
        guarded_on 3 sh -c 'mv right plain && mv left right && mv plain left'
    fi
    assert_equal "$(status_of '[.files[].path | sub(".*/"; "")] | sort | join(" ")')" "moved right victim"
    assert_status '.totals.flushed_bytes == 0'
    stop_servers
    for call in moved right victim; do cmp "$call" expected; done
    assert_equal "$(<left)" plain
}

@test "tools_see_whole_files_in_the_middle_of_a_slow_flush" {
    export UNIVISTOR_FLUSH=async UNIVISTOR_FLUSH_RATE=4M
    start_servers
    pattern 1 0 2M >expected
    job -n 2 fileio create a write 1 0 2M close stat a 2M shell 'cp a copy' \
        create b write 1 0 2M close shell 'cat b >catted' \
        create c write 1 0 2M close shell 'tar -cSf c.tar c' \
        create d write 1 0 2M close shell 'printf tail >>d' open d size 2M+4 close
    job -n 2 hdf5_io serial-reopen e.h5
    job -n 2 hdf5_io collective f.h5
    guarded h5dump -H f.h5
    assert_cache_wrote $((8 << 20))
    stop_servers
    cmp copy expected
    cmp catted expected
    tar -xOf c.tar | cmp - expected
    cmp d <(cat expected && printf tail)
}

@test "copy_of_a_file_that_is_still_open_is_whole_and_unmarked" {
    start_servers
    job -n 2 fileio create a write 1 0 1M shell 'cp -a a copy' write 2 0 1M close
    cmp copy <(pattern 1 0 1M)
    univistor verify copy
    stop_servers
    cmp a <(pattern 2 0 1M)
}

@test "posix_writes_land_on_top_of_what_the_cache_held" {
    start_servers
    cache_files appended patched
    assert_behind appended
    guarded sh -c 'echo more >>appended && printf X 1<>patched'
    stop_servers
    cmp appended <(cat expected && echo more)
    cmp patched <(printf X && tail -c +2 expected)
}

@test "posix_write_to_a_flushed_file_is_seen_through_the_cache" {
    start_servers
    cache_files a
    flush_files
    pattern 2 0 100K+3 >expected
    guarded sh -c 'cat expected 1<>a'
    job -n 2 fileio open a matches expected close
}

# bats test_tags=cluster
@test "reader_that_has_a_flushed_file_open_sees_posix_changes_to_it" {
    pattern 2 0 1K >new
    start_servers
    job -n 3 fileio create f write 1 0 3M close shell 'univistor wait' open f expect 1 0 3M \
        shell 'cat new 1<>f' expect 2 0 1K expect 1 1K 3M-1K close \
        create g write 1 0 3M close shell 'univistor wait' open g size 3M truncate g 1M size 1M close
    finish
}

@test "file_outlives_the_name_that_the_cache_knew_it_by" {
    start_servers
    cache_files a
    guarded ln a b
    assert_equal "$(guarded stat -c %s b)" 102403
    guarded rm a
    cmp b expected
}

@test "calls_that_fail_leave_the_cached_bytes_alone" {
    start_servers
    cache_files a
    mkdir -p full/up
    chmod 444 a
    run -2 guarded unprivileged sh -c ': >a'
    assert_contains "$output" "Permission denied"
    run -1 guarded unprivileged posix_call truncate a 0
    assert_contains "$output" "Permission denied"
    run -1 guarded posix_call truncate a -1
    assert_contains "$output" "Invalid argument"
    run -1 guarded posix_call rename a full
    assert_contains "$output" "Is a directory"
    stop_servers
    cmp a expected
}

@test "pnetcdf_sniff_is_served_from_the_cache" {
    start_servers
    job -n 1 fileio create a.nc text CDF5-and-more 0 close create b.nc text other-format 0 close
    assert_equal "$(guarded sniffer a.nc)" CDF5-and
    assert_behind a.nc
    assert_equal "$(guarded sniffer b.nc)" other-fo
}

@test "file_of_another_instance_is_refused_with_advice_but_can_be_listed_and_deleted" {
    local ours=$UNIVISTOR_INSTANCE call
    start_servers
    cache_files a b
    export UNIVISTOR_INSTANCE=other
    for call in "open a" "fopen a" "creat a" "truncate a 0" "rename a c"; do
        # shellcheck disable=SC2086 # Split on purpose.
        run -1 guarded posix_call $call
        assert_contains "$output" "instance '$ours' has the rest"
        assert_contains "$output" "Device or resource busy"
    done
    run -2 guarded sh -c 'echo more >>a'
    assert_contains "$output" "instance '$ours' has the rest"
    guarded ls -l a
    guarded rm b
    UNIVISTOR_INSTANCE=$ours
    if is_on_local_disk; then
        stop_servers
    else # Nothing tells that from a move.
        run -1 stop_servers
        cmp b.univistor-* expected
    fi
    cmp a expected
}

@test "mark_of_a_later_release_is_refused" {
    echo part >a
    setfattr -n user.univistor -v '2 something new' a
    run -1 guarded cat a
    assert_contains "$output" "later release"
}

@test "sidecars_stand_in_for_attributes_and_follow_their_files" {
    without_attributes
    start_servers
    mkdir old
    cache_files a old/b linked
    [[ -e .a.univistor ]]
    run -1 univistor verify a
    assert_contains "$output" "NOT WHOLE"
    guarded mv a c
    [[ -e .c.univistor && ! -e .a.univistor ]]
    ln -s ../c old/pointer
    assert_equal "$(guarded stat -L -c %s old/pointer)" 102403
    guarded rm old/b old/pointer
    rmdir old
    guarded ln linked second
    cmp second expected
    guarded cmp c expected
    stop_servers
    assert_equal "$(find . -name '*.univistor')" ""
}

@test "guard_alone_needs_no_mpi_and_exports_only_what_libc_has_and_the_shared_client" {
    local library=$TEST_BUILD/prefix/lib/libunivistor-guard.so libc
    start_servers
    cache_files a
    LD_PRELOAD=$LD_PRELOAD:$library on_node 1 cmp a expected
    libc=$(ldd "$library" | awk '/libc\.so/ { print $3 }')
    names() { nm -D --defined-only "$1" | awk '{ sub("@.*", "", $3); print $3 }' | sort -u; }
    names "$library" >ours
    grep -qx open ours
    # Calls of C23 come with glibc 2.38.
    assert_equal "$(comm -23 ours <(names "$libc") | grep -vxE '__isoc23_v?f?wscanf' | xargs)" \
        "univistor_capture_partner univistor_share_client"
    run -0 readelf -d "$library"
    assert_contains "$output" '[libc.so'
    run -1 grep 'NEEDED.*mpi' <<<"$output"
}
