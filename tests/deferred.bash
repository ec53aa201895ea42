# What the tests of deferred folders share. The deferred folder is `out`, in the work folder.

load ../crash

setup() {
    fixture_setup
    mkdir out
    export UNIVISTOR_DEFER=$PWD/out
}

# tree FOLDER: each name below it with its type, permissions and bytes.
tree() (
    cd "$1" && find . -mindepth 1 ! -name '*.univistor*' \( -type f -printf '%p %m %s ' -exec sh -c 'cksum <"$0"' {} \; \
        -o -printf '%p %y %m %l\n' \) | sort
)

# disk_has: the names in `out`, without its mark.
disk_has() {
    (cd out && find . -mindepth 1 ! -name .univistor-behind -printf '%P\n' | sort | xargs)
}

name_ranks() {
    echo $((TEST_NODES > 1 ? 3 : 2))
}

# Gives `out` and the reference folders the same few names.
begin_names() {
    local folder
    chmod -R u+rwX out "$TEST_ROOT"/local
    rm -rf out/* "$TEST_ROOT"/local/reference.*
    for folder in out "$TEST_ROOT"/local/reference.{0,1,2}; do
        mkdir -p "$folder"
        [[ $1 == pure ]] || { mkdir -p "$folder"/g0/{a,b} && echo old | tee "$folder"/g0/{c,a/d} >/dev/null; }
    done
}

# names_agree SEED STEPS [pure]: during the calls, before the flush as the cache shows it, and after it on the disk.
names_agree() {
    local reference=$TEST_ROOT/local/reference
    begin_names "${3-}"
    start_servers
    job -n "$(name_ranks)" random_names out "$reference" "$@"
    assert_status '.drafts.made > 10'
    diff <(guarded_on "$TEST_NODES" find out -mindepth 1 ! -name '*.univistor*' -printf '%P %y %m\n' | sort) \
        <(find "$reference.0" -mindepth 1 -printf '%P %y %m\n' | sort)
    stop_servers
    diff <(tree out) <(tree "$reference.0")
    assert_equal "$(find out -name '*.univistor*')" ""
    assert_nothing_left
}

# is_as_after SEED STEPS
is_as_after() {
    local replay=$TEST_ROOT/local/replay
    chmod -R u+rwX "$replay.0" 2>/dev/null || true
    rm -rf "$replay.0"
    cp -a "$TEST_ROOT/local/start" "$replay.0"
    mpirun -n 1 random_names - "$replay" "$@" "progress=$replay.progress"
    diff <(tree out) <(tree "$replay.0") >"$TEST_ROOT/state/after-$2.log"
}

# names_outlive_a_kill SEED: of a server, and then perhaps of a recovery. The call that was under way may count or not.
# Adds the rounds in which recovery had drafts to restore to $restored.
names_outlive_a_kill() {
    local progress=$TEST_ROOT/local/progress pids job steps
    local -x UNIVISTOR_KEEP_PREVIOUS=off # Recovery could bring back files that the steps have deleted.
    RANDOM=$1
    begin_names ''
    rm -rf "$progress" "$TEST_ROOT"/local/start "$TEST_ROOT"/state/after-*
    cp -a out "$TEST_ROOT/local/start"
    start_servers
    mapfile -t pids < <(server_pids)
    job -n "$(name_ranks)" random_names out "$TEST_ROOT/local/reference" "$1" 1000000 "progress=$progress" \
        >"$TEST_ROOT/state/job.log" 2>&1 3>&- &
    job=$!
    eventually test -s "$progress"
    sleep "0.$(printf %03d $((RANDOM % 400)))"
    [[ ! -s $TEST_ROOT/state/job.log ]] || fail "seed $1 failed before the kill" || return
    kill -KILL "${pids[RANDOM % ${#pids[@]}]}"
    assert_job_fails $job
    eventually none_lives "${pids[@]}"
    [[ ! -L out/.univistor-behind ]] || ((++restored))
    ((RANDOM % 2)) || on_node 1 timeout -s KILL "$((3 + RANDOM % 20))e-3" univistor recover >/dev/null 2>&1 || true
    univistor recover >"$TEST_ROOT/state/recover.log"
    steps=$(od -An -td4 "$progress" | tr -d ' ')
    is_as_after "$1" "$steps" || is_as_after "$1" $((steps + 1)) || fail "seed $1 is not as after step $steps" || return
    [[ ! -L out/.univistor-behind ]]
    assert_nothing_left
}

# flush_for SEED
flush_for() {
    if (($1 % 2 == 0)); then echo async; else echo manual; fi
}
