#!/usr/bin/env -S univistor run -- bash
#SBATCH --nodes=8
#SBATCH --time=2:00:00
# shellcheck shell=bash

# The first line puts one server on each node, in a step that takes none of the application's slots.
# From five minutes before the time limit, files are flushed as they are written.
srun --mpi=pmi2 ./sim
