"""Compile a source file to PTX with NVRTC, inside this process. It needs no GPU."""

import sys
from pathlib import Path

from cuda.bindings import nvrtc
from cuda_setup import check


def compile_source(path):
    program = check(nvrtc.nvrtcCreateProgram(path.read_bytes(), bytes(path), 0, [], []))
    print("compiling", path.name, flush=True)
    check(nvrtc.nvrtcCompileProgram(program, 1, [b"--device-as-default-execution-space"]))
    assert check(nvrtc.nvrtcGetPTXSize(program)) > 0


compile_source(Path(sys.argv[1]))
