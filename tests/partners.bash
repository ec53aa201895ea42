# A program writes files with two copies, and a node is lost at a random moment: its network, processes, memory and local
# disk. Every file whose close had returned, and that was not opened again, must be whole after recovery.

load ../fixture

FILES=8

setup() {
    export TEST_SPARE_NODES=3
    fixture_setup
    use_shape cluster
    export UNIVISTOR_COPIES=2 UNIVISTOR_PEER_TIMEOUT=${PEER_TIMEOUT:-1.5} UNIVISTOR_START_TIMEOUT=12
}

# Sets what $seed stands for. The storage nodes are the last.
choose() {
    local sizes=(6M 12M 32M) n
    RANDOM=$((seed * 2654435761 % 2 ** 31))
    nodes=$((3 + RANDOM % 4))
    storage=$((RANDOM % 2 ? 0 : 1 + RANDOM % (nodes > 3 ? 2 : 1)))
    victim=$((1 + RANDOM % nodes))
    survivor=$(((victim + RANDOM % (nodes - 1)) % nodes + 1))
    ranks=$((1 + RANDOM % 3 + (RANDOM % 2 ? 0 : nodes - storage - 1)))
    starter=$((1 + RANDOM % nodes))
    way=recover
    ((RANDOM % 2)) || way=run starter=$survivor
    closes=$((1 + RANDOM % (FILES - 1))) delay=0.0$((RANDOM % 6))$((RANDOM % 10))
    export UNIVISTOR_DRAM_SIZE=${sizes[RANDOM % 3]} UNIVISTOR_STORAGE_HOSTS='' UNIVISTOR_SSD_DIR='' UNIVISTOR_SSD_SIZE=16M
    export UNIVISTOR_FLUSH=manual UNIVISTOR_FLUSH_RATE=$((4 + RANDOM % 30))M TEST_STORAGE_DRAM=64M
    ((RANDOM % 2)) || UNIVISTOR_FLUSH=async
    ((RANDOM % 2)) || UNIVISTOR_SSD_DIR=$TEST_ROOT/ssd
    # shellcheck disable=SC2046 # One word for each node.
    {
        ((storage == 0)) || UNIVISTOR_STORAGE_HOSTS=$(hosts $(seq $((nodes - storage + 1)) "$nodes"))
        servers_on $(seq "$nodes")
        program=(mpirun -hosts "$(hosts $(seq $((nodes - storage))))" -n "$ranks" fileio)
    }
    for ((n = 1; n <= FILES; n++)); do add_steps "$n"; done
}

# add_steps N: version N of a file, which is as a rule a new one.
add_steps() {
    local file=$1 calls=(1M 1M 47008 4K) verbs=(write interleave) open=create
    ((RANDOM % 4 || $1 == 1)) || file=$((1 + RANDOM % ($1 - 1))) open=update
    [[ ${lengths[file]-} ]] || lengths[file]=$((RANDOM % 3 ? 1 + RANDOM * 64 : (4200 + RANDOM % 5000) * 1024)) open=create
    program+=(shell "echo $file 0 >>$journal" "$open" "f$file" calls "${calls[RANDOM % 4]}")
    program+=("${verbs[RANDOM % 2]}" "$1" 0 "${lengths[file]}" close shell "echo $file $1 >>$journal")
}

choices() {
    echo "seed $seed: $nodes nodes, $storage for storage, $ranks ranks, $UNIVISTOR_DRAM_SIZE, ssd '$UNIVISTOR_SSD_DIR'," \
        "$UNIVISTOR_FLUSH; started on $starter; node $victim is lost $delay s after close $closes; $way on $survivor"
}

has_closed_enough() {
    (($(grep -vc ' 0$' "$journal") >= closes))
}

await_the_moment() {
    eventually has_closed_enough || return
    sleep "$delay"
}

