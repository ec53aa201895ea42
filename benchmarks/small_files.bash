# What the groups on small files share.

# small_files COUNT FOLDER FLAG...: prints io-bench's lines for one round.
small_files() {
    local ranks
    ranks=$(launch uname -n | wc -l)
    launch "$BENCH_BUILD/benchmarks/io-bench" --rounds 1 --cold --keep --pattern files --piece 4K \
        --size $((4 * ($1 / ranks)))K "${@:3}" "$2/data"
}

# turn_of COLUMN COUNT FLAG...: prints a line for each phase: its name, the column and its seconds.
turn_of() {
    local column=$1 folder
    folder=$(mktemp -d "$PWD/files.XXXXXX")
    sync -f .
    if [[ $column == stock ]]; then
        small_files "$2" "$folder" "${@:3}"
        timed 0 sync -f .
    else
        [[ $column != deferred ]] || local -x UNIVISTOR_DEFER=$folder
        start_servers
        UNIVISTOR_POSIX=${3:+data*} UNIVISTOR_WAIT_AT_EXIT=off cached small_files "$2" "$folder" "${@:3}"
        timed 0 univistor flush
        stop_servers
    fi | awk -v column="$column" '{ print $1, column, $2; sum += $2 } END { print "all", column, sum }'
}

# compare_small_files COUNT
compare_small_files() {
    local turn calls column
    for calls in MPI-IO POSIX; do
        for ((turn = 0; turn < BENCH_REPEATS; turn++)); do
            for column in stock default deferred; do
                # shellcheck disable=SC2046 # Nothing, or one flag.
                turn_of "$column" "$1" $([[ $calls != POSIX ]] || echo --posix)
            done
        done | awk -v calls="$calls" -v count="$1" -v OFS='\t' '
            BEGIN { rows["write"] = "create"; rows["read"] = "read at once"; rows["all"] = "until on disk" }
            !($1 in rows) { next }
            $2 == "stock" { stock[$1] = $3; print "result", calls ", " rows[$1], $2, count / $3, "files/s"; next }
            { print "result", calls ", " rows[$1], $2, stock[$1] / $3, "x" }'
    done
}
