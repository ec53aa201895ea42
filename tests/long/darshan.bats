# Darshan itself, built for the system's MPICH with DARSHAN_LOGPATH as the variable of its log folder:
# DARSHAN=PREFIX bats tests/long/darshan.bats

load ../fixture

setup() {
    fixture_setup
    [[ -e ${DARSHAN-}/lib/libdarshan.so ]] || skip "DARSHAN names no installation"
    export DARSHAN_LOGPATH=$PWD DARSHAN_LOGFILE=$PWD/log.darshan
}

# counts_and_is_cached PRELOAD_IN_THE_JOB
counts_and_is_cached() {
    rm -f log.darshan
    run -0 univistor run -- sh -c "LD_PRELOAD=$1 exec mpirun -n 2 fileio create f write 1 0 6M close" </dev/null
    assert_contains "$output" "wrote 6.0 MiB"
    [[ $output != *profiler* ]]
    assert_on_disk f 1 0 6M
    assert_equal "$("$DARSHAN/bin/darshan-parser" log.darshan | awk '$4 == "MPIIO_BYTES_WRITTEN" { n += $5 } END { print n }')" \
        $((6 * 2 ** 20))
}

@test "darshan_counts_in_either_order_through_either_front" {
    local darshan=$DARSHAN/lib/libdarshan.so
    for adio in on off; do
        export UNIVISTOR_ADIO=$adio
        counts_and_is_cached "$darshan:\$LD_PRELOAD"
        LD_PRELOAD=$LD_PRELOAD:$darshan counts_and_is_cached "\$LD_PRELOAD"
    done
}
