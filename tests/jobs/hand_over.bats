# What those without the guard see: the job's own shell, and programs outside the job.
# shellcheck disable=SC2016 # Many texts here are for an inner shell.

load ../crash

# A text that a shell would change in every way that it can.
AWKWARD='a  b'\''c"d!e !! $HOME `id` \ \! * {x,y} ~ #;&'

need_tcsh() {
    command -v tcsh >/dev/null || skip "there is no tcsh"
}

variables() {
    env | grep -E '^(LD_|ROMIO_|PNETCDF_|UNIVISTOR_)' | sort
}

# mark_as PATH STATE: as the running instance would.
mark_as() {
    setfattr -n user.univistor -v "2 $(basename "$TEST_ROOT"/state/runs/*) 1 $(printf %x "$(stat -c %i "$1")") $2 $UNIVISTOR_INSTANCE" "$1"
}

# wait_on NODE ARGUMENTS...: starts `verify --wait` there with no instance, and checks that it does wait.
wait_on() {
    UNIVISTOR_INSTANCE=outsider on_node "$1" univistor verify --wait "${@:2}" >"$TEST_ROOT/said" 2>&1 3>&- &
    waiter=$!
    assert_still_waits
}

assert_still_waits() {
    sleep "${1:-0.7}"
    kill -0 "$waiter" || fail "it did not wait: $(<"$TEST_ROOT/said")"
}

# assert_wait_ends STATUS TEXT
assert_wait_ends() {
    local status=0
    wait "$waiter" || status=$?
    assert_contains "$(<"$TEST_ROOT/said")" "$2"
    assert_equal $status "$1"
}

# bats test_tags=cluster
@test "a_job_script_that_run_starts_by_its_first_line_sees_the_true_file" {
    cat >script <<'END'
#!/usr/bin/env -S univistor run --flush manual -- bash
set -e
mpirun -n 3 fileio create out write 1 0 3M close
[ -s out ]
gzip <out >out.gz
mpirun -n 1 fileio create log text one 0 close
echo two >>log
read -r line <log
echo "$line $1"
exit 7
END
    chmod +x script
    run -7 on_node 1 ./script --flush </dev/null
    assert_contains "$output" "onetwo --flush"
    assert_contains "$output" "wrote 3.0 MiB"
    cmp <(gunzip <out.gz) <(pattern 1 0 3M)
}

@test "programs_wait_at_exit_after_env_but_not_inside_run_and_servers_see_neither" {
    local ask='univistor config --json | jq .wait_at_exit'
    unset UNIVISTOR_WAIT_AT_EXIT
    assert_equal "$(sh -c "$ask")" false
    assert_equal "$(univistor run -q -- sh -c 'eval "$(univistor env)"; '"$ask")" false
    assert_equal "$(guarded univistor run -q -- sh -c "$ask")" false
    guarded univistor start </dev/null
    assert_equal "$(guarded sh -c "$ask")" true
    assert_equal "$(guarded sh -c 'eval "$(univistor env --unset)"; '"$ask")" false
    run -1 grep -az UNIVISTOR_INTERNAL_ENTRY "/proc/$(server_pids)/environ"
}

@test "env_unset_gives_back_the_environment_from_before" {
    local before own
    cp -R "$TEST_BUILD/prefix" "moved tree"
    for own in 'unset LD_LIBRARY_PATH PNETCDF_HINTS UNIVISTOR_INSTANCE' \
        'export LD_PRELOAD="$LD_PRELOAD libm.so.6" PNETCDF_HINTS=$AWKWARD LD_LIBRARY_PATH=:$AWKWARD ROMIO_FSTYPE_FORCE=ufs:' \
        'export PNETCDF_HINTS="nc_driver=mpiio;a=b" LD_LIBRARY_PATH="$PWD/moved tree/lib"'; do
        for tool in "$TEST_BUILD/prefix/bin/univistor" "$PWD/moved tree/bin/univistor"; do (
            eval "$own"
            before=$(variables)
            assert_equal "$("$tool" env --unset)" ""
            eval "$("$tool" env)"
            eval "$("$tool" env --shell /bin/bash)"
            assert_equal "$(grep -o libunivistor <<<"$LD_PRELOAD") $ROMIO_FSTYPE_FORCE" "libunivistor univistor"
            eval "$("$tool" env --unset)"
            assert_equal "$(variables)" "$before"
        ); done
    done
}

