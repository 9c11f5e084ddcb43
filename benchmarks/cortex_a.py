"""Instructions, flash and RAM of the generated C and of CMSIS-DSP on each Cortex-A core, counted in QEMU."""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import pulsesmith as ps
from benchmarks.cortex_m import BENCHMARK_DIRECTORY, fetch_cmsis, load_models
from pulsesmith.model import Records
from pulsesmith.targets import Cost
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.zynq.cortex_a import A9, A53, CortexARunner, Processor

CMSIS_SOURCES = [
    "Source/TransformFunctions/arm_rfft_q15.c",
    "Source/CommonTables/arm_neon_tables.c",
    "Ne10/NE10_fft_int16.neonintrinsic.c",
]


def measure_cmsis(model: ps.Model, processor: Processor, cmsis_directory: Path, records: Records) -> tuple[Cost, float]:
    """Return the cost of `model` with CMSIS-DSP, and its label agreement on the high-amplitude `records`."""
    with tempfile.TemporaryDirectory() as build_directory:
        directory, layer = ps.generate(model, processor.core, Path(build_directory, "cmsis")), model.layers[0]
        shutil.copy(BENCHMARK_DIRECTORY / "cmsis" / "fused_neon.c", directory / "psd.c")
        weights = ", ".join(map(str, layer.weights[0]))
        (directory / "weights.h").write_text(
            f"#define BIAS {layer.biases[0]}\nstatic const int16_t weights[] = {{{weights}}};\n"
        )
        # With __GNUC_PYTHON__ the library needs no CMSIS-Core, of which its NEON code uses nothing.
        extra_arguments = ["-DARM_MATH_NEON", "-DARM_MATH_LOOPUNROLL", "-D__GNUC_PYTHON__"]
        extra_arguments += [
            f"-I{cmsis_directory / name}" for name in ("Include", "PrivateInclude", "Ne10", "ComputeLibrary/Include")
        ]
        extra_arguments += [str(cmsis_directory / source) for source in CMSIS_SOURCES]
        run_result = CortexARunner(processor, OutputDirectory.open(directory), Path(build_directory), extra_arguments)(
            records
        )
    expected = model.reference(records)
    is_high_amplitude = expected["charge"] > 10_000
    return run_result.cost, float(
        np.mean(run_result.results["label"][is_high_amplitude] == expected["label"][is_high_amplitude])
    )


def measure_generated_code(model: ps.Model, processor: Processor, records: Records) -> Cost:
    """Return the cost of the generated C of `model` on `processor` for `records`."""
    with tempfile.TemporaryDirectory() as directory:
        verification = ps.verify(ps.generate(model, processor.core, directory), records[:1000], random=500)
    if not verification:
        sys.exit(f"the cost is invalid, because verification failed: {verification}")
    return verification.cost


def print_row(processor: Processor, title: str, cost: Cost, note: str) -> None:
    """Print the table row `title` with the `cost` on `processor`, and a `note`."""
    figures = (cost.batch_instructions, cost.instructions, cost.flash_bytes, cost.ram_bytes)
    print(f"| {processor.core} | {title} | {' | '.join(f'{figure:,}' for figure in figures)} | {note} |", flush=True)


def main() -> None:
    """Print the cost table of both cores."""
    cmsis_directory, other_models = fetch_cmsis(), load_models()
    linear_model, pulses = other_models.pop("fdpm-linear")
    print(f"| Core | Code | Instructions in a batch | Alone | Flash | RAM | Note |\n{'|---' * 7}|")
    for processor in (A9, A53):
        (cmsis_cost, agreement), generated_cost = (
            measure_cmsis(linear_model, processor, cmsis_directory, pulses),
            measure_generated_code(linear_model, processor, pulses),
        )
        if agreement < 0.9 or not (
            generated_cost.batch_instructions and generated_cost.instructions and cmsis_cost.instructions
        ):
            sys.exit(f"the cost is invalid: CMSIS-DSP agrees on {agreement:.1%}")
        print_row(
            processor, "CMSIS-DSP, fused q15", cmsis_cost, f"same label for {agreement:.1%} of high-amplitude pulses"
        )
        print_row(
            processor,
            "fdpm-linear",
            generated_cost,
            f"{generated_cost.batch_instructions / cmsis_cost.instructions:.3f} of CMSIS-DSP in a batch, "
            f"{generated_cost.instructions / cmsis_cost.instructions:.3f} alone",
        )
        for title, (model, records) in other_models.items():
            note = f"{model.input.record_length} samples, {model.shape}"
            print_row(processor, title, measure_generated_code(model, processor, records), note)


if __name__ == "__main__":
    main()
