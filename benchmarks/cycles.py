"""Cycles of the reference model and of CMSIS-DSP on a Cortex-M0+, from SRAM, counted in the RP2040 emulator."""

import tempfile
from pathlib import Path

import numpy as np

import pulsesmith as ps
from benchmarks.cortex_m import FUSED_Q15, FUSED_Q31, load_or_train, write_cmsis_directory
from tests.support.rp2040.emulator import count_cycles
from tests.support.workloads import SPECTRAL, make_two_classes, train_reference_model


def main() -> None:
    """Print the maximum and the mean cycles of each implementation, and the ratios to the fastest of CMSIS-DSP."""
    model = load_or_train(SPECTRAL[0], train_reference_model)
    records = np.concatenate(list(make_two_classes(200, seed=1).values()))
    cmsis_cycles = {}
    for variant in (FUSED_Q15, FUSED_Q31):
        with tempfile.TemporaryDirectory() as build_directory:
            directory, arguments = write_cmsis_directory(model, "cortex-m0", variant, Path(build_directory))
            cmsis_cycles[f"CMSIS-DSP, {variant.title}"] = count_cycles(directory, records, arguments)
    with tempfile.TemporaryDirectory() as build_directory:
        cycles = count_cycles(ps.generate(model, "cortex-m0", build_directory), records)

    print("| Code | Maximum cycles | Mean cycles |\n|---|---|---|")
    for title, counts in (cmsis_cycles | {"pulsesmith": cycles}).items():
        print(f"| {title} | {counts.max():,} | {counts.mean():,.0f} |")
    fastest = min(cmsis_cycles.values(), key=np.mean)
    print(f"| ratio | {cycles.max() / fastest.max():.3f} | {cycles.mean() / fastest.mean():.3f} |")


if __name__ == "__main__":
    main()
