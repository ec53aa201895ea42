# What the tests of captured files share.
# shellcheck disable=SC2016,SC2154 # For inner shells; `run` sets $output.

load ../crash

# same_as_libc RANKS SEED EPISODES: see tests/programs/random_calls.c. The servers are running.
same_as_libc() {
    rm -rf plain cached
    mkdir -p {plain,cached}/files
    (cd plain/files && mpirun -n "$1" random_calls "${@:2}")
    (cd cached/files && UNIVISTOR_POSIX='f*' job -n "$1" random_calls "${@:2}")
    flush_files
    diff -r -U 12 plain cached | head -n 60
    diff -rq plain cached
}

# killed_and_restarted PATTERNS COMMAND...: runs the command with "write", which ends in a kill, and with "restart", once in
# the folder "plain" and once through the cache in "cached". Nothing that matches may reach the disk before the stop.
killed_and_restarted() {
    local -x UNIVISTOR_FLUSH=manual UNIVISTOR_POSIX=$1
    mkdir -p plain cached
    start_servers
    cd plain || return
    run ! on_node 1 "${@:2}" write
    on_node 1 "${@:2}" restart
    cd ../cached || return
    run ! guarded "${@:2}" write
    assert_cache_wrote 100000
    guarded_on "$TEST_NODES" "${@:2}" restart
    cd .. || return
    assert_cache_read 100000
    assert_status '.totals.flushed_bytes == 0'
    stop_servers
}

# same_outcome SCRIPT: with every file captured, it prints, returns and leaves what it does without us.
same_outcome() {
    local plain
    mkdir -p plain cached
    cd plain || return
    plain=$(on_node 1 bash -ec "$1" 2>&1) || fail "$plain" || return
    cd ../cached || return
    run -0 univistor run --quiet --posix '*' -- bash -ec "$1"'
        univistor status --json >"$0"' "$TEST_ROOT/status.json"
    cd .. || return
    diff <(echo "$plain") <(sed '/the disk cannot keep up/,$d' <<<"$output") # As on a busy machine.
    jq -e '(.totals.written_bytes | add) > 100000 and (.read_bytes | add) > 100000' "$TEST_ROOT/status.json"
}

# Names, kinds, permissions and bytes.
assert_same_trees() {
    diff -r "$@" plain cached
    diff <(cd plain && find . -printf '%p %M\n' | sort) <(cd cached && find . -printf '%p %M\n' | sort)
}
