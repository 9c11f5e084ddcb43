"""The report that `verify` prints."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pulsesmith.targets import Verification


def format_verification_report(verification: Verification) -> str:
    """Return the report of `verification`: the mismatch count, the platform and the cost."""
    from pulsesmith.targets.zynq.boards import find_board

    cost = verification.cost
    status = "bit-exact" if verification else "NOT bit-exact"
    lines = [
        f"{verification.target}: {status}, {verification.mismatches:,} mismatches in {verification.events:,} events "
        f"({verification.given_events:,} input events, plus worst cases and random records)",
        f"  Ran on: {verification.ran_on}",
    ]
    lines += [f"  Also compared: {count:,} {description}" for description, count in verification.also_compared.items()]
    if cost.latency_clocks is not None:
        lines.append(
            f"  Latency: {cost.latency_clocks} clocks from the last required sample to the decision (simulated)"
        )
    if cost.stream_latency_clocks is not None:
        lines.append(f"  Stream latency: {cost.stream_latency_clocks} clocks, including the wait for the trigger")
    if cost.interval_clocks is not None:
        lines.append(f"  Interval: {cost.interval_clocks} clocks from one record to the next")
    if cost.lut is not None:
        lines.append(
            f"  Resources (Yosys, not Vivado): {cost.lut:,} LUT, {cost.ff:,} FF, {cost.dsp:,} DSP, {cost.bram:g} BRAM"
        )
    if verification.too_large is not None:
        fit_status = f"does NOT fit: it needs {', '.join(verification.too_large)}" if verification.too_large else "fits"
        is_station = find_board(verification.board or "").is_station
        subject = "one input's core, in its half of the device," if is_station else "the core without its DMA"
        lines.append(f"  On the {verification.board}, {subject} {fit_status}")
    if cost.instructions is not None:
        lines.append(
            f"  Cost: at most {cost.instructions:,} instructions per pulse (emulated, not cycles), "
            f"{cost.flash_bytes:,} bytes of flash, {cost.ram_bytes:,} bytes of RAM"
        )
    if cost.stream_flash_bytes is not None:
        lines.append(
            f"  Whole streaming build: {cost.stream_flash_bytes:,} bytes of flash, "
            f"{cost.stream_ram_bytes:,} bytes of RAM"
        )
    if cost.cycles is not None:
        lines.append(f"  Cost: at most {cost.cycles:,} cycles per pulse, including two reads of the counter")
    if cost.batch_instructions is not None:
        lines.append(f"  Batch cost: at most {cost.batch_instructions:,} instructions per pulse")
    if cost.idle_instructions is not None:
        lines.append(f"  Cost between pulses: {cost.idle_instructions:g} instructions per stream sample")
    if verification.first_mismatch:
        lines.append(f"  First mismatch: {verification.first_mismatch}")
    if verification.selftest_failures:
        lines.append(f"  The self-test fails on {verification.selftest_failures} test vectors")
    if verification.edited_files:
        lines.append(f"  Files modified since generation: {', '.join(verification.edited_files)}")
    return "\n".join(lines)
