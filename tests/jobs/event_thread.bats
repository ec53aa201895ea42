# A server's main thread answers every request, so it must never wait for a disk.

load ../crash

TRACE=(strace -y -s 0 -e signal=none -e 'trace=%file,%desc,recvmsg,sync,msync')

# Without -f, strace follows only the thread whose id is the process's.
trace_main_threads() {
    local pid
    tracers=()
    for pid in $(server_pids); do
        find "/proc/$pid/fd" -type l -printf '%f<%l>\n' >"$TEST_ROOT/$pid.descriptors" 2>/dev/null || true
        LD_PRELOAD='' "${TRACE[@]}" -o "$TEST_ROOT/$pid.trace" -p "$pid" 2>"$TEST_ROOT/$pid.strace" 3>&- &
        tracers[pid]=$!
        eventually test -s "$TEST_ROOT/$pid.strace"
        grep -q attached "$TEST_ROOT/$pid.strace" || skip "this machine cannot trace: $(<"$TEST_ROOT/$pid.strace")"
    done
}

assert_no_disk_calls() {
    local pid clean=yes
    kill "${tracers[@]}"
    wait "${tracers[@]}" || true
    for pid in "${!tracers[@]}"; do
        grep -q 'socket:' "$TEST_ROOT/$pid.trace" || fail "nothing was traced" || return
        disk_calls.py "$TEST_ROOT/$pid".{trace,descriptors} >>"$TEST_ROOT/calls" || clean=
    done
    # One example for each call and kind of file.
    [[ $clean ]] || fail "a main thread made $(wc -l <"$TEST_ROOT/calls") such calls as:"$'\n'"$(
        awk '{ kind = $0; sub(/>.*/, "", kind); sub(/(work\/|\.index|kept-).*/, "", kind); gsub(/[0-9]+/, "", kind) } !seen[kind]++' "$TEST_ROOT/calls")"
}

# compact_in TIER: each write leaves 4 KiB of the one before alive. Only compaction makes them fit in the tier.
compact_in() {
    local n steps=()
    for n in {0..15}; do steps+=(write 1 $((4 * n))K 2M); done
    job -n 1 fileio hint univistor_flush manual hint univistor_tier "$1" create "sparse.$1" "${steps[@]}" close
    assert_status ".totals.written_bytes.$1 == $((32 << 20))"
}

kept_files() {
    find "$TEST_ROOT" -path '*/.univistor-kept-*/*'
}

none_kept() {
    [[ -z $(kept_files) ]]
}

@test "the_check_finds_calls_on_a_disk_and_no_others" {
    LD_PRELOAD='' strace true 2>/dev/null || skip "this machine cannot trace"
    touch f "$TEST_SHM/f"
    LD_PRELOAD='' "${TRACE[@]}" -o all python3 -c "
import os
memory, disk = os.open('$TEST_SHM/f', os.O_RDWR), os.open('f', os.O_RDWR)
os.access('/proc/begin', 0)
for fd in memory, disk:
    os.readlink(f'/proc/self/fd/{fd}'), os.listxattr(f'/proc/self/fd/{fd}'), os.writev(fd, [b'a', b'b']), os.close(fd)
os.access('$TEST_SHM/f', 0), os.access('f', 0)
os._exit(0)"
    sed '1,/begin/d' all >trace
    sed '/begin/,$d' all >descriptors
    run -1 disk_calls.py trace descriptors
    assert_equal "$(cut -d'(' -f1 <<<"$output" | sed 's/^faccessat.*/access/' | xargs)" "listxattr writev close access"
}

# bats test_tags=cluster
@test "the_event_thread_makes_no_call_that_could_wait_for_a_disk" {
    use_shape index
    export UNIVISTOR_DRAM_SIZE=16M UNIVISTOR_SSD_DIR=$TEST_ROOT/ssd UNIVISTOR_SSD_SIZE=16M
    export UNIVISTOR_BB_DIR=$TEST_ROOT/bb UNIVISTOR_BB_SIZE=$((4 * TEST_SERVERS))M
    pattern 7 0 1M >staged
    start_servers
    trace_main_threads

    compact_in dram
    compact_in ssd

    # All four tiers, read from every node, then resized, renamed and flushed.
    job -n 3 fileio hint univistor_flush manual create large by 0 write 2 0 44M by all expect-share 2 0 44M \
        resize 43M sync close rename large moved truncate moved 42M stat moved 42M
    assert_status '.totals.written_bytes | all(.dram, .ssd, .bb, .pfs; . > 0)'
    univistor get moved "$TEST_ROOT/local/copy"
    univistor flush

    job -n 3 fileio create pieces calls 256 interleave 3 0 256K expect 3 0 256K close
    [[ $(find "$TEST_ROOT" -name '.univistor-*.index') ]]

    # An old checkpoint is kept until the new one has arrived.
    job -n 3 fileio create old write 4 0 1M close shell 'univistor flush old' \
        hint univistor_flush manual create new write 5 0 1M close unlink old create dropped write 6 0 1M close delete dropped
    [[ $(kept_files) ]]
    guarded cmp new <(pattern 5 0 1M)
    univistor flush new
    eventually none_kept

    univistor put staged
    univistor laminate staged
    job -n 1 fileio open staged expect 7 0 1M close
    univistor ls >/dev/null
    univistor rm staged

    ENABLE_WORKFLOW=1 job -n 1 fileio open step expect 8 0 1M close 3>&- &
    local consumer=$!
    eventually assert_status '.locks | length > 0'
    ENABLE_WORKFLOW=1 job -n 2 fileio create step write 8 0 1M close
    wait $consumer
    univistor flush

    assert_no_disk_calls
    finish
    assert_on_disk sparse.dram 1 0 2M+60K
    assert_on_disk sparse.ssd 1 0 2M+60K
    assert_on_disk moved 2 0 42M
    assert_on_disk pieces 3 0 256K
}
