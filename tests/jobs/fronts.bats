# Each MPI gets the front that suits it, and behaves through that as it does on its own I/O.
# shellcheck disable=SC2016 # For inner shells.

load ../fixture

# assert_same_as_own_io RANKS SCENARIO: in what each call gives, and in the bytes on disk.
assert_same_as_own_io() {
    mkdir own cached
    (cd own && mpirun -n "$1" transcript "$2" f)
    (cd cached && job -n "$1" transcript "$2" f)
    finish
    diff -r own cached
}

front_of_job() {
    job -n 1 fileio create f write 1 0 1K close shell 'grep -om1 "libunivistor-[a-z-]*" /proc/$PPID/maps'
}

@test "each_mpi_gets_its_own_front" {
    start_servers
    assert_equal "$(front_of_job)" libunivistor-romio
    assert_equal "$(UNIVISTOR_ADIO=off front_of_job)" libunivistor-pmpi-mpich
    use_shape openmpi
    assert_equal "$(front_of_job)" libunivistor-pmpi-openmpi
    finish 3072
}

# bats test_tags=pmpi,openmpi
@test "calls_of_every_kind_give_what_the_mpis_own_io_gives" {
    start_servers
    assert_same_as_own_io 3 all-kinds
}

@test "on_mpich_4_3_calls_of_every_kind_give_what_its_own_io_gives" {
    start_servers
    use_libraries
    assert_same_as_own_io 3 all-kinds
}

# bats test_tags=pmpi
@test "the_cxx_bindings_are_served_and_throw" {
    mpicxx.mpich -o cxx_io "$TEST_SOURCE/tests/libraries/cxx_io.cc"
    start_servers
    job -n 3 ./cxx_io f
    finish 3
    assert_equal "$(<f)" 012
}

@test "what_open_mpi_lets_two_ranks_get_away_with_still_works" {
    use_shape openmpi
    start_servers
    assert_same_as_own_io 2 liberties
}

@test "on_open_mpi_a_split_call_begins_alone_and_a_sessions_file_outlives_mpi_finalize" {
    use_shape openmpi
    start_servers
    job -n 3 transcript late-begin f
    job -n 1 session_io g
    finish 2060
    assert_equal "$(od -An -td4 f | xargs)" "0 1 2"
    assert_on_disk g 1 0 2K
}

@test "a_run_folder_with_a_colon_holds_placeholders" {
    use_shape pmpi
    mkdir "$TEST_SHM/a:b"
    export UNIVISTOR_RUN_DIR=$TEST_SHM/a:b
    start_servers
    job -n 1 fileio create f write 1 0 1K close
    finish
}

# ROMIO gives it its native room, and leaves the rest of that undefined.
@test "a_type_that_is_narrower_in_external32_takes_the_room_that_open_mpi_gives_it" {
    use_shape openmpi
    start_servers
    assert_same_as_own_io 1 narrow-type
    start_servers
    job -n 1 transcript narrow-etype own/f
    assert_cache_read
}

@test "on_a_later_mpich_a_file_that_is_not_cached_has_none_of_the_faults_of_romio_4_0" {
    local subarray='
from mpi4py import MPI
file = MPI.File.Open(MPI.COMM_WORLD, "plain.py", MPI.MODE_RDWR)
file.Set_view(0, MPI.BYTE, MPI.BYTE.Create_subarray([2, 4], [2, 2], [0, 1]).Commit())
file.Write_all(b"abcd")
file.Close()'
    export UNIVISTOR_EXCLUDE='plain*' UNIVISTOR_CONNECT_TIMEOUT=0 UNIVISTOR_FLUSH=manual
    start_servers
    use_libraries
    job -n 2 transcript indexed-subarrays cached
    job -n 2 transcript indexed-subarrays plain
    UNIVISTOR_INSTANCE=none UNIVISTOR_FALLBACK=on job -n 2 transcript indexed-subarrays no-server
    printf ........ >plain.py
    job -n 1 python -c "$subarray"
    assert_equal "$(job -n 1 transcript keys plain)" "$(mpirun -n 1 transcript keys own)"
    assert_equal "$(job -n 1 transcript keys cached | grep -v '^univistor_')" "$(mpirun -n 1 transcript keys own)"
    assert_status '[.files[].path | split("/")[-1]] == ["cached"]'
    finish
    assert_equal "$(<plain.py)" .ab..cd.
}

# bats test_tags=pmpi
@test "hints_come_from_romios_hints_file_too" {
    printf '# Mine\nunivistor_flush off\nunivistor_flush sync\nthree words here\n' >hints
    start_servers
    ROMIO_HINTS=hints job -n 2 fileio create f write 1 0 1M close
    finish
    [[ ! -e f ]]
}

# bats test_tags=openmpi
@test "a_drivers_prefix_means_what_it_means_to_the_mpi" {
    mkdir own cached
    start_servers
    (cd own && mpirun -n 1 fileio create ufs:f write 1 0 1K close)
    (cd cached && job -n 1 fileio create ufs:f write 1 0 1K close)
    finish
    diff -r own cached
}

# bats test_tags=pmpi,openmpi
@test "a_killed_writer_loses_nothing_under_a_slow_flush_and_leaves_no_placeholder" {
    export UNIVISTOR_FLUSH_RATE=8M
    start_servers
    run ! job -n 2 fileio create f write 1 0 3M close create g write 2 0 1M shell 'kill -KILL $PPID'
    assert_equal "$(find /dev/shm -name '*univistor-handle*')" ""
    finish $((4 * 2 ** 20))
    assert_on_disk f 1 0 3M
    assert_on_disk g 2 0 1M
}

@test "open_mpis_launcher_takes_the_cache_to_other_nodes_however_the_user_passes_variables" {
    local way
    use_shape cluster openmpi
    start_servers
    for way in '' '-x HOME' '--mca mca_base_env_list HOME'; do
        # shellcheck disable=SC2086 # Split on purpose.
        job $way -n 3 fileio create f write 1 0 3M close
    done
    assert_equal "$(job -n 3 printenv PNETCDF_HINTS | uniq -c | xargs)" "3 nc_driver=mpiio"
    finish $((9 * 2 ** 20))
}

@test "an_mpi_that_the_installation_was_not_built_for_does_plain_io_and_is_told_why" {
    use_shape openmpi
    cp -R "$TEST_BUILD/prefix" lesser
    rm lesser/lib/univistor/libunivistor-pmpi-openmpi.so
    run -0 on_node 1 lesser/bin/univistor run -- mpirun -n 2 fileio create f write 1 0 1M close </dev/null
    assert_equal "$(grep -c 'plain I/O.*Open MPI' <<<"$output")" 1
    assert_contains "$output" --with-mpi
    assert_on_disk f 1 0 1M
    run -1 on_node 1 lesser/bin/univistor doctor fileio
    assert_contains "$output" "fileio will do plain I/O. Its MPI is Open MPI"
    assert_contains "$output" "mpiexec is of Open MPI"
}

# bats test_tags=pmpi
@test "buffers_on_a_gpu_are_written_and_read_or_refused_where_the_mpi_has_no_support" {
    local gpu=$TEST_BUILD/tests/support/.libs/libcuda.so.1
    start_servers
    LD_PRELOAD=$LD_PRELOAD:$gpu job -n 2 device_io round-trip f
    TEST_NO_GPU_SUPPORT=1 LD_PRELOAD=$LD_PRELOAD:$gpu run -1 job -n 1 device_io round-trip g
    assert_contains "$output" "no support for GPUs"
    finish $((18 * 2 ** 20))
    assert_on_disk f 1 0 18M
}
