#!/bin/sh
# The compilers and JITs whose phases hangdoc names, and both reducers.
. tools/runtimes.sh

apt_install clang cvise ninja-build
command -v cargo >/dev/null || apt_install cargo
pip_install numba triton
command -v nvcc >/dev/null || pip_install nvidia-cuda-nvcc

# shrinkray needs a newer Python than hangdoc does.
conda_install shrinkray python=3.12 pip
[ -x "$RUNTIMES/shrinkray/bin/shrinkray" ] ||
    "$RUNTIMES/shrinkray/bin/python" -m pip install --quiet shrinkray==26.4.14.0
put_on_path shrinkray/bin/shrinkray
