# How the servers are launched under Slurm, with a stand-in for `srun`. tests/long/slurm.bats has the real one.

load ../fixture

setup() {
    fixture_setup
    mkdir bin
    # It notes what it is given, and starts $STARTED servers.
    cat >bin/srun <<'END'
#!/bin/bash
[[ $1 != --version ]] || exec echo "slurm ${VERSION:-24.11.3}"
echo "$*" >arguments
env >environment
while [[ $1 == --* ]]; do shift; done
exec mpirun.mpich -n "${STARTED:-2}" "$@"
END
    chmod +x bin/srun
    export PATH=$PWD/bin:$PATH SLURM_JOB_NUM_NODES=2
}

@test "the_servers_step_does_not_take_on_the_size_of_the_jobs_tasks" {
    export SLURM_CPUS_PER_TASK=4 SRUN_CPUS_PER_TASK=4 SLURM_TRES_PER_TASK=cpu=4 SLURM_NTASKS_PER_GPU=1 SLURM_NTASKS_PER_TRES=1
    run -0 univistor run -q -- printenv SLURM_CPUS_PER_TASK
    assert_equal "$output" 4
    assert_equal "$(grep '^S[A-Z]*_.*\(PER\|NODES\)' environment)" SLURM_JOB_NUM_NODES=2
}

@test "the_servers_get_a_process_manager_unless_the_user_has_chosen_one" {
    SLURM_MPI_TYPE=none SLURM_STEP_ID=0 univistor run -q -- true
    assert_contains "$(<arguments)" --mpi=pmi2
    SLURM_MPI_TYPE=pmix univistor run -q -- true
    run -1 grep -e --mpi arguments
}

@test "fewer_servers_than_nodes_are_refused" {
    STARTED=1 run -1 univistor run -- touch ran
    assert_contains "$output" "there should be 2 servers"
    SLURM_STEP_NUM_TASKS=3 run -1 on_node 1 univistor-server
    assert_contains "$output" "there should be 3 servers"
    [[ ! -e ran ]]
}

@test "a_slurm_whose_steps_would_wait_behind_the_servers_is_refused" {
    VERSION=21.08.8 run -1 univistor start
    assert_contains "$output" "slurm 21.08.8"
    [[ ! -e arguments ]]
    VERSION=22.05.8 univistor run -q -- true
}
