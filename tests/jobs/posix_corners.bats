# Captured files beside other descriptors, at the process's limits, and in calls that are cut short.

load ../posix

setup() {
    fixture_setup
    export UNIVISTOR_POSIX='f*'
    start_servers
}

# bats test_tags=cluster
@test "writes_under_a_name_that_matches_and_under_another_all_arrive_in_order" {
    guarded posix_corners other_names f
    guarded sh -c 'echo 1; echo 2 | tee -a /dev/stderr >/dev/null; echo 3' >>f2 2>&1
    finish
    assert_equal "$(xargs <f2)" "1 2 3"
}

@test "an_open_of_another_file_fits_on_a_small_stack" {
    [[ -z ${TEST_PRELOAD-} ]] || skip "a sanitizer needs more"
    guarded posix_corners small_stack f1
    UNIVISTOR_POSIX='*/f*' guarded posix_corners small_stack f2
    finish 12
}

@test "a_thread_can_be_cancelled_in_a_write_and_in_the_wait_for_a_lock" {
    guarded posix_corners cancellation f
    finish
}

@test "a_handler_that_never_returns_to_a_write_holds_up_no_other_thread_and_may_exit" {
    guarded posix_corners jump_from_handler f1
    guarded posix_corners exit_from_handler f2
    finish 12
    assert_equal "$(cat f1),$(cat f2)" "before after,before"
    univistor verify f1 f2
}

@test "the_limits_on_descriptors_and_on_a_files_size_act_as_they_do_without_us" {
    guarded posix_corners no_descriptors_left f1
    guarded posix_corners size_limit f2
    finish 27
}

@test "a_watcher_hears_of_writes_and_those_inside_libc_arrive" {
    guarded posix_corners watcher f1
    guarded posix_corners writes_inside_libc f2
    assert_status '.totals.opens == 3'
    stop_servers
}

@test "a_program_keeps_its_files_when_it_becomes_another_user" {
    ((EUID == 0)) || skip "that needs root"
    guarded posix_corners another_user f
    finish 4
}
