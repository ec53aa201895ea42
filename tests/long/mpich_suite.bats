# Those of MPICH's I/O tests that need 7 GiB of memory and 12 GiB of disk: bats tests/long/mpich_suite.bats

load ../mpich_suite

@test "the_huge_tests_pass_through_the_cache" {
    export UNIVISTOR_DRAM_SIZE=5G UNIVISTOR_FLUSH=off TEST_TIMEOUT=600
    # shellcheck disable=SC2154 # From mpich_suite.bash.
    run_suite -- "-($huge) "
}
