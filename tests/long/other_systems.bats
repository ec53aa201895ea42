# Builds for glibc 2.28 with only Open MPI, from conda-forge, and for aarch64: bats tests/long/other_systems.bats
# The second needs Debian's qemu-user and gcc-aarch64-linux-gnu, and for arm64 the libraries of scripts/packages.txt,
# with libmpich12 in place of libmpich-dev.

load ../fixture

# build_in FOLDER CONFIGURE_ARGUMENT...
build_in() {
    mkdir -p "$1/objects"
    [[ -e $1/objects/Makefile ]] ||
        env -C "$1/objects" "$TEST_SOURCE/configure" --quiet --prefix="$1/univistor" CFLAGS=-O1 WERROR=-Werror "${@:2}"
    make -s -C "$1/objects" -j "$(nproc)" install >/dev/null
}

old=$TEST_BUILD/systems/glibc-2.28

build_for_old_glibc() {
    with_scripts need_conda_packages "$old" gcc_impl_linux-64=12 sysroot_linux-64=2.28 openmpi=5.0 cmocka jansson leveldb libhwloc \
        libnuma libuv xxhash
    cp -p /usr/include/ut{hash,list}.h "$old/include"
    export PATH=$PATH:$old/bin
    build_in "$old" --host=x86_64-conda-linux-gnu --with-mpi="$old/bin/mpicc" PKG_CONFIG_LIBDIR="$old/lib/pkgconfig" \
        CPPFLAGS="-isystem $old/include" LDFLAGS="-L$old/lib -Wl,-rpath,$old/lib" HWLOC_CFLAGS=-I. HWLOC_LIBS=-lhwloc
    make -s -C "$old/objects" tests/programs/{fileio,in_handler,posix_cases,posix_corners}
    mkdir -p "$old/programs"
    cp "$old"/objects/tests/programs/{fileio,in_handler,posix_cases,posix_corners} "$old/programs"
    use_open_mpi "$old"
    export PATH=$old/univistor/bin:$PATH LD_PRELOAD=
}

@test "it_builds_and_runs_on_glibc_2_28" {
    local root=$old/x86_64-conda-linux-gnu/sysroot/lib64
    local loader=("$root/ld-linux-x86-64.so.2" --library-path "$root")
    build_for_old_glibc
    assert_equal "$(objdump -T "$old"/univistor/{bin/*,lib/*.so,lib/univistor/*.so} | grep -o 'GLIBC_2[.0-9]*' |
        sort -V - <(echo GLIBC_2.28) | tail -n 1)" GLIBC_2.28
    UNIVISTOR_FLUSH=manual on_node 1 "${loader[@]}" "$old/univistor/bin/univistor-server" --stay &
    eventually univistor status
    grep -q "$root/libc" "/proc/$(server_pids)/maps"
    job -n 2 "${loader[@]}" "$old/programs/fileio" create f write 1 0 3M close stat f 3M create g write 2 0 1M close
    guarded "${loader[@]}" "$old/programs/in_handler" g 1048576
    for scenario in cases:{threads,handler,demotions,mapping,descriptors,locks,touches} corners:{cancellation,writes_inside_libc}; do
        UNIVISTOR_POSIX='p-*,f.*' guarded "${loader[@]}" "$old/programs/posix_${scenario%:*}" "${scenario#*:}" "p-${scenario#*:}"
    done
    finish
    assert_on_disk f 1 0 3M
}

@test "servers_on_open_mpi_start_from_a_host_file_and_recover" {
    use_shape cluster
    build_for_old_glibc
    export UNIVISTOR_LAUNCHER='' UNIVISTOR_FLUSH=manual UNIVISTOR_EXCLUDE=$'a "b" $c\'*'
    start_servers
    assert_equal "$(status_of '[.servers[].host] | join(" ")')" "node1 node2 node3"
    job -n 3 fileio create f interleave 1 0 9M expect 1 0 9M close
    finish
    assert_on_disk f 1 0 9M
    start_servers
    job -n 3 fileio create g write 2 0 9M close
    # shellcheck disable=SC2046 # Split on purpose.
    kill -KILL $(server_pids)
    eventually univistor recover
    assert_on_disk g 2 0 9M
}

@test "the_unit_tests_pass_on_aarch64" {
    local arm=$TEST_BUILD/systems/aarch64 programs program
    command -v qemu-aarch64 && command -v aarch64-linux-gnu-gcc || skip "there are no tools for aarch64"
    export LD_PRELOAD=
    build_in "$arm" --host=aarch64-linux-gnu --with-mpi=no PKG_CONFIG_LIBDIR=/usr/lib/aarch64-linux-gnu/pkgconfig \
        MPI_CFLAGS="$(pkg-config --cflags-only-I mpich)" MPI_LIBS=-l:libmpich.so.12
    read -ra programs < <(make -s -C "$arm/objects" print-tests)
    make -s -C "$arm/objects" -j "$(nproc)" "${programs[@]}"
    ((${#programs[@]} > 10))
    for program in "${programs[@]}"; do
        [[ $program != */servers_test ]] || export UNIVISTOR_TEST_SEEDS=8 # It is slow under emulation.
        "$arm/objects/libtool" --mode=execute qemu-aarch64 "$arm/objects/$program"
    done
}
