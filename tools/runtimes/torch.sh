#!/bin/sh
# PyTorch for its gloo back end. A CPU build will do.
. tools/runtimes.sh

pip_install torch==2.13.0 numpy
