# Datatypes, open modes, hints and profilers.

load ../fixture

# bats test_tags=openmpi
@test "every_datatype_constructor_works_as_a_view_and_as_a_buffer" {
    start_servers
    job -n 1 mpi_forms constructors f
    finish
}

# bats test_tags=cluster,pmpi
@test "open_modes_and_their_errors_are_those_of_stock_romio" {
    mpirun -n 3 mpi_forms modes stock
    start_servers
    job -n 3 mpi_forms modes f
    finish
    cmp f stock
}

@test "a_count_above_2_to_the_31_is_written_whole" {
    export UNIVISTOR_FLUSH=off
    start_servers
    job -n 1 mpi_forms large-count f
    finish $((2 ** 31 + 8))
}

# bats test_tags=pmpi,openmpi
@test "hints_come_back_with_the_values_in_force" {
    export LD_PRELOAD=$LD_PRELOAD:$TEST_BUILD/tests/support/.libs/liblustreapi.so.1 TEST_LUSTRE_MAX_COUNT=4
    start_servers
    job -n 2 mpi_forms hints f
    finish
}

# bats test_tags=pmpi
@test "a_profiler_sees_the_calls_before_the_driver_or_after_it" {
    local profiler=$TEST_BUILD/tests/support/.libs/profiler.so preload
    start_servers
    preload=$(guarded printenv LD_PRELOAD)
    for order in "$profiler:$preload" "$preload:$profiler"; do
        run -0 guarded mpirun -n 1 env LD_PRELOAD="$order" fileio create f write 1 0 3M close </dev/null
        assert_contains "$output" "profiled 3 writes"
    done
    finish $((6 * 2 ** 20))
}

@test "threads_share_a_client_and_the_free_chunks" {
    export UNIVISTOR_DRAM_SIZE=8M
    chunk_threads
    start_servers
    on_node 1 client_threads f 40
    finish
    assert_on_disk f 40 0 $((64 * 40000))
}
