#!/bin/sh
# Unpacks nextpnr for the Xilinx 7 series into DIRECTORY, with its chip databases and its own C library. It comes from
# Debian testing through the host's configured mirror, and apt's state is not touched.
set -eu
mkdir -p "$1"
cd "$1"
rm -rf apt root

. /etc/os-release
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $VERSION_CODENAME" | head -n 1)
mkdir -p apt/lists/partial apt/cache/archives/partial
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror forky main" >apt/sources.list
# With an empty status file, apt downloads every dependency.
: >apt/status
run_isolated_apt() {
    apt-get -qq -o Dir::Etc::SourceList="$PWD/apt/sources.list" -o Dir::Etc::SourceParts=- \
        -o Dir::State::Lists="$PWD/apt/lists" -o Dir::State::Status="$PWD/apt/status" -o Dir::Cache="$PWD/apt/cache" "$@"
}
run_isolated_apt update
run_isolated_apt install --download-only --no-install-recommends nextpnr-himbaechel-xilinx
for package in apt/cache/archives/*.deb; do
    dpkg-deb --extract "$package" unpacked
done
mv unpacked root
rm -rf apt
