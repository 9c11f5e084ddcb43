#!/bin/sh
# Puts the RP2040 emulator into DIRECTORY/node_modules, and Debian 13's Pico SDK and TinyUSB into DIRECTORY/usr/src.
set -eu
tests_directory=$(cd "$(dirname "$0")" && pwd)
. "$tests_directory/debian_13.sh"
rm -rf "$1"
mkdir -p "$1"
cd "$1"

if command -v npm >/dev/null; then
    cp "$tests_directory/support/rp2040/package.json" .
    npm install --silent --no-audit --no-fund --no-package-lock --ignore-scripts
else
    echo "Install Node.js 26, or the tests that need the RP2040 emulator cannot run."
fi

if [ -z "$(get_debian_mirror)" ]; then
    echo "Set PICO_SDK_PATH to the Pico SDK, 2.1.1 or later, or the tests that need it cannot run."
    exit
fi
# The packages' dependencies are gigabytes of C++ libraries, which the firmware does not use.
run_isolated_apt deb download pico-sdk-source tinyusb-source
for package in apt/*.deb; do
    dpkg-deb --extract "$package" .
done
rm -rf apt
