# What the workflow tests share. With manual flushing, a consumer that waited for a flush would show.

load ../fixture
load ../job_status

setup() {
    fixture_setup
    export ENABLE_WORKFLOW=1 UNIVISTOR_WORKFLOW_TIMEOUT=100 UNIVISTOR_FLUSH=manual
    export PATH=$TEST_BUILD/benchmarks:$PATH
    declare -gA launched=()
}

# launch NAME MPIRUN_ARGUMENTS...: a job in the background, with its output in NAME.log.
launch() {
    job "${@:2}" >"$TEST_ROOT/$1.log" 2>&1 3>&- &
    launched[$1]=$!
}

# succeeds NAME...
succeeds() {
    local name
    for name; do
        wait "${launched[$name]}" || fail "$name failed: $(cat "$TEST_ROOT/$name.log")" || return
    done
}

# fails NAME TEXT...: the job got an error, and said each TEXT.
fails() {
    local text
    assert_job_fails "${launched[$1]}" || fail "$1 said: $(cat "$TEST_ROOT/$1.log")" || return
    for text in "${@:2}"; do said "$1" "$text" || return; done
}

# was_killed NAME
was_killed() {
    assert_job_was_killed "${launched[$1]}" "$TEST_ROOT/$1.log"
}

said() {
    assert_contains "$(cat "$TEST_ROOT/$1.log")" "$2"
}

# lock_is PATH JQ_CONDITION
lock_is() {
    assert_status "any(.locks[]; .path == \"$PWD/$1\" and ($2))"
}

# waiting PATH REASON [COUNT]: returns once that many opens wait for it.
waiting() {
    eventually lock_is "$1" "[.waiters[] | select(.for == \"$2\")] | length >= ${3:-1}"
}

# paused PATH: returns once `fileio ... pause PATH` is there.
paused() {
    eventually test -e "$1"
}

# kill_rank PATH holders|waiters
kill_rank() {
    kill -KILL "$(status_of ".locks[] | select(.path == \"$PWD/$1\") | .$2[0].pid")"
}

served_from_cache() {
    assert_cache_read "$1"
    assert_status '.totals.flushed_bytes == 0 and .read_bytes.pfs == 0'
}

has_lines() {
    (($(wc -l <"$1") == $2))
}

# kill_round SEED: kills some rank of a producer or a consumer that both use fSEED, at some moment.
kill_round() {
    local roles=(write read) victim pids f=f$1
    RANDOM=$1
    launch write -n 2 versions write "$f" $(($1 * 100000))
    eventually has_lines "$f.write" 2
    launch read -n 2 versions read "$f"
    eventually has_lines "$f.read" 2
    sleep "0.0$((RANDOM % 10))$((RANDOM % 10))"
    victim=$((RANDOM % 2))
    mapfile -t pids <"$f.${roles[victim]}"
    kill -KILL "${pids[RANDOM % 2]}"
    was_killed "${roles[victim]}"
    sleep 0.05 # For the reader to meet what the writer left.
    touch "$f.stop"
    succeeds "${roles[1 - victim]}"
    assert_status 'all(.locks[]; .holders == [] and .waiters == [])'
}
