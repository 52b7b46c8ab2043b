#!/bin/sh
# Other C libraries beside the system's own: musl, old glibcs from conda-forge, and the newest from
# Debian's unstable suite.
. tools/runtimes.sh

apt_install musl-tools patchelf
for version in 2.17 2.28; do conda_install "glibc$version" "sysroot_linux-64=$version"; done

folder=$RUNTIMES/glibc
loader=glibc/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2
if [ ! -e "$RUNTIMES/$loader" ]; then
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Created-By: Packages' |
        grep -m1 '/debian/$') || exit 0  # its test is skipped on other distributions
    mkdir -p "$folder/lists/partial"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror sid main" \
        >"$folder/sources.list"
    set -- -qq -o "Dir::Etc::SourceList=$folder/sources.list" -o Dir::Etc::SourceParts=- \
        -o "Dir::State::Lists=$folder/lists" -o Dir::Cache=/dev/null -o Dir::State::Status=/dev/null
    # That suite changes daily, and may be signed by a key that this system lacks.
    (cd "$folder" && apt-get "$@" update && apt-get "$@" download libc6 && dpkg -x libc6_*.deb .) ||
        exit 0
fi
put_on_path "$loader" ld-newest-glibc
