# Sizes that take too long for every run. They need 8 GiB of memory and 7 GiB of disk.

load ../fixture

setup() {
    fixture_setup
    export UNIVISTOR_DRAM_SIZE=2G
    export TEST_TIMEOUT=900
    start_servers
}

@test "one_call_writes_3_gib_through_a_derived_type" {
    job -n 1 cases derived-3-gib f
    finish $((3 * 2 ** 30))
    assert_on_disk f 1 0 3G
}

@test "job_writes_50000_small_files" {
    mkdir small
    COUNT=50000 job -n 2 cases many-small small
    assert_status '.totals.written_bytes.dram == 50000 * 4096'
    stop_servers
    cmp <(printf '%s\0' small/* | xargs -0 cat) <(pattern 1 0 200000K)
}

@test "heap_stays_under_256_mib_however_many_files_are_flushed" {
    local pid heap
    pid=$(server_pids)
    mkdir small
    COUNT=250000 job -n 2 cases many-small small
    flush_files
    heap=$(awk '$1 == "RssAnon:" { print $2 }' "/proc/$pid/status")
    ((heap < 256 * 1024)) || fail "the heap has $heap KiB"
    (($(univistor ls | wc -l) >= 100000))
    finish
}
