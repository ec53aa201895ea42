# A program writes checkpoints through a capped flush, and a node is lost at a random moment. After recovery the disk
# must have a whole checkpoint that is at most two flushes and one step old. All times are in milliseconds.
#
# WAYS="rename folder" limits the ways of retiring, and FLUSH_PERCENT fixes a flush's share of a step. TRACE=1 prints a
# line for each loss.

load ../crash

WAYS=${WAYS:-delete delete_each delete_first rename folder rewrite truncate}
# What a busy machine may add to the promised age.
SLACK_MS=${SLACK_MS:-400}

now() {
    echo $((${EPOCHREALTIME/[.,]/} / 1000))
}

sleep_until() {
    local left=$(($1 - ${EPOCHREALTIME/[.,]/} / 1000))
    ((left <= 0)) || sleep "${left}e-3"
}

# Sets what $seed stands for. Seeds in a row take the ways of retiring in turn.
choose() {
    local percents=(33 50 80 120 170 230 300 400) moments=(early final final late late late late late late late) ways n
    read -ra ways <<<"$WAYS"
    RANDOM=$((seed * 2654435761 % 2 ** 31))
    way=${ways[seed % ${#ways[@]}]}
    compute=$((150 + RANDOM % 351))
    n=${percents[RANDOM % ${#percents[@]}]}
    flush=$((compute * ${FLUSH_PERCENT:-$n} / 100))
    sizes=() bytes=0
    for ((n = 1 + RANDOM % 4; n > 0; n--)); do sizes+=($(((256 + RANDOM % 1793) * 1024))); done
    # Several servers share the flush of a file over 4 MiB.
    ((RANDOM % 6)) || sizes[0]=$(((4200 + RANDOM % 1800) * 1024))
    for n in "${sizes[@]}"; do bytes=$((bytes + n)); done
    rate=$((bytes * 1000 / flush))
    moment=${moments[RANDOM % ${#moments[@]}]}
    permille=$((RANDOM % 1000))
    victim=$((1 + RANDOM % TEST_NODES))
    # A lost node either comes back empty, or stays away.
    stays_away=$((RANDOM % 2 && TEST_NODES > 1))
}

choices() {
    echo "seed $seed: $way, files of ${sizes[*]} bytes, $compute ms of compute, a flush of $flush ms at $rate bytes/s," \
        "$moment loss of node $victim$( ((stays_away == 0)) || echo ', which stays away')"
}

# Sets $ranks to their process ids, $complete to the time of each step, and $bound to the promised age.
read_journal() {
    local step time longest=$compute
    complete=()
    {
        read -ra ranks
        while read -r step time; do
            complete[step]=$time
            ((step == 1 || time - complete[step - 1] <= longest)) || longest=$((time - complete[step - 1]))
        done
    } <"$journal"
    bound=$((2 * flush + longest))
}

has_begun() {
    [[ -s $journal ]] || none_lives "$writer"
}

# An early loss comes before a checkpoint is due, a late one after that, and a final one after the program has ended.
run_until_the_moment() {
    local steps=1000 from span
    [[ $moment != final ]] || steps=$((3 + (2 * flush + SLACK_MS) / compute))
    job -n $((TEST_NODES > 1 ? 3 : 2)) checkpointer write "$way" "$journal" "$steps" "$compute" "${sizes[@]}" \
        >"$logs/job" 2>&1 3>&- &
    writer=$!
    eventually has_begun
    [[ -s $journal ]] || fail "the program wrote no checkpoint"
    [[ $way != rewrite && $way != truncate ]] || inodes=$(stat -c '%n %i %w' f?)
    read_journal
    case $moment in
    early) from=${complete[1]} span=$bound ;;
    late)
        sleep_until $((complete[1] + bound + SLACK_MS - 100))
        read_journal
        from=$((complete[1] + bound + SLACK_MS)) span=$((flush + compute))
        ;;
    final)
        wait "$writer" || fail "the program failed"
        from=$(now) span=$((2 * flush))
        read_journal
        ;;
    esac
    # A file is up to 4 KiB shorter than its size in the plan.
    assert_cache_wrote $((${#complete[@]} * (bytes - ${#sizes[@]} * 4096)))
    sleep_until $((from + span * permille / 1000))
}

empty_run_folder() {
    on_node "$1" find "$TEST_SHM" -mindepth 1 -delete
}

# Kills the victim's processes, and then all the others. Sets $lost_at.
lose_node() {
    local first=() all=("${servers[@]}") i
    if [[ $moment != final ]]; then
        ! none_lives "${ranks[0]}" || fail "the program failed before the loss"
        all+=("${ranks[@]}")
    fi
    # Servers and ranks are both dealt to the nodes in turn.
    for ((i = victim - 1; i < ${#all[@]}; i += TEST_NODES)); do first+=("${all[i]}"); done
    lost_at=$((${EPOCHREALTIME/[.,]/} / 1000))
    kill -KILL "${first[@]}" "${all[@]}" 2>/dev/null || true
    [[ $moment == final ]] || wait "$writer" || true
    eventually none_lives "${all[@]}"
    empty_run_folder "$victim"
}

# It ends with 1 if a file was lost, as is usual here.
recover_from_loss() {
    local status=0 next=$((victim % TEST_NODES + 1))
    if ((stays_away)); then
        UNIVISTOR_LAUNCHER="mpirun -hosts node$next,node$((next % TEST_NODES + 1)) -n 2" \
            on_node "$next" univistor recover --lost "node$victim" </dev/null >"$logs/recover" 2>&1 || status=$?
    else
        on_node "$next" univistor recover </dev/null >"$logs/recover" 2>&1 || status=$?
    fi
    ((status <= 1)) || faults+=("recover ended with $status")
}

# path_of STEP FILE: sets $path, as tests/programs/checkpointer.c names it.
path_of() {
    case $way in
    delete | delete_each) path=step_$1.f$2 ;;
    folder) path=step_$1/f$2 ;;
    *) path=f$2 ;;
    esac
}

# Fills $holds with the "STEP FILE" of each file that passes for whole. It looks from outside the nodes, past
# their caches. The program may have completed one step more than its journal shows.
survey_disk() {
    local paths whole path content opening=''
    mapfile -t paths < <(find . -type f -printf '%P\n')
    ((${#paths[@]} > 0)) || return 0
    whole=$(timeout "$TEST_TIMEOUT" univistor verify --json "${paths[@]}" | jq -r '.[] | select(.whole) | .path')
    for path in "${paths[@]}"; do
        [[ $path == *.previous* || $'\n'$whole$'\n' == *$'\n'$path$'\n'* ]] || continue
        if content=$(checkpointer identify "$way" "$path" $((${#complete[@]} + 1)) "${sizes[@]}"); then
            holds[$path]=$content
        elif [[ ! -s $path && $path != *.previous* && $moment != final && -z $opening ]]; then
            opening=$path # The loss came during the open that created it, before it could be marked.
        else
            faults+=("$path passes for whole, but holds $content")
        fi
    done
}

# has_checkpoint STEP. Where a name serves all steps, the user cannot tell the step from it, and so has two sets to
# try: the files under their own names, or PATH.previous wherever there is one.
has_checkpoint() {
    local file path own=1 kept=1
    for file in "${!sizes[@]}"; do
        path_of "$1" "$file"
        [[ ${holds[$path]-} == "$1 $file" ]] || own=0
        [[ ! -e $path.previous ]] || path+=.previous
        [[ ${holds[$path]-} == "$1 $file" ]] || kept=0
    done
    ((own || kept))
}

# Sets $found to the newest step on disk and $due to the oldest that may be, each 0 for none. Adds to $faults.
judge() {
    local left
    read_journal
    survey_disk
    found=$((${#complete[@]} + 1)) due=${#complete[@]}
    while ((found > 0)) && ! has_checkpoint "$found"; do found=$((found - 1)); done
    while ((due > 0 && complete[due] >= lost_at - bound - SLACK_MS)); do due=$((due - 1)); done
    # That one is too old already.
    ((due == 0 || due == ${#complete[@]})) || due=$((due + 1))
    ((found >= due)) || faults+=("step $due was due, but the newest whole checkpoint is ${found/#0/none}")
    [[ -z $inodes || $(stat -c '%n %i %w' f?) == "$inodes" ]] || faults+=("the inodes are no longer $inodes")
    left=$(find "$TEST_ROOT"/{work,state,local,pfs} -name '.univistor-kept-*')
    [[ -z $left ]] || faults+=("left behind: $left")
}

show_loss() {
    local step path details
    choices
    printf 'FAILED: %s\n' "${faults[@]}"
    echo "The bound is $bound ms, and the slack $SLACK_MS ms. The journal, in ms before the loss:"
    for step in "${!complete[@]}"; do echo "  step $step: $((lost_at - complete[step]))"; done
    find . -type f -printf '%P %s %i\n' | sort | while read -r path details; do
        echo "  $path, size and inode $details: ${holds[$path]+step and file }${holds[$path]-not counted}"
    done
    tail -v -n 40 "$logs/recover"
    find "$UNIVISTOR_STATE_DIR" -name '*.log' -size +0 -exec tail -v -n 20 {} +
    echo
}

# Adds this loss to the figures of `lose_nodes`. A program's last checkpoint does not age, as none replaces it.
tally() {
    local age=0
    if ((found > 0 && found <= ${#complete[@]})) && [[ $moment != final || $found != "${#complete[@]}" ]]; then
        age=$((100 * (lost_at - complete[found]) / bound))
    fi
    [[ -z ${TRACE-} ]] || echo "# $(choices): step $found of ${#complete[@]}, $due due, age $age%" >&3
    losses=$((losses + 1)) required=$((required + (due > 0)))
    if ((${#faults[@]} > 0)); then
        failed+=("$seed")
        show_loss
    elif ((age > highest_age)); then
        highest_age=$age highest_seed=$seed
    fi
}

# Each seed has folders of its own, so that no node has cached a name from the one before.
loss_round() {
    local way compute flush sizes bytes rate moment permille victim stays_away n
    local servers ranks writer complete bound lost_at found due inodes='' faults=()
    local logs=$TEST_ROOT/local journal=$TEST_ROOT/local/journal
    local -A holds=()
    local -x UNIVISTOR_STATE_DIR=$TEST_ROOT/state/$seed
    choose
    choices >"$logs/choices"
    mkdir "$TEST_ROOT"/{work,state}/"$seed"
    cd "$TEST_ROOT/work/$seed" || return
    UNIVISTOR_FLUSH_RATE=$rate start_servers
    mapfile -t servers < <(server_pids)
    run_until_the_moment
    lose_node
    recover_from_loss
    judge
    tally
    cd ..
    for n in $(seq "$TEST_NODES"); do empty_run_folder "$n"; done
    find "$TEST_ROOT"/{work,state,local,pfs} -mindepth 1 -delete
}

# A round that could not get as far as its verdict has left these files.
teardown() {
    find "$TEST_ROOT/local" -type f -exec tail -v -n 40 {} + || true
    fixture_teardown
}

# lose_nodes SEED...: one loss for each. It goes on after a wrong outcome, and names all such seeds at the end.
lose_nodes() {
    local seed losses=0 required=0 highest_age=0 highest_seed=none failed=()
    for seed; do loss_round; done
    echo "# $losses losses, of which $required required a checkpoint and ${#failed[@]} failed. The highest age that" \
        "passed is $highest_age% of the bound without slack (seed $highest_seed)." >&3
    ((${#failed[@]} == 0)) || fail "these seeds failed: ${failed[*]}"
    # One seed may be replayed by itself, even if its loss comes early.
    ((losses == 1 || (required > 0 && 2 * required >= losses))) || fail "too few losses required a checkpoint"
}
