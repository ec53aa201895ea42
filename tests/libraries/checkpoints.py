"""checkpoints.py LIBRARY write|restart: a program that checkpoints without MPI-IO.

With `write` it saves two steps and is killed. With `restart` it goes on from the second, and saves a third.
"""

import os
import signal
import sys

import numpy

COUNT = 400_000


def with_numpy(path, values):
    if values is None:
        return numpy.load(path + ".npy")
    return numpy.save(path, values)


def with_hdf5(path, values):
    import h5py

    with h5py.File(path, "r" if values is None else "w") as file:
        if values is None:
            return file["values"][:]
        return file.create_dataset("values", data=values, chunks=(30_000,))


def with_netcdf(path, values):
    import netCDF4

    with netCDF4.Dataset(path, "r" if values is None else "w") as file:
        if values is None:
            return numpy.array(file["values"][:])
        file.createDimension("x", None)
        file.createVariable("values", "f8", ("x",))[:] = values
        return None


def with_adios2(path, values):
    import adios2

    io = adios2.Adios().declare_io(path)
    io.set_engine("BP5")
    with adios2.Stream(io, path, "r" if values is None else "w") as stream:
        for _ in stream.steps(1):
            if values is None:
                return stream.read("values")
            stream.write("values", values, [COUNT], [0], [COUNT])
    return None


def with_petsc(path, values):
    from petsc4py import PETSc

    vector = PETSc.Vec().createMPI(COUNT)
    viewer = PETSc.Viewer().createBinary(path, "r" if values is None else "w")
    if values is None:
        vector.load(viewer)
    else:
        vector.array[:] = values[slice(*vector.getOwnershipRange())]
        vector.view(viewer)
    viewer.destroy()
    return numpy.concatenate(PETSc.COMM_WORLD.tompi4py().allgather(vector.array))


def advance(values):
    return numpy.roll(values, 7) * 1.5 + 1


transfer = globals()["with_" + sys.argv[1]]
if sys.argv[2] == "write":
    state = numpy.arange(COUNT, dtype="f8")
    for step in (1, 2):
        state = advance(state)
        transfer(f"ckpt{step}", state)
    os.kill(os.getpid(), signal.SIGKILL)
transfer("ckpt3", advance(transfer("ckpt2", None)))
