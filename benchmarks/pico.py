"""The Pico's firmware in the RP2040 emulator: a CLYC stream at 10 MS/s with over 5,000 events a second."""

import argparse
import tempfile

import numpy as np

import pulsesmith as ps
from pulsesmith.targets.mcu.budget import estimate_budget
from tests.support.clyc_stream import SAMPLE_RATE_HZ, simulate_clyc_stream, train_clyc_model
from tests.support.rp2040.emulator import acquire_events, build_uf2, run_emulated_pico

# Pile-up leaves over 5,000 events a second of these pulses.
PULSE_RATE_HZ = 6000
# The clock, the link and the UART's baud rate.
RUNS = {
    "usb": ("200MHz", "usb", 921_600),
    "uart": ("200MHz", "uart", 921_600),
    "fast-uart": ("200MHz", "uart", 3_000_000),
    "usb-133": ("133MHz", "usb", 921_600),
}


def main() -> None:
    """Print a row for each clock and link."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.3, help="the emulated duration of each run")
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--loadable", action="store_true")
    options, model = parser.parse_args(), train_clyc_model()
    sample_count = round(options.seconds * SAMPLE_RATE_HZ / 1024) * 1024
    words = simulate_clyc_stream(model, sample_count, round(options.seconds * PULSE_RATE_HZ))
    expected = ps.Stream(model).push(words)
    event_rate_hz = len(expected) * SAMPLE_RATE_HZ / sample_count
    print(f"{model}: {len(expected):,} events in {sample_count:,} samples, {event_rate_hz:,.0f} a second\n")
    print("| Clock | Link | kB/s | Lost samples | Dropped events | Same events | Core 1 | Estimate | Core 0 |")
    print(f"{'|---' * 9}|")
    with tempfile.TemporaryDirectory() as directory:
        for run in options.runs:
            clock, link, baud_rate = RUNS[run]
            firmware = ps.generate(model, "cortex-m0", directory, board="pico", clock=clock, loadable=options.loadable)
            with run_emulated_pico(build_uf2(firmware, f"-DPSD_BAUD_RATE={baud_rate}"), words, link) as pico:
                events, status = acquire_events(pico.url, sample_count)
            budget = estimate_budget(model, "cortex-m0", pico.clock_hz, loadable=options.loadable, has_instrument=True)
            print(
                f"| {pico.clock_hz / 1e6:.0f} MHz | {run} | {pico.sent_byte_count / pico.duration_s / 1000:.0f} "
                f"| {status.lost_samples:,} | {status.dropped_events:,} "
                f"| {np.array_equal(events, expected)} | {pico.loads[1]:.0%} "
                f"| {budget.compute_load(event_rate_hz):.0%} | {pico.loads[0]:.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