# The program never ends by itself if it has lost a rank, so `run` waits for a word from the test.
lose_under_run() {
    local run status=0
    # shellcheck disable=SC2016 # For the inner shell.
    on_node "$survivor" univistor run -- bash -c '"${@:2}" </dev/null >/dev/null 2>&1 & until [[ -e $1 ]]; do sleep 0.1; done' \
        job "$logs/over" "${program[@]}" </dev/null >"$logs/recover" 2>&1 &
    run=$!
    await_the_moment || return
    cluster lose "$victim"
    ((seed % 2)) || eventually grep -q 'servers died' "$logs/recover" || return
    touch "$logs/over"
    wait "$run" || status=$?
    ((status <= 1)) || faults+=("run ended with $status")
}

lose_and_recover() {
    local status=0
    on_node "$starter" univistor start </dev/null || return
    guarded_on "$starter" "${program[@]}" </dev/null >"$logs/job" 2>&1 3>&- &
    await_the_moment || return
    cluster lose "$victim"
    on_node "$survivor" univistor recover --lost "node$victim" </dev/null >"$logs/recover" 2>&1 || status=$?
    ((status <= 1)) || faults+=("recover ended with $status")
}

judge() {
    local file version versions=() n
    while read -r file version; do versions[file]=$version; done <"$journal"
    for file in "${!versions[@]}"; do
        ((versions[file] > 0)) || continue
        checked=$((checked + 1))
        ! grep -q "^finished $PWD/f$file " "$logs/recover" || recovered=$((recovered + 1))
        timeout "$TEST_TIMEOUT" univistor verify "f$file" >/dev/null 2>&1 || faults+=("f$file fails verify")
        assert_on_disk "f$file" "${versions[file]}" 0 "${lengths[file]}" || faults+=("f$file has wrong bytes")
    done
    for n in $(seq "$nodes"); do
        [[ -z $(on_node "$n" find "$TEST_SHM" "$TEST_ROOT/ssd" -name '*.catalog' -o -name '*.pool' -o -name '*.copy-*' -o -name '*.ssd') ]] ||
            faults+=("node$n has logs left")
    done
}

partner_round() {
    local nodes storage victim survivor ranks starter way closes delay program lengths=() faults=() n
    local logs=$TEST_ROOT/local journal=$TEST_ROOT/local/journal
    local -x UNIVISTOR_STATE_DIR=$TEST_ROOT/state/$seed
    choose
    mkdir "$TEST_ROOT"/{work,state}/"$seed"
    cd "$TEST_ROOT/work/$seed" || return
    touch "$journal" "$logs/recover"
    if [[ $way == run ]]; then lose_under_run; else lose_and_recover; fi || faults+=("it did not get as far as the recovery")
    for n in $(seq "$nodes"); do cluster end-programs "$n"; done
    judge
    losses=$((losses + 1))
    if ((${#faults[@]} > 0)); then
        failed+=("$seed")
        choices
        printf 'FAILED: %s\n' "${faults[@]}"
        find "$logs" "$UNIVISTOR_STATE_DIR" \( -name '*.log' -o -path "$logs/*" \) -type f -exec tail -v -n 30 {} +
    fi
    [[ -z ${TRACE-} ]] || echo "# $(choices): ${#faults[@]} faults" >&3
    cd ..
    [[ ! -e $TEST_ROOT/node$victim.cut ]] || cluster mend "$victim"
    for n in $(seq "$nodes"); do on_node "$n" find "$TEST_SHM" "$TEST_ROOT/ssd" -mindepth 1 -delete; done
    find "$TEST_ROOT"/{work,state,local,pfs} -mindepth 1 -delete
}

# lose_nodes_with_copies SEED...: one loss for each. It goes on after a wrong outcome, and names all such seeds at the end.
lose_nodes_with_copies() {
    local seed losses=0 checked=0 recovered=0 failed=()
    for seed; do partner_round; done
    echo "# $losses losses, of which ${#failed[@]} failed. $checked closed files were checked, and $recovered of them were" \
        "finished by the recovery." >&3
    ((${#failed[@]} == 0)) || fail "these seeds failed: ${failed[*]}"
    ((losses == 1 || recovered > 0)) || fail "no file needed the recovery"
}
