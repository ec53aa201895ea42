# Lustre layouts against the stand-in, and real affinities.

load ../crash

on_lustre() {
    export LD_PRELOAD=$LD_PRELOAD:$TEST_BUILD/tests/support/.libs/liblustreapi.so.1
}

layout_of() {
    getfattr --only-values -n user.stand_in.layout "$1"
}

cpus_of() {
    awk '/^Cpus_allowed_list/ {print $2}' "/proc/$1/status"
}

rank_pids() {
    status_of '.bindings[] | select(.role == "rank") | .pid'
}

# ranks_have CPU_LIST...: sorted.
ranks_have() {
    local pid
    assert_equal "$(for pid in $(rank_pids); do cpus_of "$pid"; done | sort | xargs)" "$*"
}

on_two_cores() {
    local self=$BASHPID
    taskset -pc 0,1 $self >/dev/null 2>&1 || true
    [[ $(cpus_of $self) == 0-1 ]] || skip "this needs CPUs 0 and 1"
    [[ $(</sys/devices/system/cpu/cpu0/topology/thread_siblings_list) == 0 ]] || skip "CPU 0 shares its core"
}

# bats test_tags=cluster
@test "the_flush_sets_the_planned_layout_and_hints_win" {
    local plan
    on_lustre
    export TEST_LUSTRE_OSTS=uuuuuuuuuuuuuuuuuuuuuuuuuuuuuuuu
    # A flush that began before the close would plan for less.
    UNIVISTOR_FLUSH=manual start_servers
    job -n 3 fileio create large write 1 0 48M close create small write 2 0 1K close \
        hint striping_unit 131072 hint striping_factor 5 create hinted write 3 0 9M close
    finish
    plan=$(univistor plan stripes --size 48M --servers "$TEST_SERVERS" --osts 32 --json)
    assert_equal "$(layout_of large)" "$(jq -r '"\(.stripe_size) \(.stripe_count) -1"' <<<"$plan")"
    assert_equal "$(layout_of small)" default
    assert_equal "$(layout_of hinted)" "131072 5 -1"
    assert_on_disk large 1 0 48M
    assert_on_disk hinted 3 0 9M
}

# bats test_tags=cluster
@test "the_flush_follows_a_clamped_layout" {
    on_lustre
    export TEST_LUSTRE_OSTS=uu-fuuiuuu TEST_LUSTRE_MAX_COUNT=4
    start_servers
    job -n 3 fileio hint striping_unit 65536 hint striping_factor 7 create f write 1 0 9M+1 close
    finish
    assert_equal "$(layout_of f)" "65536 4 -1"
    assert_on_disk f 1 0 9M+1
}

@test "a_plan_keeps_to_the_sites_cap_though_lustre_would_grant_more" {
    on_lustre
    export TEST_LUSTRE_CAP=3
    start_servers
    job -n 2 fileio create f write 1 0 24M close
    finish
    assert_equal "$(ls -A) $(layout_of f)" "f 8388608 3 -1"
    assert_contains "$(univistor doctor)" "on 3 usable OSTs"
}

# bats test_tags=cluster
@test "a_checkpoint_goes_to_the_pool_for_large_files_and_the_checks_name_it" {
    on_lustre
    export TEST_LUSTRE_POOLS=ffbbbbbb TEST_LUSTRE_DEFAULT='1048576:1048576:1:fast -1:1048576:2:big'
    UNIVISTOR_DRAM_SIZE=128M start_servers # Else the flush may begin before the size is known.
    job -n 3 fileio create f write 1 0 60M close create small write 2 0 4K close
    finish
    assert_equal "$(layout_of f) $(layout_of small)" "10485760 6 -1 big default"
    assert_on_disk f 1 0 60M
    run -0 univistor lustre-check .
    assert_contains "$output" "1 x 1.0 MiB in pool 'fast', from 1.0 MiB on 2 x 1.0 MiB in pool 'big'"
    assert_contains "$(univistor doctor)" "the 6 usable OSTs of pool 'big'"
    assert_contains "$(univistor doctor --striping off)" "UNIVISTOR_STRIPING is off"
    assert_contains "$(univistor doctor --stripe-pool nowhere)" "there is no pool 'nowhere'"
    run -1 univistor doctor --stripe-pool scratch.big
    assert_contains "$output" "without its file system's"
}

# bats test_tags=cluster
@test "stripes_that_are_written_side_by_side_keep_their_holes_and_their_old_bytes" {
    local unit
    on_lustre
    start_servers
    for unit in 65536 3145728 9437184; do
        job -n 3 fileio hint striping_unit $unit hint striping_factor 7 create f$unit write 1 1 20M write 2 41M 2M+3 \
            write 3 90M 1K close shell 'univistor flush' update f$unit write 4 5M 1K write 5 42M 10M close
        flush_files
        assert_on_disk f$unit 0 0 1 1 1 5M-1 4 5M 1K 1 5M+1K 15M-1K+1 0 20M+1 21M-1 2 41M 1M 5 42M 10M 0 52M 38M 3 90M 1K
    done
    finish
}

