"""The instrument: `alarm` simulates 1,000 hours, `fuzz` runs libFuzzer for ten minutes, and `client` reads events."""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from pulsesmith.device.client import Instrument
from tests.support.alarm_simulation import AlarmSimulation, Scenario
from tests.support.instrument import build_linux_instrument, run_linux_instrument
from tests.support.instrument_fuzzing import build_fuzzer, run_fuzzer
from tests.support.stream_inputs import STREAM_MODELS, build_rectangular_pulses, make_stream_model

HOUR_COUNT = 1000
FUZZ_DURATION_S = 600
SCENARIOS = {
    "constant rates": Scenario(),
    "10 neutrons a second": Scenario(neutron_hz=10),
    "gammas x100": Scenario(gamma_factor=100),
    "gammas x100, no neutrons, and 10 times the model's leakage": Scenario(0, leakage=0.01, gamma_factor=100),
    "gammas x100, from a source with twice the model's leakage": Scenario(0, gamma_factor=100, source_leakage=0.002),
}


def measure_alarm(directory: Path) -> None:
    """Print the alarm's delay after a step, and its false alarms in each scenario."""
    simulation = AlarmSimulation(directory)
    for quiet_s, neutron_hz, gamma_hz in ((5, 100, 100), (600, 100, 100), (600, 100, 10_000), (600, 3, 100)):
        delays = [simulation.measure_delay(seed, quiet_s, neutron_hz, gamma_hz) for seed in range(200)]
        print(f"After {quiet_s} s, {neutron_hz} neutrons and {gamma_hz} gammas a second:", end=" ")
        print(f"alarm within {np.median(delays)} s (median), {max(delays)} s (maximum of {len(delays)})")
    for description, scenario in SCENARIOS.items():
        simulation.start()
        alarm_count, active_s = simulation.count_false_alarms(scenario, HOUR_COUNT)
        print(f"{description}: {alarm_count} false alarms, {active_s} s in all; the setting permits {HOUR_COUNT // 10}")


def fuzz_instrument(directory: Path) -> None:
    """Print the inputs and the covered edges of a fuzzing run that finds no error."""
    build_fuzzer(STREAM_MODELS["anchors"](), directory)
    run_count, edge_count = run_fuzzer(directory, f"-max_total_time={FUZZ_DURATION_S}")
    print(f"No error in {run_count:,} inputs, which covered {edge_count:,} edges")


def measure_client(directory: Path) -> None:
    """Print the rate at which the client receives events from the board `linux`."""
    executable = build_linux_instrument(make_stream_model(), directory, flags="-O2")
    period = build_rectangular_pulses((40, 8, 300), sample_count=96).astype("<u2")
    np.tile(period, 1_000_000).tofile(directory / "words.bin")
    build_cpu_s = sum(os.times()[2:4])
    with run_linux_instrument(executable, directory / "words.bin") as url, Instrument(url) as instrument:
        instrument.start()
        start_s, start_cpu_s, event_count = time.perf_counter(), time.process_time(), 0
        while not instrument.is_finished:
            batches = instrument.read_events()
            event_count += sum(len(batch.events) for batch in batches)
            time.sleep(0 if batches else 0.01)
        elapsed_s, client_cpu_s = time.perf_counter() - start_s, time.process_time() - start_cpu_s
        print(f"{event_count:,} events, {instrument.get_status().dropped_events} dropped")
    print(f"Events per second: {event_count / elapsed_s:,.0f}")
    print(f"Per CPU second of the client: {event_count / client_cpu_s:,.0f}")
    print(f"Per CPU second of the instrument: {event_count / (sum(os.times()[2:4]) - build_cpu_s):,.0f}")


def main() -> None:
    """Run the measurements that the command line names, or all."""
    measurements = {"client": measure_client, "alarm": measure_alarm, "fuzz": fuzz_instrument}
    for name in sys.argv[1:] or measurements:
        with tempfile.TemporaryDirectory() as directory:
            measurements[name](Path(directory))


if __name__ == "__main__":
    main()
