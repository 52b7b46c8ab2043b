#!/bin/sh
# A browser for the tests of the HTML report. Playwright only drives it.
. tools/runtimes.sh

apt_install chromium fonts-dejavu-core
pip_install playwright
