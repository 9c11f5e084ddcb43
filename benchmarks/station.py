"""The Red Pitaya station: its size by Yosys, and its RTL and netlist from the ADC's pins to `monitor`."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import pulsesmith as ps
from pulsesmith.simulation.stream import build_stream
from pulsesmith.targets.zynq.boards import find_board
from pulsesmith.targets.zynq.vhdl import verilog, yosys
from tests.support.block_ram import write_cell_models
from tests.support.station.instruments import build_instrument, run_instruments
from tests.support.station.session import check_session, copy_trigger
from tests.support.station.simulator import StationSimulator, build_in_verilator, list_vhdl_sources
from tests.support.workloads import read_ej309

BOARD = find_board("red-pitaya")
MAX_FRACTION = 0.5
# About 100,000 pulses a second at each input.
MEAN_SPACING, PULSE_COUNT = 1250, 2000
# For each step: the minimum events of an input before the upload and after it.
EVENT_COUNTS = {"rtl": 100, "netlist": 20}


def train_models() -> list[ps.Model]:
    """Return the default model of the real EJ-309 runs for the board's ADC, and two that were trained like it."""
    train = partial(ps.train, read_ej309(), mixed="AmBe", target_rate="125MHz", target_bits=14)
    model = train()
    return [model, *(train(like=model, seed=seed) for seed in (1, 2))]


def build_input_codes(model: ps.Model) -> np.ndarray:
    """Return a row of codes for each input, with real AmBe pulses at random times."""
    assert model.front_end
    # Dropping every second sample and two zero bits is enough for a signal that only has to exercise the design.
    records, rng = 4 * read_ej309()["AmBe"].records[:, ::2], np.random.default_rng(0)
    return np.array(
        [
            build_stream(rng.choice(records, PULSE_COUNT), 16, model.input.adc, PULSE_COUNT * MEAN_SPACING, rng)
            for _ in range(2)
        ]
    )


def synthesize_station(design: str, build_directory: Path) -> tuple[dict[str, str], bool]:
    """Print the size of the Verilog `design`, and return its netlist's sources and whether it is within the limit."""
    cost = yosys.count_resources(design, "psd_station", build_directory)
    fractions = {name: getattr(cost, name) / getattr(BOARD, name) for name in ("lut", "ff", "dsp", "bram")}
    sizes = (f"{getattr(cost, name):,g} {name.upper()} ({fraction:.0%})" for name, fraction in fractions.items())
    print(f"Size on the {BOARD.part}: {', '.join(sizes)}", flush=True)
    paths = (build_directory / yosys.NETLIST_FILE, write_cell_models(build_directory))
    return {path.name: path.read_text() for path in paths}, max(fractions.values()) <= MAX_FRACTION


def run_session(
    command: list[Path], executable: Path, models: list[ps.Model], step: str, build_directory: Path
) -> bool:
    """Record both inputs of the simulator `command` across an upload, and return whether `verify --port` passes."""
    model, *new_models = models
    new_models = [copy_trigger(new_model, model) for new_model in new_models]
    with (
        StationSimulator(command, build_directory, model, build_input_codes(model)) as simulator,
        run_instruments(executable, simulator) as urls,
    ):
        for number, counts in enumerate(
            check_session(simulator, urls, new_models, EVENT_COUNTS[step], build_directory), 1
        ):
            message = "{:,} events before the upload, {:,} after it and {:,} raw pulses equal the reference"
            print(f"{step}, IN{number}: {message.format(*counts)}", flush=True)
        # The netlist is too slow for thousands of records.
        if step == "netlist":
            return True
        verification = ps.verify(new_models[1], port=urls[1], random=100, timeout=600)
    print(f"{step}, verify --port: {verification.mismatches} mismatches in {verification.events:,} records")
    return bool(verification)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", nargs="+", choices=EVENT_COUNTS, default=list(EVENT_COUNTS))
    steps, models, has_passed = parser.parse_args().steps, train_models(), True
    print(models[0], flush=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = Path(temporary_directory)
        directory = ps.generate(models[0], "vhdl", root / "station", board=BOARD.name, loadable=True)
        design = verilog.convert_entity(list_vhdl_sources(directory)[:-1], "psd_station", root)
        executable = build_instrument(directory, root / "linux")
        for step in steps:
            sources, is_small = (
                synthesize_station(design, root / step) if step == "netlist" else ({"station.v": design}, True)
            )
            command = build_in_verilator(sources, root / step)
            has_passed &= run_session(command, executable, models, step, root / step) and is_small
    sys.exit(0 if has_passed else "FAILED")


if __name__ == "__main__":
    main()
