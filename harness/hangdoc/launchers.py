"""What torchrun, mpirun and srun tell a process about its place in a job."""

import os
from collections.abc import Mapping
from typing import NamedTuple

# Slurm gives a batch script and an interactive shell rank 0 too, under step ids from here up.
_SLURM_SPECIAL_STEPS = 0xFFFFFFF0
_MAX_WRAPPERS = 8


class Placement(NamedTuple):
    rank: int
    size: int
    job: str  # equal for all ranks of a job; empty where the launcher gives no name
    local_size: int | None


class _Launcher(NamedTuple):
    rank: str
    size: str
    local_size: str
    job: tuple[str, ...]


# The innermost first: srun may start mpirun, and either may start torchrun.
_LAUNCHERS = (
    _Launcher("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", ("TORCHELASTIC_RUN_ID", "MASTER_PORT")),
    _Launcher(
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_SIZE",
        "OMPI_COMM_WORLD_LOCAL_SIZE",
        ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"),
    ),
    _Launcher("PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", ("PMI_JOBID",)),
    _Launcher("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE", ()),
    _Launcher("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "", ("SLURM_STEP_ID",)),
)


def _number(env: Mapping[str, str], name: str) -> int | None:
    text = env.get(name, "")
    return int(text) if text.isdecimal() and len(text) <= 10 else None


def _hydra_job(pid: int) -> str:
    """MPICH's mpirun names its job in no variable, but its proxies all call back to one port."""
    try:
        for _ in range(_MAX_WRAPPERS):
            with open(f"/proc/{pid}/stat", "rb") as file:
                pid = int(file.read().rpartition(b")")[2].split()[1])
            with open(f"/proc/{pid}/cmdline", "rb") as file:
                words = os.fsdecode(file.read()).split("\0")
            if words[0].endswith("hydra_pmi_proxy") and "--control-port" in words[:-1]:
                return words[words.index("--control-port") + 1]
    except (OSError, ValueError, IndexError):
        pass
    return ""


def placement(env: Mapping[str, str], pid: int) -> Placement | None:
    """Of the live process `pid`, whose variables are `env`. None for a job of one."""
    if (_number(env, "SLURM_STEP_ID") or 0) >= _SLURM_SPECIAL_STEPS:
        env = {name: value for name, value in env.items() if name != "SLURM_PROCID"}
    for launcher in _LAUNCHERS:
        rank, size = _number(env, launcher.rank), _number(env, launcher.size)
        if rank is None or size is None or not rank < size > 1:
            continue
        names = [env.get(name, "") for name in ("SLURM_JOB_ID", *launcher.job)]
        if launcher.rank == "PMI_RANK":
            names.append(_hydra_job(pid) or env.get("SLURM_STEP_ID", ""))
        job = "/".join(dict.fromkeys(filter(None, names)))
        return Placement(rank, size, job, _number(env, launcher.local_size))
    return None
