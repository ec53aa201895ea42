# Unchanged HDF5, PnetCDF and netCDF-4 programs, coupled.

load ../workflow

# couples PROGRAM: first with the consumer ahead, then with the producer ahead, over the older file.
couples() {
    export UNIVISTOR_WORKFLOW_READERS=1 UNIVISTOR_WORKFLOW_FILES='*.nc'
    start_servers
    use_libraries
    launch consumer -n 3 "$1" read f.nc
    waiting f.nc file
    job -n 2 "$1" write f.nc
    succeeds consumer

    job -n 3 "$1" write f.nc
    launch producer -n 2 "$1" write f.nc
    waiting f.nc lockstep
    job -n 1 "$1" read f.nc
    succeeds producer
    job -n 2 "$1" read f.nc
    served_from_cache 4000000
}

# bats test_tags=cluster
@test "pnetcdf_programs_couple_in_either_order" {
    couples pnetcdf_io
}

# bats test_tags=cluster
@test "netcdf4_programs_couple_in_either_order" {
    couples netcdf_io
}

@test "pnetcdf_waits_for_a_writer_without_a_pattern" {
    start_servers
    launch producer -n 1 fileio create f pause empty text CDF12345 0 close
    paused empty
    launch consumer -n 2 sniffer f
    waiting f writer 2
    rm empty
    succeeds producer consumer
    said consumer CDF12345CDF12345
}

@test "an_old_pnetcdf_clobbers_only_between_readers" {
    start_servers
    job -n 1 fileio create f write 1 0 1M close
    launch early -n 1 fileio open f pause reading expect 1 0 1M close
    paused reading
    launch clobber -n 1 clobberer f
    waiting f reader
    rm reading
    succeeds early clobber
    launch late -n 1 fileio open f expect 2 0 1M close
    waiting f file
    job -n 1 fileio create f write 2 0 1M close
    succeeds late
}

# bats test_tags=cluster
@test "bdcats_reads_each_step_that_vpic_closes_in_either_order" {
    start_servers
    launch early -n 3 bdcats-io --steps 3 step
    waiting step_0000.h5 file
    launch producer -n 2 vpic-io --steps 3 --particles 10001 --compute 0.1 --sync step
    paused step_0000.h5
    job -n 1 bdcats-io --steps 3 --collective step
    succeeds producer early
    served_from_cache 3800000
}

# bats test_tags=cluster
@test "bdcats_and_vpic_keep_in_lockstep_on_one_name" {
    export UNIVISTOR_WORKFLOW_READERS=1 UNIVISTOR_FLUSH=async
    start_servers
    for way in --collective --rename; do
        launch consumer -n 2 bdcats-io --steps 8 --one-name -- "step$way"
        job -n 3 vpic-io --steps 8 --particles 4K --one-name "$way" -- "step$way"
        succeeds consumer
    done
    finish
}

@test "the_example_couples_the_kernels_with_one_command" {
    unset ENABLE_WORKFLOW
    run -0 on_node 1 env BUILD="$TEST_BUILD" "$TEST_SOURCE/examples/couple" --particles 1K --compute 0
    assert_contains "$output" "bdcats-io: ranks=1 steps=5 bytes=327680"
}
