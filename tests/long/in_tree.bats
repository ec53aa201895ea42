# Builds MPICH with the driver inside, which takes ten minutes on two cores for each series:
# MPICH_5_SOURCE=mpich-5.0.1 bats tests/long/in_tree.bats

load ../fixture

# build_mpich SOURCE PREFIX CONFIGURE_ARGUMENT...
build_mpich() (
    [[ ! -x $2/bin/mpicc ]] || exit 0
    cp -a "$1" "$BATS_TEST_TMPDIR/mpich"
    cd "$BATS_TEST_TMPDIR/mpich" || exit
    "$TEST_SOURCE/scripts/add-to-mpich" .
    {
        ./configure --prefix="$2" --with-device=ch3:sock --with-pm=none --disable-fortran --disable-cxx "${@:3}" \
            --disable-static --enable-fast=O0 --disable-dependency-tracking --disable-maintainer-mode &&
            make -j "$(nproc)" && make install
    } >"$2.log" 2>&1 || fail "$(tail -n 30 "$2.log")"
)

# main_job_runs PREFIX
main_job_runs() {
    local program
    for program in fileio random_io cases transcript; do
        "$1/bin/mpicc" -D_GNU_SOURCE -I"$TEST_SOURCE" -o $program "$TEST_SOURCE"/tests/programs/{$program,check}.c
    done
    export UNIVISTOR_FLUSH=manual UNIVISTOR_BUILTIN_DRIVER=on UNIVISTOR_EXCLUDE=plain
    export MPIR_CVAR_CH3_INTERFACE_HOSTNAME=127.0.0.1
    start_servers
    ROMIO_FSTYPE_FORCE=univistor mpirun -n 2 ./fileio create f write 1 0 9M+1 close
    [[ ! -s f ]]
    # shellcheck disable=SC2016 # For the inner shell.
    job -n 3 ./fileio open f expect 1 0 9M+1 close stat f 9M+1 create plain write 2 0 1M close \
        shell '! grep -q "univistor-\(romio\|pmpi\)" /proc/$PPID/maps'
    assert_on_disk plain 2 0 1M
    job -n 3 ./random_io g 1 200 2M
    job -n 2 ./cases threads h
    job -n 3 ./cases failing-collective i
    job -n 2 ./transcript all-kinds cached
    mpirun -n 2 ./transcript all-kinds own
    finish
    assert_on_disk f 1 0 9M+1
    cmp g g.expected
    cmp cached own
    diff cached.1.txt own.1.txt
}

@test "the_main_job_runs_with_the_driver_built_into_mpich_4_0" {
    build_mpich "$(sed -n 's/^MPICH_SOURCE = //p' "$TEST_BUILD/Makefile")" "$TEST_BUILD/mpich-4-in-tree"
    main_job_runs "$TEST_BUILD/mpich-4-in-tree"
}

@test "the_main_job_runs_with_the_driver_built_into_mpich_5_0" {
    [[ -n ${MPICH_5_SOURCE-} ]] || skip "MPICH_5_SOURCE names no unpacked release"
    build_mpich "$MPICH_5_SOURCE" "$TEST_BUILD/mpich-5-in-tree" --with-datatype-engine=dataloop --without-yaksa --without-hwloc
    main_job_runs "$TEST_BUILD/mpich-5-in-tree"
}
