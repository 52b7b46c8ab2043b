"""Open MPI or MPICH, as found on PATH, with all ranks on this machine."""

from hangdoc.catalog.backend import Backend, need_program

_GET = "sudo apt install openmpi-bin libopenmpi-dev"
# Open MPI refuses root and more ranks than cores. Shared memory alone starts far sooner.
LOCAL = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "UCX_TLS": "self,sm",
}


def find() -> Backend:
    mpicc, mpirun = need_program("mpicc", _GET), need_program("mpirun", _GET)
    return Backend(mpirun, {"mpicc": [mpicc], "mpirun": [mpirun]}, LOCAL)
