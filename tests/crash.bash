# What the tests of failures share.

load ../fixture
load ../job_status

# Any thread can outlast the first.
none_lives() {
    local pid
    for pid; do
        ! grep -hs '^State:' "/proc/$pid"/task/*/status | grep -v zombie >/dev/null || return
    done
}

# kill_server [RANK]: returns when the launcher has ended the others.
kill_server() {
    local pids
    mapfile -t pids < <(server_pids)
    kill -KILL "${pids[${1:-0}]}"
    eventually none_lives "${pids[@]}"
}

# A mark that only says that the file was never closed does not count.
is_marked() {
    local mark
    mark=$(getfattr --only-values -n user.univistor "$1" 2>/dev/null) ||
        mark=$(readlink "$(dirname "$1")/.$(basename "$1").univistor" | tail -n 1)
    [[ $mark ]] && [[ ! $mark =~ ^2(\ [0-9a-f]+){3}\ 2\  ]]
}

assert_never_closed() {
    assert_contains "$(univistor verify "$1")" "NOT WHOLE: never closed"
}

assert_nothing_left() {
    local n left
    for n in $(seq "$TEST_NODES"); do
        left=$(on_node "$n" find "$TEST_SHM" "$TEST_ROOT"/{ssd,bb,pfs} -mindepth 1) && assert_equal "$left" "" || return
    done
    left=$(find "$TEST_ROOT/state" -path '*/runs/*') && assert_equal "$left" ""
}

# with_faults COMMAND...: see tests/support/faults.c.
with_faults() {
    LD_PRELOAD=$TEST_BUILD/tests/support/.libs/faults.so:$LD_PRELOAD TEST_FAULT_LOG=$TEST_ROOT/faults "$@"
}

# Kills one recovery after another, each a little later, until one ends by itself. A kill counts only if that
# recovery had begun to change f, and had not finished it.
kill_recoveries() {
    local before status microseconds=$((2000 + RANDOM % 2000))
    while :; do
        before=$(stat -c '%s %z' f) status=0
        on_node 1 timeout -s KILL "${microseconds}e-6" univistor recover >"$TEST_ROOT/state/recover.log" 2>&1 || status=$?
        ((status == 137)) || break
        if is_marked f && [[ $(stat -c '%s %z' f) != "$before" ]]; then ((++recovery_kills)); fi
        ((microseconds += microseconds / 4))
    done
    ((status == 0)) || fail "the recovery ended with $status"
}

# crash_round SEED: kills the writer, or a server and then some recoveries. Adds the kills that interrupted work
# to $writer_kills, $server_kills and $recovery_kills.
crash_round() {
    local pids writer
    RANDOM=$1
    echo "$1" >"$TEST_ROOT/state/seed.log"
    rm -f f ../local/f.progress
    start_servers
    mapfile -t pids < <(server_pids)
    job -n $((TEST_NODES > 1 ? 3 : 2)) crash_io write f "$1" >"$TEST_ROOT/state/job.log" 2>&1 3>&- &
    writer=$!
    eventually test -s ../local/f.progress
    sleep "0.$(printf %03d $((RANDOM % 250)))"
    # The writer never ends by itself, and prints nothing unless it fails.
    [[ ! -s $TEST_ROOT/state/job.log ]] || fail "the writer failed before the kill" || return
    if ((RANDOM % 4 == 0)); then
        kill -KILL "$(od -An -tu8 -j8 -N8 ../local/f.progress | tr -d ' ')"
        assert_job_was_killed $writer "$TEST_ROOT/state/job.log"
        ((++writer_kills))
        stop_servers 2>/dev/null
    else
        kill -KILL "${pids[RANDOM % ${#pids[@]}]}"
        assert_job_fails $writer
        eventually none_lives "${pids[@]}"
        if is_marked f; then ((++server_kills)); fi
        ((RANDOM % 4 == 0)) || kill_recoveries
        univistor recover >/dev/null
    fi
    crash_io check f "$1"
    ! is_marked f || fail "still marked"
    # The version that the writer was killed in replacing.
    rm -f f.previous
    assert_equal "$(ls -A)" f
    assert_nothing_left
}

kills_of_each_kind() {
    ((writer_kills > 0 && server_kills > 0 && recovery_kills > 0))
}

assert_kills_of_each_kind() {
    echo "# kills in the middle of work: $writer_kills of a writer, $server_kills of a server," \
        "$recovery_kills of a recovery" >&3
    kills_of_each_kind
}

# fault_round PROGRAM N: a small job in which the Nth call of that program fails. Sets $injected.
fault_round() {
    local server status=0 ended=0
    local -x TEST_FAULT_PROGRAM=$1 TEST_FAULT_AT=$2 UNIVISTOR_CONNECT_TIMEOUT=0 UNIVISTOR_DRAM_SIZE=2M TEST_TIMEOUT=20
    rm -f f "$TEST_ROOT/faults"
    with_faults on_node 1 univistor-server --stay 2>"$TEST_ROOT/server.log" 3>&- &
    server=$!
    until [[ -S $(echo "$TEST_SHM"/*/server0.socket) ]] || none_lives $server; do sleep 0.01; done
    with_faults guarded fileio create f write 1 0 3M resize 2M+1 close open f expect 1 0 2M+1 close \
        >"$TEST_ROOT/job.log" 2>&1 || status=$?
    for _ in 1 2 3; do none_lives $server || ! univistor stop --leave 2>/dev/null || break; done
    wait $server || ended=$?
    injected=$(cat "$TEST_ROOT/faults" 2>/dev/null || true)
    echo "call $2 of $1, $injected: the job ended with $status, the server with $ended"
    ((status <= 1 && ended <= 1)) && ! grep -qi "wrong\|differ\|signal" "$TEST_ROOT/job.log" ||
        fail "$(cat "$TEST_ROOT"/{job,server}.log)" || return
    univistor recover >/dev/null
    ((status != 0)) || assert_on_disk f 1 0 2M+1
}
