# A file's modification time is that of its last write, or the one that a program has set.
# shellcheck disable=SC2016 # Some texts here are for an inner shell.

load ../crash

LONG_AGO=1000000000

# After $tick seconds, a file gets a later time.
setup() {
    fixture_setup
    tick=0.02
    [[ $(stat -c %.9Z .) != *.000000000 ]] || tick=1.1
}

# written_between FROM PATH TO [GUARD]: the file's time lies between those of the two others.
written_between() {
    local times
    mapfile -t times < <("${4:-command}" stat -c %.9Y "$1" "$2" "$3" | tr -d .)
    ((times[0] < times[1] && times[1] < times[2])) || fail "$2 is out of order: ${times[*]}"
}

# Leaves the files `before` and `after` around the writes, and a pause between those and the close.
write_between_two_files() {
    job -n 3 fileio create "$1" shell "touch before; sleep $tick" write 1 0 5M shell "sleep $tick; touch after; sleep $tick" close
}

# bats test_tags=cluster
@test "the_time_is_that_of_the_last_write_before_the_flush_and_after_it" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    write_between_two_files f
    written_between before f after guarded
    told=$(guarded_on 2 stat -c %.6Y f)
    finish
    written_between before f after
    assert_equal "$(stat -c %.6Y f)" "$told"
}

@test "the_time_is_right_on_glusterfs" {
    use_shape gluster
    export UNIVISTOR_FLUSH_RATE=8M
    start_servers
    write_between_two_files f
    finish
    written_between before f after
}

# bats test_tags=cluster
@test "the_time_survives_recovery" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    write_between_two_files f
    job -n 3 fileio create g write 2 0 1M close
    guarded python3 -c "import os; os.utime('g', ($LONG_AGO, $LONG_AGO))"
    assert_cache_wrote
    is_marked g
    kill_server
    univistor recover
    written_between before f after
    assert_equal "$(stat -c %Y g)" $LONG_AGO
}

@test "make_finds_its_output_up_to_date" {
    echo input >input
    printf 'out: input\n\tmpirun -n 2 fileio create out write 1 0 1M close\n' >Makefile
    export UNIVISTOR_FLUSH_RATE=2M
    start_servers
    guarded make
    guarded make -q
    finish
    make -q
    touch input
    run -1 make -q
}

@test "the_newer_of_two_checkpoints_is_listed_first_whichever_arrives_first" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    job -n 2 fileio create a write 1 0 1M close shell "sleep $tick" create b write 2 0 1M close
    assert_equal "$(guarded ls -t | xargs)" "b a"
    univistor flush b
    assert_equal "$(guarded ls -t | xargs)" "b a"
    finish
    [[ b -nt a ]]
}

@test "rsync_sees_that_a_file_was_rewritten" {
    command -v rsync >/dev/null || skip "there is no rsync"
    start_servers
    job -n 2 fileio create f write 1 0 1M close
    guarded rsync -a f copy
    sleep 1 # It compares whole seconds.
    job -n 2 fileio hint univistor_flush manual update f write 2 0 1M close
    guarded rsync -a f copy
    assert_on_disk copy 2 0 1M
    finish
}

# bats test_tags=cluster
@test "a_time_that_is_set_with_any_call_stays_and_needs_no_flush" {
    local calls=(utime utimes lutimes futimes futimesat futimens utimensat) steps=() call
    export UNIVISTOR_FLUSH=manual
    for call in "${calls[@]}"; do
        pattern 9 0 1K >"$call"
        steps+=(update "$call" write 1 0 1M close)
    done
    start_servers
    job -n 3 fileio "${steps[@]}"
    for call in "${calls[@]}"; do
        guarded_on 2 posix_call "$call" "$call" $LONG_AGO
        assert_equal "$call $(guarded stat -c '%X %Y' "$call")" "$call $LONG_AGO $LONG_AGO"
        is_marked "$call"
    done
    finish
    for call in "${calls[@]}"; do
        assert_equal "$call $(stat -c %Y "$call")" "$call $LONG_AGO"
        assert_on_disk "$call" 1 0 1M
    done
}

@test "touch_sets_the_time_with_the_guard_and_without_it_and_a_later_write_wins" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    job -n 2 fileio create seen write 1 0 1M close create unseen write 1 0 1M close \
        create rewritten write 1 0 1M shell "touch -d 2100-01-01 rewritten; touch before; sleep $tick" write 2 0 1M close
    sleep "$tick"
    guarded touch -d @$LONG_AGO seen
    touch -d @$LONG_AGO unseen
    touch after
    finish
    assert_equal "$(stat -c %Y seen unseen | xargs)" "$LONG_AGO $LONG_AGO"
    written_between before rewritten after
}

@test "a_time_that_is_set_during_a_slow_flush_stays" {
    export UNIVISTOR_FLUSH_RATE=4M
    start_servers
    job -n 2 fileio create f write 1 0 6M close
    eventually test -s f
    guarded posix_call utimensat f $LONG_AGO
    finish
    assert_equal "$(stat -c %Y f)" $LONG_AGO
}

@test "opening_a_file_to_write_and_closing_it_untouched_keeps_its_time" {
    start_servers
    job -n 2 fileio create f write 1 0 1M close
    univistor wait
    touch -d @$LONG_AGO f
    job -n 2 fileio update f expect 1 0 1M close
    finish
    assert_equal "$(stat -c %Y f)" $LONG_AGO
}

@test "a_change_from_outside_in_the_second_of_the_last_write_is_noticed_where_times_have_whole_seconds" {
    export UNIVISTOR_FLUSH=sync LD_PRELOAD=$TEST_BUILD/tests/support/.libs/whole_seconds.so:$LD_PRELOAD
    local steps=() n
    pattern 2 0 4K >other
    for n in 1 2 3; do
        steps+=(create "f$n" write 1 0 4K close shell "LD_PRELOAD= dd if=other of=f$n conv=notrunc status=none")
        steps+=(open "f$n" expect 2 0 4K close)
    done
    start_servers
    job -n 1 fileio "${steps[@]}"
    finish
}

@test "a_file_that_is_behind_shows_whole_seconds_where_the_disk_will" {
    export UNIVISTOR_FLUSH=manual LD_PRELOAD=$TEST_BUILD/tests/support/.libs/whole_seconds.so:$LD_PRELOAD
    start_servers
    job -n 1 fileio create f write 1 0 1M close
    [[ $(guarded stat -c '%s %.9Y' f) == 1048576\ *.000000000 ]]
    finish
}

@test "a_copy_stays_cached_where_times_have_whole_seconds_if_its_flush_comes_in_a_later_one" {
    export UNIVISTOR_FLUSH=manual LD_PRELOAD=$TEST_BUILD/tests/support/.libs/whole_seconds.so:$LD_PRELOAD
    start_servers
    job -n 1 fileio create f write 1 0 1M close shell 'sleep 1.05; univistor flush' open f expect 1 0 1M close
    assert_status '.read_bytes.local > 0 and .read_bytes.pfs == 0'
    finish
}

@test "touch_sets_the_time_of_a_file_that_is_still_open" {
    start_servers
    job -n 2 fileio create f write 1 0 1M shell "touch -d @$LONG_AGO f" close \
        create g write 1 0 1M shell "touch -d @$LONG_AGO g; touch before; sleep $tick" write 2 0 1M close
    sleep "$tick"
    touch after
    finish
    assert_equal "$(stat -c %Y f)" $LONG_AGO
    written_between before g after
}
