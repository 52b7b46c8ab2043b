"""GCC's C++ compiler, as the program that hangs."""

from hangdoc.catalog.backend import Backend, need_program


def find() -> Backend:
    compiler = need_program("g++", "sudo apt install g++")
    return Backend(compiler, {"gxx": [compiler]})