@test "env_unset_keeps_later_entries_and_the_way_to_the_servers" {
    local preload=$LD_PRELOAD
    unset UNIVISTOR_INSTANCE
    univistor start --instance mine </dev/null
    (
        eval "$(univistor env)"
        eval "$(univistor env --instance mine)"
        LD_PRELOAD=$LD_PRELOAD:libm.so.6 PNETCDF_HINTS="a=b;$PNETCDF_HINTS;c=d"
        eval "$(univistor env --unset)"
        assert_equal "$LD_PRELOAD $PNETCDF_HINTS" "$preload:libm.so.6 a=b;c=d"
        stop_servers
    )
    assert_nothing_left
}

@test "env_for_csh_turns_the_driver_on_and_off_and_a_users_text_stays_text" {
    need_tcsh
    export PNETCDF_HINTS=$AWKWARD
    cat >script <<'END'
eval "`univistor env --shell csh`"
printenv PNETCDF_HINTS
mpirun -n 2 fileio create f write 1 0 1M close
set backslash_quote
eval "`univistor env --shell tcsh --unset`"
printenv PNETCDF_HINTS
printenv LD_PRELOAD
echo $?ROMIO_FSTYPE_FORCE $?UNIVISTOR_INTERNAL_ENTRY
END
    start_servers
    run -0 on_node 1 tcsh -f script </dev/null
    assert_equal "$output" "nc_driver=mpiio;$AWKWARD"$'\n'"$AWKWARD"$'\n'"$LD_PRELOAD"$'\n0 0'
    univistor env --shell csh --exclude "$AWKWARD" >sourced
    assert_equal "$(tcsh -fc 'source sourced; printenv UNIVISTOR_EXCLUDE')" "$AWKWARD"
    finish
}

@test "env_prints_nothing_for_a_shell_or_a_text_that_it_cannot_serve" {
    run -2 --separate-stderr univistor env --shell fish
    assert_equal "$output" ""
    # shellcheck disable=SC2154 # `run` sets it.
    assert_contains "$stderr" "--shell cannot be 'fish'"
    PNETCDF_HINTS=$'a\nb' run -1 --separate-stderr univistor env --shell csh
    assert_equal "$output" ""
    assert_contains "$stderr" "PNETCDF_HINTS holds a line break"
}

@test "verify_fails_a_file_that_was_never_closed_until_it_is_accepted" {
    start_servers
    echo text | tee f >g
    mark_as f 2
    mark_as g 2
    run -1 univistor verify --wait f
    assert_contains "$output" "f: NOT WHOLE: never closed"
    assert_contains "$output" '`univistor recover --accept f`'
    univistor recover --accept f
    job -n 1 fileio create g write 1 0 1M close
    assert_equal "$(univistor verify --wait f g)" $'f: whole\ng: whole'
    finish
}

# bats test_tags=cluster
@test "an_unguarded_copy_of_a_file_that_is_behind_can_be_used_and_fails_verify_until_it_is_overwritten" {
    local copy
    export UNIVISTOR_FLUSH=manual
    start_servers
    job -n 2 fileio create f write 1 0 1M close
    for copy in by_mpi by_guard by_shell accepted; do
        cp -a f $copy
        guarded cat $copy
        job -n 2 fileio open $copy size 0 close
        run -1 on_node 3 univistor verify --wait $copy
        assert_contains "$output" "$copy: NOT WHOLE: it is a copy of a file that was not whole"
    done
    job -n 2 fileio create by_mpi write 2 0 1M close
    guarded sh -c 'pattern 3 0 1K >by_guard'
    pattern 4 0 1K >by_shell
    univistor recover --accept accepted
    flush_files by_mpi
    univistor verify by_mpi by_guard by_shell accepted
    run -1 univistor recover --accept f
    finish
    assert_on_disk f 1 0 1M
    assert_on_disk by_mpi 2 0 1M
    assert_on_disk by_guard 3 0 1K
}

