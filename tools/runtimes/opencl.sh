#!/bin/sh
# Debian's stripped OpenCL drivers: PoCL, and Mesa's Rusticl.
. tools/runtimes.sh

apt_install ocl-icd-libopencl1 pocl-opencl-icd mesa-opencl-icd
