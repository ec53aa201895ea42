# Builds an MPICH with the driver inside, which takes ten minutes on two cores: bats tests/long/in_tree.bats

load ../fixture

mpich=$TEST_BUILD/mpich-in-tree

setup_file() {
    [[ ! -x $mpich/bin/mpicc ]] || return 0
    cp -a "$(sed -n 's/^MPICH_SOURCE = //p' "$TEST_BUILD/Makefile")" "$BATS_FILE_TMPDIR/mpich"
    cd "$BATS_FILE_TMPDIR/mpich" || return
    "$TEST_SOURCE/scripts/add-to-mpich" .
    {
        ./configure --prefix="$mpich" --with-device=ch3:sock --with-pm=none --disable-fortran --disable-cxx \
            --disable-static --enable-fast=O0 --disable-dependency-tracking --disable-maintainer-mode &&
            make -j "$(nproc)" && make install
    } >"$mpich.log" 2>&1 || fail "$(tail -n 30 "$mpich.log")"
}

@test "the_main_job_runs_with_the_driver_built_in_and_not_preloaded" {
    "$mpich/bin/mpicc" -D_GNU_SOURCE -I"$TEST_SOURCE" -o fileio "$TEST_SOURCE"/tests/programs/{fileio,check}.c
    "$mpich/bin/mpicc" -D_GNU_SOURCE -I"$TEST_SOURCE" -o random_io "$TEST_SOURCE"/tests/programs/{random_io,check}.c
    export UNIVISTOR_FLUSH=manual UNIVISTOR_BUILTIN_DRIVER=on
    start_servers
    ROMIO_FSTYPE_FORCE=univistor mpirun -n 2 ./fileio create f write 1 0 9M+1 close
    [[ ! -s f ]]
    # shellcheck disable=SC2016 # For the inner shell.
    job -n 3 ./fileio open f expect 1 0 9M+1 close stat f 9M+1 shell '! grep -q univistor-romio /proc/$PPID/maps'
    job -n 3 ./random_io g 1 200 2M
    finish
    assert_on_disk f 1 0 9M+1
    cmp g g.expected
}
