# Real libraries, unchanged. Each file is read back from the cache by another number of ranks, and then
# compared with the one that the same program writes on stock ROMIO.

load ../round_trip

setup() {
    fixture_setup
    export UNIVISTOR_FLUSH=manual
    start_servers
}

# bats test_tags=cluster,tiers
@test "hdf5_independent_writes_match_stock" {
    round_trip independent hdf5_io
    h5diff cached stock
}

# bats test_tags=cluster,tiers
@test "hdf5_collective_writes_match_stock" {
    round_trip collective hdf5_io
    h5diff cached stock
}

# bats test_tags=cluster
@test "hdf5_chunked_writes_match_stock" {
    round_trip chunked hdf5_io
    h5diff cached stock
}

# bats test_tags=cluster,tiers
@test "hdf5_compressed_writes_match_stock" {
    round_trip compressed hdf5_io
    h5diff cached stock
}

# bats test_tags=cluster
@test "hdf5_file_is_reopened_serially_right_after_the_close" {
    job -n 3 hdf5_io serial-reopen f
    finish
    mpirun -n 1 hdf5_io read f
}

@test "h5dump_sees_a_file_that_is_only_in_the_cache" {
    job -n 2 hdf5_io collective f
    assert_contains "$(guarded h5dump -d step3/grid -s 239,1199 -c 1,1 f)" "(239,1199): 1151999"
    finish
}

@test "hdf5_1_14_over_mpich_4_3_matches_stock" {
    use_libraries
    round_trip compressed hdf5_io
    h5diff cached stock
}

# bats test_tags=cluster,tiers
@test "pnetcdf_matches_stock" {
    use_libraries
    round_trip write pnetcdf_io
    mpirun -n 1 ncmpidiff -q cached stock
}

# bats test_tags=cluster
@test "netcdf_4_matches_stock" {
    use_libraries
    round_trip write netcdf_io
    h5diff cached stock
}

@test "mpi4py_matches_stock" {
    use_libraries
    round_trip write python "$TEST_SOURCE/tests/libraries/mpi4py_io.py"
    cmp cached stock
}
