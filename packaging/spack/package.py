from spack.package import *


class Univistor(AutotoolsPackage):
    """A burst-buffer cache for unchanged MPI-IO, HDF5 and PnetCDF programs."""

    # There is no public download yet. Run `spack dev-build univistor@0.1.0` in a checkout.
    manual_download = True
    url = "file://univistor-0.1.0.tar.gz"

    license("BSD-3-Clause")
    version("0.1.0")

    # The driver is built into this ROMIO, and then runs over any MPICH from 4.0 on.
    resource(
        name="mpich-source",
        url="https://www.mpich.org/static/downloads/4.0.2/mpich-4.0.2.tar.gz",
        sha256="5a42f1a889d4a2d996c26e48cbf9c595cbf4316c6814f7c181e3320d21dedd42",
        placement="build-mpich-source",
    )

    depends_on("c", type="build")
    for tool in ("autoconf", "automake", "libtool", "m4", "pkgconfig", "uthash"):
        depends_on(tool, type="build")
    for library in ("mpich@4.0", "hwloc@2:", "jansson", "leveldb", "libuv", "numactl", "xxhash"):
        depends_on(library)

    def configure_args(self):
        return ["--with-mpich-source=" + join_path(self.stage.source_path, "build-mpich-source")]
