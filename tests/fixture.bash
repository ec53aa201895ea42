# What every whole-job test shares; docs/testing.md describes it.
#
# A test starts in an empty folder, with an instance and folders of its own and with fallback off. Its shell
# has no guard, so a plain `cmp` or `stat` sees what is on disk. A file that defines its own `setup` or
# `teardown` calls `fixture_setup` or `fixture_teardown` from it.

bats_require_minimum_version 1.7.0

TEST_SOURCE=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
TEST_BUILD=${TEST_BUILD:-$TEST_SOURCE/build}
TEST_TIMEOUT=${TEST_TIMEOUT:-120}

setup() {
    fixture_setup
}

teardown() {
    fixture_teardown
}

fixture_setup() {
    unset "${!UNIVISTOR_@}" "${!OMPI_@}" ROMIO_FSTYPE_FORCE ENABLE_WORKFLOW
    TEST_ROOT=$(realpath "$BATS_TEST_TMPDIR")
    [[ -z ${TEST_DIR-} ]] || TEST_ROOT=$(realpath "$(mktemp -d "${TEST_DIR%%:*}/test.XXXXXX")")
    TEST_SHM=$(mktemp -d /dev/shm/test.XXXXXX)
    TEST_NODES=1 TEST_SPARE_NODES=${TEST_SPARE_NODES:-0}
    mkdir "$TEST_ROOT"/{work,local,state,pfs,ssd,bb}
    cd "$TEST_ROOT/work" || return

    export PATH=$TEST_BUILD/prefix/bin:$TEST_BUILD/tests/programs:$TEST_SOURCE/tests/support:$PATH
    export LD_PRELOAD=${TEST_PRELOAD:+$TEST_PRELOAD:}$TEST_BUILD/tests/support/.libs/yield.so
    export HYDRA_IFACE=lo UCX_NET_DEVICES=lo FI_TCP_IFACE=lo
    export UNIVISTOR_INSTANCE=${TEST_SHM##*.} UNIVISTOR_RUN_DIR=$TEST_SHM
    export UNIVISTOR_STATE_DIR=$TEST_ROOT/state UNIVISTOR_PFS_DIR=$TEST_ROOT/pfs
    export UNIVISTOR_DRAM_SIZE=64M UNIVISTOR_FALLBACK=off UNIVISTOR_SCHEDULER=off
    # Most tests look at what a job has left in the cache.
    export UNIVISTOR_WAIT_AT_EXIT=off

    local shapes=${TEST_SHAPE:-node}
    TEST_SHAPES=
    # shellcheck disable=SC2086 # Split on purpose.
    use_shape ${shapes//+/ }
}

fixture_teardown() {
    cd / || return
    ! has_shape gluster || resume_shared || true
    [[ -n ${BATS_TEST_COMPLETED-} ]] || show_server_logs
    ((TEST_NODES == 1)) || cluster down
    end_own_processes
    chmod -R u+rwX "$TEST_ROOT"
    rm -rf "$TEST_SHM" "${TEST_ROOT:?}"/{work,local,pfs,ssd,bb,gluster,node*}
    [[ -z ${TEST_DIR-} ]] || rm -rf "$TEST_ROOT"
}

show_server_logs() {
    on_node 1 find "$TEST_SHM" "$TEST_ROOT/state" -name '*.log' ! -path '*.names-*' -size +0 -exec tail -v -n 40 {} + || true
}

# Servers and ranks leave their process group, but all that a test starts works in the test's folders.
end_own_processes() {
    local pids
    mapfile -t pids < <(find /proc/[0-9]*/cwd -maxdepth 0 \
        \( -lname "$TEST_ROOT/*" -o -lname "$TEST_SHM/*" \) 2>/dev/null | cut -d/ -f3)
    ((${#pids[@]} == 0)) || kill -KILL "${pids[@]}" 2>/dev/null || true
}

# Shapes

# use_shape SHAPE...: call it before the servers start. Shapes add up.
use_shape() {
    local shape
    [[ " $* " != *" storage "* ]] || TEST_SPARE_NODES=1
    for shape; do
        has_shape "$shape" && continue
        case $shape in
        node | stock | twin) ;;
        cluster) make_cluster ;;
        gluster) make_gluster ;;
        copies) use_shape cluster && export UNIVISTOR_COPIES=2 ;;
        storage) use_storage_node ;;
        remote) use_shape cluster && servers_on 2 3 && export UNIVISTOR_BRIDGE=eth0 ;;
        pmpi) export UNIVISTOR_ADIO=off ;;
        openmpi) use_open_mpi "$TEST_BUILD/openmpi" ;;
        index) export UNIVISTOR_INDEX_MEMORY=1 ;;
        tiers)
            export UNIVISTOR_DRAM_SIZE=2M UNIVISTOR_SSD_SIZE=2M
            export UNIVISTOR_SSD_DIR=$TEST_ROOT/ssd UNIVISTOR_BB_DIR=$TEST_ROOT/bb
            ;;
        *) fail "no such shape: $shape" || return ;;
        esac
        TEST_SHAPES+=" $shape "
    done
    TEST_SERVERS=$TEST_NODES
    if has_shape twin; then
        TEST_SERVERS=$((2 * TEST_NODES))
        export UNIVISTOR_LAUNCHER="mpirun.mpich -n $TEST_SERVERS"
    fi
    if has_shape tiers; then
        export UNIVISTOR_BB_SIZE=$((2 * TEST_SERVERS))M
        has_shape twin && export UNIVISTOR_DRAM_SIZE=4M UNIVISTOR_SSD_SIZE=4M
    fi
    return 0
}

