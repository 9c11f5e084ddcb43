"""The compiler flags, commands and assertions that the tests of generated C share."""

import subprocess

import numpy as np

import pulsesmith as ps
from pulsesmith.targets.mcu.cortex_m import BOARDS
from pulsesmith.targets.mcu.qemu import QemuRunner
from pulsesmith.targets.mcu.riscv import RV32IMC_BOARD
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.verification import VerificationInputs, compare_with_reference

STRICT_FLAGS = ["-std=c99", "-O2", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror"]
SANITIZER_FLAGS = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
BOARDS_BY_CORE = {board.core: board for board in (*BOARDS, RV32IMC_BOARD)}
# One core for each kernel that runs every model shape. test_scalar_kernels.py covers the other two.
KERNEL_CORES = ("cortex-m4", "cortex-m0", "cortex-m55")


def run_command(*command, **options):
    """Run `command` with the `options` of `subprocess.run`, assert that it succeeds, and return its output."""
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def assert_bit_exact(model, target, directory, random=1000):
    """Generate `model` for `target` into `directory`, and assert that it verifies with `random` random records."""
    verification = ps.verify(ps.generate(model, target, directory), random=random)
    assert verification.bit_exact, verification
    assert verification.mismatches == 0
    assert verification.events > random


def generate_test_records(model, worst_case_count=1500, random_count=300):
    """Return up to `worst_case_count` worst cases of `model`, followed by `random_count` random records."""
    return np.concatenate([ps.worst_cases(model)[:worst_case_count], ps.random_records(model, random_count)])


def assert_bit_exact_in_qemu(model, core, directory, build_directory, extra_arguments):
    """Assert that `directory`, built for `core` with `extra_arguments`, gives the results of `model`."""
    records = generate_test_records(model, 100, 100)
    results = QemuRunner(BOARDS_BY_CORE[core], OutputDirectory.open(directory), build_directory, extra_arguments)(
        records
    ).results
    assert (results == model.reference(records)).all()


def assert_bit_exact_without_library_calls(model, core, build_directory):
    """Assert that `model` verifies on `core`, and that its object file needs no other symbol."""
    runner = QemuRunner(
        BOARDS_BY_CORE[core], OutputDirectory.open(ps.generate(model, core, build_directory / "out")), build_directory
    )
    verification = compare_with_reference(model, runner, core, VerificationInputs([], random=200, seed=0))
    assert verification.bit_exact, verification
    assert verification.events > 200, verification
    symbols = run_command(
        BOARDS_BY_CORE[core].architecture.compiler.replace("gcc", "nm"), "--extern-only", "unit.o", cwd=build_directory
    )
    symbol_types = dict(line.split()[:-3:-1] for line in symbols.splitlines())
    assert "psd_classify" in symbol_types
    assert [
        name for name, symbol_type in symbol_types.items() if symbol_type != "T" or not name.startswith("psd_")
    ] == []
