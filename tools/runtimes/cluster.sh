#!/bin/sh
# What the tests need to make hosts out of network namespaces and to reach them.
. tools/runtimes.sh

apt_install iproute2 openssh-server openssh-client
pip_install clustershell
