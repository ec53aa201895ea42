# Processes on a node without a server. Node 1 is that node, unless a test says otherwise.
# shellcheck disable=SC2034,SC2154 # `succeeds` reads $launched, and `run` sets $output.

load ../workflow

setup() {
    fixture_setup
    use_shape remote
    export UNIVISTOR_FLUSH=manual
    declare -gA launched=()
}

# on_server COMMAND...: one rank, on a node with a server.
on_server() {
    guarded_on 2 mpirun -hosts node2 -n 1 "$@" </dev/null
}

has_remote_clients() {
    assert_status "([.servers[].remote_clients] | add) == $1"
}

listening_ports() {
    on_node "$1" ss --no-header --listening --tcp --processes | awk '/univistor-bridg/ { print $4 }'
}

@test "without_the_setting_nothing_listens_and_another_node_is_told_so" {
    unset UNIVISTOR_BRIDGE
    on_node 2 univistor start </dev/null
    assert_equal "$(listening_ports 2)" ''
    [[ ! -e $UNIVISTOR_STATE_DIR/bridges-1 ]]
    run -1 univistor status
    assert_contains "$output" "is not running on this node"
}

@test "a_bridge_listens_on_the_named_interface_alone_and_ends_with_its_server" {
    start_servers
    [[ $(listening_ports 2) == 10.77.0.2%eth0:* ]]
    assert_equal "$(status_of '.servers[0].bridge')" "$(listening_ports 2 | sed s/%eth0//)"
    assert_equal "$(stat -c %a "$UNIVISTOR_STATE_DIR"/bridges-1/*)" 600
    assert_contains "$(univistor status)" "Bridges   2; remote clients: 0"
    stop_servers
    has_no_bridge() { [[ -z $(listening_ports 2) ]]; }
    eventually has_no_bridge
    assert_equal "$(ls "$UNIVISTOR_STATE_DIR/bridges-1")" ''
}

@test "an_interface_that_is_not_there_is_refused_with_those_that_are" {
    UNIVISTOR_BRIDGE=ib7 run -1 on_node 2 univistor start </dev/null
    assert_contains "$output" "UNIVISTOR_BRIDGE is 'ib7', but node2 has no such network interface with an address. Give one of: lo, eth0"
}

# bats test_tags=gluster
@test "a_login_node_has_status_ls_get_flush_wait_and_the_guard" {
    start_servers
    on_server fileio create a write 1 0 5M close create b write 2 0 3M close create c write 3 0 1K close
    assert_equal "$(univistor ls --json | jq length)" 3
    univistor get a copy
    assert_on_disk copy 1 0 5M
    assert_equal "$(guarded stat -c %s b)" 3145728
    assert_status '.totals.flushed_bytes == 0'
    guarded cat b | cmp - <(pattern 2 0 3M)
    guarded mv c d
    univistor flush a
    univistor wait a b
    on_node 1 cmp a copy
    guarded rm b
    finish $((8 * 2 ** 20))
    assert_on_disk d 3 0 1K
    [[ ! -e b && ! -e c ]]
}

@test "ranks_spread_over_the_bridges_and_a_remote_one_may_lead_or_join" {
    start_servers
    launch remote -hosts node1 -n 4 fileio create f pause open interleave 1 0 6M expect 1 0 6M close
    paused open
    assert_status '[.servers[].remote_clients]  == [2, 2]'
    rm open
    succeeds remote
    job -hosts node2,node1 -n 2 fileio update f by 1 write 2 1M 3M by all expect 1 0 1M expect 2 1M 3M close
    finish $((9 * 2 ** 20))
    assert_on_disk f 1 0 1M 2 1M 3M 1 4M 2M
}

@test "a_consumer_runs_in_a_job_of_its_own" {
    export ENABLE_WORKFLOW=1
    on_node 2 univistor start </dev/null
    on_node 1 env -u UNIVISTOR_BRIDGE -u UNIVISTOR_LAUNCHER univistor run -- mpirun -hosts node1 -n 2 \
        fileio open f expect 1 0 3M close </dev/null >"$TEST_ROOT/consumer.log" 2>&1 &
    launched[consumer]=$!
    waiting f file
    on_server fileio create f write 1 0 3M close
    succeeds consumer
    assert_cache_read 3000000
    assert_status '.read_bytes.pfs == 0'
}

@test "a_path_that_names_another_file_at_the_bridge_is_refused" {
    start_servers
    on_node 2 sh -c "echo theirs >$TEST_ROOT/ssd/f"
    on_node 3 sh -c "echo theirs >$TEST_ROOT/ssd/f"
    for path in "$TEST_ROOT/ssd/f" "$TEST_SHM/f"; do
        run ! job -n 1 fileio create "$path" write 1 0 1K close
        assert_contains "$output" "$path names another file, or none, on node"
    done
    assert_status '.files == []'
    stop_servers
    assert_equal "$(cat "$TEST_ROOT"/node[23]/ssd/f | xargs)" "theirs theirs"
}

@test "a_new_captured_file_on_the_nodes_own_disk_is_written_without_the_cache" {
    export UNIVISTOR_POSIX='*.ck'
    start_servers
    pattern 1 0 1M >source
    guarded cp source "$TEST_ROOT/ssd/f.ck"
    on_node 1 cmp source "$TEST_ROOT/ssd/f.ck"
    # The bridge refuses it, or the server that is to hold it.
    run -1 univistor put "$TEST_ROOT/ssd/f.ck"
    [[ $output == *" on node"[23]*"Put it on a file system that "* ]] || fail "$output"
}

