"""Uploads to a loadable VHDL core."""

import pytest

import pulsesmith as ps
from pulsesmith.model.loadable.block import encode_block
from pulsesmith.targets import Cost
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.zynq.vhdl import ghdl, testbench, upload_stimulus
from pulsesmith.targets.zynq.vhdl.architectures import Architecture
from tests.support.models import (
    FIR_SHAPES,
    add_energy_stages,
    add_front_end,
    add_restorer,
    make_fir_model,
    make_gates_model,
    make_mlp_model,
    make_spectrum_model,
)
from tests.support.requirements import require_tools
from tests.support.source_edits import edit_source

# It has no cut, which its variants have.
SMALL_MODEL = add_front_end(make_mlp_model(points=12, hidden=(3,), classes=("a", "b"), bits=10))
SMALL_FIR = make_fir_model(
    taps=5, peak_tap_index=2, points=12, bits=10, height_weight=3, discharge_slope=40, dead_time=9
)
SHAPES = {
    "fir": (add_restorer(SMALL_FIR), {}),
    "fir in two lanes": (SMALL_FIR, {"samples_per_clock": 2}),
    "gates in four lanes": (add_front_end(make_gates_model(hidden=(2,))), {"samples_per_clock": 4}),
    "shared multipliers": (make_mlp_model(points=11, hidden=(5, 1), rounding_mode="even"), {"event_rate": "100kHz"}),
    "divisor and background": (
        add_energy_stages(make_spectrum_model(size=64, bin_count=3, hidden=(3,), classes=tuple("abc")), background=0),
        {},
    ),
}
EXHAUSTIVE_SHAPES = {
    **{f"fir {name}": (make_fir_model(**options), {}) for name, options in FIR_SHAPES.items()},
    "fir in four lanes": (make_fir_model(**FIR_SHAPES["two-classes"]), {"samples_per_clock": 4}),
    "fir in eight lanes": (add_restorer(SMALL_FIR), {"samples_per_clock": 8}),
    "gates in eight lanes": (add_front_end(make_gates_model(hidden=(), polarity="positive")), {"samples_per_clock": 8}),
    "record queue": (SMALL_MODEL, {"samples_per_clock": 4}),
    "one step": (make_mlp_model(points=9, hidden=(1,), classes=("a", "b")), {}),
    "two samples": (add_front_end(make_mlp_model(points=2, baseline=None, hidden=(3,))), {"samples_per_clock": 2}),
    "wide multiplexer": (make_mlp_model(points=24, hidden=(20, 2), normalise=True), {"multipliers": "dsp"}),
    "linear spectrum": (make_spectrum_model(size=64), {}),
}


@pytest.fixture(autouse=True)
def short_uploads(monkeypatch):
    require_tools("ghdl")
    monkeypatch.setattr(upload_stimulus, "_VARIANT_SAMPLES", 256)
    monkeypatch.setattr(upload_stimulus, "_MAX_INVALID_BYTES", 1024)


def simulate_uploads(path, build_directory):
    """Return the actual and the expected responses of the core in `path` to all upload stimuli."""
    directory = OutputDirectory.open(path)
    model, architecture = directory.model, Architecture.from_directory(directory)
    simulation = testbench.build_in_ghdl(directory, architecture, build_directory)
    stimuli = upload_stimulus.build_upload_stimuli(model, architecture, ps.random_records(model, 20))
    return (
        [(item.beats.tolist(), [*item.words]) for item in items]
        for items in (map(simulation.run_stimulus, stimuli), stimuli)
    )


@pytest.mark.parametrize(
    "shape", [*SHAPES, *(pytest.param(shape, marks=pytest.mark.exhaustive) for shape in EXHAUSTIVE_SHAPES)]
)
def test_each_record_is_classified_by_one_accepted_block(shape, tmp_path):
    model, options = (SHAPES | EXHAUSTIVE_SHAPES)[shape]
    path = ps.generate(model, "vhdl", tmp_path / "core", loadable=True, **options)
    assert (path / "psd_parameters.bin").read_bytes() == encode_block(model)
    actual, expected = simulate_uploads(path, tmp_path / "ghdl")
    assert actual == expected
    assert all(len(beats) >= 4 for beats, _ in expected)


@pytest.mark.parametrize(
    ("file", "pattern", "replacement"),
    [
        ("bank_selector.vhd", r" and \(record_index = .*?\);", ";"),
        pytest.param("loader.vhd", r"crc /= CRC_RESIDUE", "false", marks=pytest.mark.exhaustive),
        pytest.param("loader.vhd", r" and status /= UPLOAD_PENDING;", ";", marks=pytest.mark.exhaustive),
    ],
)
def test_uploads_detect_modified_logic(file, pattern, replacement, tmp_path):
    path = ps.generate(SMALL_MODEL, "vhdl", tmp_path / "core", loadable=True)
    edit_source(path / f"psd_{file}", pattern, replacement)
    actual, expected = simulate_uploads(path, tmp_path / "ghdl")
    assert actual != expected


@pytest.mark.slow
@pytest.mark.parametrize("lane_count", [2, pytest.param(8, marks=pytest.mark.exhaustive)])
def test_verify_runs_uploads_in_ghdl_and_large_batches_in_verilator(lane_count, monkeypatch, tmp_path):
    require_tools("verilator", "make", "g++")
    monkeypatch.setattr(ghdl.GhdlRunner, "_resources", Cost())
    for name in ("_STREAM_SAMPLE_COUNT", "_STRESS_CLOCKS", "_GHDL_SUBSET_SAMPLES"):
        monkeypatch.setattr(ghdl, name, 512)
    monkeypatch.setattr(ghdl, "MAX_GHDL_SAMPLES", 20_000)
    path = ps.generate(SMALL_MODEL, "vhdl", tmp_path, loadable=True, samples_per_clock=lane_count)
    verification = ps.verify(path, random=3000)
    assert verification.bit_exact, verification
    assert verification.also_compared["results amid uploads"] > 20
    ghdl_count = verification.events - 3000 + verification.also_compared["results in GHDL"]
    assert f"for {ghdl_count:,} records, with the worst cases" in verification.ran_on
    assert "Verilator" in verification.ran_on.partition(" for 3,000 records")[0]
