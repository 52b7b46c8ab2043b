"""The Chapel compiler, as found on PATH. It must be built with CHPL_LOCALE_MODEL=gpu."""

from hangdoc.catalog.backend import Backend, need_program


def find() -> Backend:
    compiler = need_program("chpl", get="build Chapel with CHPL_LOCALE_MODEL=gpu (chapel-lang.org)")
    return Backend(compiler, {"chpl": [compiler]}, {"CHPL_LOCALE_MODEL": "gpu"}, exclusive=True)
