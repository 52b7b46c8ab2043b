#!/bin/sh
# Intel's SYCL runtime, its OpenCL driver for CPUs, and oneMKL.
. tools/runtimes.sh

pip_install --editable '.[sycl]'
