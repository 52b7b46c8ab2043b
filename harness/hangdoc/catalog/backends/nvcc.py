"""NVIDIA's offline compilers, from a toolkit or from their wheel. They need no GPU."""

import os
import shutil
import sysconfig
from pathlib import Path

from hangdoc.catalog.backend import Backend, Missing, pip_install


def find() -> Backend:
    in_wheels = sorted(Path(sysconfig.get_path("purelib")).glob("nvidia/cu*/bin"))
    # Both from one folder: ptxas refuses the PTX of a newer nvcc.
    for folder in (*os.get_exec_path(), *map(str, in_wheels)):
        nvcc, ptxas = (shutil.which(name, path=folder) for name in ("nvcc", "ptxas"))
        if nvcc and ptxas:
            return Backend(nvcc, {"nvcc": [nvcc], "ptxas": [ptxas]})
    raise Missing("nvcc and ptxas are not on PATH", pip_install("nvidia-cuda-nvcc"))