@test "config_on_another_node_shows_the_instances_settings" {
    start_servers
    assert_equal "$(on_node 1 env -u UNIVISTOR_FLUSH -u UNIVISTOR_BRIDGE univistor config --json | jq -r '.flush + " " + .bridge')" "manual eth0"
}

@test "a_second_instance_of_the_same_name_cannot_take_the_list_of_bridges" {
    servers_on 2
    UNIVISTOR_BRIDGE=lo on_node 2 univistor start </dev/null
    servers_on 3
    run -1 on_node 3 univistor start </dev/null
    assert_contains "$output" "is running elsewhere already"
    [[ -s $UNIVISTOR_STATE_DIR/bridges-1/$UNIVISTOR_INSTANCE ]]
    on_node 2 univistor stop
}

@test "a_bridge_that_dies_is_started_again" {
    servers_on 2
    start_servers
    kill -KILL "$(pgrep -P "$(server_pids)")"
    job -n 1 fileio create f write 1 0 1M close
    assert_contains "$(cat "$UNIVISTOR_STATE_DIR"/logs/*)" "the bridge on node2 has died"
    finish
    assert_on_disk f 1 0 1M
}

@test "after_a_broken_connection_the_close_fails_too" {
    export UNIVISTOR_POSIX=f
    UNIVISTOR_PEER_TIMEOUT=600 start_servers
    UNIVISTOR_PEER_TIMEOUT=1 guarded python3 -c '
import os, sys, time
def wait(name):
    open(name, "w").close()
    while os.path.exists(name):
        time.sleep(0.05)
def fails(call, *arguments):
    try:
        call(*arguments)
    except OSError:
        return True
fd = os.open("f", os.O_WRONLY | os.O_CREAT)
os.write(fd, b"first")
wait("written")
assert fails(os.write, fd, b"second")
wait("failed")
assert fails(os.close, fd)' &
    paused written
    cluster cut 1
    rm written
    paused failed
    cluster mend 1
    rm failed
    wait $!
    stop_servers
    run -1 univistor verify f
}

@test "a_run_that_has_joined_succeeds_if_the_servers_stop_in_order_under_it" {
    start_servers
    univistor run -- univistor stop
}

@test "a_killed_remote_writer_keeps_its_writes_and_a_killed_waiter_leaves_no_claim" {
    export ENABLE_WORKFLOW=1
    start_servers
    launch writer -n 1 fileio create f write 1 0 3M pause written
    paused written
    launch reader -n 1 fileio open f
    waiting f writer
    kill_rank f waiters
    eventually lock_is f '.waiters == []'
    kill_rank f holders
    eventually has_remote_clients 0
    finish 3000000
    assert_on_disk f 1 0 3M
    run -1 univistor verify f
    assert_contains "$output" "never closed"
}

@test "when_the_servers_are_killed_a_remote_call_fails_and_recovery_has_its_writes" {
    start_servers
    launch writer -n 1 fileio create f write 1 0 3M pause written write 2 0 1M
    paused written
    # shellcheck disable=SC2046 # One word for each.
    kill -KILL $(server_pids)
    eventually eval '! univistor status'
    rm written
    fails writer "bridge"
    on_node 2 univistor recover
    assert_on_disk f 1 0 3M
    assert_equal "$(ls "$UNIVISTOR_STATE_DIR/bridges-1")" ''
}

@test "a_secret_that_others_can_read_is_refused" {
    start_servers
    chmod g+r "$UNIVISTOR_STATE_DIR"/bridges-1/*
    run -1 univistor status
    assert_contains "$output" "is open to other users"
    on_node 2 univistor stop
}

# A writer that is connected throughout shows that only the spoilt connection has paid.
begin_bystander() {
    servers_on 2
    start_servers
    launch bystander -n 1 fileio create mine write 7 0 1M pause standing write 7 1M 1M close
    paused standing
}

end_bystander() {
    eventually has_remote_clients 1
    rm standing
    succeeds bystander
    stop_servers
    assert_on_disk mine 7 0 2M
}

@test "a_wrong_secret_or_a_replayed_session_costs_only_that_connection" {
    begin_bystander
    run -1 on_node 1 tamper.py wrong-secret univistor stop
    assert_contains "$output" "does not have the secret"

    on_server fileio create f write 1 0 1M close
    on_node 1 tamper.py record univistor flush f
    on_server fileio update f write 2 0 1M close
    on_node 1 tamper.py replay-session
    assert_equal "$(file_status f .dirty)" 1048576
    end_bystander
}

@test "an_altered_replayed_dropped_or_cut_message_costs_only_that_connection_and_no_wrong_byte" {
    begin_bystander
    for way in alter replay drop cut; do
        run ! guarded tamper.py $way mpirun -n 1 fileio create $way write 1 0 4K write 2 0 1M close </dev/null
        assert_contains "$output" "the cache's bridge"
    done
    on_server fileio create f write 1 0 1M close
    run -1 on_node 1 tamper.py alter-reply univistor get f copy
    assert_contains "$output" "altered on its way"
    [[ ! -e copy ]]
    end_bystander
    for way in alter replay drop cut; do assert_on_disk $way 1 0 4K; done
}

@test "garbage_silence_and_a_crowd_of_strangers_cost_only_their_connections" {
    begin_bystander
    on_node 1 tamper.py record univistor status
    on_node 1 tamper.py garbage
    on_node 1 tamper.py crowd 3>&- &
    eventually test -e crowded
    univistor status
    seconds=$(on_node 1 tamper.py silence)
    ((seconds >= 4 && seconds < 30))
    wait $!
    end_bystander
}
