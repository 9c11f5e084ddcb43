#!/bin/sh
# Creates DIRECTORY as the oldest environment that the generated PYNQ driver supports: Python 3.8 with NumPy 1.
set -eu
rm -rf "$1"
if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$PWD/$1" --channel conda-forge python=3.8 pip
elif python3.8 -c "" 2>/dev/null; then
    python3.8 -m venv "$1"
else
    echo "Install python3.8 or micromamba, or the test of the driver on a board's Python cannot run."
    exit
fi
"$1/bin/python" -m pip install --quiet --requirement "$(dirname "$0")/../requirements/board.txt"
touch "$1/installed"
