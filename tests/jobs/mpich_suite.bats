# MPICH's own I/O tests, in C, Fortran 77, `use mpi` and `use mpi_f08`.

load ../mpich_suite

# bats test_tags=cluster,tiers
@test "what_passes_on_stock_romio_passes_through_the_cache" {
    # shellcheck disable=SC2154 # From mpich_suite.bash.
    run_suite -v -- "-($huge) "
}
