"""mpi4py_io.py write|read PATH: each rank has every nth int of the file, which holds 0, 1, 2 and so on."""

import sys
from array import array

from mpi4py import MPI

COUNT = 120_000

action, path = sys.argv[1:]
world = MPI.COMM_WORLD
own = array("i", range(world.rank, COUNT, world.size))

file = MPI.File.Open(world, path, MPI.MODE_CREATE | MPI.MODE_WRONLY if action == "write" else MPI.MODE_RDONLY)
every_nth = MPI.INT.Create_resized(0, world.size * own.itemsize).Commit()
file.Set_view(world.rank * own.itemsize, MPI.INT, every_nth)
if action == "write":
    file.Write_all(own)
else:
    got = array("i", [-1] * len(own))
    file.Iread(got).Wait()
    assert got == own
    assert file.Get_size() == COUNT * own.itemsize
file.Close()
every_nth.Free()
