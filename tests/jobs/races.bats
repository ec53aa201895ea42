# Processes on three nodes race for the same names, while flushes come and go.

load ../fixture

setup() {
    fixture_setup
    mkdir out
}

# race RACE: leaves what the racers expect in $TEST_ROOT/local/kept.*.
race() {
    local n racers=()
    start_servers
    for n in 1 2 3; do
        guarded_on $n racer.py "$1" "$PWD/out" "n$n" "${RACE_SECONDS:-1.5}" >"$TEST_ROOT/local/kept.$n" 3>&- &
        racers+=($!)
    done
    for n in {1..8}; do
        sleep 0.1
        flush_files >/dev/null
    done
    for n in "${racers[@]}"; do wait "$n"; done
    finish
    assert_equal "$(find out -name '*.univistor*')" ""
}

assert_all_kept() {
    diff <(find out -type f -exec cat {} + | sort) <(sort "$TEST_ROOT"/local/kept.*)
    [[ -n $(cat "$TEST_ROOT"/local/kept.*) ]]
}

# bats test_tags=cluster,gluster
@test "no_append_is_lost_when_all_create_the_file_at_once" {
    UNIVISTOR_POSIX='*/out/*' race append
    assert_all_kept
}

# bats test_tags=cluster
@test "a_file_that_all_replace_and_read_is_always_whole_and_leaves_nothing_beside_it" {
    UNIVISTOR_POSIX='*/out/*' race replace
    assert_equal "$(ls out)" current
}

# bats test_tags=cluster
@test "the_same_holds_for_a_reader_that_is_not_captured" {
    UNIVISTOR_POSIX='*/out/n[123]*' race replace
    assert_equal "$(ls out)" current
}

# bats test_tags=cluster,gluster
@test "no_append_to_a_draft_is_lost" {
    UNIVISTOR_DEFER=$PWD/out race append
    assert_all_kept
}

# bats test_tags=cluster
@test "a_draft_that_all_replace_and_read_is_always_whole" {
    UNIVISTOR_DEFER=$PWD/out race replace
    assert_equal "$(ls out)" current
}

# bats test_tags=cluster
@test "one_of_those_who_create_a_draft_exclusively_wins" {
    UNIVISTOR_DEFER=$PWD/out race count
    assert_all_kept
}

# bats test_tags=cluster,gluster
@test "no_draft_is_lost_while_all_rename_its_folders" {
    ! has_shape gluster || RACE_SECONDS=6
    UNIVISTOR_DEFER=$PWD/out race folders
    assert_all_kept
}
