"""The coverage of the intervals of `analyze` on simulated streams, and its speed relative to `classify`.

python -m benchmarks.rates coverage [--trials 200] | speed [--events 10000000]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import pulsesmith as ps
from benchmarks.mutations import measure_peak_memory
from tests.support import writers
from tests.support.rate_trials import create_pulse_pool

NEUTRON_RATIOS = (1, 0.1, 0.01, 0.001, 0)
DEAD_FRACTIONS = (0.05, 0.1, 0.2)
MODEL_COUNT = 4


def print_coverage(trial_count: int, pulse_count: int) -> None:
    """Print a row for each neutron-to-gamma ratio. The trials cycle through the models and the dead times."""
    print(f"| Neutrons per gamma | Coverage | Signal claimed | Mean error / half-width |\n{'|---' * 4}|")
    for ratio in NEUTRON_RATIOS:
        rows = []
        for index in range(trial_count):
            pool, rng = create_pulse_pool(index % MODEL_COUNT), np.random.default_rng([index, int(1000 * ratio)])
            stream, true_hz = pool.simulate_stream(ratio, DEAD_FRACTIONS[index % len(DEAD_FRACTIONS)], pulse_count, rng)
            rates = ps.analyze(pool.model, stream).rates
            assert rates
            rate = rates["neutron"]
            low, high = rate.interval_hz
            rows.append(
                (low <= true_hz <= high, bool(rate.is_significant), 2 * (rate.value_hz - true_hz) / (high - low))
            )
        print("| {:g} | {:.1%} | {:.1%} | {:+.2f} |".format(ratio, *np.mean(rows, axis=0)), flush=True)


def measure_command(*arguments: str | Path) -> tuple[float, float]:
    """Return the seconds and the peak MB of one pulsesmith command. Linux only."""
    start, peak_bytes = time.perf_counter(), 0
    with subprocess.Popen([sys.executable, "-m", "pulsesmith", *arguments], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak_bytes = max(peak_bytes, sum(measure_peak_memory(process.pid)))
            time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - start, peak_bytes / 1e6


def print_speed(event_count: int) -> None:
    """Print the best of three runs of each command on a CoMPASS file of `event_count` events."""
    pulses = ps.simulate("ej309", 20_000)
    with tempfile.TemporaryDirectory() as directory_name:
        directory, content = Path(directory_name), writers.encode_compass(pulses.records)
        model, run, table = directory / "model.json", directory / "run.BIN", directory / "events.parquet"
        ps.train(pulses[:4000]).save(model)
        with run.open("wb") as stream:
            stream.write(content[:2])  # Only the file's start has a header.
            for _ in range(event_count // len(pulses)):
                stream.write(content[2:])
        commands: dict[str, list[str | Path]] = {
            "classify, to Parquet": ["classify", model, run, "-o", table],
            "analyze, to JSON": ["analyze", model, run, "--live-time", "1e4", "-o", directory / "run.json"],
            "analyze, with the page": ["analyze", model, run, "--live-time", "1e4", "-o", directory / "run.html"],
            "analyze of that Parquet table": ["analyze", model, table, "--live-time", "1e4"],
        }
        timings = [[measure_command(*arguments) for arguments in commands.values()] for _ in range(3)]
    print(f"| Command | Seconds | Peak MB |\n{'|---' * 3}|")
    for title, (seconds, megabytes) in zip(commands, np.min(timings, axis=0), strict=True):
        print(f"| {title} | {seconds:.2f} | {megabytes:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=["coverage", "speed"])
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--pulses", type=int, default=3000, help="the mean number of pulses in a trial")
    parser.add_argument("--events", type=int, default=10_000_000)
    arguments = parser.parse_args()
    if arguments.section == "coverage":
        print_coverage(arguments.trials, arguments.pulses)
    else:
        print_speed(arguments.events)


if __name__ == "__main__":
    main()
