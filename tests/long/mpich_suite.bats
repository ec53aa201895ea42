# Those of MPICH's I/O tests that need up to 18 GiB of memory and 30 GiB of disk, or many minutes:
# TEST_SHAPE=cluster bats tests/long/mpich_suite.bats

load ../mpich_suite

@test "the_huge_tests_pass_through_the_cache" {
    has_shape tiers || export UNIVISTOR_DRAM_SIZE=512M
    export UNIVISTOR_FLUSH=off TEST_TIMEOUT=900
    # shellcheck disable=SC2154 # From mpich_suite.bash.
    run_suite -- "-($huge) "
}
