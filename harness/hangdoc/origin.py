"""Tells the user's own code from that of runtimes, libraries and the system."""

import re
from functools import lru_cache
from itertools import takewhile

from hangdoc.model import Frame

_INSTALLED_PYTHON = re.compile(
    r"/(site|dist)-packages/|/lib(64)?/python3\.\d+t?/|^<(?!string>|stdin>|python-input)"
    r"|/bin/(py\.?test|torchrun|pip[\d.]*)$"
)
_SYSTEM_SOURCE = re.compile(
    r"^/usr/(include|lib|share|local/cuda)|^/rustc/|/\.cargo/registry/|^library/(std|core|alloc)/"
    r"|/include/(c\+\+|python3|pybind11|sycl|oneapi)|/(site|dist)-packages/|/sysdeps/"
    r"|\.cudafe1\.stub\.c$"
)
_SYSTEM_MODULE = re.compile(
    r"^/(usr/)?(local/)?(lib|lib64|libexec|cuda[^/]*|nvidia)/|^/(usr/)?s?bin/|^\["
    r"|/(site|dist)-packages/|/lib(64)?/python3\.\d+t?/|/bin/python[\d.]*t?$|/\.rustup/"
    r"|/lib/julia/|/\.julia/artifacts/|/lib(Rusticl|Mesa)OpenCL\.so|/bin/(julia|java)$|/jvm/"
    r"|/(cc1\w*|lto1|f951|cicc|ptxas|cudafe\+\+|clang(-\d+)?|rustc)$"
    r"|/lib(clang-cpp|rustc_driver|nvvm|nvJitLink)[^/]*$"
    r"|/(ld-linux[^/]*|lib(c|m|dl|rt|pthread|stdc\+\+|c\+\+|gcc_s|gomp|omp|iomp5|ffi|python3[^/]*"
    r"|cuda|cudart|cupti|nvrtc|nvidia[^/]*|nccl|OpenCL|pocl[^/]*|sycl|ur_[^/]*|intelocl|tbb[^/]*"
    r"|mkl[^/]*|mpi[^/]*|open-pal|openblas[^/]*|julia[^/]*|jvm|jli|java|LLVM[^/]*)\.so[^/]*)$"
)
# Linked into the user's own binary, but not written by them.
_LINKED_IN = re.compile(
    r"(\S+ )?[<&]*(std|core|alloc|__gnu_cxx|__cxxabiv1|pybind11|sycl|cudart|__rust\w*)::"
    r"|_start$|__|_IO_|_dl_|pthread_|start_thread$|clone3?$|syscall$|futex_|cuda[A-Z]|libcudart_"
)
_RUNTIME_CLASS = re.compile(r"(java|javax|jdk|sun|com\.sun|kotlin|scala)\.")
# Only Base's own files have relative paths.
_JULIA_LIBRARY = re.compile(r"^[^/].*\.jl$|/share/julia/|/\.julia/(?!dev/)|/stdlib/v\d")


def is_system_module(path: str) -> bool:
    return bool(_SYSTEM_MODULE.search(path))


@lru_cache(maxsize=1 << 16)
def is_user_code(frame: Frame) -> bool:
    if frame.language == "python":
        return not _INSTALLED_PYTHON.search(frame.file or "<>")
    if frame.language == "java":
        return frame.line is not None and not _RUNTIME_CLASS.match(frame.function or "")
    if frame.language == "julia":
        return bool(frame.file) and not _JULIA_LIBRARY.search(frame.file or "")
    if frame.language == "native" and (not frame.module or is_system_module(frame.module)):
        return False
    if frame.file:
        return not _SYSTEM_SOURCE.search(frame.file)
    return not _LINKED_IN.match(frame.function or "")


def user_frames(frames: list[Frame]) -> list[Frame]:
    return list(filter(is_user_code, frames))


def library_part(frames: list[Frame]) -> list[Frame]:
    """The frames above the user's innermost one."""
    return list(takewhile(lambda frame: not is_user_code(frame), frames))
