"""Julia, as found on PATH."""

from hangdoc.catalog.backend import Backend, need_program


def find() -> Backend:
    julia = need_program("julia", get="micromamba install -c conda-forge julia")
    # Unoptimised code starts sooner, and hangs alike.
    return Backend(julia, placeholders={"julia": [julia, "--startup-file=no", "--optimize=0"]})
