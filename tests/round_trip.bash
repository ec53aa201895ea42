# What the tests of real libraries share. The servers run, with flush=manual.

load ../fixture

# round_trip WRITE_SCENARIO PROGRAM...: over an older file of the same name, which is still in the cache.
round_trip() {
    job -n 2 "${@:2}" "$1" cached
    job -n 3 "${@:2}" "$1" cached
    job -n 4 "${@:2}" read cached
    assert_status '.totals.flushed_bytes == 0'
    assert_cache_read 400000
    finish 400000
    mpirun -n 3 "${@:2}" "$1" stock
}
