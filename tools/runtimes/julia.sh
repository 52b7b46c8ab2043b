#!/bin/sh
# Julia 1.10, where a thread that waits for a safepoint spins, and 1.12, where it sleeps.
. tools/runtimes.sh

conda_install julia1.10 julia=1.10.4
put_on_path julia1.10/bin/julia julia1.10
conda_install julia1.12 julia=1.12
put_on_path julia1.12/bin/julia julia1.12
put_on_path julia1.12/bin/julia