has_shape() {
    [[ $TEST_SHAPES == *" $1 "* ]]
}

is_on_local_disk() {
    [[ $(stat -fc %T .) != @(fuseblk|fuse|lustre|nfs|gpfs|ceph) ]]
}

# Whether the file system has RENAME_EXCHANGE.
can_exchange() {
    local status=0
    touch .one .other
    posix_call renameat2 .one .other 2>/dev/null || status=1
    rm .one .other
    return $status
}

needs_one_node() {
    ((TEST_NODES == 1)) || skip "it is for one node"
}

# cluster COMMAND ARGUMENT...: of tests/cluster, for this test's.
cluster() {
    "$TEST_SOURCE/tests/cluster" "$1" "$TEST_ROOT" "${@:2}"
}

# hosts N...: their names, with commas between.
hosts() {
    local IFS=, names=("${@/#/node}")
    echo "${names[*]}"
}

# servers_on N...: a storage node among them gets $TEST_STORAGE_DRAM.
servers_on() {
    export TEST_STORAGE_DRAM=${TEST_STORAGE_DRAM:-256M}
    UNIVISTOR_LAUNCHER="mpirun.mpich -hosts $(hosts "$@") -n $# $TEST_SOURCE/tests/support/with-storage-memory"
    export UNIVISTOR_LAUNCHER
}

# A fourth node, which gets no ranks. The others have so little memory that most tests overflow.
use_storage_node() {
    use_shape cluster
    sed -i 4,\$d "$TEST_ROOT/hostfile"
    export UNIVISTOR_STORAGE_HOSTS=node4 UNIVISTOR_DRAM_SIZE=8M
    servers_on 1 2 3 4
}

# It has three nodes, and $TEST_SPARE_NODES more.
make_cluster() {
    local why n
    why=$("$TEST_SOURCE/tests/cluster" check 2>&1) || skip "this machine cannot make namespaces: $why"
    TEST_NODES=3
    CLUSTER_OWNER=$$ cluster up $((TEST_NODES + TEST_SPARE_NODES))
    for n in $(seq $((TEST_NODES + TEST_SPARE_NODES))); do on_node "$n" mkdir -m 700 "$TEST_SHM"; done
    [[ ${TEST_DIR-} != *:* ]] || give_nodes_their_mounts
}

# TEST_DIR names one folder as several mounts show it.
give_nodes_their_mounts() {
    local mounts n
    IFS=: read -ra mounts <<<"$TEST_DIR"
    for n in $(seq $((TEST_NODES + TEST_SPARE_NODES))); do
        on_node "$n" mount --bind "${mounts[(n - 1) % ${#mounts[@]}]}/${TEST_ROOT##*/}" "$TEST_ROOT"
        on_node "$n" mount --bind "$TEST_ROOT/node$n/ssd" "$TEST_ROOT/ssd"
    done
}

make_gluster() {
    local why n
    why=$("$TEST_SOURCE/tests/cluster" check-share "$TEST_ROOT" 2>&1) || skip "this machine cannot run GlusterFS: $why"
    use_shape cluster
    CLUSTER_OWNER=$$ cluster share work state
    # The shell is still in the folder that the mount hides.
    cd "$PWD" || return
    # As a mount of its own, `local` holds its kept checkpoints itself. They would else go outside the test's folders.
    for n in $(seq $((TEST_NODES + TEST_SPARE_NODES))); do on_node "$n" mount --bind "$TEST_ROOT/local" "$TEST_ROOT/local"; done
}

# Until `resume_shared`, every call to the work and state folders waits. A program cannot even start in them,
# so this moves the shell to $TEST_ROOT/local.
stall_shared() {
    cd "$TEST_ROOT/local" || return
    unset OLDPWD # Each new bash looks at it.
    cluster stall
}

shared_is_awaited() {
    cluster awaited
}

resume_shared() {
    cluster resume
}

# Running

# on_node N COMMAND...: with a time limit, and without the guard. Outside a cluster, all nodes are this one.
on_node() {
    local enter=()
    [[ -z ${OMPI_MCA_pml-} ]] || enter=(on-loopback)
    ((TEST_NODES == 1)) || enter=("$TEST_SOURCE/tests/cluster" on "$TEST_ROOT" "$1")
    shift
    "${enter[@]}" timeout --kill-after=5 "$TEST_TIMEOUT" "$@" 3>&-
}

