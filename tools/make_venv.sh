#!/bin/sh
# make_venv.sh DIR EXTRAS: install this checkout into the environment DIR, creating it if need be.
set -eu
folder=$1 extras=$2 python=${PYTHON:-python3}

if ! "$folder/bin/python" -m pip --version >/dev/null 2>&1; then
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
        echo "hangdoc needs Python 3.10 or later. Name one: make PYTHON=python3.12 ..." >&2
        exit 1
    fi
    if "$python" -c 'import ensurepip' 2>/dev/null; then
        "$python" -m venv "$folder"
    else
        # Debian and Ubuntu ship ensurepip apart from Python. Any recent pip can stand in for it.
        "$python" -m venv --without-pip "$folder"
        if ! "$python" -m pip --python "$folder/bin/python" install --quiet pip; then
            echo "$python has no pip. To get it: sudo apt install python3-venv" >&2
            exit 1
        fi
    fi
fi
"$folder/bin/python" -m pip install --quiet --disable-pip-version-check --editable ".[$extras]"
