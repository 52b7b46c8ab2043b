"""PyTorch's gloo back end, with all ranks on this machine. It needs no GPU."""

from hangdoc.catalog.backend import Backend, need_module, pip_install

LOCAL = {"GLOO_SOCKET_IFNAME": "lo"}


def find() -> Backend:
    folders = need_module("torch", pip_install("torch"))
    return Backend(" ".join(map(str, folders)), env=LOCAL)
