# MPICH's own I/O tests, in C, Fortran 77, `use mpi` and `use mpi_f08`.
# By hand, over four tiers or on Open MPI: TEST_SHAPE=tiers, or openmpi, and bats tests/jobs/mpich_suite.bats

load ../mpich_suite

# bats test_tags=cluster,pmpi
@test "what_passes_on_stock_romio_passes_through_the_cache" {
    # shellcheck disable=SC2154 # From mpich_suite.bash.
    run_suite -v -- "-($huge) "
}
