# Real applications whose files are captured, from conda-forge. They take 3 GiB. docs/applications.md says what each does.
# bats tests/long/applications.bats
# shellcheck disable=SC2016 # For inner shells.

load ../posix

setup() {
    fixture_setup
    applications=$TEST_BUILD/applications
    with_scripts need_conda_packages "$applications" 'lammps=*=*nompi*' 'gromacs=*=nompi_h*' 'adios2=*=nompi_*' petsc4py mpi4py mpich \
        'h5py=*=nompi_*' 'netcdf4=*=nompi_*' numpy sqlite
    export FI_PROVIDER=tcp OMP_NUM_THREADS=1
}

# with_library LIBRARY PATTERNS [LAUNCHER...]
with_library() {
    killed_and_restarted "$2" "${@:3}" "$applications/bin/python" "$TEST_SOURCE/tests/libraries/checkpoints.py" "$1"
    assert_same_trees -x profiling.json # ADIOS2's timings.
}

@test "numpy_is_killed_and_restarts" {
    with_library numpy '*.npy'
}

@test "serial_hdf5_is_killed_and_restarts" {
    with_library hdf5 'ckpt*'
}

@test "netcdf_4_is_killed_and_restarts" {
    with_library netcdf 'ckpt*'
}

@test "adios2_bp5_is_killed_and_restarts" {
    with_library adios2 '*/ckpt*/*'
}

@test "petscs_binary_viewer_is_killed_and_restarts" {
    needs_one_node
    with_library petsc 'ckpt*' "$applications/bin/mpirun" -n 2
}

@test "lammps_is_killed_and_restarts" {
    cat >write.in <<'END'
lattice fcc 0.8442
region box block 0 10 0 10 0 10
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
fix 1 all nve
restart 50 restart.*
dump 1 all atom 50 before.dump
run 100
shell ../die
END
    cat >restart.in <<'END'
read_restart restart.100
fix 1 all nve
dump 1 all atom 50 after.dump
run 50
write_restart restart.last
END
    printf '#!/bin/sh\nkill -KILL "$LAMMPS"\n' >die && chmod +x die
    sed -i 's/^shell/undump 1\nshell/' write.in
    killed_and_restarted 'restart.*,*.dump' sh -c 'LAMMPS=$$ exec "$0" -log none -screen none -in "../$1.in"' "$applications/bin/lmp"
    assert_same_trees
}

# It checkpoints as often as it can, and is killed somewhere after the second time. A restart gives the same bits.
@test "gromacs_is_killed_and_restarts" {
    local gmx=$applications/bin/gmx
    printf '#include "oplsaa.ff/forcefield.itp"\n#include "oplsaa.ff/spc.itp"\n[ system ]\nWater\n[ molecules ]\n' >topol.top
    printf '%s\n' 'nsteps = 600' 'dt = 0.002' 'nstxout = 10' 'nstenergy = 10' 'nstcalcenergy = 10' 'gen-vel = yes' 'gen-seed = 1' >grompp.mdp
    "$gmx" -quiet solvate -box 2.5 -cs spc216 -o conf.gro -p topol.top
    "$gmx" -quiet grompp -maxwarn 3
    killed_and_restarted '*.cpt,*.trr,*.edr,md.log' bash -c 'run=("$0" -quiet mdrun -s ../topol.tpr -nt 1 -reprod -cpt 0 -cpi state.cpt)
        [[ $1 == write ]] || exec "${run[@]}"
        "${run[@]}" &
        until [[ -e state_prev.cpt && -e state.cpt && $(stat -c %s traj.trr) -gt 200000 ]]; do sleep 0.01; done
        kill -KILL $!
        wait $!' "$gmx"
    grep -q 'Restarting from checkpoint' cached/md.log
    for file in confout.gro traj.trr; do cmp {plain,cached}/$file; done
    # The rest of a checkpoint says when it was made.
    diff <("$gmx" -quiet dump -cp plain/state.cpt | grep -E '^ *(x|v|box)\[') <("$gmx" -quiet dump -cp cached/state.cpt | grep -E '^ *(x|v|box)\[')
    "$gmx" -quiet check -e plain/ener.edr -e2 cached/ener.edr -tol 0 -abstol 0 >compared
    run -1 grep -E 'step +[0-9]+:' compared
}

@test "the_sqlite3_command_behaves_as_it_does_without_us" {
    PATH=$PATH:$applications/bin same_outcome 'sqlite3 a.db "create table t as select value, zeroblob(value) b from generate_series(1, 2000)" \
            "create index i on t (value)" "delete from t where value % 3 = 0" vacuum ".backup b.db" ".once dump.sql" .dump
        sqlite3 c.db <dump.sql
        for base in ?.db; do sqlite3 $base "pragma mmap_size = 1000000" .sha3sum "pragma integrity_check"; done'
    assert_same_trees
}

@test "this_project_is_made_as_it_is_without_us" {
    local -x TEST_TIMEOUT=1500
    mkdir source
    git -C "$TEST_SOURCE" ls-files -z | tar -C "$TEST_SOURCE" --null -T - -c | tar -x -C source
    same_outcome 'cp -R ../source ../made; cd ../made
        autoreconf --install; ./configure --with-mpi=mpicc.mpich CFLAGS=-O0
        make -s -j2 | sort; cli/univistor --version
        cd "$OLDPWD"; mv ../made .'
    diff -r -x config.log -x autom4te.cache -x '*.a' plain cached
}

# Each line is a test and its verdict.
python_verdicts() {
    "$@" python3 -m test -v --tempdir "$PWD/temporary" test_{os,posix,io,fileio,file,bufio,shutil,tempfile,mmap,fcntl,pathlib,tarfile,zipfile} \
        2>&1 </dev/null | tee -a "$TEST_ROOT/python.out" | grep -E '^(FAIL|ERROR): |^Ran [0-9]+ |^(OK|FAILED)\b' | sed 's/ in [0-9.]*s$//'
}

@test "pythons_own_file_tests_pass_as_they_do_without_us" {
    local -x TEST_TIMEOUT=1500
    python3 -c 'import test.test_os' || skip "this Python has no test suite"
    export UNIVISTOR_POSIX='*' TMPDIR=$TEST_ROOT/local
    start_servers
    python_verdicts on_node 1 >plain
    python_verdicts guarded >cached
    assert_equal "$(grep -c ^Ran plain)" 13
    awk '/^Ran/ { sum += $2 } END { print "#", sum, "tests" }' plain >&3
    diff plain cached
    assert_cache_read 1000000
    finish 1000000
}
