"""An NVIDIA GPU, nvcc, and CUPTI from the toolkit or from its wheel."""

import os
import sys
from pathlib import Path

from hangdoc.catalog.backend import Backend, Missing, need_program, pip_install, probe


def _roots(nvcc: str) -> list[Path]:
    toolkits = [Path(nvcc).resolve().parents[1], Path(os.getenv("CUDA_HOME", "/usr/local/cuda"))]
    wheels = [root for folder in sys.path for root in sorted(Path(folder).glob("nvidia/cu*"))]
    return [*(kit / part for kit in toolkits for part in ("", "extras/CUPTI")), *wheels]


def find() -> Backend:
    gpu = probe("cuda")
    if isinstance(gpu, Missing):
        raise Missing(gpu.cause, gpu.next_step)
    nvcc = need_program("nvcc", "install the CUDA toolkit")
    for root in _roots(nvcc):
        library = min(root.glob("lib*/libcupti.so.*"), default=None)
        if library and (root / "include/cupti.h").is_file():
            # After the toolkit's own headers: a wheel's folder may hold another version's.
            headers = ["-Xcompiler", f"-idirafter,{root / 'include'}"]
            link = ["-Xlinker", f"{library},-rpath,{library.parent}"]
            return Backend(str(library), {"nvcc": [nvcc], "cupti": headers + link}, exclusive=True)
    raise Missing("CUPTI's header and library were not found", pip_install("nvidia-cuda-cupti"))
