#!/bin/sh
# Puts MicroPython's source into DIRECTORY/source, from Debian 13 through the host's configured mirror, without touching
# apt's state. With micromamba, a later interpreter goes into DIRECTORY/installed, so that two releases run the tests.
set -eu
. "$(dirname "$0")/debian_13.sh"
mkdir -p "$1"
cd "$1"
rm -rf apt source installed

if [ -z "$(get_debian_mirror)" ]; then
    echo "Set MPY_DIR to the source of MicroPython 1.25, or the tests that need it cannot run."
    exit
fi

mkdir source
run_isolated_apt deb-src source --download-only micropython
tar -xf apt/micropython_*.orig.tar.* -C source --strip-components 1
rm -rf apt

if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$PWD/installed" --channel conda-forge micropython
fi
