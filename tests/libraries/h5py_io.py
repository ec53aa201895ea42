"""h5py_io.py write|read PATH: each rank has a band of a dataset that holds 0, 1, 2 and so on."""

import sys

import h5py
import numpy
from mpi4py import MPI

ROWS, COLUMNS = 240, 500

action, path = sys.argv[1:]
world = MPI.COMM_WORLD
band = slice(ROWS * world.rank // world.size, ROWS * (world.rank + 1) // world.size)
own = numpy.arange(ROWS * COLUMNS).reshape(ROWS, COLUMNS)[band]

with h5py.File(path, action[0], driver="mpio", comm=world) as file:
    if action == "write":
        grid = file.create_dataset("grid", (ROWS, COLUMNS), dtype="i8", chunks=(20, 100))
        with grid.collective:
            grid[band] = own
    else:
        assert (file["grid"][band] == own).all()
