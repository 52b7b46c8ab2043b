#!/bin/sh
# Slurm's programs, which a test starts inside namespaces of its own.
. tools/runtimes.sh

apt_install slurmctld slurmd slurm-client munge
