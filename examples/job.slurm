#!/bin/bash
#SBATCH --nodes=8
#SBATCH --time=2:00:00

# One server goes on each node, in a step that takes none of the application's slots.
# From five minutes before the time limit, files are flushed as they are written.
univistor run -- srun --mpi=pmi2 ./sim
