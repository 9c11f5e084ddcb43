"""From the ADC's pins in GHDL, through the generated instrument, to the files of `monitor`."""

import pytest

import pulsesmith as ps
from pulsesmith.testing.parameters import generate_variant
from tests.support.models import add_front_end, make_gates_model
from tests.support.station.instruments import build_instrument, run_instruments
from tests.support.station.models import generate_input_codes, set_sample_rate
from tests.support.station.session import check_session, copy_trigger
from tests.support.station.simulator import StationSimulator, build_in_ghdl


@pytest.mark.slow
def test_both_inputs_equal_the_reference_across_an_upload(tmp_path):
    model = set_sample_rate(add_front_end(make_gates_model(widths=(4, 2, 3, 8), hidden=(), bits=14)))
    # The VHDL is generated from other parameters, so the instrument must upload its own when it starts.
    directory, vhdl_directory = (
        ps.generate(source, "vhdl", tmp_path / source.hash, board="red-pitaya", loadable=True)
        for source in (model, generate_variant(model, seed=6))
    )
    new_models = [copy_trigger(generate_variant(model, seed), model) for seed in (2, 4)]
    executable, codes = build_instrument(directory, tmp_path / "linux"), generate_input_codes(model, 60, 700)
    with (
        StationSimulator(build_in_ghdl(vhdl_directory, tmp_path), tmp_path, model, codes) as simulator,
        run_instruments(executable, simulator) as urls,
    ):
        counts = check_session(simulator, urls, new_models, 6, tmp_path)
    assert all(count >= 5 for input_counts in counts for count in input_counts)
