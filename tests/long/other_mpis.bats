# The PMPI layer over more MPIs and libraries, from conda-forge and, for Intel MPI, from PyPI. They take 6 GiB.
# bats tests/long/other_mpis.bats

load ../round_trip

setup() {
    fixture_setup
    export UNIVISTOR_FLUSH=manual FI_PROVIDER=tcp
}

# install_mpi NAME PACKAGE...: sets $mpi to its folder.
install_mpi() {
    mpi=$TEST_BUILD/mpis/$1
    with_scripts need_conda_packages "$mpi" "${@:2}"
}

use_c_programs() {
    with_scripts build_test_programs "$mpi" programs/{cases,fileio,random_io,transcript}.c
    start_servers
    export PATH=$mpi/programs:$mpi/bin:$PATH
}

# c_programs_are_served FRONT
c_programs_are_served() {
    job -n 3 random_io f 1 300 2M
    job -n 4 cases shared-pointer g
    job -n 2 cases atomic h
    job -n 2 cases threads i
    job -n 2 fileio missing none create j write 1 0 3M close shell "grep -q libunivistor-pmpi-$1 /proc/\$PPID/maps"
    job -n 2 transcript all-kinds cached.c
    mpirun -n 2 transcript all-kinds own.c
    diff cached.c.1.txt own.c.1.txt
    assert_cache_wrote $((3 * 2 ** 20))
    [[ ! -s j ]]
    stop_servers
    cmp f f.expected
    cmp cached.c own.c
    assert_on_disk j 1 0 3M
}

# python_matches_stock PYTHON SCRIPT COMPARISON
python_matches_stock() {
    round_trip write "$1" "$TEST_SOURCE/tests/libraries/$2"
    "$3" cached stock
}

c_and_mpi4py_are_served() {
    use_c_programs
    c_programs_are_served "$1"
    start_servers
    python_matches_stock python mpi4py_io.py cmp
}

use_open_mpi_libraries() {
    install_mpi openmpi5 openmpi=5.0 mpi4py 'h5py=*=mpi_openmpi_*' 'libnetcdf=*=mpi_openmpi_*' petsc4py
    with_scripts build_test_programs "$mpi" libraries/netcdf_io.c:netcdf
    start_servers
    use_open_mpi "$mpi"
}

@test "h5py_on_open_mpi_matches_stock" {
    use_open_mpi_libraries
    python_matches_stock python h5py_io.py h5diff
}

@test "netcdf_4_on_open_mpi_matches_stock" {
    use_open_mpi_libraries
    round_trip write netcdf_io
    h5diff cached stock
}

@test "petsc_on_open_mpi_matches_stock" {
    use_open_mpi_libraries
    python_matches_stock python petsc_io.py cmp
}

@test "open_mpi_4_1_is_served_on_three_nodes" {
    install_mpi openmpi4 openmpi=4.1
    use_shape cluster
    use_c_programs
    use_open_mpi "$mpi"
    c_programs_are_served openmpi
}

@test "mpich_3_4_is_served" {
    install_mpi mpich3 mpich=3.4
    use_c_programs
    c_programs_are_served mpich
}

@test "mpich_5_is_served" {
    install_mpi mpich5 mpich=5.0 python pip
    use_c_programs
    c_programs_are_served mpich
}

@test "mvapich_is_served" {
    install_mpi mvapich mvapich python pip
    "$mpi/bin/pip" install --quiet mpi4py
    ln -sf libmpi.so.0 "$mpi/lib/libmpi.so.12" # The name that mpi4py's wheel knows.
    c_and_mpi4py_are_served mpich
}

@test "intel_mpi_is_served" {
    install_mpi intel python pip
    "$mpi/bin/pip" install --quiet impi-rt impi-devel mpi4py
    export I_MPI_ROOT=$mpi I_MPI_FABRICS=shm I_MPI_HYDRA_IFACE=lo I_MPI_HYDRA_BOOTSTRAP=fork I_MPI_THREAD_YIELD=2 I_MPI_SPIN_COUNT=1 I_MPI_PIN=0
    MPI_LINK=-l:libmpi.so.12 c_and_mpi4py_are_served mpich
}

# It also builds for several MPIs at once.
@test "the_standard_abi_is_served" {
    install_mpi mpich5 mpich=5.0 python pip
    mkdir -p "$mpi/objects"
    [[ -e $mpi/objects/Makefile ]] || env -C "$mpi/objects" "$TEST_SOURCE/configure" --quiet --prefix="$mpi/univistor" \
        --with-mpi="mpicc.mpich,$mpi/bin/mpicc_abi" --disable-dependency-tracking CFLAGS=-O0
    make -s -C "$mpi/objects" -j "$(nproc)" install >/dev/null
    MPICH_CC=cc MPI4PY_BUILD_MPICC="$mpi/bin/mpicc_abi" CC=cc CFLAGS=-O0 LDFLAGS=-Wl,-rpath,$mpi/lib \
        "$mpi/bin/pip" install --quiet --no-binary mpi4py mpi4py
    ldd "$mpi"/lib/python3*/site-packages/mpi4py/MPI*.so | grep libmpi_abi
    export PATH=$mpi/univistor/bin:$PATH
    MPI_LINK='-DMPI_ABI -lmpi_abi' c_and_mpi4py_are_served abi
}
