# What is left when servers die.

load ../crash

setup() {
    fixture_setup
    export UNIVISTOR_FLUSH=manual
}

# flip_byte FILE OFFSET
flip_byte() {
    printf '\0' | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

# bats test_tags=cluster,tiers,twin
@test "recover_finishes_closed_and_open_files_and_says_which" {
    pattern 3 0 1M >old
    start_servers
    job -n 3 fileio create closed write 1 0 9M+1 close update old resize 5K write 4 8K 1K close \
        create open write 2 0 2M pause paused write 2 2M 1M >job.log 2>&1 3>&- &
    local running=$!
    eventually test -e paused
    kill_server
    rm paused
    assert_job_fails $running
    assert_contains "$(<job.log)" "univistor recover"
    run -1 guarded cat closed
    assert_contains "$output" "univistor recover"

    run -0 univistor recover
    assert_contains "$output"$'\n' "finished $PWD/closed (9.0 MiB)"$'\n'
    assert_contains "$output" "finished $PWD/open (2.0 MiB), which was never closed"
    assert_on_disk closed 1 0 9M+1
    assert_on_disk old 3 0 5K 0 0 3K 4 8K 1K
    assert_on_disk open 2 0 2M
    univistor verify closed old
    assert_never_closed open
    assert_nothing_left
}

# bats test_tags=cluster
@test "start_recovers_first_even_under_another_name" {
    start_servers
    job -n 3 fileio create f write 1 0 3M close
    kill_server
    export UNIVISTOR_INSTANCE=next
    start_servers
    assert_on_disk f 1 0 3M
    stop_servers
    assert_nothing_left
}

# bats test_tags=cluster
@test "run_recovers_by_itself_if_its_servers_die" {
    # shellcheck disable=SC2016 # For the inner shell.
    run -0 univistor run -- bash -c 'mpirun -n 3 fileio create f write 1 0 3M close &&
        kill -KILL $(univistor status --json | jq ".servers[0].pid")' </dev/null
    assert_contains "$output" "finished $PWD/f"
    assert_on_disk f 1 0 3M
    assert_nothing_left
}

@test "recover_leaves_a_running_instance_alone" {
    start_servers
    job -n 1 fileio create f write 1 0 1M close
    run -0 univistor recover
    if ((TEST_NODES == 1)); then assert_equal "$output" ""; else assert_contains "$output" "is still running"; fi
    is_marked f
    finish
    assert_on_disk f 1 0 1M
}

# bats test_tags=cluster
@test "a_flushed_and_evicted_write_is_not_undone_by_an_older_one" {
    export UNIVISTOR_DRAM_SIZE=8M
    start_servers
    job -n 2 fileio create pinned by 0 write 9 0 1K close create f by 0 write 1 0 4K by 1 write 2 0 1M \
        by 0 shell 'univistor flush f' shell 'cat f >/dev/null; : >>f' by 1 write 3 1M 20M exit 0 || true
    kill_server
    univistor recover
    assert_on_disk f 2 0 1M 3 1M 20M
}

@test "a_file_that_something_else_changed_is_left_and_ours_is_saved_beside_it" {
    start_servers
    job -n 1 fileio create live write 1 0 5M close create dead write 2 0 1M close
    echo theirs | tee live >dead
    run -1 univistor flush live
    assert_contains "$output" "something else changed $PWD/live"
    assert_on_disk live.univistor-* 1 0 5M
    job -n 1 fileio open live size 7 close
    kill_server
    run -1 univistor recover
    assert_contains "$output" "$PWD/dead was changed by something else"
    assert_on_disk dead.univistor-*.recovered 2 0 1M
    assert_equal "$(cat live dead)" $'theirs\ntheirs'
    assert_nothing_left
}

@test "recovery_follows_renames_and_never_writes_to_a_stranger" {
    mkdir a
    start_servers
    job -n 1 fileio create moved write 1 0 1M close create a/f write 2 0 1M close create replaced write 3 0 1M close \
        create deleted write 4 0 1M close unlink deleted
    kill_server
    mv moved here
    mv a b
    rm replaced
    echo stranger >replaced
    univistor recover
    assert_on_disk here 1 0 1M
    assert_on_disk b/f 2 0 1M
    assert_equal "$(<replaced)" stranger
    assert_on_disk replaced.univistor-*.recovered 3 0 1M
    assert_equal "$(find . -name 'deleted*')" ""
}

# Leaves f on all three nodes, and own on the first.
crash_a_cluster() {
    use_shape cluster
    start_servers
    job -n 3 fileio create f write 1 0 3M close
    job -n 1 fileio create own write 2 0 1M close
    kill_server
}

@test "a_lost_node_is_named_with_its_ranges_and_the_file_keeps_its_mark" {
    crash_a_cluster
    on_node 2 rm -rf "$TEST_SHM"
    run -1 univistor recover
    assert_contains "$output" "NOT WHOLE $PWD/f: what node2 held of it is lost or damaged. It may lack bytes 1048576-2097152"
    assert_on_disk own 2 0 1M
    run -1 univistor verify f
    assert_contains "$output" "NOT WHOLE"
    univistor recover --accept f
    univistor verify f
    cmp -n 1M f <(pattern 1 0 1M)
}

# bats test_tags=cluster
@test "a_job_that_restarts_after_a_loss_writes_the_lost_files_anew" {
    local n
    export UNIVISTOR_FLUSH=manual
    pattern 9 0 1K | tee old >by_shell
    start_servers
    job -n 2 fileio create new write 1 0 1M close update old write 1 0 10 close \
        update by_shell write 1 0 10 close create deleted write 1 0 1M close
    kill_server
    for n in $(seq "$TEST_NODES"); do on_node "$n" find "$TEST_SHM" -mindepth 1 -delete; done
    run -1 univistor recover
    run -1 univistor verify new
    assert_contains "$output" "some of its bytes are lost; write it anew"
    start_servers
    run -1 guarded cat new
    assert_contains "$output" "Delete it, write it anew"
    run ! job -n 2 fileio update old close
    assert_contains "$output" "$PWD/old"
    run -0 job -n 2 fileio create new size 0 write 2 0 1M close create old size 0 write 3 0 1M close
    assert_contains "$output" "$PWD/old had lost bytes, and is created anew"
    guarded sh -c 'pattern 4 0 1K >by_shell; rm deleted'
    finish
    univistor verify new old by_shell
    assert_on_disk new 2 0 1M
    assert_on_disk old 3 0 1M
    assert_on_disk by_shell 4 0 1K
    assert_on_disk ./*.lost 9 0 1K
    run -1 univistor verify ./*.lost
}

@test "recovery_does_not_take_servers_that_are_dying_for_a_running_instance" {
    local pids launchers
    use_shape cluster
    UNIVISTOR_FLUSH=manual start_servers
    job -n 3 fileio create f write 1 0 3M close
    mapfile -t pids < <(server_pids)
    mapfile -t launchers < <(ps -o ppid= -p "${pids[*]}" | tr -d ' ')
    # Their launchers would end the other servers at once.
    kill -STOP "${launchers[@]}" "${pids[0]}"
    kill -KILL "${pids[1]}"
    (sleep 1 && kill -CONT "${launchers[@]}" "${pids[0]}") 3>&- &
    run -0 on_node 2 univistor recover
    assert_contains "$output" "finished $PWD/f"
    assert_on_disk f 1 0 3M
}

@test "a_node_that_cannot_be_reached_holds_the_run_up_until_it_is_given_up" {
    crash_a_cluster
    export UNIVISTOR_LAUNCHER='mpirun -n 2'
    run -1 univistor recover
    assert_contains "$output" "cannot be finished without node3"
    is_marked own
    cluster cut 3
    UNIVISTOR_PEER_TIMEOUT=3 run -1 univistor recover --lost node3
    assert_contains "$output" "NOT WHOLE $PWD/f: what node3 held of it is lost"
    assert_on_disk own 2 0 1M
    is_marked f
}

@test "a_node_that_only_the_launcher_leaves_out_is_reached_by_its_name" {
    crash_a_cluster
    UNIVISTOR_LAUNCHER='mpirun -n 2' run -0 univistor recover --lost node3
    assert_contains "$output" "finished $PWD/f"
    assert_nothing_left
}

@test "damage_in_a_log_is_an_error_that_names_the_file_and_the_range" {
    needs_one_node
    export UNIVISTOR_SSD_DIR=$TEST_ROOT/ssd UNIVISTOR_TIER=ssd
    start_servers
    job -n 1 fileio create f write 1 0 1M close create g write 2 0 1K close
    flip_byte "$TEST_ROOT"/ssd/.univistor-*.ssd 70000
    run -1 job -n 1 fileio open f expect 1 0 1M
    assert_contains "$output" "of $PWD/f are damaged"
    run -1 univistor flush f
    assert_contains "$output" "$PWD/f: its bytes 0 to 786432 are damaged"
    kill_server
    run -1 univistor recover
    assert_contains "$output" "NOT WHOLE $PWD/f: bytes between 65536 and 131072"
    is_marked f
    assert_on_disk g 2 0 1K
}

@test "a_log_that_was_cut_short_keeps_the_mark_on" {
    local log
    needs_one_node
    use_shape tiers
    for log in "$TEST_ROOT/ssd/.univistor-*.ssd" "$TEST_SHM/*/*.pool"; do
        rm -f f
        UNIVISTOR_FLUSH=manual start_servers
        job -n 1 fileio create f write 1 0 12M close
        kill_server
        # shellcheck disable=SC2086 # It is a pattern.
        truncate --no-create -s 1000 $log
        run -1 univistor recover
        assert_contains "$output" "NOT WHOLE $PWD/f"
        is_marked f
    done
}

@test "a_damaged_record_keeps_the_mark_on" {
    needs_one_node
    UNIVISTOR_DRAM_SIZE=2M start_servers
    job -n 1 fileio create f calls 4K write 1 0 64K close
    kill_server
    flip_byte "$TEST_SHM"/*/*.pool $((2 * 2 ** 20 - 3 * 64 + 9))
    run -1 univistor recover
    assert_contains "$output" "It may lack bytes 4096-8192"
    is_marked f
}

# bats test_tags=cluster
@test "a_deleted_checkpoint_comes_back_if_its_successor_is_lost" {
    local n
    mkdir old
    start_servers
    job -n 2 fileio create old/ckpt write 1 0 1M close shell 'univistor flush' \
        create ckpt write 2 0 1M close unlink old/ckpt shell 'rmdir old'
    kill_server
    for n in $(seq "$TEST_NODES"); do on_node "$n" find "$TEST_SHM" -mindepth 1 -delete; done
    run -1 univistor recover
    assert_contains "$output" "is lost. Files that it had not flushed keep their marks"
    assert_on_disk old/ckpt.previous 1 0 1M
}

# bats test_tags=cluster
@test "a_replaced_checkpoint_goes_for_good_once_its_successor_has_arrived" {
    kept() { find "$TEST_ROOT"/{work,state} -inum "$inode" | wc -l; }
    none_kept() { (($(kept) == 0)); }
    start_servers
    job -n 2 fileio create ckpt write 1 0 1M close shell 'univistor flush'
    inode=$(stat -c %i ckpt)
    job -n 2 fileio create new write 2 0 1M close rename new ckpt
    assert_equal "$(ls) $(kept)" "ckpt 1"
    univistor flush
    eventually none_kept
    finish
}

@test "a_rewritten_checkpoint_comes_back_from_another_mount_of_its_file_system" {
    local n
    use_shape cluster
    for n in 1 2 3; do on_node $n mount --bind "$TEST_ROOT/state" "$TEST_ROOT/state"; done
    export UNIVISTOR_FLUSH=async
    UNIVISTOR_FLUSH_RATE=200K start_servers
    job -n 3 fileio create f write 1 0 300K close shell 'univistor wait' update f write 2 0 1M close
    kill_server
    on_node 2 find "$TEST_SHM" -mindepth 1 -delete
    run -1 univistor recover
    assert_on_disk f.previous 1 0 300K
}

@test "a_file_that_is_saved_beside_another_fails_verify_if_it_lacks_bytes" {
    local how
    for how in stop recover; do
        pattern 1 0 2M >$how.old
        start_servers
        job -n 1 fileio update $how.old write 2 0 1M close create $how.new write 2 0 1M close
        assert_cache_wrote 2097152
        echo outside | tee $how.old >$how.new
        [[ $how == stop ]] || kill_server
        run -1 univistor $how
        [[ $how == recover ]] || univistor stop || true
        univistor verify $how.new.univistor-*
        run -1 univistor verify $how.old.univistor-*
        assert_contains "$output" "NOT WHOLE"
        guarded cmp $how.old.univistor-* <(pattern 2 0 1M)
    done
}

# bats test_tags=tiers
@test "a_recovery_that_is_killed_at_any_removal_leaves_nothing_that_the_next_one_misses" {
    local call n kills=0
    needs_one_node
    for call in unlink unlinkat rmdir; do
        for ((n = 1; ; n++, kills++)); do
            rm -f f
            start_servers
            fileio create f write 1 0 3M close
            kill_server
            run strace -o /dev/null -e "inject=$call:signal=KILL:when=$n" univistor recover
            univistor recover
            assert_on_disk f 1 0 3M
            assert_nothing_left
            ((status != 0)) || break
        done
    done
    ((kills >= 5))
}

# shellcheck disable=SC2094 # The script watches the log of its own run.
@test "run_recovers_while_its_program_computes_on_and_tries_again_at_the_end" {
    needs_one_node
    # shellcheck disable=SC2016 # For the inner shell.
    local script='fileio create f write 1 0 3M close
        kill -KILL "$(univistor status --json | jq ".servers[0].pid")"
        eval "$1"
        until grep -q "still runs" "$0"; do sleep 0.1; done
        eval "$2"'
    on_node 1 univistor run -- bash -c "$script" run.log : 'univistor verify f' </dev/null >run.log 2>&1
    assert_on_disk f 1 0 3M
    rm f
    TEST_FAULT_PROGRAM=univistor TEST_FAULT_CALL=pwrite TEST_FAULT_PATH=/work/f TEST_FAULT_WHILE=$PWD/broken with_faults \
        on_node 1 univistor run -- bash -c "$script" again.log 'touch broken' 'rm broken; sleep 1' </dev/null >again.log 2>&1
    assert_contains "$(<again.log)" "cannot finish"
    assert_on_disk f 1 0 3M
    assert_nothing_left
}

# hold_a_thread PID: one thread of the process cannot end until $tracer has, as if it waited for a disk.
hold_a_thread() {
    local threads=("/proc/$1"/task/*)
    [[ ${threads[-1]##*/} != "$1" ]] || unset 'threads[-1]'
    strace -o /dev/null -p "${threads[-1]##*/}" 2>"$TEST_ROOT/tracer.log" 3>&- &
    tracer=$!
    eventually grep -q attached "$TEST_ROOT/tracer.log"
    sleep 0.2
    kill -STOP $tracer
}

