#!/bin/sh
# The CPython versions whose memory hangdoc reads, as python3.X and the free-threaded python3.13t.
. tools/runtimes.sh

for version in 3.10 3.12 3.13 3.14; do
    conda_install "python$version" "python-gil=$version"
    put_on_path "python$version/bin/python$version"
done
conda_install python3.13t "python-freethreading=3.13"
put_on_path python3.13t/bin/python3.13t
