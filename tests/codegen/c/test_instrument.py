"""The generated alarm on simulated counts, and the generated server under a fuzzer."""

import numpy as np
import pytest

from pulsesmith.protocol.alarm_settings import AlarmSettings
from tests.support.alarm_simulation import AlarmSimulation, Scenario
from tests.support.instrument_fuzzing import build_fuzzer, run_fuzzer
from tests.support.models import add_restorer, make_fir_model
from tests.support.requirements import require_tools
from tests.support.stream_inputs import STREAM_MODELS


@pytest.fixture(scope="module")
def simulation(tmp_path_factory):
    return AlarmSimulation(tmp_path_factory.mktemp("alarm"))


@pytest.mark.parametrize(("quiet_s", "gamma_hz"), [(5, 100), (600, 100), (600, 10_000)])
def test_step_to_100_neutrons_a_second_alarms_within_a_second(simulation, quiet_s, gamma_hz):
    assert max(simulation.measure_delay(seed, quiet_s, gamma_hz=gamma_hz) for seed in range(20)) <= 1


def test_long_window_finds_a_weak_source(simulation):
    assert np.median([simulation.measure_delay(seed, 600, neutron_hz=1.5) for seed in range(20)]) <= 10


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario(neutron_hz=10),
        Scenario(neutron_hz=0, leakage=0.01, gamma_factor=100),
        Scenario(neutron_hz=0, gamma_factor=100, source_leakage=0.002),
    ],
    ids=["constant", "underestimated leakage", "leakier source"],
)
def test_false_alarms_stay_within_the_set_rate(simulation, scenario):
    simulation.start(false_alarms_per_hour=1)
    alarm_count, active_s = simulation.count_false_alarms(scenario, hour_count=30)
    assert alarm_count <= 30
    assert active_s <= 300


def test_false_alarms_follow_the_setting_and_need_the_leakage_allowance(simulation):
    simulation.start(false_alarms_per_hour=100)
    assert 5 < simulation.count_false_alarms(Scenario(neutron_hz=10), hour_count=5)[0] <= 500
    simulation.start(min_leakage=0, max_leakage=0)
    assert simulation.count_false_alarms(Scenario(gamma_factor=100), hour_count=1)[1] > 590


def test_pile_up_allowance_prevents_alarms_at_high_gamma_rates(simulation):
    # Each gamma is mislabelled if another follows within 20 samples.
    for pile_up_samples, is_expected in ((0, True), (40, False)):
        simulation.start(pile_up_samples=pile_up_samples)
        simulation.run_rates(np.full(6000, 0.2), 100)
        assert simulation.run_rates(np.full(100, 10_000 * (0.001 + 20 * 10_000 / 1e7)), 10_000).any() == is_expected


@pytest.mark.parametrize("background_hz", [0.1, 1e7])
def test_source_is_not_learned_and_the_alarm_clears_after_it(simulation, background_hz):
    simulation.start()
    assert not simulation.run_rates(np.full(3000, background_hz), 100).any()
    assert simulation.run_rates(np.full(36_000, 20 + 1.01 * background_hz), 100)[10:].all()
    assert not simulation.run_rates(np.full(600, background_hz), 100)[120:].any()


def test_default_classes_follow_their_names():
    model = STREAM_MODELS["restored"]().model_copy(update={"classes": ("alpha", "neutron", "gamma")})
    settings = AlarmSettings.from_model(model)
    assert (settings.signal_class, settings.gamma_class) == ("neutron", "gamma")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["dense", pytest.param("fir", marks=pytest.mark.exhaustive)])
def test_seeded_fuzzing_finds_no_error(tmp_path, kind):
    require_tools("clang")
    build_fuzzer(add_restorer(make_fir_model()) if kind == "fir" else STREAM_MODELS["anchors"](), tmp_path)
    run_count, edge_count = run_fuzzer(tmp_path, "-runs=4000")
    assert run_count == 4000
    assert edge_count > 400


def test_self_labelled_model_gets_a_larger_leakage_allowance(trained_model):
    training = trained_model.training.model_copy(update={"gamma": "gamma", "gamma_leakage": 0.01})
    leakages = [
        AlarmSettings.from_model(
            trained_model.model_copy(
                update={"training": training.model_copy(update={"self_labelled": is_self_labelled})}
            )
        ).min_leakage
        for is_self_labelled in (False, True)
    ]
    assert leakages == pytest.approx([0.02, 0.08])