@test "recovery_does_not_take_a_killed_server_that_waits_for_a_disk_for_running" {
    local server tracer recovery
    needs_one_node
    UNIVISTOR_FLUSH=off start_servers
    server=$(server_pids)
    fileio create f write 1 0 3M close
    hold_a_thread "$server"
    kill -KILL "$server"
    run univistor recover
    univistor recover >"$TEST_ROOT/recover.log" 3>&- &
    recovery=$!
    sleep 0.5
    kill -KILL $tracer
    assert_equal "$status" 1
    assert_contains "$output" "not all have ended yet"
    wait $recovery
    assert_on_disk f 1 0 3M
    assert_nothing_left
}

@test "a_server_that_is_killed_as_it_creates_the_last_log_leaves_nothing_after_recovery" {
    local moment run log tracer writer
    needs_one_node
    for moment in enter exit; do
        rm -f f g trace tracer.log
        UNIVISTOR_DRAM_SIZE=4M start_servers
        job -n 1 fileio create g write 2 0 1M close
        run=$(basename "$TEST_SHM"/*/*.pool .pool)
        log=$TEST_ROOT/pfs/.univistor-$run.pfs
        strace -f -o trace -p "$(server_pids)" -P "$log" -e trace=openat -e "inject=openat:delay_$moment=2s" 2>tracer.log 3>&- &
        tracer=$!
        eventually grep -q attached tracer.log
        job -n 1 fileio create f write 1 0 16M close 2>/dev/null 3>&- &
        writer=$!
        eventually grep -q openat trace
        [[ $moment == enter ]] || eventually test -e "$log"
        kill_server
        assert_job_fails $writer
        wait $tracer || true
        univistor recover
        assert_on_disk g 2 0 1M
        assert_nothing_left
    done
}

# bats test_tags=cluster
@test "a_checkpoint_comes_back_if_the_servers_die_before_its_successor_is_created" {
    local pid
    UNIVISTOR_FLUSH=async start_servers
    job -n 1 fileio create f write 1 0 1M close shell 'univistor flush' pause killed unlink f create f 2>/dev/null 3>&- &
    pid=$!
    eventually test -e killed
    kill_server
    rm killed
    assert_job_fails $pid
    [[ ! -e f ]]
    run -0 univistor recover
    assert_contains "$output" "It is back, as $PWD/f.previous"
    assert_on_disk f.previous 1 0 1M
}

# bats test_tags=cluster
@test "a_watch_of_the_status_fails_when_the_servers_die" {
    local pid status=0
    start_servers
    univistor status --watch --interval 0.2 >watched 2>message 3>&- &
    pid=$!
    eventually grep -q Instance watched
    kill_server
    wait $pid || status=$?
    assert_equal $status 1
    assert_contains "$(<message)" "univistor recover"
}
