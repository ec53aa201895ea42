# Long runs, crowds and large calls.

load ../fixture

# Summed over the servers: descriptors, KiB of heap, and extents.
footprint() {
    local pid pids descriptors=0 heap=0
    univistor wait && pids=$(server_pids) || return
    for pid in $pids; do
        descriptors=$((descriptors + $(find "/proc/$pid/fd" -mindepth 1 | wc -l)))
        heap=$((heap + $(awk '/RssAnon/ {print $2}' "/proc/$pid/status")))
    done
    echo "$descriptors $heap $(status_of '[.servers[].extents] | add')"
}

# bats test_tags=cluster
@test "memory_descriptors_and_metadata_stay_level_over_200_checkpoints" {
    export UNIVISTOR_DRAM_SIZE=8M
    local early late
    start_servers
    COUNT=40 job -n 2 cases checkpoints early
    read -ra early < <(footprint)
    COUNT=200 job -n 2 cases checkpoints late
    read -ra late < <(footprint)

    echo "descriptors, heap, extents: ${early[*]}, then ${late[*]}"
    ((${#early[@]} == 3 && ${#late[@]} == 3 && late[0] > 0 && late[1] > 0))
    ((late[0] <= early[0] + 4 * TEST_SERVERS))
    ((late[1] <= early[1] + 16384 * TEST_SERVERS)) || [[ -n ${TEST_PRELOAD-} ]] # A sanitizer holds on to freed memory.
    ((late[2] <= early[2] + 32))
    assert_status '.files | length <= 2'
    finish $((240 * 4800 * 1024))
    assert_equal "$(ls -A)" $'early.40\nlate.200'
    assert_on_disk late.200 200 0 4800K
}

@test "sixty_four_processes_connect_at_once" {
    start_servers
    job -n 64 fileio create f write 1 0 64K+1 expect 1 0 64K+1 close
    finish
    assert_on_disk f 1 0 64K+1
}

# bats test_tags=cluster
@test "two_jobs_write_one_file_at_once" {
    start_servers
    job -n 2 fileio create f calls 4K interleave 1 0 1M pause first expect 1 0 2M write 1 2M 1M close &
    eventually test -e first
    job -n 3 fileio update f expect 1 0 1M calls 4K interleave 1 1M 1M close
    rm first
    wait $!
    finish
    assert_on_disk f 1 0 3M
}

@test "one_call_writes_2_gib_less_8_bytes" {
    start_servers
    job -n 1 cases almost-2-gib f
    finish $((2 ** 31 - 8))
    assert_on_disk f 1 0 2G-8
}
