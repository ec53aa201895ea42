#!/bin/bash
#SBATCH --nodes=9
#SBATCH --time=2:00:00

# The job's last node runs a server and no ranks. It takes what overflows the other eight, holds their copies, and does
# the flush.
storage=$(scontrol show hostnames | tail -n 1)
univistor run --storage-hosts "$storage" --copies 2 -- srun --mpi=pmi2 --nodes=8 --exclude="$storage" ./sim
