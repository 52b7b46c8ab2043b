"""Settings that make a runtime leave evidence, for commands that hangdoc starts."""

from collections.abc import Mapping
from pathlib import Path


def launch_environment(env: Mapping[str, str], scratch: Path) -> dict[str, str]:
    """Additions to `env`. A setting of the user's own always wins."""
    wanted = {
        "CUDA_LOG_FILE": str(scratch / "cuda.log"),
        "ENABLE_GDBLISTENER": "1",  # Julia then publishes the names and lines of what it compiles
    }
    return {name: value for name, value in wanted.items() if name not in env}
