#!/bin/sh
# Both MPI families, and mpi4py, whose wheel loads either.
. tools/runtimes.sh

apt_install openmpi-bin libopenmpi-dev mpich libmpich-dev
pip_install mpi4py
