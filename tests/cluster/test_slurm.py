"""`srun hangdoc exec` under a real Slurm, whose daemons run on the test's own hosts."""

import os
from contextlib import ExitStack

import pytest
from hangdoc.store import runs_in
from hosts import LOGIN, NODES, cluster_in
from rank_jobs import MPI_MISMATCH, mpi_program
from targets import HANGDOC, hangdoc, running

pytestmark = [
    pytest.mark.runtimes,
    pytest.mark.skipif(os.geteuid() != 0, reason="making namespaces and running Slurm needs root"),
]

SETTINGS = """
ClusterName=test
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
TmpFS={folder}/tmp-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
ReturnToService=2
NodeName=node[1-3]
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture
def slurm(tmp_path):
    settings = tmp_path / "slurm.conf"
    settings.write_text(SETTINGS.format(folder=tmp_path))
    (tmp_path / "munge.key").write_bytes(os.urandom(128))
    files = {
        "socket": "socket",
        "key-file": "key",
        "pid-file": "pid",
        "seed-file": "seed",
        "log-file": "log",
    }
    munged = [f"--{option}={tmp_path}/munge.{suffix}" for option, suffix in files.items()]
    with cluster_in(tmp_path) as cluster, ExitStack() as daemons:
        assert (done := cluster.run("/usr/sbin/munged", "--force", *munged)).returncode == 0, done
        with_settings = ["env", f"SLURM_CONF={settings}"]
        for host in (LOGIN, *NODES):
            (tmp_path / f"tmp-{host}").mkdir()
            daemon = "/usr/sbin/slurmctld" if host == LOGIN else "/usr/sbin/slurmd"
            daemons.enter_context(running(cluster.on(host, *with_settings, daemon, "-D")))
        yield lambda *words: cluster.run(*with_settings, *words)


def test_srun_leaves_one_run_a_rank_and_merge_finds_the_odd_one(slurm, tmp_path):
    program, shared = mpi_program(tmp_path, MPI_MISMATCH, "openmpi"), tmp_path / "shared"
    watched = [*HANGDOC, "exec", "--timeout", 15, "--out", shared, "--", program]
    over_tcp = ["OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,tcp"]
    done = slurm(*over_tcp, "srun", "--nodes=3", "--mpi=pmix", "--kill-on-bad-exit", *watched)
    assert len(runs_in(shared)) == 3, done.stderr
    merged = hangdoc("merge", shared, "--out", tmp_path / "merged", text=True)
    assert merged.stdout.startswith("collective-mismatch (likely)"), merged
    assert "Rank 1 on node2 waits in MPI_Barrier" in merged.stdout