@test "a_mount_with_attributes_finds_the_mark_that_one_without_has_left" {
    on_lustre
    local with=$LD_PRELOAD
    export LD_PRELOAD=$with:$TEST_BUILD/tests/support/.libs/no_attributes.so UNIVISTOR_FLUSH=manual
    start_servers
    job -n 1 fileio create e write 1 0 4K close rename e f stat f 4K
    run ! job -n 1 fileio create killed write 1 0 4K exit 1
    [[ -L .f.univistor ]]
    LD_PRELOAD=$with run -1 univistor verify f
    assert_contains "$output" "NOT WHOLE"
    finish
    LD_PRELOAD=$with univistor verify f
    LD_PRELOAD=$with assert_never_closed killed
    LD_PRELOAD=$with univistor recover --accept killed
    assert_equal "$(ls -A)" $'f\nkilled'
}

@test "a_posix_open_for_writing_leaves_the_layout_to_the_flush" {
    on_lustre
    export UNIVISTOR_FLUSH=manual
    start_servers
    job -n 2 fileio hint striping_unit 131072 hint striping_factor 5 create f write 1 0 9M close
    guarded sh -c 'echo more >>f'
    finish
    assert_equal "$(layout_of f)" "131072 5 -1"
    cmp f <(pattern 1 0 9M && echo more)
}

@test "a_refused_layout_is_told_once_and_the_flush_goes_on" {
    on_lustre
    export TEST_LUSTRE_REFUSE=silently
    start_servers 2>log
    job -n 2 fileio create f write 1 0 20M close create g write 2 0 20M close
    finish 2>>log
    assert_equal "$(grep -c '^univistor' log)" 1
    assert_on_disk f 1 0 20M
    assert_on_disk g 2 0 20M
}

@test "a_file_that_is_deleted_as_it_gets_its_layout_draws_no_warning" {
    on_lustre
    export TEST_LUSTRE_REFUSE=as-deleted
    start_servers 2>log
    job -n 2 fileio create f write 1 0 20M close
    finish 2>>log
    assert_equal "$(<log)" ''
}

# bats test_tags=cluster
@test "the_check_for_sites_passes_on_the_stand_in_and_fails_elsewhere" {
    run -1 univistor lustre-check .
    assert_contains "$output" "not on Lustre"
    on_lustre
    univistor lustre-check .
}

@test "impossible_requests_are_refused_clearly" {
    run -2 univistor plan stripes --size 1G --servers 4 --osts 0
    assert_contains "$output" "no OSTs"
    run -2 univistor plan cores --topology 'nonsense:3' --servers 1 --programs 2
    assert_contains "$output" topology
    start_servers
    run -1 job -n 1 fileio hint striping_factor 2 create f : -n 1 fileio hint striping_factor 3 create f
    assert_contains "$output" striping_factor
}

@test "the_flush_leaves_no_second_copy_in_the_page_cache" {
    [[ $(stat -fc %T .) != tmpfs ]] || skip "tmpfs is the page cache"
    start_servers
    job -n 2 fileio create f calls 4K interleave 1 0 32M+1 close
    finish
    run -0 fincore --bytes --noheadings --raw --output RES f
    ((output < 2 ** 20))
}

@test "ranks_use_the_servers_core_and_keep_it_through_a_flush" {
    on_two_cores
    export UNIVISTOR_SCHEDULER=on UNIVISTOR_FLUSH=manual UNIVISTOR_FLUSH_RATE=8M
    start_servers
    job -n 2 fileio create f write 1 0 16M close pause paused 3>&- &
    local running=$!
    eventually test -e paused
    ranks_have 0 1
    univistor flush 3>&- &
    eventually assert_status '.totals | .flushed_bytes > 0 and .dirty_bytes > 0'
    ranks_have 0 1
    wait $!
    rm paused
    wait $running
}

@test "auto_takes_no_core_from_a_bound_or_a_threaded_rank" {
    on_two_cores
    export UNIVISTOR_SCHEDULER=auto UNIVISTOR_FLUSH=sync
    start_servers
    job -bind-to core -n 2 fileio create f write 1 0 8M close pause paused 3>&- &
    eventually test -e paused
    ranks_have 0 1
    assert_status '[.bindings[] | select(.role == "rank") | .placed_by] == ["launcher", "launcher"]'
    rm paused
    wait $!
    OMP_NUM_THREADS=2 job -n 1 fileio create g write 1 0 8M close pause paused 3>&- &
    eventually test -e paused
    ranks_have 0-1
    rm paused
    wait $!
}
