# Sourced by the scripts in tools/runtimes/, which run from the checkout's root.
# Each function does nothing when its work is already done.
set -eu

RUNTIMES=$PWD/.runtimes
mkdir -p "$RUNTIMES/bin"

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# apt_install PACKAGE...
apt_install() {
    if ! command -v apt-get >/dev/null; then
        echo "These Debian packages are needed, and there is no apt-get here: $*" >&2
        exit 1
    fi
    installed=$(dpkg-query --show --showformat '${db:Status-Status}\n' "$@" 2>/dev/null |
        grep -cx installed) || true
    [ "$installed" -lt $# ] || return 0
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
}

# pip_install REQUIREMENT...: into the environment that runs the tests marked `runtimes`.
pip_install() {
    "$RUNTIMES/venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
}

# conda_install NAME SPEC...: from conda-forge into .runtimes/NAME.
conda_install() {
    prefix=$RUNTIMES/$1
    shift
    [ "$(cat "$prefix/.specs" 2>/dev/null)" != "$*" ] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "micromamba is needed to install $*. Get it from your system's package manager," \
            "or as its manual's \"Installation\" page says, and put it on PATH." >&2
        exit 1
    fi
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge "$@"
    echo "$*" >"$prefix/.specs"
}

# put_on_path PATH [NAME]: PATH is relative to .runtimes.
put_on_path() {
    ln -sfn "../$1" "$RUNTIMES/bin/${2:-$(basename "$1")}"
}
