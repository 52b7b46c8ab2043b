"""NVIDIA's run-time compiler through cuda-python. It needs no GPU."""

from functools import cache

from hangdoc.catalog.backend import Backend, ask_python, need_module, pip_install
from hangdoc.catalog.bundled import support_env

_VERSION = """
try:
    from cuda.bindings import nvrtc
    print("NVRTC %d.%d" % nvrtc.nvrtcVersion()[1:])
except Exception:
    raise SystemExit("cuda-python cannot load the NVRTC library")
"""


@cache
def find() -> Backend:
    get = pip_install("cuda-python", "nvidia-cuda-nvrtc")
    need_module("cuda.bindings", get)
    return Backend(ask_python(_VERSION, get), env=support_env())
