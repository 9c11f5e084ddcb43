#!/bin/sh
# Generates the main sources of model.json in each language, into the directory $1, or by default this one.
set -eu
script_directory=$(dirname "$0")
output_directory=${1:-$script_directory}
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT

generate_sources() {
    target=$1
    shift
    pulsesmith generate "$script_directory/model.json" --target "$target" -o "$temporary_directory/$target" >/dev/null
    mkdir -p "$output_directory/$target"
    for file; do cp "$temporary_directory/$target/$file" "$output_directory/$target"; done
}

generate_sources cortex-m4 psd.h psd.c
generate_sources micropython psd.py
generate_sources hls psd_core.h psd_core.cpp psd_tables.h
generate_sources vhdl psd_classifier.vhd psd_network.vhd psd_layer1.vhd psd_layer1_pkg.vhd
