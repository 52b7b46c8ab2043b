#!/bin/sh
# Checks the GitHub workflow.
. tools/runtimes.sh

conda_install actionlint actionlint
put_on_path actionlint/bin/actionlint
