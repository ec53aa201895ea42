#!/bin/bash
#SBATCH --nodes=9
#SBATCH --time=2:00:00
#SBATCH --no-kill

# With --no-kill the job outlives a node, and the ninth is the spare. When one is lost, `run` recovers every checkpoint
# that was closed from the copies, and fails. The simulation must then restart from the newest that passes
# `univistor verify`.
for _ in 1 2; do
    univistor run --copies 2 -- srun --mpi=pmi2 --nodes=8 ./sim && exit

    # Slurm takes a node out of the job when it has been silent for SlurmdTimeout, but leaves these variables as they were.
    for _ in $(seq 60); do
        read -r count nodes < <(squeue --noheader --jobs="$SLURM_JOB_ID" --format='%D %N')
        ((count < SLURM_JOB_NUM_NODES)) && break
        sleep 10
    done
    ((count < SLURM_JOB_NUM_NODES)) || exit 1 # The failure had another cause.
    export SLURM_JOB_NUM_NODES=$count SLURM_NNODES=$count SLURM_JOB_NODELIST=$nodes SLURM_NODELIST=$nodes
    unset SLURM_TASKS_PER_NODE SLURM_JOB_CPUS_PER_NODE
done
exit 1
