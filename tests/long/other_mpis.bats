# The preloaded driver over MPICH 5.0, and an MPI that it cannot serve. Both come from conda-forge.
# bats tests/long/other_mpis.bats

load ../fixture

# use_mpi NAME PACKAGE: builds the test programs against it, into the current folder.
use_mpi() {
    local prefix=$TEST_BUILD/mpi-$1 program
    [[ -d $prefix/lib ]] || micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$2"
    for program in fileio cases random_io; do
        cc -D_GNU_SOURCE -pthread -I"$TEST_SOURCE" -I"$prefix/include" -o $program \
            "$TEST_SOURCE"/tests/programs/{$program,check}.c -L"$prefix/lib" -Wl,-rpath,"$prefix/lib" -lmpi
    done
    start_servers
    export PATH=$PWD:$prefix/bin:$PATH
}

@test "mpich_5_is_served" {
    use_mpi mpich5 'mpich=5.0'
    assert_contains "$(mpichversion)" 5.0
    job -n 3 random_io f 1 300 2M
    job -n 4 cases shared-pointer g
    job -n 2 cases atomic h
    job -n 2 cases threads i
    job -n 2 fileio missing none create j write 1 0 3M close
    finish
    cmp f f.expected
    assert_on_disk j 1 0 3M
}

@test "open_mpi_gets_a_clear_message_and_plain_io" {
    use_mpi openmpi openmpi
    export OMPI_MCA_btl=self OMPI_MCA_pml=ob1 PMIX_MCA_ptl_base_if_include=lo
    run -0 guarded fileio create f write 1 0 1M close
    assert_contains "$output" "plain I/O"
    assert_contains "$output" "Open MPI"
    assert_on_disk f 1 0 1M
}