univistor() {
    on_node 1 univistor "$@"
}

mpirun() {
    on_node 1 mpirun "$@" </dev/null
}

# guarded COMMAND...: as in a job script after `eval "$(univistor env)"`.
guarded() {
    guarded_on 1 "$@"
}

guarded_on() (
    # Outside the nodes it would look for a bridge in the state folder, which may be stalled.
    local where=(command)
    ! has_shape gluster || where=(on_node "$1")
    if ! has_shape stock; then
        exports=$("${where[@]}" univistor env) || exit
        eval "$exports"
    fi
    on_node "$@"
)

# job MPIRUN_ARGUMENTS...: an MPI job through the cache. In a cluster, rank r is on node r % 3 + 1.
job() {
    guarded mpirun "$@" </dev/null
}

# Puts what tests/install-libraries installed on the PATH, its MPICH and Python among it, and the programs
# that use it: pnetcdf_io, netcdf_io and hdf5_io. Start the servers first: they keep the system's MPICH.
use_libraries() {
    local prefix=$TEST_BUILD/libraries
    [[ -e $prefix/installed ]] || skip "run tests/install-libraries $TEST_BUILD"
    export PATH=$prefix/programs:$prefix/bin:$PATH
    # A sanitizer would load the system's, which is too old for them.
    [[ -z ${TEST_PRELOAD-} ]] || export LD_PRELOAD=$LD_PRELOAD:$prefix/lib/libstdc++.so.6
}

# with_scripts FUNCTION ARGUMENT...: one of scripts/common.bash, whose names would clash with the fixture's.
with_scripts() {
    LD_PRELOAD='' bash -c 'source "$0" && "$@"' "$TEST_SOURCE/scripts/common.bash" "$@"
}

# use_open_mpi FOLDER: its mpirun, and the test programs that were built for it. The servers keep MPICH.
use_open_mpi() {
    [[ -d $1/programs ]] || skip "run tests/install-libraries $TEST_BUILD"
    on-loopback true || skip "this machine cannot make a network namespace"
    export PATH=$1/programs:$1/bin:$PATH OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp OMPI_MCA_osc=^ucx OMPI_MCA_mpi_yield_when_idle=1
    export OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo PRTE_MCA_prte_if_include=lo
    export OMPI_MCA_rmaps_base_mapping_policy=node:oversubscribe PRTE_MCA_rmaps_default_mapping_policy=node:oversubscribe
    export OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none
}

start_servers() {
    has_shape stock || univistor start </dev/null
}

# Fails unless all was flushed.
# shellcheck disable=SC2120 # Tests pass flags.
stop_servers() {
    has_shape stock || univistor stop "$@"
}

flush_files() {
    has_shape stock || univistor flush "$@"
}

# AddressSanitizer objects to how these two use memory.
h5diff() {
    LD_PRELOAD='' command h5diff "$@"
}

dd() {
    LD_PRELOAD='' command dd "$@"
}

# Looking

# status_of JQ_FILTER
status_of() {
    local json
    json=$(univistor status --json) && jq -r "$1" <<<"$json"
}

# file_status PATH JQ_FILTER
file_status() {
    status_of ".files[] | select(.path == \"$(realpath "$1")\") | $2"
}

server_pids() {
    status_of '.servers[].pid'
}

fail() {
    echo "$*" >&2
    return 1
}

assert_equal() {
    [[ $1 == "$2" ]] || fail "got '$1', expected '$2'"
}

assert_contains() {
    [[ $1 == *"$2"* ]] || fail "no '$2' in: $1"
}

# assert_status JQ_CONDITION
assert_status() {
    local json
    has_shape stock && return
    json=$(univistor status --json) || return
    jq -e "$1" <<<"$json" >/dev/null || fail "not true: $1"$'\n'"$(jq -c '.files |= .[:10]' <<<"$json")"
}

# assert_cache_wrote [BYTES]: since they started, the servers took at least that much from applications.
assert_cache_wrote() {
    assert_status "(.totals.written_bytes | add) >= ${1:-1}"
}

assert_cache_read() {
    assert_status "(.read_bytes | add) >= ${1:-1}"
}

# assert_on_disk PATH SEED OFFSET LENGTH...: the file is these pieces of pattern, and no more. Seed 0 is zeros.
assert_on_disk() {
    cmp "$1" <(pattern "${@:2}")
}

# The end of most tests: the writes went through the cache, and now all of them are on disk.
finish() {
    assert_cache_wrote "$@" && stop_servers
}

# eventually COMMAND...: tries until it succeeds, or the time limit is up.
eventually() {
    local deadline=$((SECONDS + TEST_TIMEOUT))
    until "$@" 2>/dev/null; do
        ((SECONDS < deadline)) || {
            "$@" || fail "never true: $*"
            return
        }
        sleep 0.05
    done
}