# bats test_tags=cluster
@test "verify_wait_returns_when_all_files_are_whole_also_those_that_came_meanwhile" {
    export UNIVISTOR_FLUSH=manual
    mkdir run
    start_servers
    job -n 3 fileio create f write 1 0 3M close create run/old write 2 0 1M close
    wait_on 3 f run
    job -n 3 fileio create new write 3 0 3M close rename new f create run/next write 4 0 1M close unlink run/old
    assert_still_waits
    flush_files f
    assert_still_waits 1.2
    finish
    assert_wait_ends 0 whole
    assert_equal "$(<"$TEST_ROOT/said")" $'f: whole\nrun/next: whole'
    assert_on_disk f 3 0 3M
}

@test "verify_wait_fails_for_a_missing_or_deleted_path_and_at_its_timeout" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    job -n 1 fileio create f write 1 0 1M close
    run -1 univistor verify --wait f absent
    assert_contains "$output" "absent: No such file"
    run -1 univistor verify --wait --timeout 200ms --json f
    assert_equal "$(jq -c 'map([.path, .whole])' <<<"$output")" '[["f",false]]'
    run -2 univistor verify --timeout 1 f
    run -2 univistor verify --wait --timeout soon f
    wait_on 1 f
    guarded rm f
    assert_wait_ends 1 "f: No such file"
}

# bats test_tags=cluster
@test "verify_wait_does_not_wait_for_an_instance_that_has_died" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    job -n 3 fileio create f write 1 0 3M close
    wait_on 3 f
    kill_server
    assert_wait_ends 1 "has ended without flushing it"
    UNIVISTOR_STATE_DIR=$TEST_ROOT/local run -1 univistor verify --wait f
    assert_contains "$output" "univistor recover"
    univistor recover
    on_node 3 univistor verify --wait f
}

@test "verify_wait_does_not_wait_for_an_instance_that_stops_and_leaves_a_mark" {
    start_servers
    echo text >f
    mark_as f 0
    wait_on 1 f
    stop_servers
    assert_wait_ends 1 "has ended without flushing it"
}

@test "verify_wait_says_once_that_it_cannot_tell_whether_the_instance_runs" {
    export UNIVISTOR_FLUSH=manual
    start_servers
    job -n 1 fileio create f write 1 0 1M close create g write 2 0 1M close
    UNIVISTOR_STATE_DIR=$TEST_ROOT/local UNIVISTOR_RUN_DIR=$TEST_ROOT/local wait_on 1 f g
    flush_files f
    assert_still_waits 2.5
    finish
    assert_wait_ends 0 "g: whole"
    assert_equal "$(grep -c "waiting for .*instance '$UNIVISTOR_INSTANCE'" "$TEST_ROOT/said")" 1
}

@test "verify_wait_hands_a_file_over_to_a_node_of_glusterfs_that_has_no_server" {
    local size
    use_shape gluster
    export UNIVISTOR_FLUSH=manual UNIVISTOR_LAUNCHER='mpirun -n 1'
    start_servers
    job -n 1 fileio create f write 1 0 1M close
    wait_on 3 f
    job -n 1 fileio create new write 2 0 3M close rename new f
    assert_still_waits 2
    on_node 3 sh -c 'stat f && univistor verify --wait f && cp f ../local/copy' >/dev/null 3>&- &
    flush_files
    wait $!
    assert_on_disk ../local/copy 2 0 3M
    assert_wait_ends 0 "f: whole"

    # The node has just seen the file empty, and there is nothing left to wait for.
    for size in 1K 3M; do
        job -n 1 fileio create $size write 4 0 $size close
        on_node 3 cat $size
        flush_files
        on_node 3 sh -c "univistor verify --wait $size && cat $size >../local/copy"
        assert_on_disk ../local/copy 4 0 $size
    done

    job -n 1 fileio create g write 3 0 1M close
    wait_on 3 g
    kill_server
    assert_wait_ends 1 "has ended without flushing it"
}
