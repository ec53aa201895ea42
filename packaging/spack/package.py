from spack.package import *
from spack_repo.builtin.build_systems.autotools import AutotoolsPackage


class Univistor(AutotoolsPackage):
    """A burst-buffer cache for unchanged MPI-IO, HDF5 and PnetCDF programs."""

    # There is no public download yet. Run `spack dev-build univistor@0.1.0` in a checkout.
    manual_download = True
    url = "file://univistor-0.1.0.tar.gz"

    license("BSD-3-Clause")
    version("0.1.0")

    # For the ADIO driver. Every other MPI gets the PMPI layer, which needs no source.
    resource(
        name="mpich-source",
        url="https://www.mpich.org/static/downloads/4.0.2/mpich-4.0.2.tar.gz",
        sha256="5a42f1a889d4a2d996c26e48cbf9c595cbf4316c6814f7c181e3320d21dedd42",
        placement="build-mpich-source",
        when="^mpich@4.0",
    )

    depends_on("c", type="build")
    for tool in ("autoconf", "automake", "libtool", "m4", "pkgconfig", "uthash"):
        depends_on(tool, type="build")
    for library in ("mpi@3.1:", "hwloc@2:", "jansson", "leveldb", "libuv", "nettle@3", "numactl", "xxhash"):
        depends_on(library)

    def configure_args(self):
        arguments = ["--with-mpi=" + self.spec["mpi"].mpicc]
        if self.spec.satisfies("^mpich@4.0"):
            arguments.append("--with-mpich-source=" + join_path(self.stage.source_path, "build-mpich-source"))
        return arguments
