# The `gluster` shape itself: its tests mean nothing unless each node has a client of its own, and a stall is one.

load ../fixture

setup() {
    fixture_setup
    use_shape gluster
}

@test "each_node_and_the_shell_reach_the_same_files_through_a_client_of_their_own" {
    local n devices=("$(stat -c %d .)")
    for n in 1 2 3; do
        assert_equal "$(on_node $n findmnt -n -o FSTYPE -T . | tail -n 1)" fuse.glusterfs
        devices+=("$(on_node $n stat -c %d .)")
        on_node $n sh -c "echo $n | tee -a f >$UNIVISTOR_STATE_DIR/$n"
        assert_equal "$(tail -n 1 f) $(<"$UNIVISTOR_STATE_DIR/$n")" "$n $n"
    done
    assert_equal "$(printf '%s\n' "${devices[@]}" | sort -u | wc -l)" 4
}

@test "a_stall_holds_calls_until_it_ends_and_the_cluster_can_go_down_during_one" {
    local brick writer
    brick=$(<"$TEST_ROOT/gluster/brick.id")
    stall_shared
    on_node 2 sh -c 'touch began; echo late >../work/f; touch ended' 3>&- &
    writer=$!
    eventually test -e began
    eventually shared_is_awaited
    [[ ! -e ended ]]
    resume_shared
    wait $writer
    assert_equal "$(<../work/f)" late

    stall_shared
    "$TEST_SOURCE/tests/cluster" down "$TEST_ROOT"
    run -1 grep -F "$TEST_ROOT" /proc/self/mounts
    eventually test ! -e "/proc/$brick/cwd"
}
