"""Measure the VHDL cores: bit-exactness in GHDL, size and netlist simulation with Yosys, and clock rate with nextpnr.

The step `zynq` routes on an XC7Z010, where nextpnr does not time paths through DSP slices; the step `ecp5` times those.
The step `peer` synthesizes the same layers with alkaid, without the rest of a core. Trained models are cached in
build/fpga, next to each design's directory. Delete them to train again.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import pulsesmith as ps
from benchmarks.alkaid_peer import measure_peer
from benchmarks.routing import ROUTERS
from pulsesmith.model import Dense, Fir, Records
from pulsesmith.targets import Cost
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.zynq.boards import CLOCK_MHZ, find_board
from pulsesmith.targets.zynq.vhdl import testbench, verilog
from pulsesmith.targets.zynq.vhdl.architectures import Architecture
from pulsesmith.targets.zynq.vhdl.ghdl import GhdlRunner
from tests.support.netlist import simulate_netlist
from tests.support.paths import ROOT
from tests.support.workloads import make_two_classes, read_clyc, read_ej309, read_mute

CACHE_DIRECTORY = ROOT / "build" / "fpga"
STEPS = ("netlist", "peer", "verify", *ROUTERS)
VERIFY_RECORD_COUNT, NETLIST_RECORD_COUNT, PEER_RECORD_COUNT, PLACER_SEEDS = 300, 4, 24, (1, 2, 3)


class Design(NamedTuple):
    """A key of `MODELS`, its test records, the options for `generate`, and the limits on its cost."""

    model_name: str
    load_records: Callable[[], Records]
    options: dict[str, Any]
    limits: dict[str, int]
    has_peer: bool = False


@cache
def simulate_tank() -> ps.Recording:
    return ps.simulate("water-cherenkov", 30_000)


def train_spectral_model(kind: str) -> ps.Model:
    options: dict[str, Any] = {"recipe": "paper", "sample_rate": "125MHz", "adc_bits": 14, "front_end": True}
    return ps.train(make_two_classes(4000, bits=14), model=kind, **options)


def build_widest_fir() -> ps.Model:
    """Return the FIR of Garcia et al., with its templates scaled to fill all 18 bits."""
    model = ps.train(simulate_tank(), model="fir", recipe="paper")
    fir = model.decision
    assert isinstance(fir, Fir)
    templates = np.rint(np.array(fir.templates) * (2**17 - 1) / np.abs(fir.templates).max()).astype(int).tolist()
    return ps.Model.model_validate(model.model_dump() | {"decision": fir.model_dump() | {"templates": templates}})


def build_full_network() -> ps.Model:
    """Return the trained 64-16-8-3 network with random 6-bit weights, of which the smallest 70% are pruned.

    Training leaves a dead unit and no weights at the ends of the record, which understates the size and the latency.
    """
    model, rng = load_or_train("network"), np.random.default_rng(0)
    float_weights = [
        rng.normal(0, input_count**-0.5, (output_count, input_count))
        for input_count, output_count in pairwise((64, 16, 8, 3))
    ]
    # Every input of a layer keeps its largest weight.
    importances = [magnitudes + (magnitudes == magnitudes.max(axis=0)) for magnitudes in map(np.abs, float_weights)]
    pruning_threshold = np.quantile(np.concatenate(importances, axis=None), 0.7)
    pulses = model.conditioning(model.input.validate_records(simulate_tank().records))
    values, layers = model.features(pulses), []
    for layer, floats, importance in zip(model.layers, float_weights, importances, strict=True):
        weights = np.rint(31 * floats / np.abs(floats).max()).astype(int) * (importance > pruning_threshold)
        assert weights.any(axis=0).all(), "an input has no weights"
        assert weights.any(axis=1).all(), "a unit has no weights"
        # Each unit is then active for about half of the pulses.
        biases = -np.median(values @ weights.T, axis=0).astype(int)
        dense = Dense.model_validate(layer.model_dump() | {"weights": weights.tolist(), "biases": biases.tolist()})
        values = dense(values, pulses.divisor)
        layers.append(dense.model_dump())
    return ps.Model.model_validate(model.model_dump() | {"layers": layers, "training": None})


def read_ej309_records() -> Records:
    return read_ej309()["AmBe"].records


def read_ej309_14_bit_records() -> Records:
    """Return the first 256 samples of each record, scaled to 14 bits and padded with the last sample."""
    records = 4 * read_ej309_records()[:, :256]
    return np.pad(records, [(0, 0), (0, 256 - records.shape[1])], mode="edge")


MODELS: dict[str, Callable[[], ps.Model]] = {
    "network": lambda: ps.train(simulate_tank(), model="mlp", hidden=(16, 8), weight_bits=6),
    "network-full": build_full_network,
    "paper-network": lambda: ps.train(simulate_tank(), model="mlp", recipe="paper", front_end=True),
    "linear": lambda: train_spectral_model("fdpm-linear"),
    "nonlinear": lambda: train_spectral_model("fdpm-nonlinear"),
    "gates": lambda: ps.train(read_ej309(), model="gates", mixed="AmBe"),
    "ej309-default": lambda: ps.train({"gamma": read_ej309()["Na22"], "neutron": read_ej309()["AmBe"]}),
    "fir": build_widest_fir,
    "mute-network": lambda: ps.train(ps.label(read_mute()), model="mlp", hidden=(16, 8), weight_bits=6),
    "mute-fir": lambda: ps.train(ps.label(read_mute()), model="fir"),
    "clyc-gates": lambda: ps.train(read_clyc(), model="gates"),
}
SMALLEST_BOARD = {"board": "red-pitaya-pynq"}
NETWORK_LIMITS = {"lut": 3100, "dsp": 16, "latency_clocks": 16}
DESIGNS = {
    "network": Design("network", lambda: simulate_tank().records, SMALLEST_BOARD, NETWORK_LIMITS, has_peer=True),
    "network-full": Design(
        "network-full", lambda: simulate_tank().records, SMALLEST_BOARD, NETWORK_LIMITS, has_peer=True
    ),
    "paper-network": Design(
        "paper-network", lambda: simulate_tank().records, SMALLEST_BOARD, {"lut": 17_600, "dsp": 80}
    ),
    "linear": Design(
        "linear",
        read_ej309_14_bit_records,
        SMALLEST_BOARD,
        {"lut": 4000, "dsp": 16, "latency_clocks": 384, "interval_clocks": 256},
    ),
    "nonlinear": Design("nonlinear", read_ej309_14_bit_records, SMALLEST_BOARD, {"lut": 17_600, "dsp": 80}),
    "nonlinear-10kHz": Design("nonlinear", read_ej309_14_bit_records, SMALLEST_BOARD | {"event_rate": "10kHz"}, {}),
    "gates": Design("gates", read_ej309_records, SMALLEST_BOARD, {}),
    "gates-500MS": Design(
        "ej309-default",
        read_ej309_records,
        SMALLEST_BOARD | {"samples_per_clock": 4, "loadable": True},
        {"lut": 5000, "dsp": 16, "interval_clocks": 38, "latency_clocks": 64},
    ),
    "fir-logic": Design("fir", lambda: simulate_tank().records, SMALLEST_BOARD, {"lut": 7000, "dsp": 0}),
    "fir-dsp": Design("fir", lambda: simulate_tank().records, {"board": "zedboard"}, {"latency_clocks": 8}),
}
# These designs test recorded pulses, and run only the step `verify`.
VERIFY_ONLY_DESIGNS = {
    "mute-network": Design("mute-network", lambda: read_mute().records, SMALLEST_BOARD, {}),
    "mute-fir": Design("mute-fir", lambda: read_mute().records, SMALLEST_BOARD, {}),
    "clyc-gates": Design("clyc-gates", lambda: read_clyc().records, SMALLEST_BOARD, {}),
}


def load_or_train(name: str) -> ps.Model:
    """Return the model `name` of `MODELS` from the cache, training it first if necessary."""
    if not (file := CACHE_DIRECTORY / f"{name}.json").exists():
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        MODELS[name]().save(file)
    return ps.load(file)


def check_limits(cost: Cost, limits: dict[str, int]) -> bool:
    """Print the measured fields of `cost` with their `limits`, and return whether all are within them."""
    measurements = {name: value for name, value in vars(cost).items() if value is not None}
    descriptions = (
        f"{name} {value:,g}" + (f" (at most {limits[name]:,})" if name in limits else "")
        for name, value in measurements.items()
    )
    print("   ", ", ".join(descriptions), flush=True)
    return all(value <= limits.get(name, value) for name, value in measurements.items())


def measure_design(name: str, design: Design, steps: list[str]) -> bool:
    """Run `steps` on `design`, print the results under `name`, and return whether it met all limits."""
    model, has_passed = load_or_train(design.model_name), True
    directory = OutputDirectory.open(ps.generate(model, "vhdl", CACHE_DIRECTORY / name, force=True, **design.options))
    architecture, pulses = Architecture.from_directory(directory), design.load_records()
    print(f"{name}: {model.shape}, {model.input.adc}.", *architecture.summarize(model), flush=True)
    resources = Cost()
    if "netlist" in steps:
        resources, actual, expected = simulate_netlist(directory.path, pulses[:NETLIST_RECORD_COUNT])
        print(f"  Netlist: {len(expected)} results and registers {'match' if actual == expected else 'DO NOT match'}")
        has_passed &= (
            check_limits(resources, design.limits)
            and actual == expected
            and not find_board(design.options["board"]).describe_shortfall(resources)
        )
    if "peer" in steps and design.has_peer:
        peer_result = measure_peer(model, pulses[:PEER_RECORD_COUNT])
        print(f"  {peer_result}", flush=True)
        if resources.lut and peer_result.cost.lut:
            print(f"    The core uses {resources.lut / peer_result.cost.lut:.2f} times the LUTs of alkaid's layers")
        has_passed &= not peer_result.mismatch_count
    if "verify" in steps:
        # The step `netlist` measures the size, so `verify` skips its synthesis.
        with patch.object(GhdlRunner, "_resources", Cost()):
            verification = ps.verify(directory.path, pulses[:: -(-len(pulses) // VERIFY_RECORD_COUNT)])
        print(
            f"  GHDL: {verification.mismatches} mismatches in {verification.events:,} records, "
            f"and {verification.also_compared}"
        )
        has_passed &= check_limits(verification.cost, design.limits) and verification.bit_exact
    for device in [step for step in steps if step in ROUTERS]:
        if device == "zynq" and design.options["board"] != SMALLEST_BOARD["board"]:
            continue
        with tempfile.TemporaryDirectory() as temporary_directory:
            core = verilog.convert_core(
                testbench.list_source_files(directory, architecture), "psd", Path(temporary_directory)
            )
            routing = ROUTERS[device](core, "psd_core", Path(temporary_directory), PLACER_SEEDS)
        print(f"  Routed on an {routing.device}: {routing.mhz:.1f} MHz, with seed {routing.seed}", flush=True)
        if routing.mhz < CLOCK_MHZ:
            print(*(f"    {line}" for line in routing.critical_path), sep="\n", flush=True)
            has_passed = False
    return has_passed


def main() -> None:
    designs = DESIGNS | VERIFY_ONLY_DESIGNS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", metavar="DESIGN", help=f"by default all: {', '.join(designs)}")
    parser.add_argument("--steps", nargs="*", choices=STEPS, default=STEPS)
    arguments = parser.parse_args()
    failed_names = [
        name
        for name in arguments.designs or designs
        if not measure_design(
            name, designs[name], [step for step in arguments.steps if name in DESIGNS or step == "verify"]
        )
    ]
    sys.exit(f"FAILED: {', '.join(failed_names)}" if failed_names else 0)


if __name__ == "__main__":
    main()
