"""petsc_io.py write|read PATH: a vector that holds 0, 1, 2 and so on, through PETSc's binary viewer on MPI-IO."""

import sys

from petsc4py import PETSc

action, path = sys.argv[1:]
PETSc.Options().insertString("-viewer_binary_mpiio -viewer_binary_skip_info")
vector = PETSc.Vec().createMPI(120_000)
own = list(range(*vector.getOwnershipRange()))

viewer = PETSc.Viewer().createBinary(path, action[0])
if action == "write":
    vector.array[:] = own
    vector.view(viewer)
else:
    vector.load(viewer)
    assert vector.array.tolist() == own
viewer.destroy()
