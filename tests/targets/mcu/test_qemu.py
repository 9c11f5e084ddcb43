"""The instruction counter of the Cortex-M runner."""

import pytest

import pulsesmith as ps
from pulsesmith.targets import emulation
from pulsesmith.targets.mcu.qemu import QemuRunner
from pulsesmith.targets.output_directory import OutputDirectory
from tests.support.compilers import BOARDS_BY_CORE, KERNEL_CORES, run_command
from tests.support.workloads import make_two_classes


def test_timer_overflow_still_gives_instruction_count(reference_model, arm, tmp_path):
    source = ps.generate(reference_model, "cortex-m0", tmp_path / "out") / "psd.c"
    delay_loop = '__asm__ volatile(".syntax unified\\n1: subs %0, #1\\nbne 1b" : "+l"((int){3000000}));'
    source.write_text(source.read_text().replace("result->reason = 0u;", f"result->reason = 0u; {delay_loop}"))
    runner = QemuRunner(BOARDS_BY_CORE["cortex-m0"], OutputDirectory.open(source.parent), tmp_path)
    assert runner(make_two_classes(2)["fast"]).cost.instructions == pytest.approx(6_016_000, abs=2000)


@pytest.mark.parametrize("core", KERNEL_CORES)
def test_timer_count_equals_instruction_trace(reference_model, core, arm, tmp_path, monkeypatch):
    directory = OutputDirectory.open(ps.generate(reference_model, core, tmp_path / "out"))
    instruction_count = QemuRunner(BOARDS_BY_CORE[core], directory, tmp_path)(
        make_two_classes(2)["fast"]
    ).cost.instructions
    # The trace does not need the timer's long calibration loop.
    monkeypatch.setattr(emulation, "CALIBRATION_INSTRUCTIONS", 4)
    runner = QemuRunner(BOARDS_BY_CORE[core], directory, tmp_path)
    single_step_options = (
        ["-accel", "tcg,one-insn-per-tb=on"]
        if "one-insn-per-tb" in run_command(runner.command[0], "-h")
        else ["-singlestep"]
    )
    # With -icount, the emulator may log an instruction twice.
    command_without_icount = runner.command[: runner.command.index("-icount")]
    run_command(*command_without_icount, *single_step_options, "-d", "exec,nochain", "-D", "trace", cwd=tmp_path)
    functions = [line.split()[-1] for line in (tmp_path / "trace").open() if line.startswith("Trace")]
    entry = functions.index("psd_classify")
    assert functions.index("measure_ticks", entry) - entry == instruction_count
