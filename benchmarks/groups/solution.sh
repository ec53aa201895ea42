#!/bin/bash
# Time to solution
# A job of six steps. In each, every core computes for a second, and then the ranks write 512 MiB to a new shared file.
# The times run from the launch, and are set against the same job without I/O, which runs twice in each turn.
# With the servers up, the flush is capped at 640 MiB/s, so that it lasts most of each step however fast the disk is,
# and the job leaves the last flush to them. `univistor run` has no cap. It includes the servers' start and the last flush,
# and like stock it follows ten idle seconds, after which a virtual machine's memory is slow to touch.
# shellcheck source=benchmarks/group.bash
source "$(dirname "$0")/../group.bash"

read -ra job <<<"$BENCH_LAUNCHER"
job+=("$BENCH_BUILD/benchmarks/job-bench")
rounds=$("${job[@]}" 3 200 1M </dev/null | awk '{ took = $2 } END { print int(200 / took) }')
job+=("$(full_or_quick 6 2)" "$(full_or_quick "$rounds" 5)" "$(full_or_quick 512M 4M)")

# sample NAME COMMAND...: leaves its lines, and the time of its end, in the file NAME.
sample() {
    local start=$EPOCHREALTIME
    "${@:2}" </dev/null >"$1"
    echo "ended $start $EPOCHREALTIME" >>"$1"
    univistor wait >/dev/null 2>&1 || true
    sync -f .
    echo "durable $start $EPOCHREALTIME" >>"$1"
    rm -f checkpoint.*
    sync -f .
}

figures() {
    sort -k 2 -g "$1" | awk -v row="$1" -v OFS='\t' '
        FILENAME != "-" { if ($1 == "ended") alone += ($3 - $2) / 2; next }
        $1 == "ended" { ended = $3 - $2 }
        $1 == "durable" { durable = $3 - $2 }
        $1 == "checkpoint" { took[count++] = $2 }
        END {
            print "result", row, "until the job ends", ended / alone, "x"
            print "result", row, "until all is on disk", durable / alone, "x"
            print "result", row, "median checkpoint", 1000 * took[int(count / 2)], "ms"
            print "result", row, "slowest checkpoint", 1000 * took[count - 1], "ms"
        }' before after -
}

for _ in $(seq "$BENCH_REPEATS"); do
    sample before "${job[@]}"
    UNIVISTOR_FLUSH_RATE=640M start_servers
    UNIVISTOR_WAIT_AT_EXIT=off sample 'Servers up' cached "${job[@]}" checkpoint
    stop_servers
    sample after "${job[@]}"
    sleep "$(full_or_quick 10 0)"
    sample 'univistor run' univistor run --quiet -- "${job[@]}" checkpoint
    sleep "$(full_or_quick 10 0)"
    sample 'Stock ROMIO' "${job[@]}" checkpoint
    for row in 'Servers up' 'univistor run' 'Stock ROMIO'; do figures "$row"; done
done
