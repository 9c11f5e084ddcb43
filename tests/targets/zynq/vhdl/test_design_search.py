"""The selection of a VHDL core's architecture from the board and the options."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import pulsesmith as ps
from pulsesmith.targets.zynq.boards import BOARDS
from tests.support.models import add_front_end, make_fir_model, make_mlp_model, make_spectrum_model

SMALL_MODEL = add_front_end(
    make_mlp_model(points=12, baseline=None, classes=("a", "b"), polarity="negative", hidden=(3,), bits=10)
)


def test_board_and_event_rate_select_architecture(cli):
    make_fir_model().save("fir.json")
    add_front_end(make_spectrum_model(size=64, hidden=(64,))).save("spectral.json")

    def generate_core(arguments):
        status, output, _ = cli(f"generate {arguments} --target vhdl -o core")
        assert status == 0
        architecture = json.loads(Path("core/psd_form.json").read_text())
        assert f"{architecture['dsp'] or 'no'} DSP slices" in output
        assert all(line.strip() in Path("core/README.md").read_text() for line in output.splitlines()[1:])
        return architecture

    assert generate_core("fir.json")["dsp"] == 128
    assert generate_core("fir.json --board zedboard")["dsp"] == 128
    assert generate_core("fir.json --board red-pitaya-pynq")["dsp"] == 0
    assert generate_core("fir.json --multipliers logic")["dsp"] == 0
    fast_core = generate_core("spectral.json --board red-pitaya-pynq")
    slow_core = generate_core("spectral.json --board red-pitaya-pynq --event-rate '10 kHz'")
    assert 80 >= fast_core["dsp"] > slow_core["dsp"]
    assert fast_core["interval"] < slow_core["interval"] <= 1250
    dead_time = slow_core["interval"] * slow_core["samples_per_clock"]
    assert f"| dead\\_time | {dead_time} | {dead_time} to" in Path("core/README.md").read_text()


@pytest.mark.parametrize(
    ("model", "options", "expected_message"),
    [
        (
            make_fir_model(),
            {"board": "red-pitaya-pynq", "multipliers": "dsp"},
            r"128 DSP slices \(the maximum is 80\).*omit --multipliers",
        ),
        (make_fir_model(taps=8, peak_tap_index=1), {"board": "tiny"}, r"about [\d,]+ LUT .* is 700\).*fewer --taps"),
        (
            make_spectrum_model(size=64),
            {"board": "tiny"},
            r"DSP slices \(the maximum is 2\).*train a smaller model, or choose a larger",
        ),
        (
            SMALL_MODEL,
            {"event_rate": "20MHz"},
            "is 20 MHz.*12 clocks per record.*maximum is 10.4 MHz: lower --event-rate",
        ),
        (SMALL_MODEL, {"event_rate": "fast"}, "--event-rate 'fast' is invalid"),
        (SMALL_MODEL, {"event_rate": 0}, "--event-rate 0 is invalid"),
        (SMALL_MODEL, {"multipliers": "lut"}, "'lut'.*dsp, logic"),
        (make_spectrum_model(size=64), {"multipliers": "logic"}, "--multipliers logic allows no DSP slices"),
    ],
)
def test_infeasible_request_is_rejected_with_hint(model, options, expected_message, tmp_path, monkeypatch):
    monkeypatch.setitem(BOARDS, "tiny", replace(BOARDS["red-pitaya-pynq"], name="tiny", lut=1000, dsp=2))
    with pytest.raises(ps.PulsesmithError, match=expected_message):
        ps.generate(model, "vhdl", tmp_path, **options)
    assert not list(tmp_path.iterdir())
