"""Instruction counts in QEMU: the three MicroPython implementations, the C code alone, and a textbook viper FFT."""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import jinja2
import numpy as np

import pulsesmith as ps
from pulsesmith.model import Records
from pulsesmith.targets import Cost, VerificationInputs
from pulsesmith.targets.mcu.micropython.implementations import Implementation
from pulsesmith.targets.mcu.micropython.interpreters import (
    TICKS_PER_INSTRUCTION,
    TIMER_ADDRESS,
    Interpreter,
    switch_to_cortex_m4,
)
from pulsesmith.targets.mcu.micropython.runner import MicropythonRunner
from pulsesmith.targets.mcu.qemu import QemuRunner
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.verification import compare_with_reference
from tests.support.compilers import BOARDS_BY_CORE
from tests.support.micropython import SOURCE, can_import, cross_compile
from tests.support.workloads import make_two_classes, read_ej309, train_reference_model

BASELINE_TEMPLATE = Path(__file__).resolve().with_name("viper_radix_2.py.j2")
# The textbook FFT must give the reference's label for this fraction of the pulses above this charge.
MIN_AGREEMENT, MIN_CHARGE = 0.9, 10_000

BASELINE_SCRIPT = f"""
import micropython, baseline
from array import array

@micropython.viper
def call_timed(function, record, result):
    timer = ptr32(int({TIMER_ADDRESS // 4}) << 2)
    start = timer[1]
    label = function(record, result)
    return [label, start - timer[1]]

record, result = array("H", bytes(512)), array("i", bytes(16))
with open("records", "rb") as file:
    while file.readinto(record):
        print(call_timed(baseline.classify, record, result))
"""


def measure_baseline(model: ps.Model, records: Records, qemu_port: Interpreter) -> tuple[int, float]:
    """Run the textbook FFT with the weights of `model` on `records`, under `qemu_port`.

    Returns:
        Its maximum instruction count, and the fraction of pulses above `MIN_CHARGE` that get the reference's label.
    """
    layer = model.layers[0]
    source = jinja2.Template(BASELINE_TEMPLATE.read_text()).render(weights=list(layer.weights[0]), bias=layer.biases[0])
    files = {"baseline.py": source.encode(), "records": records.astype("<u2").tobytes()}
    output = qemu_port.run(BASELINE_SCRIPT, files)
    labels, ticks = np.transpose([json.loads(line) for line in output.splitlines() if line.startswith("[")])
    expected = model.reference(records)
    has_high_charge = expected["charge"] > MIN_CHARGE
    agreement = float(np.mean(labels[has_high_charge] == expected["label"][has_high_charge]))
    return round(ticks.max() / TICKS_PER_INSTRUCTION), agreement


def measure_costs(
    directory: OutputDirectory, records: Records, qemu_port: Interpreter, build_directory: Path
) -> dict[str, Cost]:
    """Return the cost of each implementation and of the C code alone, by title. Exit if any is not bit-exact.

    Args:
        directory: The generated files.
        records: The records that all of them classify.
        qemu_port: The interpreter, with the user C module built in.
        build_directory: The directory for builds and temporary files.
    """
    inputs = VerificationInputs([("the pulses", records)], random=200, seed=0)
    build_native_module = partial(SOURCE.build_native_module, directory, build_directory)
    compile_viper = partial(cross_compile, directory, build_directory=build_directory)
    m4_module = build_native_module("armv7m", "CFLAGS_EXTRA=-mcpu=cortex-m4")
    implementations = {
        "M3, viper": Implementation.from_viper_source(directory, qemu_port),
        "M3, viper from mpy-cross": Implementation("viper", qemu_port, ".mpy", compile_viper("armv7m")),
        "M3, viper for armv6m": Implementation("viper", qemu_port, ".mpy", compile_viper("armv6m")),
        "M3, native module": Implementation("native module", qemu_port, ".mpy", build_native_module("armv7m")),
        "M3, native module for armv6m": Implementation(
            "native module", qemu_port, ".mpy", build_native_module("armv6m")
        ),
        "M3, user C module": Implementation("user C module", qemu_port),
        "M4, native module": Implementation("native module", switch_to_cortex_m4(qemu_port), ".mpy", m4_module),
    }
    runner = MicropythonRunner(directory, build_directory, list(implementations.values()))
    module_result = compare_with_reference(directory.model, runner, "micropython", inputs)
    c_results = {
        f"{core_title}, C alone": compare_with_reference(
            directory.model, QemuRunner(board, directory, build_directory), board.core, inputs
        )
        for core_title, board in (("M3", BOARDS_BY_CORE["cortex-m3"]), ("M4", BOARDS_BY_CORE["cortex-m4"]))
    }
    for title, result in {"MicroPython": module_result, **c_results}.items():
        if not result:
            sys.exit(f"{title} is not bit-exact for {directory.path}, so its cost is not reported: {result}")
    costs = {title: runner.costs[implementation] for title, implementation in implementations.items()}
    return dict(sorted((costs | {title: result.cost for title, result in c_results.items()}).items()))


def main() -> None:
    """Print the table of costs, the textbook FFT's count, and the heap that compiling each viper module needs."""
    gamma_run, mixed_run = read_ej309().values()
    pulses = np.concatenate(list(make_two_classes(400, seed=1).values()))
    workloads = {
        "reference": (train_reference_model(), pulses),
        "ej309": (ps.train({"gamma": gamma_run, "neutron": mixed_run}, mixed="neutron"), mixed_run.records[:1000]),
    }
    with tempfile.TemporaryDirectory() as temporary_directory:
        build_directory = Path(temporary_directory)
        directories = {
            name: OutputDirectory.open(ps.generate(model, "micropython", build_directory / name, name=name))
            for name, (model, _) in workloads.items()
        }
        qemu_port = SOURCE.build_qemu_port(list(directories.values()), build_directory)
        print(f"| Model | Code | Instructions | Ratio to C | Idle, per sample | File | Heap |\n{'|---' * 7}|")
        for name, directory in directories.items():
            costs = measure_costs(directory, workloads[name][1], qemu_port, build_directory)
            for title, cost in costs.items():
                ratio = (cost.instructions or 0) / (costs[f"{title[:2]}, C alone"].instructions or 1)
                sizes = ("", "") if "C alone" in title else (cost.flash_bytes or "", cost.ram_bytes)
                row = (name, title, f"{cost.instructions:,}", f"{ratio:.3f}", cost.idle_instructions or "", *sizes)
                print("|", " | ".join(map(str, row)), "|")
        instructions, agreement = measure_baseline(directories["reference"].model, pulses, qemu_port)
        summary = f"the reference's label for {agreement:.1%} of pulses with a charge above {MIN_CHARGE:,}"
        if agreement < MIN_AGREEMENT:
            sys.exit(f"the textbook FFT gives {summary}; the minimum is {MIN_AGREEMENT:.0%}")
        print(f"\nA textbook radix-2 viper FFT: {instructions:,} instructions, {summary}")
        for name, directory in directories.items():
            min_heap_kb = next(size for size in range(20, 3000, 5) if can_import(qemu_port, directory, size * 1000))
            print(f"The board compiles {name}.py in {min_heap_kb} kB of heap")
        print(f"Ran on: {qemu_port.description}")


if __name__ == "__main__":
    main()
