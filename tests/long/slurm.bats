# Real Slurm, with its daemons on the loopback of this test's own network namespace. It needs root, and Debian's munge,
# slurmctld, slurmd and slurm-client: bats tests/long/slurm.bats

load ../fixture

setup() {
    fixture_setup
    ((EUID == 0)) || skip "Slurm's daemons need root"
    command -v slurmd slurmctld munged >/dev/null || skip "Slurm is not installed"
    unset UNIVISTOR_INSTANCE
    export SLURM_CONF=$TEST_ROOT/slurm.conf
    mkdir "$TEST_ROOT"/{spool,node1,node2}
    cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=$TEST_SHM/munge
StateSaveLocation=$TEST_ROOT/spool
SlurmdSpoolDir=$TEST_ROOT/%n
SlurmctldPidFile=$TEST_ROOT/slurmctld.pid
SlurmdPidFile=$TEST_ROOT/%n.pid
SlurmctldLogFile=$TEST_ROOT/state/slurmctld.txt
SlurmdLogFile=$TEST_ROOT/state/%n.txt
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=node1 NodeHostname=node1 NodeAddr=127.0.0.1 Port=7001 CPUs=2
NodeName=node2 NodeHostname=node2 NodeAddr=127.0.0.1 Port=7002 CPUs=2
PartitionName=all Nodes=ALL Default=YES
END
    # Without a second address, getaddrinfo finds no IPv4 at all.
    unshare --net sh -c 'ip link set lo up && ip address add 10.77.0.1/32 dev lo && exec sleep 600' 3>&- &
    network=$!
    eventually inside grep -q 10.77.0.1 /proc/net/fib_trie
    (umask 077 && head -c 64 /dev/urandom >"$TEST_SHM/key")
    daemon munged --foreground --force --socket="$TEST_SHM/munge" --key-file="$TEST_SHM/key" --pid-file="$TEST_SHM/pid" \
        --seed-file="$TEST_SHM/seed"
    eventually test -S "$TEST_SHM/munge"
    daemon slurmctld -D
    for node in node1 node2; do
        # shellcheck disable=SC2016 # For the inner shell.
        daemon unshare --uts --ipc --mount sh -c 'hostname $0 && mount -t tmpfs tmpfs "$1" && exec slurmd -D -N $0' \
            $node "$TEST_ROOT/ssd"
    done
    eventually is_idle
    # Each node has its own.
    export UNIVISTOR_RUN_DIR=$TEST_ROOT/ssd UCX_TLS=tcp,self TEST_SKIP_DISCONNECT=1
}

teardown() {
    kill "${daemons[@]}" "$network" 2>/dev/null || true
    fixture_teardown
}

inside() {
    nsenter --target "$network" --net timeout "$TEST_TIMEOUT" "$@"
}

daemon() {
    LD_PRELOAD='' nsenter --target "$network" --net "$@" >>"$TEST_ROOT/state/daemons.txt" 2>&1 </dev/null 3>&- &
    daemons+=($!)
}

is_idle() {
    [[ $(inside sinfo --noheader --format='%D %t') == "2 idle" ]]
}

@test "run_puts_a_server_on_each_node_and_leaves_the_application_all_its_slots" {
    inside sbatch --wait --nodes=2 --ntasks=4 --output=job.out --wrap \
        "univistor run -- srun --mpi=pmi2 fileio create f write 1 0 8M expect 1 0 8M close \
            shell 'univistor status --json >status.json'" || fail "$(<job.out)"
    assert_equal "$(jq -r '[.servers[].host] | join(" ")' status.json)" "node1 node2"
    jq -e '.read_bytes.remote > 0' status.json
    assert_on_disk f 1 0 8M
}

@test "files_are_drained_before_the_time_limit" {
    export UNIVISTOR_FLUSH=manual
    inside sbatch --nodes=2 --ntasks=2 --time=1 --output=job.out --wrap \
        "univistor start && eval \"\$(univistor env)\" && srun --mpi=pmi2 fileio create f write 1 0 8M close && touch written && sleep 600"
    eventually test -e written
    [[ ! -s f ]]
    eventually assert_on_disk f 1 0 8M
    assert_equal "$(inside squeue --noheader --format=%T)" RUNNING
    inside scancel --user=root
    eventually is_idle
}
